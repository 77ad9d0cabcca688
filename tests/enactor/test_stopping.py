"""Outside `on_stop`, a program's signals are its own."""

import subprocess
import sys

# Hooks that are registered first run last before a fork, so this one sees the mask that the fork itself has.
HOST = """
import os, signal

masks = []
os.register_at_fork(before=lambda: masks.append(signal.pthread_sigmask(signal.SIG_BLOCK, ())))

from enactor.session.signals import on_stop

def own(*_): ...

def fork():
    if not (pid := os.fork()):
        os._exit(signal.getsignal(signal.SIGTERM) is own)
    keeps_handler = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    print(bool(keeps_handler), signal.SIGTERM in masks.pop(), len(signal.pthread_sigmask(signal.SIG_BLOCK, ())))

signal.signal(signal.SIGTERM, own)
with on_stop(own):
    fork()
fork()
"""


def test_a_fork_is_meddled_with_only_while_stops_are_heeded():
    host = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True, check=True)
    assert (host.stdout.splitlines(), host.stderr) == (["False True 0", "True False 0"], "")
