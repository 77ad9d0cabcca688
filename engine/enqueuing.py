"""Creating an enactment without running it."""

from enactor.engine.driver import Program, Start
from enactor.engine.execution import Execution, check_same_start
from enactor.engine.log.reading import Log
from enactor.engine.machine import Machine
from enactor.engine.store import Batch, Birth, Status, Store, Verdict


def enqueue(store: Store, enactment: str, program: Program, start: Start) -> None:
    """Commit its first step, with no driver started and no lease held. An id in use must have had the same start."""
    if store.commit([first_batch(enactment, program, start, store.now_ms())])[0].verdict is Verdict.EXISTS:
        check_same_start(Log(store, enactment), program.net, start)


def first_batch(enactment: str, program: Program, start: Start, now_ms: int) -> Batch:
    machine = Machine(Execution.create(enactment, program, start, now_ms), program.drivers)
    machine.step(now_ms, (), starting=False)
    status = Status.QUEUED if machine.status is Status.RUNNING else machine.status
    batch = machine.journal.flush(Birth(enactment, "", 0, program.net.name, start.labels), status, machine.timer_ms)
    batch.release = True
    return batch
