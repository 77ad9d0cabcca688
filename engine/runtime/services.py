"""What the runners of one runtime share. They get this in place of the runtime itself, which imports them."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from enactor.engine.log.store import Status, Store
from enactor.engine.runtime.attempts import AttemptTable
from enactor.engine.runtime.committer import Committer
from enactor.engine.runtime.heartbeat import LeaseHeartbeat
from enactor.engine.runtime.outbox import Outbox
from enactor.engine.runtime.role_limits import RoleLimiter
from enactor.engine.runtime.subscriptions import Subscription


@dataclass(frozen=True)
class RunnerServices:
    store: Store
    clock: Callable[[], int]
    owner: str
    """The name under which this runtime holds its leases."""
    lease_seconds: float
    is_worker: bool
    """A worker waits for no timer, since it will claim the enactment again when that is due."""
    subscriptions: Iterable[Subscription]
    """These are called for every enactment that runs here."""
    attempts: AttemptTable
    committer: Committer
    heartbeat: LeaseHeartbeat
    limiter: RoleLimiter
    outbox: Outbox
    run_child: Callable[..., Awaitable[Status]]
    drain_child: Callable[[str], None]
