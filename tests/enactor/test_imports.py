"""What a program loads. Each module costs every process time and memory, so one that few need is imported when used."""

import subprocess
import sys
from fnmatch import fnmatch
from importlib.util import find_spec

import pytest

LIBRARIES = """
    alembic cronsim fastapi genai_prices httpx jsonschema psycopg rich snakes sqlalchemy.dialects.postgresql typer xml
"""
OWN_MODULES = """
    cli limits notices past retention schedules selection streams views web workers
    drivers.models.custom drivers.models.http.errors drivers.models.http.reader drivers.models.http.remote
    drivers.models.providers drivers.rerun drivers.rules.imported_calls drivers.rules.sources drivers.schedule
    drivers.tools.builtin
    engine.analysis.* engine.history engine.interchange
    nets.patterns nets.schedule storage.admin storage.postgres.database
"""
ON_DEMAND = {*LIBRARIES.split(), *(f"enactor.{name}" for name in OWN_MODULES.split())}

AGENT = """
from enactor import Agent, Scripted, call, tool

@tool(risky=True)
def refund(order: str) -> str:
    "Refund an order."
    return "Done."

script = Scripted(lambda dialog: "Refunded." if dialog[-1].results else call("refund", order="17"))
agent = Agent(script, tools=[refund], db="runs.db")
"""
AGENT_RUN = """
run = agent.run("Refund order 17.")
run.waiting[0].approve()
assert agent.resume(run.id).answer == run.fork().wait().answer == "Refunded."
"""
NET_RUN = """
from enactor import Net, Tokens, take

net = Net("count", db="runs.db")
before, after = net.place("before", int), net.place("after", int)

@net.transition(puts=[after])
def add(count: int = take(before)) -> Tokens:
    return after(count + 1)

assert net.run(before(1)).marking.one(after) == 2
"""
WORKFLOW_RUN = """
from enactor import tool, workflow

@tool
def add(count: int) -> int:
    "Add one."
    return count + 1

@workflow(db="runs.db")
def count() -> int:
    return add(1)

assert count.run().answer == 2
"""


def on_demand(modules):
    return {name for name in modules if any(fnmatch(name, pattern) for pattern in ON_DEMAND)}


@pytest.fixture
def loaded_by(tmp_path):
    def modules(program):
        script = tmp_path / "program.py"
        script.write_text(f"{program}\nimport sys\nprint(*sys.modules)\n")
        return set(subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True).split())

    return modules


def test_importing_the_package_loads_no_heavy_library(loaded_by):
    loaded = loaded_by("import enactor")
    assert loaded & {"pydantic", "sqlalchemy"} | on_demand(loaded) == set()


@pytest.mark.parametrize("program", [AGENT + AGENT_RUN, NET_RUN, WORKFLOW_RUN], ids=["agent", "net", "workflow"])
def test_an_ordinary_run_loads_nothing_that_it_does_not_use(loaded_by, program):
    loaded = loaded_by(program)
    assert "enactor.engine.kernel.machine" in loaded
    assert on_demand(loaded) == set()


def test_the_first_run_resume_and_fork_import_no_more_of_the_package(loaded_by):
    late = loaded_by(AGENT + AGENT_RUN) - loaded_by(AGENT)
    assert {name for name in late if name.startswith("enactor")} == set()


def test_the_modules_that_must_not_be_loaded_still_have_those_names():
    assert [name for name in OWN_MODULES.split() if not find_spec(f"enactor.{name}".removesuffix(".*"))] == []
