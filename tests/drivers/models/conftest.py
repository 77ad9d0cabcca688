from contextlib import ExitStack

import pytest

from enactor.drivers.models.registry import model
from tests.support.openai_server import OpenAIServer


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for variable in ("AGENT_MODEL", "OLLAMA_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def serve():
    """Start a server that plays these steps until the test ends."""
    with ExitStack() as servers:
        yield lambda *steps, **options: servers.enter_context(OpenAIServer(steps, **options))


@pytest.fixture
def replying(serve):
    """A model whose server plays these steps."""
    return lambda *steps, spec="openai:m", **settings: model(spec, base_url=serve(*steps).base_url, **settings)
