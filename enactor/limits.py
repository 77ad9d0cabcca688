"""A store's limits, which hold over all the workers that use it."""

import logging
from collections.abc import Iterator

from enactor.drivers.tools.context import refuse_in_workflow
from enactor.engine.control.edits import MAX_NAME_CHARS
from enactor.engine.errors import BadInput, UnknownId
from enactor.engine.log.limits import Limit, LimitKind
from enactor.session.names import is_name
from enactor.storage.store import SqlStore

MAX_LIMIT = 10**9

logger = logging.getLogger("enactor")


class Limits:
    """`db.limits`. Iterating over it gives each `Limit`. A change reaches the workers that are running."""

    def __init__(self, store: SqlStore) -> None:
        self._store = store

    def set(
        self,
        *,
        label: str | None = None,
        value: str | None = None,
        runs: int | None = None,
        model: str | None = None,
        requests_per_minute: int | None = None,
    ) -> Limit:
        """Limit the `runs` at once for each value of a `label`, or the `requests_per_minute` to a `model`.

        With a `value`, the limit is for that one, in place of the label's. Zero holds everything back.
        """
        refuse_in_workflow("Changing a limit")
        limit = checked_limit(label, value, runs, model, requests_per_minute)
        self._store.set_limit(limit.kind, limit.name, limit.value, limit.most)
        if model and ":" not in model:  # It cannot be refused, since a model of the user's own may have any name.
            logger.warning("%s has no provider, as in openai:gpt-5, so this limits only a model of your own.", model)
        return limit

    def remove(self, *, label: str | None = None, value: str | None = None, model: str | None = None) -> None:
        """Raises UnknownId if there is no such limit."""
        refuse_in_workflow("Changing a limit")
        kind, name = _subject(label, value, model)
        if not self._store.set_limit(kind, name, value, None):
            subject = f"the model {name!r}" if model else f"the label {name if value is None else f'{name}={value}'!r}"
            raise UnknownId(f"There is no limit for {subject}.")

    def __iter__(self) -> Iterator[Limit]:
        return iter(self._store.limits())

    def __repr__(self) -> str:
        return f"<Limits: {'; '.join(map(str, self)) or 'none'}>"


def checked_limit(
    label: str | None, value: str | None, runs: int | None, model: str | None, requests_per_minute: int | None
) -> Limit:
    kind, name = _subject(label, value, model)
    most, other = (runs, requests_per_minute) if kind == "runs" else (requests_per_minute, runs)
    if most is None or other is not None:
        raise BadInput("A label's limit is a number of runs, and a model's is a number of requests per minute.")
    if type(most) is not int or not 0 <= most <= MAX_LIMIT:
        raise BadInput(f"A limit is a whole number from 0 to {MAX_LIMIT:,}, not {most!r:.80}.")
    return Limit(kind, name, value, most)


def _subject(label: str | None, value: str | None, model: str | None) -> tuple[LimitKind, str]:
    for text in (label, value, model):
        if text is not None and not is_name(text):
            raise BadInput(
                f"A limit's label, value or model is printable text of up to {MAX_NAME_CHARS} characters, "
                f"not {text!r:.80}."
            )
    if label and not model:
        return "runs", label
    if model and not (label or value):
        return "requests", model
    raise BadInput("A limit is for either a label, with a value if need be, or a model.")
