"""The hook: it gives each event to its run's `RunSpan`, and opens and closes those."""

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
from enactor.otel.run_span import RunSpan
from enactor.run import handle_of

MAX_OPEN_RUNS = 10_000

_BOOKKEEPING = frozenset({Kind.CONFIGURED, Kind.OFFERED, Kind.WITHDRAWN, Kind.LATE})
"""These do not show that a run is running again."""

_instances: WeakSet["Tracing"] = WeakSet()


class Tracing:
    """Keeps nothing about a run that has stopped. What its next span needs is read from the log."""

    def __init__(
        self, tracer: Tracer, database: Callable[[], Database | None], name: str | None, content: bool
    ) -> None:
        self._tracer, self._database, self._name, self._content = tracer, database, name, content
        self._open: OrderedDict[str, RunSpan] = OrderedDict()
        self._lock = threading.Lock()
        _instances.add(self)
        # Exit handlers run last to first, and this one must run before the provider's shuts it down.
        atexit.unregister(_flush_all)
        atexit.register(_flush_all)

    def record(self, entry: Entry) -> None:
        with self._lock:
            if (span := self._open.get(entry.enactment)) and span.seq not in (None, entry.seq - 1):
                self._close(span)  # Another process has run it since.
            if entry.enactment not in self._open and entry.kind in _BOOKKEEPING:
                return
            if (span := self._run_span(entry.enactment, entry)).record(entry):
                self._close(span)
            while len(self._open) > MAX_OPEN_RUNS:
                self._close(next(iter(self._open.values())))

    def flush(self) -> None:
        """End the spans that are still open, each at its run's last event. This is done at exit too."""
        with self._lock:
            for enactment in sorted(self._open, key=len, reverse=True):  # Children before their parents.
                if span := self._open.get(enactment):
                    self._close(span)

    def _run_span(self, enactment: str, entry: Entry) -> RunSpan:
        """The run's open span, made if need be. A running child keeps one open for each of its ancestors."""
        parent_id = enactment.rpartition("/")[0]
        parent = self._run_span(parent_id, entry) if parent_id else None
        if enactment not in self._open:
            log = self._log(enactment)
            first = next(log.history(until=1)) if log else None
            span = self._open[enactment] = RunSpan(self._tracer, enactment, log, entry.at, self._content)
            if parent:
                span.open(parent.open_child(enactment), first or entry, None)
            else:
                span.open(_trace_of(enactment, first), first or entry, self._name)
        self._open.move_to_end(enactment)
        return self._open[enactment]

    def _close(self, span: RunSpan) -> None:
        del self._open[span.enactment]
        span.close()
        if (parent := self._open.get(span.enactment.rpartition("/")[0])) and parent.close_child(span):
            self._close(parent)

    def _log(self, enactment: str) -> Log | None:
        run = find_run(database, enactment) if (database := self._database()) else None
        return handle_of(run).log if run else None


def _trace_of(enactment: str, first: Entry | None) -> Context:
    """A parent span that every process derives alike and none exports: the API has no other way to set a trace id.

    The first event's hash distinguishes the run from one of the same id in another store.
    """
    digest = sha256(f"{enactment}\n{first.hash if first else ''}".encode()).digest()
    trace_id, span_id = int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
    root = SpanContext(trace_id, span_id, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED))
    return trace.set_span_in_context(NonRecordingSpan(root), Context())


def _flush_all() -> None:
    for tracing in list(_instances):
        tracing.flush()
