import json

import pytest

from enactor.drivers.models.model import ModelError
from enactor.drivers.models.providers.registry import from_settings, model
from enactor.engine.errors import BadInput
from tests.support.dialogs import ask

VENDOR, ONE, OTHER = "https://api.openai.com/v1", "https://one.test/v1", "https://other.test/v1"


def address(made):
    return made.settings()["base_url"]


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("openai", "OPENAI_BASE_URL"),
        ("openai", "OPENAI_API_BASE"),
        ("openai-responses", "OPENAI_BASE_URL"),
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("google", "GOOGLE_GEMINI_BASE_URL"),
        ("ollama", "OLLAMA_HOST"),
    ],
)
async def test_a_vendors_variable_gives_the_address_unless_base_url_does(serve, monkeypatch, provider, variable):
    server = serve("ok", provider=provider)
    monkeypatch.setenv(variable, server.base_url)
    made = model(f"{provider}:m")
    assert address(made) == server.base_url
    assert (await ask(made)).text == "ok"
    assert address(model(f"{provider}:m", base_url=ONE)) == ONE


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434/v1"),
        ("box:81", "http://box:81/v1"),
        (' "box/" ', "http://box:11434/v1"),
        (":81", "http://127.0.0.1:81/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("http://0.0.0.0:81", "http://127.0.0.1:81/v1"),
        ("[::]:81", "http://[::1]:81/v1"),
        ("fd00::7", "http://[fd00::7]:11434/v1"),
        ("https://box", "https://box/v1"),
        ("http://box/llm/", "http://box/llm/v1"),
        ("me:hunter2@box:81/v1", "http://box:81/v1"),
        ("", "http://localhost:11434/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert address(model()) == url


def test_ollama_url_outranks_ollama_host(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "box")
    monkeypatch.setenv("OLLAMA_URL", ONE)
    assert address(model()) == ONE


@pytest.mark.parametrize(("provider", "variable"), [("openai", "OPENAI_BASE_URL"), ("ollama", "OLLAMA_HOST")])
def test_a_malformed_variable_is_named_and_never_quoted(monkeypatch, provider, variable):
    recorded = model(f"{provider}:m").settings()
    monkeypatch.setenv(variable, "me:hunter2@box:port")
    for make in (lambda: model(f"{provider}:m"), lambda: from_settings(recorded)):
        with pytest.raises(BadInput, match=variable) as refusal:
            make()
        assert "hunter2" not in str(refusal.value)
    assert "hunter2" not in json.dumps(model(f"{provider}:m", base_url=ONE).settings())


@pytest.mark.parametrize(
    ("given", "variables", "expected"),
    [
        (None, ["", ONE], ONE),
        (None, [ONE, ""], ONE),
        (None, [ONE, OTHER], OTHER),
        (None, [ONE, "", OTHER], OTHER),
        (ONE, ["", OTHER], ONE),
        (VENDOR, [ONE, "", ONE], VENDOR),
    ],
)
def test_a_resume_follows_the_variable_but_never_back_to_the_vendor(monkeypatch, given, variables, expected):
    made = None
    for value in variables:
        monkeypatch.setenv("OPENAI_BASE_URL", value)
        made = from_settings(made.settings()) if made else model("openai:m", base_url=given)
    assert address(made) == expected


async def test_a_login_in_the_variable_is_sent_after_a_resume_and_never_recorded(serve, monkeypatch):
    server = serve("ok")
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url.replace("//", "//me:hunter2@"))
    recorded = model("openai:m").settings()
    assert "hunter2" not in json.dumps(recorded)
    await ask(from_settings(recorded))
    assert server.requests[0].headers["authorization"].startswith("Basic ")


async def test_a_gateway_named_after_the_model_was_made_keeps_its_key(hosted, monkeypatch):
    made, vendor = hosted("openai:m", "ok", api_key=None)
    monkeypatch.setenv("OPENAI_BASE_URL", ONE)
    monkeypatch.setenv("OPENAI_API_KEY", "gateway-key")
    with pytest.raises(ModelError, match="Set OPENAI_BASE_URL before the model is made"):
        await ask(made)
    assert not vendor.requests
