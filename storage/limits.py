"""Setting and reading limits, and counting a model's requests. `enactor.engine.log.limits` has the promises.

A model's requests of the last minute are kept, numbered. With a limit of N, a request may go once the Nth before it
is a minute old, which takes one look-up whatever N is.
"""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, Executable, bindparam, delete, func, insert, select

from enactor.engine.log.limits import Label, Limit, LimitKind
from enactor.storage import lanes
from enactor.storage.base import StoreBase, reading
from enactor.storage.prepared import Prepared
from enactor.storage.schema import model_limits, model_requests, run_limits
from enactor.storage.slots import Slots, limited_names, owned_under_limits, slot_of

WINDOW_MS = 60_000
TRUSTED_MS = 1000
"""How long a process goes by what it last read of which models have limits."""

_request = model_requests.c
_OF_MODEL = _request.model == bindparam("model")
_MODEL_LIMITS = Prepared("SELECT model, most FROM model_limits ORDER BY model")
_MOST = select(model_limits.c.most).where(model_limits.c.model == bindparam("model"))
_LAST = select(func.coalesce(func.max(_request.serial), 0)).where(_OF_MODEL)
_SENT_AT = select(_request.at_ms).where(_OF_MODEL, _request.serial == bindparam("serial"))
_FORGET = delete(model_requests).where(_OF_MODEL, _request.at_ms <= bindparam("until_ms"))


class Limits(StoreBase):
    _limited_models: tuple[int, Collection[str]] | None = None
    """When they were read, and their names."""

    @reading
    def limits(self, connection: Connection) -> list[Limit]:
        if self.database.format < 2:
            return []
        found = connection.execute(select(run_limits)).all()
        runs = [Limit("runs", row.name, row.value, row.most) for row in found]
        return sorted(runs, key=lambda each: (each.name, each.value or "")) + _of_models(connection)

    def set_limit(self, kind: LimitKind, name: str, value: str | None, most: int | None) -> bool:
        """Replace a limit or, with None, remove it. Says whether there was one."""

        def replace(connection: Connection, old: Executable, new: Executable) -> bool:
            existed = bool(connection.execute(old).rowcount)
            if most is not None:
                connection.execute(new, {"most": most})
            return existed

        def of_model(connection: Connection) -> bool:
            lanes.lock(connection, name)
            if most is None:
                connection.execute(delete(model_requests).filter_by(model=name))
            return replace(
                connection, delete(model_limits).filter_by(model=name), insert(model_limits).values(model=name)
            )

        def of_label(connection: Connection) -> bool:
            lanes.Ticks(connection)
            before, slot = limited_names(connection), slot_of(name, value)
            new = insert(run_limits).values(slot=slot, name=name, value=value)
            existed = replace(connection, delete(run_limits).filter_by(slot=slot), new)
            if limited_names(connection) != before:
                lanes.unsort(connection)
            return existed

        existed = self._write(of_label if kind == "runs" else of_model, notify=True)
        self._limited_models = None
        while kind == "runs" and self.sort_queue():
            pass
        return existed

    def sort_queue(self) -> bool:
        return self._write(
            lambda connection: lanes.sort(connection, lanes.Ticks(connection), limited_names(connection), self.now_ms())
        )

    @reading
    def full_labels(self, connection: Connection, labels: Collection[Label]) -> Mapping[Label, Limit]:
        names = limited_names(connection) if labels and self.database.format >= 2 else []
        wanted = {label: slot_of(*label) for label in labels if label[0] in names}
        slots = Slots(connection, owned_under_limits(connection, names) if wanted else [], self.real_ms())
        slots.read_limits(wanted.values())
        return {label: limit for label, slot in wanted.items() if not slots.room(slot) and (limit := slots.limit(slot))}

    @reading
    def spent_models(self, connection: Connection) -> list[Limit]:
        limits = _of_models(connection) if self.database.format >= 2 else []
        return [each for each in limits if _wait_ms(connection, each.name, each.most, self.now_ms())]

    def may_limit(self, model: str) -> bool:
        known = self._limited_models
        return known is None or abs(self.now_ms() - known[0]) >= TRUSTED_MS or model in known[1]

    def admit_request(self, model: str) -> int:
        def look(connection: Connection) -> int | None:
            now_ms, limits = self.now_ms(), {each.name: each.most for each in _of_models(connection)}
            self._limited_models = now_ms, limits
            return _wait_ms(connection, model, limits[model], now_ms) if model in limits else None

        def count(connection: Connection) -> int:
            lanes.lock(connection, model)
            if (most := connection.scalar(_MOST, {"model": model})) is None:
                return 0
            if wait_ms := _wait_ms(connection, model, most, now_ms := self.now_ms()):
                return wait_ms
            serial = connection.execute(_LAST, {"model": model}).scalar_one() + 1
            connection.execute(insert(model_requests), {"model": model, "serial": serial, "at_ms": now_ms})
            connection.execute(_FORGET, {"model": model, "until_ms": now_ms - WINDOW_MS})
            return 0

        wait_ms = self._read(look)  # First, so that a request that has no limit, or has to wait, takes no lock.
        return self._write(count) if wait_ms == 0 else wait_ms or 0


def _of_models(connection: Connection) -> list[Limit]:
    return [Limit("requests", model, None, most) for model, most in _MODEL_LIMITS.run(connection, {}).fetchall()]


def _wait_ms(connection: Connection, model: str, most: int, now_ms: int) -> int:
    if not most:
        return WINDOW_MS
    last = connection.execute(_LAST, {"model": model}).scalar_one()
    sent_ms = connection.scalar(_SENT_AT, {"model": model, "serial": last + 1 - most})
    return 0 if sent_ms is None else max(int(sent_ms) + WINDOW_MS - now_ms, 0)
