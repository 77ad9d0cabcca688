"""What Enactor gets in place of threads, clocks, chance and the event loop. It needs no seam of its own for this."""

import asyncio
import contextlib
import os
import random
import secrets
import sys
import threading
import time
import warnings
from functools import partial
from unittest.mock import patch

from enactor.engine.log import owners
from enactor.engine.runtime import outbox, threads


class Loop(asyncio.BaseEventLoop):
    """asyncio's own loop, which waits in the scheduler where it would wait for sockets."""

    def __init__(self, scheduler):
        super().__init__()
        self._scheduler, self._selector = scheduler, self
        self.set_exception_handler(self._note)
        scheduler.process.loops.append(self)

    def run(self, coroutine):
        task = self.create_task(coroutine)
        asyncio._set_running_loop(self)
        try:
            while not task.done():
                self._run_once()
        finally:
            asyncio._set_running_loop(None)
        return task.result()

    def abandon(self):
        """End its tasks without running them."""
        self.set_exception_handler(lambda *_: None)
        for task in asyncio.all_tasks(self):
            while task.get_coro().cr_frame:  # A `finally` that awaits has to be closed again.
                with contextlib.suppress(BaseException):
                    task.get_coro().close()
        with warnings.catch_warnings(action="ignore"):  # Of coroutines that were never begun.
            self.close()

    def time(self):
        return self._scheduler.now

    def is_running(self):
        return False

    def select(self, timeout):
        self._scheduler.wait(lambda: self._ready, timeout)

    def run_in_executor(self, executor, function, *args):
        return threads.start_thread(partial(function, *args))

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    def _note(self, loop, context):
        # These come when the garbage collector pleases, so a seed would not bring them back.
        if "never retrieved" not in context["message"]:
            self._scheduler.errors.append(context.get("exception") or RuntimeError(context["message"]))


class Thread:
    def __init__(self, scheduler, target, args=(), name=None, daemon=None):
        self._scheduler, self._function = scheduler, partial(target, *args)

    def start(self):
        self._body = self._scheduler.spawn(self._function).body

    def join(self, timeout=None):
        self._scheduler.wait(lambda: self._body.dead, timeout)


class Event:
    def __init__(self, scheduler):
        self._scheduler, self._set = scheduler, False

    def is_set(self):
        return self._set

    def set(self):
        self._set = True

    def clear(self):
        self._set = False

    def wait(self, timeout=None):
        return self._scheduler.wait(self.is_set, timeout)


class Lock:
    """It serves as a reentrant lock and as a condition too."""

    def __init__(self, scheduler):
        self._scheduler, self._holders = scheduler, []

    def acquire(self, blocking=True, timeout=-1):
        patience = 0 if not blocking else None if timeout < 0 else timeout
        if not (self._is_free() or self._scheduler.wait(lambda: not self._holders, patience)):
            return False
        self._holders.append(self._scheduler.current)
        return True

    def release(self, *_):
        self._holders = self._holders[:-1]

    __enter__, __exit__ = acquire, release

    def wait_for(self, predicate, timeout=None):
        if not predicate():
            self.release()
            self._scheduler.wait(predicate, timeout)
            self.acquire()
        return predicate()

    def notify_all(self):
        """The scheduler tries each waiter's condition anyway."""

    def _is_free(self):
        return not self._holders or self._holders[0] is self._scheduler.current


class Shadow:
    """A module with some names replaced. Real threads, which other tests may have left, still get the real ones."""

    def __init__(self, module, **names):
        self._module, self._names, self._thread = module, names, threading.get_ident()

    def __getattr__(self, name):
        if name in self._names and threading.get_ident() == self._thread:
            return self._names[name]
        return getattr(self._module, name)


@contextlib.contextmanager
def installed(scheduler):
    """Put the stand-ins into every module of Enactor that has been imported, and close the scheduler afterwards."""
    standins = {id(shadow._module): shadow for shadow in _shadows(scheduler)}
    standins[id(owners.is_dead)] = _instead(owners.is_dead, partial(_is_dead, scheduler))
    standins[id(threads._submit)] = _instead(threads._submit, lambda job: scheduler.spawn(lambda: job()()))
    with contextlib.ExitStack() as stack:
        for module in [module for name, module in list(sys.modules.items()) if name.startswith("enactor.")]:
            if found := {name: standins[id(each)] for name, each in vars(module).items() if id(each) in standins}:
                stack.enter_context(patch.dict(vars(module), found))
        stack.enter_context(patch.object(owners, "os", Shadow(os, getpid=lambda: scheduler.process.pid)))
        stack.enter_context(patch.object(outbox, "_in_transit", {}))  # The real exit waits for no simulated result.
        stack.callback(scheduler.close)
        yield


def _instead(real, standin):
    """What a `Shadow` is for a module, for a function."""
    thread = threading.get_ident()
    return lambda *args: (standin if threading.get_ident() == thread else real)(*args)


def _shadows(scheduler):
    rng, lock = scheduler.rng, partial(Lock, scheduler)
    yield Shadow(
        time,
        time=lambda: scheduler.wall_seconds,
        time_ns=lambda: round(scheduler.wall_seconds * 10**6) * 1000,
        monotonic=lambda: scheduler.now,
        sleep=scheduler.sleep,
    )
    yield Shadow(
        threading,
        Thread=partial(Thread, scheduler),
        Event=partial(Event, scheduler),
        Lock=lock,
        RLock=lock,
        Condition=lock,
    )
    yield Shadow(random, random=rng.random, uniform=rng.uniform)
    yield Shadow(secrets, token_hex=lambda size: rng.randbytes(size).hex())


def _is_dead(scheduler, owner):
    """Even processes are on this host, where a death shows at once. For odd ones, the lease has to run out."""
    process = scheduler.processes[int(owner.split()[0])]
    return not process.alive and process.pid % 2 == 0
