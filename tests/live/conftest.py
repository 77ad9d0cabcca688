import pytest

from tests.live import servers


@pytest.fixture(scope="session")
def installed():
    if not servers.is_installed():
        pytest.fail("The servers are not set up. Run `python -m tests.live.servers` first.", pytrace=False)


@pytest.fixture(scope="session")
def ollama(installed):
    """A real Ollama on a free loopback port, with `.base_url` and `.model`."""
    with servers.running_ollama() as server:
        yield server


@pytest.fixture(scope="session")
def llamacpp(installed):
    """A real llama.cpp, likewise."""
    with servers.running_llamacpp() as server:
        yield server
