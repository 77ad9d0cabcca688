"""Short forms of values, for reading at a glance. An approval never uses them: it shows everything."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Any

from enactor.drivers.human.screen import Span, one_line
from enactor.engine.log.reading import iso, moment
from enactor.engine.store import Status, Summary
from enactor.inbox import actor
from enactor.nets.messages import Call, Image, Result

if TYPE_CHECKING:
    from enactor.run import Run

RESULT_LINES = 4

_STATUS_STYLES = {
    Status.FINISHED: "green",
    Status.RUNNING: "cyan",
    Status.WAITING: "yellow",
    Status.PAUSED: "yellow",
    Status.FAILED: "red",
}


def status_span(status: Status) -> Span:
    return status.value, _STATUS_STYLES.get(status, "")


def local_time(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M:%S}"


def summary_json(summary: Summary) -> dict[str, Any]:
    return {
        "id": summary.id,
        "status": summary.status,
        "net": summary.net,
        "seq": summary.seq,
        "created": iso(moment(summary.created_ms)),
        "updated": iso(moment(summary.updated_ms)),
        "due": None if summary.due_ms is None else iso(moment(summary.due_ms)),
        "labels": summary.labels,
        "parent": summary.parent,
        "parent_seq": summary.parent_seq,
    }


def decision_json(run: "Run", workitem: str | None, decision: str, by: str | None) -> dict[str, Any]:
    return {"workitem": workitem, "enactment": run.id, "decision": decision, "by": actor(by), "status": run.status}


def as_text(data: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def call_line(call: Call, width: int) -> str:
    arguments = call.arguments
    words = map(as_text, arguments.values()) if len(arguments) == 1 else map(_argument, arguments.items())
    return one_line(f"{call.name}({', '.join(words)})", max(width, 20))


def result_lines(result: Result, width: int) -> list[Span]:
    """Its beginning, and its last line, which is where a command gives its exit code."""
    images = [f"[{part.media_type}]" for part in result.content if isinstance(part, Image)]
    text = result.text.replace("\r\n", "\n").strip("\n")
    lines = [*(text.split("\n") if text else ()), *images] or ["[no output]"]
    if len(lines) > RESULT_LINES + 1:
        lines[RESULT_LINES - 1 : -1] = [f"... {counted(len(lines) - RESULT_LINES, 'more line')}"]
    style = "red" if result.is_error else "dim"
    return [(one_line(line[: 2 * width].expandtabs(4), max(width, 20)), style) for line in lines]


def _argument(item: tuple[str, Any]) -> str:
    return f"{item[0]}={json.dumps(item[1], ensure_ascii=False)}"
