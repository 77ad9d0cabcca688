"""An agent whose tool forks processes and ends them. Its answer says how they ended."""

import multiprocessing
import signal
import time

from enactor import Agent, Scripted, call

ENDED_BY_SIGTERM = "-15 -15, with 0 signals blocked"

_context = multiprocessing.get_context("fork")


def _stay_in_c(begun):
    begun.set()
    sum(range(10**15))  # Python runs no signal handler until this returns.


def _end_child(*, once_busy):
    begun = _context.Event()
    (child := _context.Process(target=_stay_in_c, args=[begun])).start()
    if once_busy:
        begun.wait()
        time.sleep(0.05)
    child.terminate()
    child.join(10)
    child.kill()
    child.join()
    return child.exitcode


def fork() -> str:
    """Fork processes, and end them: one at work, and one as it is born."""
    codes = f"{_end_child(once_busy=True)} {_end_child(once_busy=False)}"
    return f"{codes}, with {len(signal.pthread_sigmask(signal.SIG_BLOCK, ()))} signals blocked"


agent = Agent(Scripted(lambda dialog: dialog[-1].results[0].text if dialog[-1].results else call("fork")), tools=[fork])
