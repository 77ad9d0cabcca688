"""What `Agent` and `Net` have in common: hooks, and making runs."""

from collections.abc import Callable
from typing import Any, TypeVar

from enactor.database import Database, Db, connect
from enactor.engine.driver import Program
from enactor.engine.errors import BadInput, UnknownId
from enactor.engine.runtime.subscriptions import Subscription
from enactor.naming import checked_id
from enactor.run import Run

F = TypeVar("F", bound=Callable[[Any], object])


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
        return self._handle(self.db if db is None else connect(db), checked_id(id), program)

    def _existing(self, id: str, program: Program, db: Db) -> Run:
        database = self.db if db is None else connect(db)
        if (found := database.get(id).id) != id:  # A prefix is for people. A program's `ticket-1` is not `ticket-17`.
            raise UnknownId(f"There is no enactment {id!r}. Did you mean {found!r}?")
        return self._handle(database, id, program)

    def _handle(self, database: Database, id: str, program: Program) -> Run:
        return Run(database, id, program, self._hooks)
