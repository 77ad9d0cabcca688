"""Planning memory: a scratchpad and a to-do list that are tokens, and so replay and fork with the rest.

Automatic transitions answer the memory's calls before any driver sees them. Each place has just one, which
takes the oldest call first: that is what keeps the calls of one reply in order.

`todos` holds every version of every item, so that a change stores only itself.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from pydantic import Field

from enactor.engine.net.arcs import take
from enactor.engine.net.definition import Fragment
from enactor.engine.net.places import Tokens
from enactor.engine.net.seq import Seq
from enactor.nets.agent.calls import Tagged, settle
from enactor.nets.agent.loop import Loop
from enactor.nets.agent.messages import Call, Output
from enactor.nets.agent.todos import AppendTodo, Arguments, ListTodos, Todo, TodoError, UpdateTodo, listing, revise

M = TypeVar("M")

SYSTEM = """\
You carry out tasks with tools, and have a scratchpad and a to-do list that last for the whole of your work.

- If a task takes three steps or more, plan it first: add each step with todo_append. Just do a shorter one.
- Keep exactly one item in_progress. Mark it so before you start on it, and mark it done as soon as it is.
- When a step fails, mark it failed, work out why, and replan: reword, add or cancel items. Do not repeat \
what has just failed.
- Note on the scratchpad the findings and decisions that you will need later.
- Before you answer, verify the work: check the results themselves, and check with todo_list that nothing is \
left open. Say plainly what you could not do or could not verify."""

WRITTEN = "The scratchpad is written."


class ReadScratchpad(Arguments):
    """Read the notes on the scratchpad."""


class WriteScratchpad(Arguments):
    """Keep notes on the scratchpad for later. This replaces all that is on it."""

    content: str = Field(description="The whole of the new text, with any earlier notes that are still needed.")


Tools = dict[str, type[Arguments]]

_SCRATCHPAD_TOOLS: Tools = {"read_scratchpad": ReadScratchpad, "write_scratchpad": WriteScratchpad}
_TODO_TOOLS: Tools = {"todo_append": AppendTodo, "todo_update": UpdateTodo, "todo_list": ListTodos}
TOOLS = _SCRATCHPAD_TOOLS | _TODO_TOOLS


def planning(net: Fragment, loop: Loop) -> None:
    scratchpad = net.place("scratchpad", str, initial=[""])
    todos = net.place("todos", Seq[Todo], initial=[Seq()])

    @net.transition(puts=[scratchpad, loop.tool_result])
    def use_scratchpad(
        pending: Tagged = take(loop.pending_call, where=lambda pending: pending.call.name in _SCRATCHPAD_TOOLS),
        notes: str = take(scratchpad),
    ) -> Tokens:
        notes, result = _answer(pending.call, _consult_notes, notes)
        return scratchpad(notes) + loop.tool_result(settle(pending, result))

    @net.transition(puts=[todos, loop.tool_result])
    def use_todos(
        pending: Tagged = take(loop.pending_call, where=lambda pending: pending.call.name in _TODO_TOOLS),
        versions: Seq[Todo] = take(todos),
    ) -> Tokens:
        versions, result = _answer(pending.call, _consult_todos, versions)
        return todos(versions) + loop.tool_result(settle(pending, result))


def recite(notes: str) -> str:
    return notes if notes.strip() else "The scratchpad is empty."


def latest(versions: Iterable[Todo]) -> dict[str, Todo]:
    """The newest version of each item, by id, in the order that the items were added."""
    return {todo.id: todo for todo in versions}


def _answer(call: Call, consult: Callable[[Any, M], tuple[M, str]], memory: M) -> tuple[M, str | Output]:
    """The memory after a call, and the call's result. One that breaks the rules changes nothing."""
    if call.problem:
        return memory, Output.error(f"This call did not run: {call.problem}")
    try:
        return consult(TOOLS[call.name].parse(call.arguments), memory)
    except TodoError as error:
        return memory, Output.error(str(error))


def _consult_notes(request: ReadScratchpad | WriteScratchpad, notes: str) -> tuple[str, str]:
    return (request.content, WRITTEN) if isinstance(request, WriteScratchpad) else (notes, recite(notes))


def _consult_todos(request: AppendTodo | UpdateTodo | ListTodos, versions: Seq[Todo]) -> tuple[Seq[Todo], str]:
    items = latest(versions)
    if isinstance(request, ListTodos):
        return versions, listing(items.values(), include_completed=request.include_completed)
    todo, report = revise(found := items.get(request.id), request)
    return versions if todo == found else versions.append(todo), report
