"""Nets are typed Python: postponed annotations work, and a type checker catches a wrong colour."""

from __future__ import annotations

import re
import subprocess
import sys

import pytest
from pydantic import BaseModel

from enactor import Net, Tokens, free, take
from enactor.engine.errors import MalformedNet

USERS_NET = """
from datetime import timedelta

from pydantic import BaseModel

from enactor import Net, Seq, Tokens, const, free, read, take, take_all

class Refund(BaseModel):
    order: int

class Outcome(BaseModel):
    order: int
    receipt: str | None

net = Net("refunds", version="1")
asked = net.place("asked", Refund)
approved = net.place("approved", Refund)
closed = net.place("closed", Outcome)
either = net.place("either", Refund | Outcome)
notes = net.place("notes", Seq[str])
limit = net.constant("limit", int)

@net.transition(puts=[approved], role="manager")
def approve(refund: Refund = take(asked)) -> Tokens:
    return approved(refund)

@net.transition(puts=[closed], after=timedelta(days=3))
def expire(refund: Refund = take(asked)) -> Tokens:
    return closed(Outcome(order=refund.order, receipt=None))

@net.transition(puts=[closed], role="bank")
def pay(refund: Refund = take(approved), receipt: str = free()) -> Tokens:
    return closed(Outcome(order=refund.order, receipt=receipt))

@net.transition(puts=[notes])
def note(one: Refund = take(either, Refund), past: Seq[str] = take(notes), most: int = const(limit)) -> Tokens:
    return notes(past.append("seen"))

@net.transition(puts=[closed])
def muddle(
    a: Outcome = take(asked),  # wrong
    b: Outcome = read(asked),  # wrong
    c: Refund = take(asked, count=2),  # wrong
    d: tuple[Outcome, ...] = take_all(asked),  # wrong
    e: Outcome = take(either, Refund),  # wrong
    f: str = const(limit),  # wrong
    g: Seq[int] = take(notes),  # wrong
) -> Tokens:
    return closed(c)  # wrong

net.place("counts", int, initial=[1])(Refund(order=1))  # wrong
"""

# No net's types come from these libraries, and reading them would be most of mypy's work.
UNREAD = "alembic anyio anywidget fastapi httpx httpx2 IPython mcp opentelemetry pandas rich sqlalchemy"
CONFIG = f"""
[mypy]
strict = true
follow_imports = silent
cache_dir = .mypy_cache/users_net

[mypy-{",".join(f"{each}.*" for each in UNREAD.split())}]
follow_imports = skip
follow_imports_for_stubs = true
"""


def test_mypy_accepts_a_sound_net_and_catches_each_wrong_colour(tmp_path, request):
    (source := tmp_path / "users_net.py").write_text(USERS_NET)
    (config := tmp_path / "mypy.ini").write_text(CONFIG)

    command = [sys.executable, "-m", "mypy", "--config-file", str(config), str(source)]
    report = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True, check=False).stdout

    wrong = {number for number, line in enumerate(USERS_NET.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"users_net\.py:(\d+): error", report))) == wrong, report


def test_postponed_annotations_can_name_local_classes():
    class Line(BaseModel):
        cents: int

    class Invoice(BaseModel):
        lines: list[Line]

    net = Net("local")
    lines, invoices = net.place("lines", Line), net.place("invoices", Invoice)

    @net.transition(puts=[invoices], role="clerk")
    def bill(line: Line = take(lines), extra: Line | None = free()) -> Tokens:
        return invoices(Invoice(lines=[line, extra]))

    with pytest.raises(MalformedNet, match="'line' is annotated Invoice, but 'lines' holds Line"):

        @net.transition()
        def muddle(line: Invoice = take(lines)) -> None:
            pass

    run = net.run(lines(Line(cents=1)), drivers={"clerk": lambda: {"cents": 2}}, db=":memory:")

    assert run.marking.one(invoices) == Invoice(lines=[Line(cents=1), Line(cents=2)])
