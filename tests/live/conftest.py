import pytest

from tests.live import servers


@pytest.fixture(scope="session")
def ollama():
    """A real Ollama on a free loopback port, with `.base_url` and `.model`."""
    if not servers.is_installed():
        pytest.fail("Ollama is not set up. Run `python -m tests.live.servers` first.", pytrace=False)
    with servers.running_ollama() as server:
        yield server
