"""The processes of a soak. Only those that were started here are ever signalled.

Each is forked from a process that has done the imports, and then runs as from the command line. Otherwise the
workers would spend most of their short lives starting up.
"""

import multiprocessing
import os
import runpy
import signal
import sys
import threading

from tests.soak.effects import VARIABLE

DRAIN_SECONDS = 60

_IMPORTS = [
    "enactor.cli.program",
    "enactor.workers.worker",
    "enactor.storage.postgres.database",
    "jsonschema",
    "psutil",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
    "tests.simulation.people",
]


class Fleet:
    def __init__(self, location, effects, log, sizes):
        self._log, self._lease = log, str(sizes.lease_seconds)
        self._environment = {"ENACTOR_DB": location, VARIABLE: str(effects)}
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(_IMPORTS)
        self._started, self._thaws = [], {}
        self.decider = self._start_decider()
        self.workers = [self._start_worker() for _ in range(sizes.workers)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for thaw in self._thaws.values():
            thaw.cancel()
        for process in self._started:
            process.kill()
            process.join()

    @property
    def awake(self):
        return [each for each in self.workers if not (each in self._thaws and self._thaws[each].is_alive())]

    @property
    def exited(self):
        return [each for each in (self.decider, *self.workers) if not each.is_alive()]

    def replace(self, process):
        """SIGKILL it, and start another."""
        process.kill()
        process.join()
        if process is self.decider:
            self.decider = self._start_decider()
        else:
            self.workers[self.workers.index(process)] = self._start_worker()

    def freeze(self, worker, seconds):
        os.kill(worker.pid, signal.SIGSTOP)
        self._thaws[worker] = threading.Timer(seconds, os.kill, [worker.pid, signal.SIGCONT])
        self._thaws[worker].start()

    def drain(self):
        """One that has only just started may not handle SIGTERM yet."""
        for worker in self.workers:
            worker.terminate()
        for worker in self.workers:
            worker.join(DRAIN_SECONDS)
            if worker.exitcode not in (0, -signal.SIGTERM):
                raise RuntimeError(f"Worker {worker.pid} did not drain: its exit code is {worker.exitcode}.")

    def _start_decider(self):
        return self._start("tests.soak.app", self._lease)

    def _start_worker(self):
        return self._start("enactor", "worker", "--app", "tests.soak.app:agent", "--lease-seconds", self._lease)

    def _start(self, *command):
        process = self._context.Process(target=_run, args=(command, self._environment, self._log))
        process.start()
        self._started.append(process)
        return process


def _run(command, environment, log):
    """As `python -m` does."""
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.update(environment)
    sys.argv = list(command)
    runpy.run_module(command[0], run_name="__main__")
