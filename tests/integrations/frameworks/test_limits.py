"""A hosted agent's requests keep to a model's limit, and need a price under max_cost, as an Agent's do."""

import threading
from decimal import Decimal

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_openai import ChatOpenAI
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as FakeModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage

from enactor import Agent, Price, Scripted, call, connect, model, workflow
from enactor.drivers.agent import request_limits
from enactor.frameworks.langchain import DurableMiddleware
from enactor.frameworks.pydantic_ai import EnactorDurability
from enactor.storage.store import SqlStore
from tests.support import Failure
from tests.support.frameworks import FRAMEWORKS, ChatServer, client, langchain_model, pydantic_model, scripted
from tests.support.servers.openai_server import tool_call

pytestmark = pytest.mark.integrations

PRICE = Price(input=1, output=1)


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
def held(monkeypatch):
    """Waits until the store has turned a request away, and gives that request's model."""
    admit, turned_away, models = SqlStore.admit_request, threading.Event(), []

    def watched(store, name):
        if wait_ms := admit(store, name):
            models.append(name)
            turned_away.set()
        return wait_ms

    def wait():
        turned_away.clear()
        assert turned_away.wait(20)
        return models[-1]

    monkeypatch.setattr(request_limits, "LONGEST_SLEEP_SECONDS", 0.01)
    monkeypatch.setattr(SqlStore, "admit_request", watched)
    return wait


def allow(name, most):
    connect().limits.set(model=name, requests_per_minute=most)


def look() -> str:
    """Look."""
    return "Seen."


def test_it_shares_a_limit_with_an_agent_and_goes_on_when_there_is_room(framework, held):
    with ChatServer(scripted(tool_call("look"))) as server, ChatServer(lambda body: "Done.") as other:
        agent = Agent(model("openai:m", base_url=other.base_url, api_key="key"))
        allow("openai:m", 2)
        assert agent.run("Go").answer == "Done."
        run = workflow(framework(server.base_url, [look], {})).start("Go")
        assert (held(), held(), len(server.requests), run.status) == ("openai:m", "openai:m", 1, "running")
        allow("openai:m", 3)
        assert run.wait().answer == "Seen."
        last = agent.start("Go")
        assert (held(), len(other.requests)) == ("openai:m", 1)
        last.stop()


def test_a_replayed_request_is_not_counted(framework):
    allow("openai:m", 2)
    with ChatServer(scripted(tool_call("look"))) as server:
        helper = workflow(framework(server.base_url, [look], {"look": {"risky": True}}))
        helper.run("Go", id="run").waiting[0].approve()
        assert helper.resume("run").answer == "Seen."


@pytest.mark.parametrize("ending", ["cancel", "stop"])
def test_a_request_that_waits_is_dropped_with_its_run(framework, held, ending):
    allow("openai:m", 0)
    with ChatServer(lambda body: "Done.") as server:
        helper = workflow(framework(server.base_url, [], {}))
        run = helper.start("Go")
        held()
        getattr(run, ending)()
        assert run.join(20)
        allow("openai:m", 1)
        assert (helper.run("Go").answer, len(server.requests)) == ("Done.", 1)


def test_a_parents_max_seconds_ends_the_wait(framework):
    allow("openai:m", 0)
    with ChatServer(["Done."]) as server:
        helper = workflow(framework(server.base_url, [], {})).as_tool()
        run = Agent(Scripted([call("helper", prompt="Go")]), tools=[helper], max_seconds=1).run("Go")
    assert (run.status, "max_seconds" in run.reason, server.requests) == ("paused", True, [])


def test_a_model_with_no_price_is_never_asked_under_max_cost(framework):
    allow("openai:m", 1)
    with ChatServer(["Done."]) as server:
        helper = framework(server.base_url, [], {})
        run = workflow(helper, max_cost=1).run("Go", id="run")
        assert (run.status, "openai:m has no known price" in run.reason, server.requests) == ("paused", True, [])
        assert workflow(helper, max_cost=1, prices={"openai:m": PRICE}).resume("run").answer == "Done."


def test_nor_under_a_parents_max_cost_or_a_reruns(framework):
    with ChatServer(["Done."]) as server:
        helper, free = workflow(framework(server.base_url, [], {})), {"scripted:model": Price(0, 0)}
        boss = Agent(Scripted([call("helper", prompt="Go")]), tools=[helper.as_tool()], max_cost=1, prices=free)
        assert "openai:m has no known price" in boss.run("Go").reason
        assert "openai:m has no known price" in helper.run("Go").rerun(helper, max_cost=1).stopped
    assert len(server.requests) == 1


class DatingServer(ChatServer):
    def whole(self, answer, request):
        usage = {"prompt_tokens": 999_999, "completion_tokens": 1, "total_tokens": 10**6}
        return super().whole(answer, request) | {"model": "gpt-4o-2024-08-06", "usage": usage}


def test_the_price_given_for_the_model_holds_whatever_its_reply_calls_it(framework):
    with DatingServer(["Done."]) as server:
        run = workflow(framework(server.base_url, [], {}), max_cost=5, prices={"openai:m": PRICE}).run("Go")
    assert (run.answer, run.cost) == ("Done.", Decimal(1))


def pydantic_helper(first, *capabilities, **options):
    agent = pydantic_ai.Agent(first, name="helper", capabilities=[*capabilities, EnactorDurability(**options)])

    async def helper(prompt: str) -> str:
        return (await agent.run(prompt)).output

    return helper


def pydantic_spare(url):
    return OpenAIChatModel("spare", provider=OpenAIProvider(openai_client=client(url)))


def fallback_model(url):
    return pydantic_helper(FallbackModel(pydantic_model(url), pydantic_spare(url)))


def wrapped_fallback_model(url):
    return pydantic_helper(WrapperModel(FallbackModel(pydantic_model(url), pydantic_spare(url))))


def fallback_capability(url):
    spare = pydantic_spare(url)
    return pydantic_helper(pydantic_model(url), ModelFallback(spare), models={"spare": spare})


def langchain_spare(url):
    return ChatOpenAI(model="spare", base_url=url, api_key="test", max_retries=0)


def fallback_middleware(url):
    middleware = [ModelFallbackMiddleware(langchain_spare(url)), DurableMiddleware()]
    agent = create_agent(langchain_model(url), middleware=middleware)

    async def helper(prompt: str) -> str:
        return (await agent.ainvoke({"messages": [prompt]}))["messages"][-1].content

    return helper


def with_fallbacks(url):
    agent = create_agent(langchain_model(url).with_fallbacks([langchain_spare(url)]), middleware=[DurableMiddleware()])

    def helper(prompt: str) -> str:
        return agent.invoke({"messages": [prompt]})["messages"][-1].content

    return helper


FALLBACKS = [fallback_model, wrapped_fallback_model, fallback_capability, fallback_middleware, with_fallbacks]


def asked(server):
    return [each.body["model"] for each in server.requests]


@pytest.mark.parametrize("falling_back", FALLBACKS)
def test_a_fallback_keeps_to_its_own_limit_when_its_turn_comes(falling_back, held):
    allow("openai:spare", 0)
    with ChatServer([Failure("server"), "Done."]) as server:
        run = workflow(falling_back(server.base_url)).start("Go")
        assert (held(), asked(server)) == ("openai:spare", ["m"])
        allow("openai:spare", 1)
        assert (run.wait().answer, asked(server)) == ("Done.", ["m", "spare"])


@pytest.mark.parametrize("falling_back", FALLBACKS)
@pytest.mark.parametrize(("priced", "unpriced"), [("m", "spare"), ("spare", "m")])
def test_a_fallback_neither_hides_a_missing_price_nor_is_asked_without_one(falling_back, priced, unpriced):
    with ChatServer([Failure("server"), "Done."]) as server:
        run = workflow(falling_back(server.base_url), max_cost=1, prices={f"openai:{priced}": PRICE}).run("Go")
    assert (run.status, f"openai:{unpriced} has no known price" in run.reason) == ("paused", True)
    assert unpriced not in asked(server) and "spare" not in asked(server)


def test_a_streamed_request_is_held(held):
    async def ignore(context, events):
        async for _ in events:
            pass

    allow("test:test", 0)
    run = workflow(pydantic_helper(FakeModel(custom_output_text="Done."), event_stream_handler=ignore)).start("Go")
    assert held() == "test:test"
    allow("test:test", 1)
    assert run.wait().answer == "Done."


def test_a_summary_is_held_and_priced(held):
    class Summarising(FakeModel):
        async def compact_messages(self, request_context, *, instructions=None):
            summaries.append(1)
            usage = RequestUsage(input_tokens=10**6)
            return pydantic_ai.ModelResponse([], usage=usage, model_name="test", provider_name="test")

    class Compaction(pydantic_ai.capabilities.AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            await request_context.model.compact_messages(request_context)
            return request_context

    summaries = []
    allow("test:test", 0)
    helper = pydantic_helper(Summarising(), Compaction())
    run = workflow(helper, max_cost=1, prices={"test:test": PRICE}).start("Go")
    assert (held(), summaries) == ("test:test", [])
    allow("test:test", 1)
    assert (run.wait().status, run.cost, summaries) == ("paused", 1, [1])


def test_a_provider_goes_by_enactors_name_for_it():
    class AtVertex(FakeModel):
        system = "google-cloud"

    assert "vertex:test has no known price" in workflow(pydantic_helper(AtVertex()), max_cost=1).run("Go").reason
