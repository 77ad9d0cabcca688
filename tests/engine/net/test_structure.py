"""What counts as a change of structure, and how a structure is drawn."""

import html
import re
import shutil
import subprocess
from datetime import timedelta

import pytest

from enactor import Net, free, inhibit, many, one_of, read, take, take_all
from enactor.engine.errors import NetChanged
from enactor.engine.net.structure import differences, structure_of

AWKWARD = ["end", 'say "hi"', "a\\N", "a --> b; [c]", "<b>&amp;</b>", "`#35;` %%", "naïve 数", "back\\"]


def review(*, version="1", target="done", colour=int, arc=take, match=None, output=lambda place: place, **options):
    net = Net("review", version=version)
    asked, done = net.place("asked", colour), net.place(target, int)

    @net.transition(puts=[output(done)], **{"role": "boss", **options})
    def approve(request=arc(asked, **match or {}), score: int = free()):
        return done(score)

    return net


def changes(old, new):
    return list(differences(structure_of(old).data, structure_of(new).data))


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"version": "2"}, "its version was '1' and is now '2'"),
        ({"target": "closed"}, "place 'done' was removed"),
        ({"target": "closed"}, "place 'closed' was added"),
        ({"name": "accept"}, "transition 'approve' was removed"),
        ({"role": "clerk"}, 'transition \'approve\': role was "boss" and is now "clerk"'),
        ({"priority": 2}, "priority was 0 and is now 2"),
        ({"after": timedelta(1)}, "delayed was false and is now true"),
        ({"arc": read}, 'arc \'request\': kind was "take" and is now "read"'),
        ({"match": {"count": 2}}, "arc 'request': count was null and is now 2"),
        ({"match": {"equals": 2}}, "arc 'request': equals was null"),
        ({"output": many}, "transition 'approve': outputs was"),
    ],
)
def test_a_change_of_structure_is_told_in_words(change, told):
    assert told in "\n".join(changes(review(), review(**change)))


@pytest.mark.parametrize("change", [{}, {"colour": float}, {"guard": lambda: True}, {"match": {"where": bool}}])
def test_mended_code_is_not_a_change_of_structure(change):
    assert changes(review(), review(**change)) == []


def test_the_fingerprint_does_not_depend_on_the_order_within_a_set():
    one, other = (review(colour=set[int], match={"equals": set(order)}) for order in ([0, 8], [8, 0]))

    assert structure_of(one).fingerprint == structure_of(other).fingerprint != structure_of(review()).fingerprint


def test_resuming_under_another_structure_is_refused_with_the_difference(tmp_path):
    net = review()
    run = net.run(net.places["asked"](1), db=tmp_path / "store.db")

    with pytest.raises(NetChanged, match='role was "boss" and is now "clerk"'):
        review(role="clerk").resume(run.id, db=tmp_path / "store.db")


@pytest.fixture
def every_arc():
    net = Net("arcs")
    a, b, c, d = net.place("a", int), net.place("b", int), net.place("c"), net.place("d")

    @net.transition(puts=[many(a, at_least=1), one_of(c, d)], role="boss", guard=lambda: True)
    def t(w=take(a, count=2), x=read(b, equals=7), y=inhibit(c), z=take_all(d)):
        pass

    return net


@pytest.fixture
def awkward():
    net = Net('a "net" \\')
    for name in AWKWARD:
        net.transition(name=f"{name}!")(lambda _=take(net.place(name)): None)
    return net


def test_mermaid_shows_every_kind_of_arc(every_arc):
    assert [line.strip() for line in every_arc.mermaid().splitlines()] == [
        "flowchart LR",
        'p0(["a<br/>int"])',
        'p1(["b<br/>int"])',
        'p2(["c"])',
        'p3(["d"])',
        't0["t<br/>boss, guarded"]',
        'p0 -->|"2"| t0',
        'p1 -.->|"7"| t0',
        "p2 --o t0",
        'p3 ==>|"all"| t0',
        't0 -->|"1..n"| p0',
        't0 -->|"one of"| p2',
        't0 -->|"one of"| p3',
    ]


def test_dot_shows_every_kind_of_arc(every_arc):
    assert [line.strip() for line in every_arc.dot().splitlines() if "-> t0" in line] == [
        'p0 -> t0 [label="2"]',
        'p1 -> t0 [label="7", style=dashed]',
        'p2 -> t0 [label="", arrowhead=odot]',
        'p3 -> t0 [label="all", arrowhead=normalnormal]',
    ]


def test_no_name_can_break_out_of_a_mermaid_label(awkward):
    labels = re.findall(r'^ +p\d+\(\["((?:[\w .,=?-]|#\d+;)+)"\]\)$', awkward.mermaid(), re.MULTILINE)

    assert [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in labels] == AWKWARD


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_every_name_as_it_was_written(awkward):
    svg = subprocess.run(["dot", "-Tsvg"], input=awkward.dot(), capture_output=True, encoding="utf-8", check=True)

    shown = map(html.unescape, re.findall(r"<text[^>]*>(.*)</text>", svg.stdout))
    assert sorted(shown) == sorted([*AWKWARD, *(f"{name}!" for name in AWKWARD)])
