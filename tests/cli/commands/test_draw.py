import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from enactor import Agent, Net, Scripted, take
from tests.support.cli import enactor

SVG = "{http://www.w3.org/2000/svg}"


def tokens_in(drawing):
    places = ElementTree.fromstring(drawing).iterfind(f"{SVG}g[@class='place']")
    counts = {json.loads(each.get("data-name")): int(each.findtext(f"{SVG}g/{SVG}text")) for each in places}
    return {name: count for name, count in counts.items() if count}


@pytest.fixture
def pnml():
    net = Net("café")
    cups = net.place("cups", initial=[None] * 3)

    @net.transition(role="guest")
    def drink(_=take(cups)):
        pass

    Path("cafe.pnml").write_text(net.pnml(), encoding="utf-8")
    return "cafe.pnml"


def test_a_file_is_drawn_with_its_initial_tokens_and_no_store_is_made(pnml):
    assert enactor("draw", pnml, "-o", "cafe.svg").code == 0
    assert tokens_in(Path("cafe.svg").read_bytes()) == {"cups": 3}
    assert not Path(".enactor").exists()


def test_a_built_in_net_and_an_app_go_to_stdout(refunds):
    assert tokens_in(enactor("draw", "gate").out)["steering_capacity"] == 5
    assert ">expire</text>" in enactor("draw", refunds).out


@pytest.mark.parametrize("id", ["job", "tenant:17"])
def test_a_run_is_drawn_with_its_marking_now_or_at_a_point(id):
    Agent(Scripted(["Done."]), steering_slots=0).run("Go", id=id)
    now, then = tokens_in(enactor("draw", id).out), tokens_in(enactor("draw", id, "--at", "1").out)
    assert (now.keys() - then.keys(), then.keys() - now.keys()) == ({"answer"}, {"ready"})


def test_the_format_is_the_suffixs_unless_it_is_given():
    enactor("draw", "gate", "-o", "gate.MMD")
    assert Path("gate.MMD").read_text().startswith("flowchart LR")
    drawn = enactor("draw", "gate", "-o", "gate.txt", "--format", "dot", "--json").json
    assert drawn == {"file": "gate.txt", "format": "dot", "drawing": Path("gate.txt").read_text()}
    assert drawn["drawing"].startswith('digraph "gate"')


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gate -o gate.png", "cannot be a .png file"),
        ("gate --format png", "svg, dot or mermaid"),
        ("gate -o nowhere/gate.svg", "cannot be written"),
        ("gate --at 3", "Only a run takes --at"),
        ("job --at 99", "no event 99"),
        ("nothing", "a built-in net"),
        ("nothing.pnml", "nothing.pnml"),
        ("job -o .enactor/enactor.db --format svg", "belongs to a store"),
    ],
)
def test_bad_input_names_its_cause(line, cause):
    run = Agent(Scripted(["Done."])).run("Go", id="job")
    refused = enactor("draw", *line.split())
    assert refused.code == 2 and cause in refused.err
    assert run.audit().ok
