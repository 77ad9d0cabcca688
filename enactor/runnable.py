"""What `Agent` and `Net` have in common: hooks, and making runs."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from enactor.database import Database, Db, connect
from enactor.engine.driver import Program
from enactor.engine.errors import BadInput, UnknownId
from enactor.engine.runtime.subscriptions import Subscription
from enactor.run import Run

F = TypeVar("F", bound=Callable[[Any], object])

MAX_NAME_CHARS = 200


class Runnable:
    def __init__(self, db: Db) -> None:
        self._db, self._database = db, None if not isinstance(db, Database) else db
        self._hooks: list[Subscription] = []

    @property
    def db(self) -> Database:
        """Its store, opened at first use."""
        if self._database is None:
            self._database = connect(self._db)
        return self._database

    def on(self, *kinds: str) -> Callable[[F], F]:
        """Have the decorated function hear of its runs' events, once committed: all, or those of these kinds.

        `created` and `ended` mark a run's start and end, `fired` a firing and `failed` a failure; `preview`
        is streamed text. A hook runs apart from the run, so it harms nothing by being slow or raising.
        """
        if not all(isinstance(kind, str) for kind in kinds):
            raise BadInput('Give `on` the kinds of event, as in @agent.on("fired"), or none, as in @agent.on().')

        def register(hook: F) -> F:
            self._hooks.append(Subscription(hook, kinds))
            return hook

        return register

    def _new(self, id: str | None, program: Program, db: Db) -> Run:
        id = secrets.token_hex(6) if id is None else id
        if not _is_name(id) or "/" in id or id != id.strip():
            raise BadInput(
                f"{id!r:.80} cannot be an id. Give up to {MAX_NAME_CHARS} printable characters, with no slash "
                "and no space at either end."
            )
        return self._handle(self.db if db is None else connect(db), id, program)

    def _existing(self, id: str, program: Program, db: Db) -> Run:
        database = self.db if db is None else connect(db)
        if (found := database.get(id).id) != id:  # A prefix is for people. A program's `ticket-1` is not `ticket-17`.
            raise UnknownId(f"There is no enactment {id!r}. Did you mean {found!r}?")
        return self._handle(database, id, program)

    def _handle(self, database: Database, id: str, program: Program) -> Run:
        return Run(database, id, program, self._hooks)


def checked_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    for name, value in (labels or {}).items():
        if not (_is_name(name) and _is_name(value)):
            raise BadInput(
                f"A label's name and value are printable text of up to {MAX_NAME_CHARS} characters: {name!r}."
            )
    return dict(labels or {})


def _is_name(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= MAX_NAME_CHARS and text.isprintable()
