from contextlib import ExitStack
from dataclasses import replace

import pytest

from enactor.drivers.models.providers.registry import PROVIDERS, model
from tests.support import SERVERS


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    keys = [variable for provider in PROVIDERS.values() for variable in provider.key_variables]
    for variable in ("AGENT_MODEL", "OLLAMA_URL", *keys):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def serve():
    """Start a server that plays these steps until the test ends."""
    with ExitStack() as servers:
        yield lambda *steps, provider="openai", **options: servers.enter_context(SERVERS[provider](steps, **options))


@pytest.fixture
def replying(serve):
    """A model whose server plays these steps."""

    def start(*steps, spec="openai:m", **settings):
        return model(spec, base_url=serve(*steps, provider=spec.partition(":")[0]).base_url, **settings)

    return start


@pytest.fixture
def hosted(serve, monkeypatch):
    """A model and its server, which stands in at the vendor's own address. It `speaks` as the provider does."""

    def start(spec, *steps, speaks=None, account="", **settings):
        provider = spec.partition(":")[0]
        server = serve(*steps, provider=speaks or provider, account=account)
        monkeypatch.setitem(PROVIDERS, provider, replace(PROVIDERS[provider], default_url=server.base_url))
        return model(spec, **{"api_key": "test-key", **settings}), server

    return start
