"""OpenTelemetry spans, made from committed events. The API is imported only when something is instrumented."""

from typing import TYPE_CHECKING

from enactor.database import Database, Db, connect
from enactor.engine.errors import BadInput
from enactor.runnable import Runnable, config_of

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from enactor.otel.tracing import Tracing


def instrument(
    agent_or_net: Runnable,
    /,
    tracer_provider: "TracerProvider | None" = None,
    *,
    content: bool = False,
    name: str | None = None,
    db: Db = None,
) -> "Tracing":
    """Trace the runs that an agent or net starts or resumes from now on, and their children.

    This is a hook like any other: it is called for each event once that is durable, and cannot slow or break a run.

    Args:
        tracer_provider: The global one by default.
        content: Whether spans carry prompts, replies, arguments, results and reasons.
        name: What the traces call it. Its own name by default.
        db: The store, if the runs are given another than the agent's or net's own.

    Raises:
        BadInput: The extra `otel` is missing.
    """
    try:
        from opentelemetry import trace
    except ImportError:
        raise BadInput("instrument needs OpenTelemetry. Install the extra: pip install 'enactor[otel]'.") from None
    from enactor.otel.tracing import Tracing

    if not isinstance(agent_or_net, Runnable):
        raise BadInput(f"instrument takes an Agent or a Net, not {agent_or_net!r:.80}.")
    given = None if db is None else connect(db)

    def database() -> Database | None:
        return given or config_of(agent_or_net).opened  # Not `.db`, which would create a store that no run uses.

    tracer = trace.get_tracer("enactor", tracer_provider=tracer_provider)
    tracing = Tracing(tracer, database, name or getattr(agent_or_net, "name", None), content)
    agent_or_net.on()(tracing.record)
    return tracing
