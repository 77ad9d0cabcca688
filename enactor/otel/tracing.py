"""The subscriber: it gives each event to its run's stretch, and opens and closes the stretches."""

import atexit
import threading
from collections import OrderedDict
from collections.abc import Callable
from hashlib import sha256
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, Tracer

from enactor.database import Database, find_run
from enactor.engine.log.events import Kind
from enactor.engine.log.reading import Entry, Log
from enactor.otel.stretch import Stretch
from enactor.run import handle_of

MAX_OPEN_STRETCHES = 10_000

_BOOKKEEPING = frozenset({Kind.CONFIGURED, Kind.OFFERED, Kind.WITHDRAWN, Kind.LATE})
"""These do not show that a run has got going again."""

_instances: WeakSet["Tracing"] = WeakSet()


class Tracing:
    """It keeps nothing of a run at rest. What the next stretch needs is read from the log, as after a restart."""

    def __init__(
        self, tracer: Tracer, database: Callable[[], Database | None], name: str | None, content: bool
    ) -> None:
        self._tracer, self._database, self._name, self._content = tracer, database, name, content
        self._open: OrderedDict[str, Stretch] = OrderedDict()
        self._lock = threading.Lock()
        _instances.add(self)
        # Exit handlers run last to first, and this one must run before the provider's shuts it down.
        atexit.unregister(_flush_all)
        atexit.register(_flush_all)

    def hear(self, entry: Entry) -> None:
        with self._lock:
            if (stretch := self._open.get(entry.enactment)) and stretch.seq not in (None, entry.seq - 1):
                self._close(stretch)  # Another process has had the run since.
            if entry.enactment not in self._open and entry.kind in _BOOKKEEPING:
                return
            if (stretch := self._stretch(entry.enactment, entry)).hear(entry):
                self._close(stretch)
            while len(self._open) > MAX_OPEN_STRETCHES:
                self._close(next(iter(self._open.values())))

    def flush(self) -> None:
        """End the spans that are still open, each at its run's last event. This is done at exit too."""
        with self._lock:
            for enactment in sorted(self._open, key=len, reverse=True):  # Children before their parents.
                if stretch := self._open.get(enactment):
                    self._close(stretch)

    def _stretch(self, enactment: str, entry: Entry) -> Stretch:
        """The run's open stretch. A child at work keeps one open for each of its ancestors."""
        parent_id = enactment.rpartition("/")[0]
        parent = self._stretch(parent_id, entry) if parent_id else None
        if enactment not in self._open:
            log = self._log(enactment)
            first = next(log.history(until=1)) if log else None
            stretch = self._open[enactment] = Stretch(self._tracer, enactment, log, entry.at, self._content)
            if parent:
                stretch.open(parent.adopt(enactment), first or entry, None)
            else:
                stretch.open(_trace_of(enactment, first), first or entry, self._name)
        self._open.move_to_end(enactment)
        return self._open[enactment]

    def _close(self, stretch: Stretch) -> None:
        del self._open[stretch.enactment]
        stretch.close()
        if (parent := self._open.get(stretch.enactment.rpartition("/")[0])) and parent.park(stretch):
            self._close(parent)

    def _log(self, enactment: str) -> Log | None:
        run = find_run(database, enactment) if (database := self._database()) else None
        return handle_of(run).log if run else None


def _trace_of(enactment: str, first: Entry | None) -> Context:
    """A parent that every process derives alike, and none exports: the API has no other way to choose a trace.

    The first event's hash tells the run from one of the same id in another store.
    """
    digest = sha256(f"{enactment}\n{first.hash if first else ''}".encode()).digest()
    trace_id, span_id = int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
    root = SpanContext(trace_id, span_id, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED))
    return trace.set_span_in_context(NonRecordingSpan(root), Context())


def _flush_all() -> None:
    for tracing in list(_instances):
        tracing.flush()
