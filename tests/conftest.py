import pytest


@pytest.fixture(autouse=True)
def own_default_store(tmp_path, monkeypatch):
    """No test writes to the checkout's store, or to the one that the developer's shell names."""
    monkeypatch.setenv("ENACTOR_DB", str(tmp_path / "default.db"))
