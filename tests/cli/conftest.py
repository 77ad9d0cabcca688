import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.cli import enactor
from tests.support.servers.openai_server import OpenAIServer, tool_call

REFUNDS = """
from datetime import timedelta
from pydantic import BaseModel
from enactor import Net, Tokens, free, take

class Refund(BaseModel):
    order: str
    cents: int

net = Net("refunds")
asked = net.place("asked", Refund)
answer = net.place("answer", str)

@net.transition(puts=[answer], role="manager")
def pay(refund: Refund = take(asked), receipt: str = free()) -> Tokens:
    return answer(f"{refund.order} paid: {receipt}")

@net.transition(puts=[answer], role="manager")
def credit(refund: Refund = take(asked), receipt: str = free()) -> Tokens:
    return answer(f"{refund.order} credited: {receipt}")

@net.transition(puts=[answer], after=timedelta(days=3))
def expire(refund: Refund = take(asked)) -> Tokens:
    return answer("expired")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, own_default_store):
    """An empty current folder, and an environment that names no store, model or key."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    if not os.environ["ENACTOR_DB"].startswith("postgresql:"):  # Unless the test has asked for a server.
        monkeypatch.delenv("ENACTOR_DB")
    for name in ("AGENT_MODEL", "OLLAMA_URL", "OPENAI_API_KEY", "FORCE_COLOR", "NO_COLOR", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TERM", "xterm")
    yield tmp_path
    for app in tmp_path.rglob("*.py"):
        sys.modules.pop(app.stem, None)


class Server(OpenAIServer):
    @property
    def options(self):
        return "--model", "openai:test", "--base-url", self.base_url

    @property
    def said(self):
        """The user's messages in the last request."""
        return [each["content"] for each in self.requests[-1].body["messages"] if each["role"] == "user"]

    @property
    def last_result(self):
        """What the model was last told by a tool."""
        return self.requests[-1].body["messages"][-1]["content"]


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *script: stack.enter_context(Server(script))


@pytest.fixture
def gated(serve):
    """Run `job`, waiting for approval to append to `effects`. Gives its server, with the workitem's id."""
    server = serve(tool_call("run_bash", command="echo once >> effects"), "Done.")
    result = enactor("run", "Do it", "--id", "job", "--json", *server.options)
    server.workitem = result.json["waiting"][0]["workitem"]
    return server


@pytest.fixture
def refunds():
    Path("refunds.py").write_text(REFUNDS)
    return "refunds:net"
