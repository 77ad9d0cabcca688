"""Small nets for the tests of the runtime and the store."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

from enactor import Net, free, take


def _lowercase(text):
    if text[0].isupper():  # An IndexError for empty text, which pydantic does not catch.
        raise ValueError("it must be in lower case")
    return text


Lowercase = Annotated[str, AfterValidator(_lowercase)]
"""A colour whose rule is not in its JSON schema."""


def jobs(db, worker=None, *, todo=("a",), **policy):
    """todo -> work -> done. Without a `worker`, the work waits in the inbox."""
    net = Net("jobs", db=db)
    waiting, done = net.place("todo", str, initial=todo), net.place("done", str)

    @net.transition(puts=[done], role="worker")
    def work(job: str = take(waiting), result: str = free()):
        return done(result)

    if worker:
        net.driver("worker", **policy)(worker)
    return net


def request(db, *, expires: timedelta | None = None):
    """One request, for which a manager, a clerk and perhaps a timer compete."""
    net = Net("request", db=db)
    asked, done = net.place("asked", str, initial=["refund"]), net.place("done", str)

    @net.transition(puts=[done], role="manager")
    def approve(request: str = take(asked)):
        return done("approved")

    @net.transition(puts=[done], role="manager")
    def deny(request: str = take(asked)):
        return done("denied")

    @net.transition(puts=[done], role="clerk")
    def settle(request: str = take(asked), how: str = free()):
        return done(how)

    if expires is not None:

        @net.transition(puts=[done], after=expires)
        def expire(request: str = take(asked)):
            return done("expired")

    return net


def with_stop_button(net):
    """Let an operator end the enactment at any time."""
    button, stopped = net.place("button", initial=[None]), net.place("stopped")

    @net.transition(puts=[stopped], role="operator")
    def stop(_: None = take(button)):
        return stopped(None)

    net.ends_when(stopped)
    return net


def done(run):
    return list(run.marking.get("done", ()))


def kinds(run):
    return [entry.kind for entry in run.history()]


def entries(run, kind):
    return [entry for entry in run.history() if entry.kind == kind]


def offer(run, kind):
    (found,) = [each for each in run.waiting if each.kind == kind]
    return found
