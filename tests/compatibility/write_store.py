"""Wrote format_1/. A released store is never written again: a later format gets a folder and a writer of its own."""

import json
import multiprocessing
import os
import sqlite3
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from enactor import Board, Stale, connect
from enactor.engine.log import owners
from tests.compatibility import apps
from tests.compatibility.kept import EXPECTED, EXPORT, FOLDER, STORE, contents

LONG_AGO = datetime(2024, 1, 1, tzinfo=UTC)
"""So that every lease, deadline and timer has run out, whatever the date of the machine that reads them."""


def disguise(offset_ns):
    """Record nothing about this machine."""
    os.environ["LOGNAME"] = "operator"
    owners._host = lambda: "elsewhere"
    real = time.time_ns
    time.time_ns = lambda: real() + offset_ns


def crash(path, offset_ns):
    disguise(offset_ns)
    apps.fault = "crash"
    apps.agents(path)["clerk"].resume("crashed")


def begin(code, name, id, *given, **labels):
    return code[name].run(*given, id=id, labels={"app": name, **labels})


def write_agents(db):
    code = apps.agents(db)

    def refund(id, prompt="Refund order 17", *, approved=False):
        run = begin(code, "clerk", id, prompt, tenant="acme")
        if approved:
            run.waiting[0].approve(by="ada")
        return run

    refund("waiting")
    refund("mailed", approved=True).send("Thank you.", by="bo")
    refund("crashed", approved=True)
    refund("cancelled").cancel("Asked twice.", by="ada")
    refund("erased", f"Refund order 17. {apps.SECRET}").erase(apps.SECRET, by="ada")

    finished = refund("finished")
    finished.snapshot("at-the-gate", by="ada")
    finished.waiting[0].approve(arguments={"order": "18"}, by="ada")
    finished.wait().fork("at-the-gate", id="forked", by="bo")
    started = [*finished.history(kind="started")][-1]
    finished.fork(started.seq, id="forked-in-doubt", message="Check first.", by="bo")

    apps.fault = "doubt"
    refund("in-doubt", approved=True).wait()
    apps.fault = None

    begin(code, "hasty", "deadline", "Refund order 17")
    begin(code, "lead", "parent", "See to order 17")
    begin(code, "judge", "planned", "Judge order 17")
    begin(code, "talker", "idle", "Hello?")
    begin(apps.agents(db, max_steps=1), "reader", "paused", "Read on")
    apps.agents(db, max_steps=2)["reader"].resume("paused")
    code["clerk"].enqueue("Refund order 17", id="queued", labels={"app": "clerk"})


def write_nets(db):
    code = apps.everything(db)
    old, new = apps.orders(db), code["orders"]

    def order(id, net=new):
        token = apps.Order(number=17, cents=500, tags={"@": "1.0"})
        return begin({"orders": net}, "orders", id, net.places["asked"](token))

    order("timer")
    order("migrated", old).waiting[0].approve(by="ada")
    old.resume("migrated")
    new.migrate("migrated", by="ada")

    (outside := order("outside")).waiting[0].approve(by="ada")
    outside.wait().waiting[0].start(by="bank")
    outside.wait()

    (failed := order("failed")).waiting[0].approve(by="ada")
    failed.wait().waiting[0].start(by="bank").fail("The account is closed.")
    failed.wait()

    (held := order("held")).waiting[0].approve(by="ada")
    held.wait().waiting[0].complete({"receipt": "R-1"}, by="bank")
    apps.fault = "bug"
    held.wait()
    apps.fault = None

    (late := order("late")).waiting[0].approve(by="ada")
    work = late.wait().waiting[0].start(by="bank")
    late.cancel(by="ada")
    with suppress(Stale):
        work.complete({"receipt": "R-2"})

    begin(code, "counter", "snapshot")
    board = Board("board", db)
    board.append("ship", "Ship it", key="once", by="ada")
    board.write_scratchpad("Friday.", by="ada")


def write(path):
    disguise(offset_ns := int(LONG_AGO.timestamp() * 1e9) - time.time_ns())
    with closing(connect(path)) as db:
        write_agents(db)
        write_nets(db)
        (doomed := multiprocessing.get_context("spawn").Process(target=crash, args=(path, offset_ns))).start()
        doomed.join()
        db.export([each.id for each in db.runs()], EXPORT)
        lines = [f"{json.dumps(id)}: {json.dumps(each)}" for id, each in contents(db).items()]
        EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    with closing(sqlite3.connect(path)) as raw:
        raw.execute("VACUUM")
    STORE.write_bytes(path.read_bytes())


if __name__ == "__main__":
    if FOLDER.exists() and sys.argv[1:] != ["--force"]:
        sys.exit(f"{FOLDER.name} is frozen. Only a format that was never released may be written again, with --force.")
    FOLDER.mkdir(exist_ok=True)
    with TemporaryDirectory() as scratch:
        write(Path(scratch, "store.db"))
