"""The rules of a to-do list, which an agent's own memory and the shared board both follow.

These classes are part of the stored format. A new field needs a default, and none may be renamed. The
docstrings and descriptions of the `Arguments` classes are what a model is told about the tools.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, Self, get_args

from pydantic import ConfigDict, Field, ValidationError

from enactor.engine.errors import BadInput
from enactor.nets.agent.messages import Frozen, sparse

TodoStatus = Literal["pending", "in_progress", "done", "cancelled", "failed"]

COMPLETED = ("done", "cancelled")
RETRIES_BEFORE_ASKING = 3


class TodoError(BadInput):
    """A request breaks the rules, and has changed nothing. The message suits a model as well as a person."""


class Todo(Frozen):
    id: str
    content: str
    status: TodoStatus = "pending"
    retries: int = sparse(0)
    """How many times it has gone from failed to in_progress."""

    def __str__(self) -> str:
        return f"[{self.status}] {self.id}: {self.content}" + (f" (retries: {self.retries})" if self.retries else "")


class Arguments(Frozen):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)  # Models like to number their items.

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        """Raises TodoError, naming each field at fault."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = (f"\n- {'.'.join(map(str, each['loc'])):.80}: {each['msg']}" for each in error.errors()[:10])
            raise TodoError(f"Invalid arguments:{''.join(faults)}") from None


class AppendTodo(Arguments):
    """Add one item to the end of the to-do list."""

    id: str = Field(min_length=1, description="A short name that no other item has, such as 'run-tests'.")
    content: str = Field(min_length=1, description="What is to be done, in a sentence.")
    status: TodoStatus = Field("pending", description="Where the item starts.")


class UpdateTodo(Arguments):
    """Change the status or the wording of an item on the to-do list. Whatever you leave out stays as it is."""

    id: str = Field(description="The item's id.")
    content: str | None = Field(None, description="Its new wording.")
    status: TodoStatus | None = Field(None, description="Its new status. From failed to in_progress is a retry.")


class ListTodos(Arguments):
    """Show the to-do list, under a count of its items by status."""

    include_completed: bool = Field(False, description="Show the done and cancelled items too.")


class Revision(NamedTuple):
    todo: Todo
    report: str
    """What the model is told."""


def revise(found: Todo | None, request: AppendTodo | UpdateTodo) -> Revision:
    """Apply a request to `found`, the item that has its id, if there is one. Raises TodoError."""
    return _append(found, request) if isinstance(request, AppendTodo) else _update(found, request)


def shown(todos: Collection[Todo], *, include_completed: bool) -> list[Todo]:
    return [todo for todo in todos if include_completed or todo.status not in COMPLETED]


def listing(todos: Collection[Todo], *, include_completed: bool = False) -> str:
    """A count for each status, and then an item a line."""
    counts = Counter(todo.status for todo in todos)
    heading = ", ".join(f"{counts[status]} {status}" for status in get_args(TodoStatus))
    return "\n".join([heading, *map(str, shown(todos, include_completed=include_completed))])


def _append(found: Todo | None, request: AppendTodo) -> Revision:
    if found:
        raise TodoError(f"There is an item {request.id!r} already. Update that one, or choose another id.")
    todo = Todo(id=request.id, content=request.content, status=request.status)
    return Revision(todo, f"Added {todo.id!r} as {todo.status}.")


def _update(found: Todo | None, request: UpdateTodo) -> Revision:
    if not found:
        raise TodoError(f"There is no item {request.id!r}. List the items to see their ids, or append it.")
    status = request.status or found.status
    retried = (found.status, status) == ("failed", "in_progress")
    todo = Todo(id=found.id, content=request.content or found.content, status=status, retries=found.retries + retried)
    report = f"{'Nothing changed in' if todo == found else 'Updated'} {todo.id!r}: it is {status}."
    if retried:
        report += f" This is retry {todo.retries}."
        if todo.retries >= RETRIES_BEFORE_ASKING:
            report += " It keeps failing, so stop here: tell the user what you have tried, and ask how to go on."
    return Revision(todo, report)
