"""Azure, Vertex AI and Bedrock. tests/integrations/ has their logins, and compares requests with their SDKs'."""

import json
import sys

import pytest

from enactor import Agent, BadInput, Pdf, tool
from enactor.drivers.models.providers.registry import from_settings, model
from tests.support import Answer, Raw, tool_call
from tests.support.clouds import only_loopback  # noqa: F401
from tests.support.dialogs import ask, error_from
from tests.support.samples.searches import SEARCH_TOOLS, SEARCHES
from tests.support.servers.cloud_servers import CLOUD_SERVERS, BedrockClaudeServer, frame

CLAUDE = "bedrock:us.anthropic.claude-opus-4-6-v1:0"


def url_of(chat):
    return chat._wire.url()


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("spec", CLOUD_SERVERS)
def test_an_agent_calls_a_tool_with_a_new_token_for_each_request(spec, stream):
    @tool(read_only=True)
    def now() -> str:
        """Tell the time."""
        return "Noon"

    tokens = iter(["token-one", "token-two"])
    with CLOUD_SERVERS[spec]([Answer("Wait.", [tool_call("now")], "Hm."), "It is noon."]) as server:
        chat = model(spec, base_url=server.origin, api_key=lambda: next(tokens), extra_body={"stream": stream})
        run = Agent(chat, tools=[now], db=":memory:").run("Time?")

    assert (run.answer, server.rejections) == ("It is noon.", [])
    assert [each.headers["authorization"] for each in server.requests] == ["Bearer token-one", "Bearer token-two"]
    assert run.dialog[1].usage.output_tokens == 5 and run.dialog[2].results[0].text == "Noon"


@pytest.mark.parametrize("spec", CLOUD_SERVERS)
def test_each_cloud_gets_rewritten_schemas_pdfs_and_a_prefix_that_it_can_cache(spec):
    paper = Pdf(b"%PDF-1.7", name="terms.pdf")

    def locate(point: tuple[float, float]): ...

    with CLOUD_SERVERS[spec]([Answer("Wait.", [tool_call("terms")], "Hm."), "Read."]) as server:
        chat = model(spec, base_url=server.origin, api_key="key")
        run = Agent(chat, tools=[tool(lambda: paper, name="terms"), locate], system="Be brief.").run(
            ["Compare.", paper]
        )

    assert (run.answer, server.rejections) == ("Read.", [])
    first, second = (each.body for each in server.requests)
    assert json.dumps(second).count(paper.data) == 2 and '"items": {"type": "number"}' in json.dumps(first)
    assert json.dumps(second).count("cache_control") == (3 if "claude" in spec else 0)
    assert ('"signature"' in json.dumps(second)) == ("claude" in spec)
    field = next(name for name in ("messages", "input", "contents") if name in first)
    assert json.dumps(second | {field: second[field][: len(first[field])]}) == json.dumps(first)


@pytest.mark.parametrize(
    ("spec", "protocol"),
    [
        ("azure:gpt-5.5", "openai-responses"),
        ("azure:claude-opus-5-5", "anthropic"),
        ("vertex:gemini-3-pro", "google"),
        ("vertex:claude-opus-4-6@default", "anthropic"),
    ],
)
def test_a_clouds_own_search_runs_beside_the_agents_tools(spec, protocol):
    with CLOUD_SERVERS[spec]([SEARCHES[protocol], "Bye."]) as server:
        chat = model(spec, base_url=server.origin, api_key="key", extra_body={"tools": [SEARCH_TOOLS[protocol]]})
        run = Agent(chat, tools=[tool(lambda: "Noon", name="now")], conversation=True).run("Weather?")
        assert (run.answer, run.send("Thanks").wait().answer, server.rejections) == ("Sunny.", "Bye.", [])
    body = server.requests[1].body
    assert len(body["tools"]) == 2 and "Paris" in json.dumps(body) and "toolConfig" not in body


def test_claude_behind_a_profile_and_a_private_endpoint_is_still_cached():
    with BedrockClaudeServer(["Hi."]) as server:
        Agent(model("bedrock:arn:aws:bedrock:eu-west-1:1:a/b", base_url=server.origin, api_key="key")).run("Hello")
    assert "cache_control" in str(server.requests[0].body)


@pytest.mark.parametrize(
    ("spec", "options", "url"),
    [
        ("azure:claude", {"base_url": "https://a.test/openai/v1/"}, "https://a.test/anthropic/v1/messages"),
        ("azure:claude", {"base_url": "https://a.test/anthropic/"}, "https://a.test/anthropic/v1/messages"),
        ("azure:claude", {"base_url": "https://a.test/api/projects/p"}, "https://a.test/anthropic/v1/messages"),
        ("azure:m", {"base_url": "https://a.test/api/projects/p"}, "https://a.test/api/projects/p/openai/v1/responses"),
        ("bedrock:us.openai.gpt-6-sol", {}, "https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1/responses"),
        ("azure:prod", {"base_url": "https://a.openai.azure.com/"}, "https://a.openai.azure.com/openai/v1/responses"),
        (
            "azure:prod",
            {"base_url": "https://a.test/openai/v1/chat/completions"},
            "https://a.test/openai/v1/chat/completions",
        ),
        (
            "azure:a b",
            {"base_url": "https://a.test?api-version=1"},
            "https://a.test/openai/deployments/a%20b/chat/completions?api-version=1",
        ),
        (
            "vertex:gemini-3-pro",
            {"region": "global"},
            "https://aiplatform.googleapis.com/v1beta1/projects/shop/locations/global/",
        ),
        (
            "vertex:claude",
            {"region": "eu", "project": "p"},
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/",
        ),
        ("vertex:claude", {}, "https://europe-west4-aiplatform.googleapis.com/v1/projects/shop/"),
        ("bedrock:arn:aws:a/b", {}, "https://bedrock-runtime.eu-west-1.amazonaws.com/model/arn:aws:a%2Fb/invoke-with"),
        (
            "bedrock:qwen",
            {"region": "cn-north-1"},
            "https://bedrock-runtime.cn-north-1.amazonaws.com.cn/openai/v1/chat",
        ),
        ("bedrock:qwen", {"region": "us-iso-east-1"}, "https://bedrock-runtime.us-iso-east-1.c2s.ic.gov/"),
        ("bedrock:qwen", {"region": "us-isob-east-1"}, "https://bedrock-runtime.us-isob-east-1.sc2s.sgov.gov/"),
        ("bedrock:qwen", {"region": "us-isof-south-1"}, "https://bedrock-runtime.us-isof-south-1.csp.hci.ic.gov/"),
        ("bedrock:qwen", {"region": "eu-isoe-west-1"}, "https://bedrock-runtime.eu-isoe-west-1.cloud.adc-e.uk/"),
        ("openai:gpt-5.5", {"base_url": "https://eu.api.openai.com/v1"}, "https://eu.api.openai.com/v1/responses"),
        (
            "openai:gpt-5.5",
            {"base_url": "https://a.openai.azure.com/openai/v1/"},
            "https://a.openai.azure.com/openai/v1/responses",
        ),
        (
            "openai:gpt-5.5",
            {"base_url": "https://a.openai.azure.com/openai/deployments/d"},
            "https://a.openai.azure.com/openai/deployments/d/chat",
        ),
        ("openai:gpt-5.5", {"base_url": "https://eu.api.openai.com.test/v1"}, "https://eu.api.openai.com.test/v1/chat"),
    ],
)
def test_the_address(spec, options, url):
    assert url_of(model(spec, **options)).startswith(url)


@pytest.mark.parametrize("spec", ["vertex:claude", "vertex:gemini", CLAUDE])
def test_a_resumed_run_stays_in_its_region_and_project(spec, monkeypatch):
    original = model(spec)
    for variable in ("AWS_REGION", "GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_PROJECT"):
        monkeypatch.setenv(variable, "elsewhere")
    assert url_of(from_settings(json.loads(json.dumps(original.settings())))) == url_of(original)


def test_bedrock_finds_the_region_in_the_profile(monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_REGION")
    (tmp_path / "aws-config").write_text("[default]\nregion = ap-south-1\n")
    assert model(CLAUDE).settings()["region"] == "ap-south-1"


@pytest.mark.parametrize(
    ("spec", "options", "said"),
    [
        ("azure:prod", {}, "Set AZURE_OPENAI_ENDPOINT"),
        ("vertex:gemini", {}, "Set GOOGLE_CLOUD_PROJECT"),
        (CLAUDE, {}, "Set AWS_REGION"),
        (CLAUDE, {"region": "x.test/"}, "not the id of a region"),
        ("vertex:gemini", {"project": "a/../b"}, "not the id of a project"),
        (CLAUDE, {"region": "r", "project": "p"}, "takes no project"),
        ("openai:m", {"region": "eu"}, "takes no region"),
        (CLAUDE, {"region": "r", "auth": "hunter2"}, "a session of boto3 or botocore, not a str"),
    ],
)
def test_what_is_missing_or_wrong_is_named(spec, options, said, monkeypatch):
    monkeypatch.delenv("AWS_REGION")
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT")
    with pytest.raises(BadInput, match=said):
        model(spec, **options)


@pytest.mark.parametrize("spec", CLOUD_SERVERS)
async def test_a_missing_extra_is_named_before_anything_is_sent(spec, monkeypatch):
    for module in ("azure.identity", "google.auth", "botocore.auth", "botocore.eventstream"):
        monkeypatch.setitem(sys.modules, module, None)
    with CLOUD_SERVERS[spec]([]) as server:
        error = await error_from(model(spec, base_url=server.origin))
    assert f"enactor[{spec.partition(':')[0]}]" in str(error) and not (error.retryable or server.requests)


@pytest.mark.parametrize(
    ("body", "fault", "said"),
    [
        (
            frame({":message-type": "exception", ":exception-type": "throttlingException"}, {"message": "Slow."}),
            "rate_limit",
            "Slow.",
        ),
        (
            frame({":message-type": "error", ":error-code": "InternalError", ":error-message": "Oh."}, {}),
            "server",
            "Oh.",
        ),
        (frame({":message-type": "event"}, {})[:-1] + b"!", "broken", "damaged frame"),
        (frame({":message-type": "event"}, {})[:-1], "broken", "without a finish reason"),
        (b"<html>A proxy's page</html>", "broken", "damaged frame"),
    ],
)
async def test_a_fault_inside_a_bedrock_stream_is_retried(body, fault, said):
    with BedrockClaudeServer([Raw(body)]) as server:
        error = await error_from(model(CLAUDE, base_url=server.origin, api_key="test-key"))
    assert (error.fault, error.retryable) == (fault, True) and said in str(error)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("ServiceQuotaExceededException:more", ("rate_limit", True, "other")),
        ("IncompleteSignatureException", ("auth", False, "other")),
        ("NotAuthorized", ("auth", False, "other")),
        ("RequestExpired", ("auth", False, "other")),
        ("ValidationException", ("rejected", False, "dialog")),
    ],
)
async def test_a_400_from_bedrock_is_classed_by_the_type_in_its_header(kind, expected):
    with BedrockClaudeServer([Raw(b'{"message": "No."}', 400, {"x-amzn-ErrorType": kind})]) as server:
        error = await error_from(model(CLAUDE, base_url=server.origin, api_key="test-key"))
    assert (error.fault, error.retryable, error.blames) == expected


async def test_bedrock_gets_betas_in_the_body():
    with BedrockClaudeServer(["Hi."]) as server:
        await ask(model(CLAUDE, base_url=server.origin, api_key="test-key", headers={"Anthropic-Beta": "a, b"}))
    assert server.requests[0].body["anthropic_beta"] == ["a", "b"]


async def test_bedrocks_betas_in_a_header_join_those_in_extra_body():
    options = {"headers": {"anthropic-beta": "a, b,"}, "extra_body": {"anthropic_beta": ["b", "c"]}}
    with BedrockClaudeServer(["Hi."]) as server:
        await ask(model(CLAUDE, base_url=server.origin, api_key="test-key", **options))
    assert server.requests[0].body["anthropic_beta"] == ["b", "c", "a"]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("google/gemini-3", "publishers/google/models/gemini-3"),
        ("publishers/google/models/gemini-3", "publishers/google/models/gemini-3"),
        ("models/123", "models/123"),
    ],
)
def test_vertex_takes_a_name_in_each_form_that_googles_sdk_does(name, path):
    url = model(f"vertex:{name}", project="p", region="eu")._wire.url()
    assert url.endswith(f"/projects/p/locations/eu/{path}:streamGenerateContent?alt=sse")


async def test_azures_token_variable_comes_before_its_key_and_goes_as_the_bearer(serve, monkeypatch):
    server = serve("ok", "ok")
    monkeypatch.setattr(server, "VERSION", "/openai/deployments/m")
    for variable, value in (("AZURE_OPENAI_API_KEY", "key"), ("AZURE_OPENAI_AD_TOKEN", "token")):
        monkeypatch.setenv(variable, value)
        await ask(model("azure:m", base_url=f"{server.origin}?api-version=2024-10-21"))
    sent = [(each.headers.get("api-key"), each.headers.get("authorization")) for each in server.requests]
    assert sent == [("key", None), (None, "Bearer token")]
