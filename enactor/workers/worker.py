"""`Worker`: starting and stopping the engine's worker from a thread, an event loop or a signal."""

import asyncio
import concurrent.futures
import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Self

from enactor.database import Database, Db, connect, session_of
from enactor.drivers.tools.context import refuse_in_workflow
from enactor.engine.errors import BadInput, Refused
from enactor.engine.log.store import LEASE_SECONDS
from enactor.engine.runtime import hook_threads, worker
from enactor.engine.runtime.runtime import Runtime
from enactor.engine.runtime.subscriptions import Subscription
from enactor.engine.runtime.threads import start_thread
from enactor.engine.runtime.worker import CONCURRENCY, GRACE_SECONDS, LETTING_GO_SECONDS
from enactor.runnable import Runnable, config_of
from enactor.session import background
from enactor.session.signals import on_stop, wait_interruptibly
from enactor.workers.notices import WorkerSender
from enactor.workers.programs import Apps, BuiltIn

WATCH_SECONDS = 1
MAX_LEASE_SECONDS = 24 * 3600

_tasks: set["_WorkerTask"] = set()
"""Those of this process that have not stopped."""

logger = logging.getLogger("enactor")


class Worker:
    """Runs whatever is queued, decided on, due or left by a dead process. Any number can share a store.

    It never resumes a failed or paused run, and leaves alone the runs of code that it was not given.
    `with Worker(agent):` and `async with Worker(agent):` work for the length of the block, and then drain.

    Args:
        apps: The agents and nets whose runs it takes. With none, it takes those of the command line's agent.
        db: The store; by default the apps' own.
        concurrency: How many runs it works on at once. One that waits does not count.
        role_limits: How many workitems of a role, such as `model` or `tools`, run at once over all those runs.
        grace_seconds: How long work under way is given to finish when the worker stops.
        lease_seconds: How soon others take over its runs if it dies or stalls; by default as given to `connect`.
    """

    def __init__(
        self,
        *apps: Runnable,
        db: Db = None,
        concurrency: int = CONCURRENCY,
        role_limits: Mapping[str, int] | None = None,
        grace_seconds: float = GRACE_SECONDS,
        lease_seconds: float | None = None,
    ) -> None:
        for app in apps:
            _require(isinstance(app, Runnable), f"an app is an Agent, a Net or a workflow, not a {type(app).__name__}")
        _require(_is_count(concurrency), f"concurrency must be 1 or more, not {concurrency!r}")
        _require(
            isinstance(grace_seconds, int | float) and 0 <= grace_seconds < math.inf,
            f"the grace time must be 0 or more seconds, not {grace_seconds!r}",
        )
        _require(
            lease_seconds is None
            or (isinstance(lease_seconds, int | float) and 0 < lease_seconds <= MAX_LEASE_SECONDS),
            f"the lease must last more than 0 seconds and at most a day, not {lease_seconds!r}",
        )
        known = Apps(apps) if apps else None
        role_limits = _checked_limits(role_limits or {}, known)
        self._database = connect(
            _store_of(apps) if apps and db is None else db, lease_seconds=lease_seconds or LEASE_SECONDS
        )
        session = session_of(self._database)
        registry = known or BuiltIn(self._database.path)
        new_runtime = partial(
            Runtime,
            session.store,
            lease_seconds=lease_seconds or session.lease_seconds,
            role_limits=role_limits,
            is_worker=True,
        )
        self._make = lambda: worker.Worker(new_runtime(), registry, concurrency)
        self._make_sender = lambda: WorkerSender(session.store, known or Apps(()))
        self._grace_seconds = grace_seconds
        self._hooks = [config_of(app).hooks for app in apps]
        self._task: _WorkerTask | None = None
        self._lock = threading.Lock()

    def run(self) -> None:
        """Work until stopped. SIGTERM or Ctrl-C drains, and a second signal stops at once."""
        started = concurrent.futures.Future[_WorkerTask]()  # A signal may come before the task exists.
        with on_stop(lambda _: started.add_done_callback(lambda _: started.result().interrupt())):
            started.set_result(task := self._begin(None))
            task.wait()

    async def run_async(self) -> None:
        """Work on the caller's event loop until stopped. Cancelling it drains, and cancelling again stops at once."""
        task = self._begin(asyncio.get_running_loop())
        try:
            await asyncio.shield(asyncio.wrap_future(task.done))
        except asyncio.CancelledError:
            await task.drained()
            raise

    def start(self) -> Self:
        """Work in the background."""
        self._begin(None).done.add_done_callback(_log_failure)
        return self

    def stop(self) -> None:
        """Drain: start nothing more, let work under way finish, release the runs, and wait for the hooks to catch up.

        Unsafe work that outlasts the grace time ends in doubt. Raises what stopped the worker, if anything did.
        """
        if task := self._task:
            if task.loop is background.running_loop() and not task.done.done():
                raise BadInput("This would block the worker's own event loop. Leave its block, or cancel run_async.")
            task.skips_hooks |= hook_threads.is_in_hook()  # It would wait for itself.
            task.drain()
            wait_interruptibly(task.done)
            task.done.result()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        self._begin(asyncio.get_running_loop()).done.add_done_callback(_log_failure)
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._task
        await self._task.drained()

    def _begin(self, loop: asyncio.AbstractEventLoop | None) -> "_WorkerTask":
        refuse_in_workflow("Starting a worker")
        with self._lock:
            if self._task and not self._task.done.done():
                raise Refused("This worker is running already. Make another, or raise its concurrency.")
            loop = loop or background.shared_loop()
            self._task = _WorkerTask(self._make, self._make_sender, self._hooks, loop, self._grace_seconds)
            return self._task


def database_of(worker: Worker) -> Database:
    return worker._database


def worker_loops() -> list[asyncio.AbstractEventLoop]:
    """The event loop of each worker that this process has started."""
    return [task.loop for task in _tasks.copy()]


def live_workers() -> list[worker.Worker]:
    """For a test's clock. It waits for any that is just starting, so it must not be called on one's loop."""
    return [task._worker.result(LETTING_GO_SECONDS) for task in _tasks.copy() if task.loop.is_running()]


def begin(worker: Worker) -> "_WorkerTask":
    """`start`, for a caller that handles signals itself."""
    return worker._begin(None)


@contextlib.contextmanager
def working(worker: Worker, on_end: Callable[[object], None]) -> Iterator[None]:
    """`with worker:`, calling `on_end` if it stops by itself. A signal cuts short the drain at the end."""
    (task := worker._begin(None)).done.add_done_callback(on_end)
    try:
        yield
    finally:
        with on_stop(lambda _: task.interrupt()):
            worker.stop()


class _WorkerTask:
    """The task that runs the engine's worker from one start to its stop. Any thread may ask it to drain."""

    def __init__(
        self,
        make: Callable[[], worker.Worker],
        make_sender: Callable[[], WorkerSender],
        hooks: Iterable[Iterable[Subscription]],
        loop: asyncio.AbstractEventLoop,
        grace_seconds: float,
    ) -> None:
        self.loop, self._hooks, self._grace_seconds = loop, hooks, grace_seconds
        self.deadline = math.inf
        """By when it should have released its leases, on the monotonic clock."""
        self.has_released = False
        self.skips_hooks = False
        """Whether it stops without waiting for the hooks to catch up."""
        self._worker: concurrent.futures.Future[worker.Worker] = concurrent.futures.Future()
        self.done = asyncio.run_coroutine_threadsafe(self._work(make, make_sender), loop)
        _tasks.add(self)
        self.done.add_done_callback(lambda _: _tasks.discard(self))

    def wait(self) -> None:
        """Until it has stopped. Raises what stopped it."""
        while not wait_interruptibly(self.done, WATCH_SECONDS):
            if time.monotonic() > self.deadline and not self.has_released:
                raise Refused("The worker could not release its runs: an async driver is blocking its loop.")
        self.done.result()

    def interrupt(self) -> None:
        """Drain or, if it is draining already, stop."""
        self.drain(at_once=self.deadline < math.inf)

    async def drained(self) -> None:
        """Cancelling this cuts the grace time short."""
        self.drain()
        done = asyncio.wrap_future(self.done)
        try:
            await asyncio.shield(done)
        except asyncio.CancelledError:
            self.drain(at_once=True)
            await asyncio.shield(done)
            raise

    def drain(self, *, at_once: bool = False) -> None:
        self.skips_hooks |= at_once
        grace_seconds = 0 if at_once else self._grace_seconds
        self.deadline = min(self.deadline, time.monotonic() + grace_seconds + LETTING_GO_SECONDS + 5 * WATCH_SECONDS)
        with contextlib.suppress(RuntimeError):  # The loop has closed, and that stopped the worker.
            self.loop.call_soon_threadsafe(
                self._worker.add_done_callback, lambda made: made.result().drain(grace_seconds)
            )

    async def _work(self, make: Callable[[], worker.Worker], make_sender: Callable[[], WorkerSender]) -> None:
        made, sender = make(), make_sender()
        self._worker.set_result(made)
        sending = asyncio.create_task(sender.run())
        try:
            await made.run()
        finally:
            sending.cancel()
            sender.close()
        self.has_released = True
        if not self.skips_hooks:
            await sender.finish()
        hooks = chain(*self._hooks, sender.calls.copy())
        await start_thread(lambda: hook_threads.wait_for(hooks, lambda: self.skips_hooks))


def _store_of(apps: Sequence[Runnable]) -> Database:
    first, *others = stores = [app.db for app in apps if config_of(app).db is not None] or [apps[0].db]
    for other in others:
        _require(other is first, f"the apps use different stores, {stores[0]!r} and {other!r}. Name one with db=")
    return first


def _checked_limits(limits: Mapping[str, int], apps: Apps | None) -> dict[str, int]:
    """An app's children are known only once it runs, and may have any role. The built-in agent has none."""
    known = (apps or BuiltIn).roles
    for role, limit in limits.items():
        _require(_is_count(limit), f"the limit of {role!r} must be 1 or more, not {limit!r}")
        if role not in known:
            problem = f"no driver here has the role {role!r}. The roles: {', '.join(sorted(known)) or 'none'}"
            _require(apps is not None, problem)
            logger.warning("Worker: %s. That limit will hold only for children that have it.", problem)
    return dict(limits)


def _is_count(number: object) -> bool:
    return isinstance(number, int) and number >= 1


def _log_failure(done: concurrent.futures.Future[None]) -> None:
    if not done.cancelled() and (error := done.exception()):
        logger.error("The worker stopped: %s", error)


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise BadInput(f"Worker: {problem}.")
