"""A small operating system: processes, threads and a clock, with every choice drawn from one seed.

Each thread is a greenlet, so blocking code runs as it is written, one thread at a time. A thread runs until it
waits; the scheduler then picks among those that can go on, and moves the clock only when none can.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from greenlet import greenlet

EPOCH_SECONDS = 1_800_000_000
MAX_SWITCHES = 1_000_000


class Killed(KeyboardInterrupt):
    """Unwinds a thread once the simulation is over. Nothing in asyncio or the runtime swallows its base class."""


@dataclass(eq=False)
class Process:
    pid: int
    name: str
    alive: bool = True
    stalled_until: float = 0
    skew_seconds: float = 0
    """How far its wall clock is out."""
    loops: list[asyncio.AbstractEventLoop] = field(default_factory=list)


@dataclass(eq=False)
class Thread:
    process: Process
    body: greenlet
    until: Callable[[], object] | None = None
    deadline: float = 0


class Scheduler:
    def __init__(self, rng):
        self.rng, self.now = rng, 0.0
        self.current = None
        self.processes = {}
        self.errors = []
        """What no thread or task caught."""
        self._threads, self._frozen = [], []
        self._home = greenlet.getcurrent()
        self._closed = False

    @property
    def process(self):
        return self.current.process

    @property
    def wall_seconds(self):
        """The time of day, to whoever is running."""
        return EPOCH_SECONDS + self.now + (self.process.skew_seconds if self.current else 0)

    def launch(self, name, function):
        pid = len(self.processes) + 1
        process = self.processes[pid] = Process(pid, f"{name}-{pid}")
        self.spawn(function, process)
        return process

    def spawn(self, function, process=None):
        def body():
            try:
                function()
            except Exception as error:
                self.errors.append(error)

        self.require_open()
        thread = Thread(process or self.process, greenlet(body, self._home))
        self._threads.append(thread)
        return thread

    def wait(self, until=None, timeout=None):
        """Let others run until a condition holds or the time is up, and give the condition's value."""
        self.require_open()
        thread, loop = self.current, asyncio._get_running_loop()
        thread.until, thread.deadline = until, math.inf if timeout is None else self.now + timeout
        asyncio._set_running_loop(None)  # asyncio keeps it by real thread, and there is only one.
        try:
            self._home.switch()
        finally:
            asyncio._set_running_loop(loop)
        return until and until()

    def sleep(self, seconds):
        self.wait(None, seconds)

    def kill(self, process):
        """As SIGKILL does: none of its code runs again, not even a `finally`."""
        process.alive = False
        self._frozen += [thread for thread in self._threads if thread.process is process]
        self._threads = [thread for thread in self._threads if thread.process is not process]
        if self.current and self.process is process:
            self.wait()

    def stall(self, process, seconds):
        """As SIGSTOP does, and SIGCONT later."""
        process.stalled_until = max(process.stalled_until, self.now + seconds)
        if self.current and self.process is process:
            self.sleep(0)

    def run(self, until):
        """Run threads until a condition holds."""
        for _ in range(MAX_SWITCHES):
            if until():
                return
            dues = [
                max(thread.process.stalled_until, 0 if thread.until and thread.until() else thread.deadline)
                for thread in self._threads
            ]
            self.now = now = max(self.now, min(dues))
            ready = [thread for thread, due in zip(self._threads, dues, strict=True) if due <= now]
            self.current = thread = self.rng.choice(ready)
            thread.body.switch()
            self.current = None
            if thread.body.dead:
                self._threads.remove(thread)
        raise TimeoutError(f"Threads are spinning, at {self.now:.3f} s.")

    def close(self):
        """Unwind every thread and task now, or the garbage collector would run them during some other seed."""
        self._closed = True
        for thread in (*self._threads, *self._frozen):
            self.current = thread
            with contextlib.suppress(Killed):
                thread.body.throw(Killed)
        for loop in (loop for process in self.processes.values() for loop in process.loops):
            loop.abandon()
        asyncio._set_running_loop(None)

    def require_open(self):
        if self._closed:
            raise Killed
