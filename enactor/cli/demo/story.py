"""The demo's chapters. A new one is one more entry in `CHAPTERS`."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from enactor.agent import models_of
from enactor.cli.context import Cli
from enactor.cli.demo import shop
from enactor.cli.demo.stage import Disproved, Stage
from enactor.cli.text.forks import draw_tree
from enactor.database import connect, session_of
from enactor.drivers.human.questions import present
from enactor.engine.errors import BadInput
from enactor.engine.log.events import Kind
from enactor.engine.log.store import IN_DOUBT, Status
from enactor.nets.agent.gate import APPROVAL
from enactor.storage.locations import reveal
from enactor.views.events import without_standing_offers

DECIDER = "demo"
PATIENCE_SECONDS = 40


def stop_at_the_gate(stage: Stage) -> None:
    stage.screen.line(("Prompt: ", "dim"), shop.PROMPT)
    stage.agent.run(shop.PROMPT, id=stage.id)
    stage.claim("The command has not run: it waits for approval.", _waits_for(stage, APPROVAL) and not _paid(stage))


def kill_mid_command(stage: Stage) -> None:
    stage.run.waiting[0].approve(by=DECIDER)
    command = [sys.executable, "-m", "enactor", "resume", stage.id, "--app", "enactor.cli.demo.doomed:agent"]
    with subprocess.Popen(
        command,
        env={
            **os.environ,
            "ENACTOR_DB": reveal(session_of(stage.database).store.location),
        },  # Others can read a command line.
        cwd=stage.folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not _paid(stage) and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            process.kill()
            complaints = process.communicate()[1]
            (stage.folder / shop.BANK_IS_SLOW).unlink()
    stage.catch_up()
    stage.screen.quote(complaints.splitlines())
    stage.screen.line((f"kill -9 {process.pid}", "bold red"))
    died_midway = process.returncode == -signal.SIGKILL and list(stage.run.history())[-1].kind == Kind.STARTED
    stage.claim("It died after the bank paid, and before the result was recorded.", died_midway and _paid(stage) == 1)


def resume_in_doubt(stage: Stage) -> None:
    stage.agent.resume(stage.id)
    stage.claim("The command was not run again: it is in doubt.", _waits_for(stage, IN_DOUBT) and _paid(stage) == 1)


def resolve_and_finish(stage: Stage) -> None:
    stage.run.waiting[0].resolve(result="The bank confirms the refund.", by=DECIDER)
    run = stage.agent.resume(stage.id)
    stage.catch_up()
    stage.claim("The run finished with its answer.", (run.status, run.answer) == (Status.FINISHED, shop.ANSWER))


def count_from_the_log(stage: Stage) -> None:
    entries = list(without_standing_offers(stage.run.history()))
    stage.screen.table(
        ("SEQ", "EVENT", "TRANSITION", "BY"),
        ((str(each.seq), each.kind, each.transition or "", each.actor) for each in entries),
    )
    starts = Counter(each.actor for each in entries if each.kind == Kind.STARTED)
    steps = sum(each.kind == Kind.FIRED and each.actor == models_of(stage.agent).name for each in entries)
    stage.claim(
        "The log has one start for each of the 3 calls, and each of the 4 model steps once.",
        (starts, steps) == ({"tool:read_file": 2, "tool:run_bash": 1}, 4),
    )
    stage.claim(f"{shop.EFFECTS} has one line: {shop.PAYMENT}.", shop.payments(stage.folder) == [shop.PAYMENT])


def fork_and_deny(stage: Stage) -> None:
    before = list(stage.run.history())
    approval = next(stage.run.history(kind=Kind.FIRED, transition="approve"))
    fork = stage.agent.get(stage.id).fork(approval.seq - 1, id=stage.fork_id, by=DECIDER)
    stage.claim("The fork asks again: it inherits no approval.", [row.kind for row in fork.waiting] == [APPROVAL])
    fork.waiting[0].deny("A lamp is not worth it.", by=DECIDER)
    stage.tell(fork.wait(), after=approval.seq)
    draw_tree(stage.screen, fork)
    is_other = (fork.status, fork.answer) == (Status.FINISHED, shop.REFUSAL) and list(stage.run.history()) == before
    stage.claim("The fork came to another answer, and the original is as it was.", is_other)
    stage.claim("A fork does not rewind the outside world: the one payment stands.", _paid(stage) == 1)


def audit_both(stage: Stage) -> None:
    audits = [stage.database.get(id).audit() for id in (stage.id, stage.fork_id)]
    rows = ((each.id, str(each.events), "sound" if each.ok else "NOT SOUND", each.head[:16]) for each in audits)
    stage.screen.table(("RUN", "EVENTS", "LOG", "HEAD"), rows)
    stage.claim("Both logs pass the audit: each hash holds, and each firing took tokens that were there.", all(audits))


CHAPTERS: dict[str, Callable[[Stage], None]] = {
    "The agent works until it wants to do something risky": stop_at_the_gate,
    "The call is approved. A second process runs it, and is killed in mid-command": kill_mid_command,
    "The run is resumed from its log": resume_in_doubt,
    "The bank did pay, so the demo supplies the result, and the agent goes on": resolve_and_finish,
    "Nothing ran twice": count_from_the_log,
    "What if the call had been denied? The run is forked just before the approval": fork_and_deny,
    "Both branches are audited": audit_both,
}


def perform(cli: Cli) -> bool:
    """Play the chapters, and say whether every claim held."""
    if cli.named_db is not None and cli.location is None:
        raise BadInput("The demo's two processes share a store, so it must be a file or a server, not memory.")
    with (
        TemporaryDirectory(prefix="enactor-demo-") as scratch,
        closing(connect(cli.named_db or Path(scratch, ".enactor", "demo.db"))) as database,
    ):
        shop.furnish(Path(scratch))
        stage = Stage(cli.out, Path(scratch), database)
        cli.out.line(("The model in this demo is a script, not an LLM.", "bold"))
        cli.out.line("The tools, the store and the kill are real. It all happens in a scratch folder.")
        with suppress(Disproved):
            for number, (heading, chapter) in enumerate(CHAPTERS.items(), 1):
                cli.out.line("\n", (f"{number}. {heading}", "bold"))
                chapter(stage)
        _conclude(cli, stage)
    return all(stage.claims.values())


def _conclude(cli: Cli, stage: Stage) -> None:
    if cli.named_db:
        cli.out.line("\nThe run is kept: ", (cli.command_line("history", stage.id), "cyan"))
    if cli.json:
        cli.emit(
            {
                "ok": all(stage.claims.values()),
                "id": stage.id,
                "fork": stage.fork_id,
                "model": models_of(stage.agent).name,
                "status": stage.run.status,
                "answer": stage.run.answer,
                "effects": shop.payments(stage.folder),
                "claims": [{"claim": text, "ok": holds} for text, holds in stage.claims.items()],
            }
        )


def _waits_for(stage: Stage, kind: str) -> bool:
    """Show what the run has done and what it waits for, and say whether that is one decision of this kind."""
    stage.catch_up()
    rows = stage.run.waiting
    for row in rows:
        present(stage.screen, row)
    return [row.kind for row in rows] == [kind]


def _paid(stage: Stage) -> int:
    return len(shop.payments(stage.folder))
