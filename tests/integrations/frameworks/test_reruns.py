"""Rerunning each framework's agent: its model is asked, and none of its tools runs."""

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.native_tools import MCPServerTool

from enactor import tool, workflow
from enactor.frameworks.langchain import DurableMiddleware
from enactor.frameworks.openai_agents import DurableRunner
from enactor.frameworks.pydantic_ai import EnactorDurability
from enactor.testing import assert_reruns
from tests.support.frameworks import (
    FRAMEWORKS,
    ChatServer,
    langchain_model,
    openai_model,
    pydantic_model,
    scripted,
    with_langchain,
)
from tests.support.servers.openai_server import tool_call

pytestmark = pytest.mark.integrations
each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


@each_framework
def test_only_the_model_is_asked(framework):
    effects = []

    def look() -> str:
        """Look."""
        effects.append("look")
        return "looked"

    def note() -> str:
        """Note."""
        effects.append("note")
        return "noted"

    def pay(cents: int) -> str:
        """Pay."""
        effects.append("pay")
        return "paid"

    def app(server):
        return workflow(framework(server.base_url, [look, note, pay], {"pay": {"risky": True}}))

    def rerun(*script, **options):
        with ChatServer(scripted(*script)) as server:
            return run.rerun(app(server), **options), len(server.requests)

    first, paying = [tool_call("look"), tool_call("note")], tool_call("pay", cents=5)
    with ChatServer(scripted(first, paying)) as server:
        run = app(server).run("Go")
        run.waiting[0].approve()
        assert run.wait().answer == "looked | noted | paid"
        assert_reruns(app(server), app(server).db)
        assert len(server.requests) == 3

    report, requests = rerun(first, paying)
    assert (report.findings, report.rerun.answer, requests) == ([], run.answer, 3)
    assert report.rerun.tokens == report.original.tokens > 0
    assert rerun(first[::-1], paying)[0].findings == []
    assert rerun(first, tool_call("pay", cents=6))[0].difference.rerun.call.arguments == {"cents": 6}
    assert rerun(first, tool_call("pay", cents=6), stand_in=lambda call: "no")[0].rerun.answer == "looked | noted | no"
    assert sorted(effects) == ["look", "note", "pay"]


@each_framework
def test_an_inline_tool_runs_only_if_it_is_declared_read_only(framework):
    effects = []

    def look() -> str:
        """Look."""
        return "looked"

    def wire() -> str:
        """Wire money."""
        effects.append("wire")
        return "wired"

    with ChatServer(scripted([tool_call("look"), tool_call("wire")])) as server:

        def app(**options):
            return workflow(framework(server.base_url, [look, wire], {"wire": {"inline": True, **options}}))

        run = app().run("Go")
        effects.clear()
        report = run.rerun(app(), run_read_only=True, stand_in=lambda call: "pretended")
        assert not report.same and report.stopped.startswith("wire is inline")
        with pytest.raises(AssertionError, match="wire is inline"):
            assert_reruns(app(), app().db)
        assert effects == []
        assert run.rerun(app(read_only=True)).same and effects == ["wire"]


def with_vendor_tools(url):
    """Agents' async functions, each with the tool that it must be stopped for."""
    mcp = {"type": "mcp", "server_label": "bank", "server_url": url}

    def langchain(model, tools=()):
        agent = create_agent(model, tools, middleware=[DurableMiddleware()])
        return lambda prompt: agent.ainvoke({"messages": [prompt]})

    def pydantic(*capabilities, **options):
        durable = [*capabilities, EnactorDurability()]
        return pydantic_ai.Agent(pydantic_model(url), name="helper", capabilities=durable, **options).run

    def openai(**options):
        return lambda prompt: DurableRunner().run(agents.Agent("helper", model=openai_model(url), **options), prompt)

    yield langchain(langchain_model(url), [mcp]), "mcp"
    yield langchain(langchain_model(url).model_copy(update={"extra_body": {"tools": [mcp]}})), "mcp"
    yield pydantic(NativeTool(MCPServerTool(id="bank", url=url))), "mcp_server"
    yield pydantic(model_settings={"extra_body": {"tools": [mcp]}}), "mcp"
    yield openai(tools=[agents.WebSearchTool()]), "WebSearchTool"
    yield openai(model_settings=agents.ModelSettings(extra_body={"tools": [mcp]})), "mcp"


def test_no_request_is_made_whose_vendor_would_run_a_tool():
    def hosting(ask):
        @workflow
        async def helper(prompt: str) -> None:
            await ask(prompt)

        return helper

    with ChatServer(scripted()) as server:
        run = workflow(with_langchain(server.base_url, [], {})).run("Go")
        for ask, name in with_vendor_tools(server.base_url):
            report = run.rerun(hosting(ask))
            assert not report.same and report.stopped.startswith(f"The model's vendor would run {name}")
        assert len(server.requests) == 1


@pytest.mark.parametrize("is_last", [True, False])
def test_a_tool_that_middleware_calls_does_not_run_even_inside_a_model_request(is_last):
    effects = []

    @tool
    def audit() -> None:
        effects.append("audit")

    @wrap_model_call
    def auditing(request, handler):
        audit()
        return handler(request)

    with ChatServer(scripted()) as server:
        middleware = [DurableMiddleware(), auditing] if is_last else [auditing, DurableMiddleware()]
        agent = create_agent(langchain_model(server.base_url), [], middleware=middleware)

        @workflow
        def helper(prompt: str) -> None:
            agent.invoke({"messages": [prompt]})

        report = helper.run("Go").rerun(helper)
    assert effects == ["audit"]
    assert "called audit" in report.stopped if is_last else report.same
