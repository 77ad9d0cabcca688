from datetime import timedelta

import pytest

from enactor import Agent, BadInput, Net, Run, Scripted, call, connect, free, take, take_all
from enactor.database import session_of
from enactor.engine.kernel.driver import Program
from enactor.engine.log import journal
from enactor.engine.log.packing import Unpacker
from enactor.run import handle_of
from enactor.session.handle import Handle
from tests.support.agents import Shop
from tests.support.internals import store_of
from tests.support.samples import office
from tests.support.samples.random_nets import seeded
from tests.support.samples.walks import walk
from tests.support.sizes import thorough
from tests.support.tampering import dump, forge, seq_of, sql

pytestmark = pytest.mark.filterwarnings("ignore:the imp module:DeprecationWarning")

ARGUMENTS = {"order": "17", "cents": 500}
REFUND = call("refund", **ARGUMENTS)


def refunding(**options):
    script = Scripted(lambda dialog: [call("find_order", order="17"), REFUND, "Done."][len(dialog) // 2])
    return Agent(script, tools=Shop().tools, **options).run("Go", id="run", labels={"tenant": "acme"})


def approved(**options):
    run = refunding(**options)
    while run.waiting:
        run.waiting[0].approve(by=run.waiting[0].kind)
        run.wait()
    return run


def problems(report):
    return " ".join(map(str, report.faults))


def test_it_says_who_approved_exactly_what_and_writes_nothing():
    run = refunding()
    run.waiting[0].approve(by="ops", arguments={"order": "17", "cents": 400})
    run.wait()
    before = dump()
    report = connect().get("run").audit()

    (refund,) = report.calls
    assert (refund.name, refund.asked, refund.arguments["cents"]) == ("refund", ARGUMENTS, 400)
    assert (refund.outcome, refund.ground, refund.decision.by) == ("ran", "approval", "ops")
    assert refund.decision.seq == seq_of(run, "approve")
    assert report.actors["ops"].did == {"approve": 1}
    assert (report.ok, report.head, dump()) == (True, list(run.history())[-1].hash, before)


@pytest.mark.parametrize(
    ("options", "ground", "by"),
    [
        ({"net": "plan"}, "plan", "plan"),
        ({"net": "plan+gate"}, "approval", "approval"),
        ({"net": "react", "allow_risky": True}, "waiver", "engine"),
        ({"approval_deadline": timedelta(0), "on_deadline": "approve"}, "deadline", "engine"),
    ],
)
def test_each_ground_for_running_a_risky_call_is_named(options, ground, by):
    report = approved(**options).audit()

    assert report.ok
    assert [(each.outcome, each.ground, each.decision.by) for each in report.calls] == [("ran", ground, by)]


@pytest.mark.parametrize("net", ["gate", "plan"])
def test_a_denied_call_is_listed_with_who_denied_it(net):
    run = Agent(Scripted([REFUND, "Done."]), tools=Shop().tools, net=net).run("Go")
    assert [each.outcome for each in run.audit().calls] == ["waiting"]
    run.waiting[0].deny(by="ops")

    assert [(each.outcome, each.decision.by, each.started) for each in run.wait().audit().calls] == [
        ("denied", "ops", [])
    ]


def test_a_call_that_a_cancel_dropped_waits_again_in_a_fork():
    run = refunding()
    run.cancel()

    assert [each.audit().calls[0].outcome for each in (run, run.fork())] == ["dropped", "waiting"]


def test_a_call_that_ran_with_other_arguments_than_were_approved_is_a_fault():
    run = refunding()
    run.waiting[0].approve(arguments={"order": "17", "cents": 400})
    approval = seq_of(run.wait(), "approve")
    forge(approval, "payload", '"arguments":{"order":"17","cents":400}', '"arguments":{"order":"17","cents":900}')
    report = run.audit(witness=False)

    assert report.first_bad_event == approval + 1
    assert "nobody approved" in problems(report)


def test_a_call_that_ran_with_no_waiver_on_record_is_a_fault():
    run = refunding(net="react", allow_risky=True)
    forge(1, "payload", '"allow_risky":true', '"allow_risky":false')

    assert "runs the risky call 'refund', which nobody approved" in problems(run.audit())


@pytest.mark.parametrize("stride", [4, *thorough(1)])
def test_a_fork_at_any_event_passes_before_and_after_it_goes_on(stride):
    run, retried = approved(), []
    for seq in range(1, run.summary.seq + 1, stride):
        fork = run.fork(seq)
        assert fork.audit(witness=False).faults == []
        while fork.wait().waiting:
            waiting = fork.waiting[0]
            waiting.resolve(retry=True, by="ada") if waiting.kind == "in_doubt" else waiting.approve()
            assert fork.audit(witness=False).faults == []
        report = fork.audit()
        assert report.faults == []
        retried += [each.by for each in report.calls[0].retries]
    assert set(retried) == {"ada"}


@pytest.mark.parametrize(
    ("transition", "old", "new", "problem"),
    [
        ("approve", '"approved_call"', '"tool_result"', "puts 0 in 'approved_call'"),
        ("approve", '"approve"', '"wave_through"', "which its net does not have"),
        ("approve", '"edit"', '"note"', "other free variables"),
        ("think_tool", '"read":["1.2"]', '"read":[]', "reads other places"),
        ("merge_result", '"took":[', '"took":["1.2",', "takes 1 from 'window'"),
        ("merge_result", '"took":[', '"took":["1.0",', "was not there"),
        ("merge_result", '"dialog","', '"dialog","9', "which is not there"),
        ("merge_result", '"put":', '"put":7,"was":', "is malformed"),
    ],
)
def test_a_firing_that_the_stored_net_forbids_is_caught_though_the_hashes_were_redone(transition, old, new, problem):
    run = approved()
    forge(seq := seq_of(run, transition), "body", old, new)
    report = run.audit(witness=False)

    assert (report.first_bad_event, report.events) == (seq, seq - 1)
    assert problem in problems(report)


def test_a_kept_head_catches_a_rewritten_log_and_a_cut_one():
    run = approved()
    hashes, approval = [each.hash for each in run.history()], seq_of(run, "approve")
    assert all(run.audit(each.upper(), witness=False).ok for each in hashes)
    assert run.audit(f" {hashes[-1]}\N{NO-BREAK SPACE}", witness=False).ok

    forge(approval, "actor", "approval", "someone else")
    assert run.audit().ok and run.audit(hashes[approval - 2]).ok
    assert "cut or rewritten" in problems(run.audit(hashes[approval - 1]))

    head = run.audit().head
    sql("DELETE FROM events WHERE seq = ?", len(hashes))
    sql("UPDATE enactments SET seq = seq - 1")
    assert "cut or rewritten" in problems(run.audit(head))
    with pytest.raises(BadInput, match="64 hexadecimal"):
        run.audit("abc")


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE enactments SET status = 'finished'", "says that it is finished"),
        ("UPDATE enactments SET seq = 3", "gives seq as 3"),
        ("UPDATE enactments SET seq = seq + 1", "is missing"),
        ("UPDATE enactments SET net = 'other'", "gives net"),
        ("UPDATE enactments SET created_ms = 0", "gives created_ms"),
        ("UPDATE enactments SET fork_of = 'run', fork_seq = 1", "own ancestor"),
        ("UPDATE labels SET value = 'rival'", "gives labels"),
        ("UPDATE nets SET structure = replace(structure, 'approval', 'tools')", "missing from the store or changed"),
        ("DELETE FROM offers WHERE NOT standing", "missing from the inbox"),
        ("UPDATE offers SET id = 'forged' WHERE NOT standing", "does not offer it"),
        ("UPDATE offers SET detail = json_set(detail, '$.options.approve.pending', '1.0')", "other than its log"),
        ("UPDATE offers SET detail = 'junk'", "other than its log"),
        ("UPDATE offers SET state = 'claimed'", "with no decision"),
        ("UPDATE events SET actor = CAST(x'ff' AS TEXT) WHERE seq = 4", "event 4 cannot be read"),
    ],
)
def test_a_changed_projection_is_caught(statement, problem):
    run = refunding()
    sql(statement)

    assert problem in problems(run.audit(witness=False))


def test_one_runs_log_cannot_pass_for_anothers():
    refunding()
    sql("UPDATE enactments SET id = 'other'")

    assert "event 1 does not begin the log of 'other'" in problems(connect().get("other").audit())


def test_a_damaged_or_forged_snapshot_is_rebuilt_and_reported(monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY_EVENTS", 8)
    run = approved()
    forged = handle_of(run).log.state()
    forged.tokens.popitem()
    for text, digest in [("junk", b""), forged.snapshot()]:
        assert run.audit().snapshot == "whole"
        sql("UPDATE snapshots SET state = ?, digest = ?", text, digest)
        looked, report = connect(read_only=True).get("run").audit(), run.audit()
        assert (looked.ok, looked.snapshot, report.ok, report.snapshot) == (True, "damaged", True, "rebuilt")
    assert handle_of(run).log.state() == handle_of(run).log.state(use_snapshot=False)


def test_an_old_snapshot_is_audited_like_the_newest(monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY_EVENTS", 2)
    run = Agent(Scripted([*[call("find_order", order="17")] * 8, "Done."]), tools=Shop().tools).run("Go")
    assert sql("SELECT count(*) FROM snapshots")[0][0] > 1 and run.audit().snapshot == "whole"
    sql("UPDATE snapshots SET state = 'junk' WHERE seq = (SELECT min(seq) FROM snapshots)")
    assert (run.audit().snapshot, run.audit().snapshot) == ("rebuilt", "whole")


def test_children_are_audited_with_their_parent(tmp_path):
    run = office.boss(tmp_path).run("Go")
    report = run.audit()
    assert report.ok
    assert sorted(child.calls[0].arguments["name"] for child in report.children) == ["ada", "bob"]

    sql("UPDATE events SET actor = 'x' WHERE enactment = 2 AND seq = 3")
    assert [(fault.enactment, fault.seq) for fault in run.audit().faults] == [(report.children[0].id, 3)]


def test_it_passes_while_the_run_is_being_written():
    agent = Agent(Scripted(lambda dialog: call("find_order", order="17")), tools=Shop().tools, max_steps=10**6)
    run, lengths = agent.start("Go"), set()
    reader = connect(read_only=True).get(run.id)
    try:
        while len(lengths) < 4:
            report = reader.audit(witness=False)
            assert report.faults == []
            lengths.add(report.events)
    finally:
        run.stop()


def summing(total=sum):
    net = Net("summing")
    numbers, answer = net.place("numbers", int, initial=[3, 10, 2]), net.place("answer", tuple[int, ...])

    @net.transition(puts=[answer], role="clerk", guard=lambda each: len(each) > 0)
    def add(each=take_all(numbers), extra: int = free()):
        return answer((*each, total(each) + extra))

    net.driver("clerk", read_only=True)(lambda: 100)
    return net


def test_snakes_witnesses_the_recorded_order_and_binding_and_objects_to_other_code():
    run = summing().run(id="run")
    assert run.answer == [3, 10, 2, 115]
    assert (run.audit().ok, [each.firings for each in run.audit().witnessed]) == (True, [1])
    assert connect().get("run").audit().witnessed == []

    report = summing(max).get("run").audit()
    assert report.first_bad_event == seq_of(run, "add")
    assert "puts something else in 'answer'" in problems(report)


def test_snakes_catches_a_forged_value_that_the_structure_allows():
    run = approved()
    forge(seq := seq_of(run, "run_safe"), "payload", '"order 17 cost 500 cents",', '"order 17 cost 900 cents",')

    assert run.audit(witness=False).ok
    assert run.audit().first_bad_event == seq


def test_snakes_starts_afresh_after_an_edit():
    run = summing().run()
    fork = run.fork(run.summary.seq, marking={"numbers": [5]}).wait()
    edit = next(each.seq for each in fork.history() if each.kind == "edited")

    assert [(each.first, each.last, each.firings) for each in fork.audit().witnessed] == [
        (1, edit - 1, 1),
        (edit, fork.summary.seq, 1),
    ]


def test_a_migrated_run_passes_and_each_net_witnesses_its_own_stretch():
    def version(name, place):
        net = Net(name)
        start, middle, answer = net.place("start", int, initial=[1]), net.place(place, int), net.place("answer", int)
        net.transition(puts=[middle], name="begin")(lambda n=take(start): middle(n))
        net.transition(puts=[answer], name="finish", role="clerk")(lambda n=take(middle): answer(n))
        return net

    old, new = version("old", "here"), version("new", "there")
    run = old.run(id="run")
    new.migrate("run", mapping={"here": "there"})
    run.waiting[0].complete()
    after, before = new.resume("run").audit(), run.audit()

    assert after.ok and before.ok
    assert [each.firings for each in before.witnessed + after.witnessed] == [1, 1]
    assert before.witnessed[0].last + 1 == after.witnessed[0].first


@pytest.mark.parametrize("few", [8, *thorough(20)])
def test_the_witness_reads_no_more_for_each_turn_as_the_dialog_grows(monkeypatch, few):
    def reads(turns):
        script = Scripted(lambda dialog: call("find_order", order=str(len(dialog))) if len(dialog) < 2 * turns else "")
        run, refs = Agent(script, tools=Shop().tools, max_steps=turns).run("Go"), []
        with monkeypatch.context() as patch:
            patch.setattr(Unpacker, "_text", lambda self, *at, read=Unpacker._text: refs.append(at) or read(self, *at))
            assert run.audit().witnessed[0].firings >= 3 * turns
        return len(refs)

    assert reads(3 * few) < 3.2 * reads(few)


@pytest.mark.parametrize("seeds", [10, *thorough(25)])
def test_every_history_of_a_random_net_passes(monkeypatch, seeds):
    monkeypatch.setattr(journal, "SNAPSHOT_EVERY_EVENTS", 8)
    database, firings = connect(":memory:"), 0
    for seed in range(seeds):
        name, net = walk(store_of(database), seed)
        with seeded(seed):
            report = Run(Handle(session_of(database), name, Program(net, {}))).audit()
            assert report.faults == [] and report.snapshot in ("none", "whole")
            firings += sum(each.firings for each in report.witnessed)
    assert firings > 100
