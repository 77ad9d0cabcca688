"""Decisions from outside, each put on the record before it is sent and again once it is answered."""

from contextlib import suppress
from functools import partial
from types import SimpleNamespace

from enactor import Refused, Stale
from enactor.engine.errors import InDoubt
from tests.simulation.workload import INJECTED, job_in


def decide(world, waiting, rng):
    """Make one of the decisions that a row of the inbox allows."""
    (token,) = waiting.variables.values()
    job, call = job_in(token), waiting.call
    arguments = dict(call.arguments) if call else {"job": job}
    send = partial(_send, world, enactment=waiting.enactment, workitem=waiting.workitem, job=job)
    if waiting.kind == "in_doubt":
        verb, how = rng.choice([("retry", True), ("result", "Checked by hand."), ("fail", "Given up by hand.")])
        send(verb, partial(waiting.resolve, **{verb: how}), reruns=verb == "retry")
    elif waiting.kind == "clerk":
        send("complete", waiting.complete)
    elif rng.random() < 0.25:
        send("deny", waiting.deny)
    elif call and rng.random() < 0.25:
        edited = {**arguments, "cents": rng.randrange(100)}
        send("approve", partial(waiting.approve, arguments=edited), arguments=edited)
    else:
        send("approve", waiting.approve, arguments=arguments)


def drive(workload, waiting, timeout_seconds):
    """As a driver outside the owner's process: start the work, do it, and report."""
    (job,) = waiting.variables.values()
    start = partial(waiting.start, timeout_seconds=timeout_seconds)
    if started := _send(workload.world, "start", start, enactment=waiting.enactment, workitem=waiting.workitem):
        context = SimpleNamespace(enactment=waiting.enactment, key=started.key)
        with suppress(Stale):
            try:
                receipt = workload.work(waiting.kind, context, job=job)
            except (InDoubt, ConnectionError, RuntimeError):
                pass  # It cannot tell, so it lets its time run out.
            except OSError:
                started.fail(INJECTED, retry=True)
            else:
                started.complete({"result": receipt})


def cancel(world, run):
    _send(world, "cancel", run.cancel, enactment=run.id)


def steer(world, run):
    _send(world, "steer", partial(run.steer, "Carry on."), enactment=run.id)


def _send(world, verb, post, *, enactment, **facts):
    about = {"enactment": enactment, "by": world.unique(verb)}
    world.note("sent", **about, verb=verb, **facts)
    try:
        answer = post(by=about["by"])
    except Refused:
        world.note("refused", **about)
        return None
    world.note("accepted", **about)
    return answer
