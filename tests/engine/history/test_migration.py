import sys
from datetime import timedelta

import pytest
from pydantic import BaseModel

from enactor import (
    Agent,
    InDoubt,
    Net,
    Refused,
    Scripted,
    Stale,
    call,
    connect,
    const,
    free,
    read,
    take,
    workspace_tools,
)
from tests.support.agents import Shop, firings
from tests.support.cli import enactor


class Refund(BaseModel):
    cents: int


def refunds(version="1", *, asked="asked", colour=int, bank=None):
    net = Net("refunds", version=version)
    requests, approved, closed = net.place(asked, colour), net.place("approved", colour), net.place("closed", str)
    net.transition(puts=[approved], role="manager", name="approve")(lambda it=take(requests): approved(it))
    net.transition(puts=[closed], after=timedelta(days=3), name="expire")(lambda it=take(requests): closed("expired"))

    @net.transition(puts=[closed], role="bank")
    def pay(it=take(approved), receipt: str = free()):
        return closed(receipt)

    if bank:
        net.driver("bank")(bank)
    return net


def begin(net, id):
    return net.run(net.places["asked"](500), id=id)


def cut_off():
    raise InDoubt("The line went dead.")


def test_before_deploying_one_is_told_which_runs_can_go_on_and_none_is_harmed():
    old = refunds()
    at_manager, at_bank = begin(old, "at-manager"), begin(old, "at-bank")
    at_bank.waiting[0].approve()
    at_bank.wait()
    begin(old, "over").cancel()
    before = connect().runs()

    new = refunds("2", asked="requested")
    fits = {fit.id: fit for fit in new.check_migration()}
    assert {id: fit.ok for id, fit in fits.items()} == {"at-manager": False, "at-bank": True}
    assert "'asked' would be dropped" in fits["at-manager"].problems[0]
    assert "place 'requested' was added" in fits["at-bank"].changes
    for attempt in (
        lambda: new.resume("at-manager"),
        lambda: new.run(id="at-manager"),
        lambda: new.migrate("at-manager"),
    ):
        with pytest.raises(Refused, match="asked"):
            attempt()
    assert connect().runs() == before

    at_manager.waiting[0].approve()  # The old version goes on beside the new.
    assert at_manager.wait().waiting[0].kind == "bank"
    assert new.run(new.places["requested"](1)).status == "waiting"


def test_a_moved_token_keeps_its_deadline_and_is_offered_anew():
    (before,) = begin(refunds(), "run").waiting
    new = refunds("2", asked="requested", colour=Refund, bank=lambda it: f"paid {it.cents}")
    mapping = {"asked": lambda cents: new.places["requested"](Refund(cents=cents))}
    run = new.migrate("run", mapping=mapping, by="ada")

    (after,) = run.waiting
    assert (run.status, after.deadline, after.variables) == ("waiting", before.deadline, {"it": {"cents": 500}})
    with pytest.raises(Stale):
        before.approve()
    assert [entry.actor for entry in run.history() if entry.kind == "migrated"] == ["ada"]
    with pytest.raises(Refused, match="version"):
        refunds().resume("run")

    seq = run.summary.seq
    assert new.migrate("run", mapping=mapping).summary.seq == seq
    after.approve()
    assert new.run(id="run").marking["closed"] == ("paid 500",)


def test_an_offer_that_the_change_does_not_touch_keeps_its_id():
    (offer,) = begin(refunds(), "run").waiting
    run = refunds("2").migrate("run")

    offer.approve()
    assert run.wait().waiting[0].kind == "bank"


def other_net_token(_):
    return refunds().places["closed"]("x")


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ("nowhere", "would be dropped"),
        (lambda cents: None, "would be dropped"),
        ("closed", "does not fit 'closed'"),
        (lambda cents: 1 / 0, "ZeroDivisionError"),
        (other_net_token, "not of the new net"),
    ],
)
def test_a_bad_mapping_is_refused_with_its_cause_and_changes_nothing(route, cause):
    run = begin(refunds(), "run")
    before = run.summary
    with pytest.raises(Refused, match=cause):
        refunds("2").migrate("run", mapping={"asked": route})
    assert (run.summary, len(run.waiting)) == (before, 1)


def test_a_run_that_would_be_stranded_does_not_fit():
    begin(refunds(), "run")
    new = refunds("2")
    (fit,) = new.check_migration(mapping={"asked": lambda cents: new.places["closed"]("?")})
    assert "could fire" in fit.problems[0]


def test_work_in_doubt_moves_only_if_it_is_unchanged_and_stays_in_doubt():
    run = begin(refunds(bank=cut_off), "run")
    run.waiting[0].approve()
    (doubt,) = run.wait().waiting

    assert "pay is in doubt" in refunds("2").check_migration(mapping={"approved": "asked"})[0].problems[0]
    moved = refunds("2", bank=cut_off).migrate("run").wait()
    assert [each.workitem for each in moved.waiting] == [doubt.workitem]


def test_a_running_enactment_is_not_migrated():
    old = refunds()
    run = old.start(old.places["asked"](1), id="run", stay=True)
    with pytest.raises(Refused, match="being run"):
        refunds("2").migrate("run")
    run.stop()


def test_new_places_and_constants_start_as_the_net_says_and_a_first_step_that_fails_is_a_misfit():
    begin(refunds(), "run")
    new = Net("refunds", version="2")
    asked, closed, desk = new.place("asked", int), new.place("closed", float), new.place("desk", initial=[None])
    rate = new.constant("rate", int)
    new.transition(puts=[closed], name="convert")(lambda it=take(asked), _=read(desk), by=const(rate): closed(it / by))

    assert "constant 'rate'" in new.check_migration()[0].problems[0]
    assert "ZeroDivisionError" in new.check_migration(constants={"rate": 0})[0].problems[0]
    run = new.migrate("run", constants={"rate": 2})
    assert (run.status, run.marking["closed"]) == ("finished", (250.0,))


def test_a_waiting_agent_can_be_given_planning_and_a_deadline():
    shop, script = Shop(), Scripted([call("refund", order="17", cents=5), call("todo_list"), "Done."])
    Agent(script, tools=shop.tools).run("Go", id="run")
    run = Agent(script, tools=shop.tools, planning=True, approval_deadline=timedelta(days=1)).migrate("run")

    assert run.waiting[0].deadline is not None
    run.waiting[0].approve()
    assert (run.wait().answer, len(shop.refunds)) == ("Done.", 1)
    assert "use_todos" in firings(run)


APP = """
from enactor import Net, take
net = Net("refunds", version="2")
requested = net.place("requested", int)
net.transition(role="manager", name="approve")(lambda it=take(requested): None)
mapping = {"asked": lambda cents: requested(2 * cents)}
"""


def test_the_command_checks_and_then_migrates(tmp_path, monkeypatch):
    (tmp_path / "refunds_2.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # --app adds to it.
    run = begin(refunds(), "run")

    def migrate(*options):
        done = enactor("migrate", "--app", "refunds_2:net", "--json", *options)
        return done.code, [(row["id"], row["ok"], row["migrated"]) for row in done.json]

    assert migrate() == (1, [("run", False, False)])
    assert migrate("--check", "--mapping", '{"asked": "requested"}') == (0, [("run", True, False)])
    assert migrate("run", "--mapping", "refunds_2:mapping") == (0, [("run", True, True)])
    assert run.waiting[0].variables == {"it": 1000}


def test_the_check_says_whether_each_run_could_still_finish():
    begin(refunds(), "run")
    assert refunds("2").check_migration()[0].can_finish.ok

    new = Net("refunds", version="2")
    asked, limbo, closed = new.place("asked", int), new.place("limbo", int), new.place("closed", int)
    new.transition(puts=[limbo], role="manager", name="approve")(lambda it=take(asked): limbo(it))
    new.transition(puts=[closed], role="bank", guard=lambda it: it < 100, name="pay")(lambda it=take(limbo): closed(it))
    new.ends_when(closed)
    (fit,) = new.check_migration()
    assert (fit.can_finish.verdict, fit.ok) == ("violated", False)
    assert new.check_migration(mapping={"asked": lambda cents: asked(5)})[0].can_finish.verdict == "proved"


def test_a_run_that_a_new_join_would_strand_is_moved_only_if_that_is_allowed():
    begin(refunds(), "run")
    new = Net("refunds", version="2")
    asked, approved, vetted, closed = (new.place(name, int) for name in ("asked", "approved", "vetted", "closed"))
    new.transition(puts=[approved], role="manager", name="approve")(lambda it=take(asked): approved(it))
    new.transition(puts=[closed], name="pay")(lambda it=take(approved), vetting=take(vetted): closed(it))

    with pytest.raises(Refused, match=r"unable to finish.*allow_stuck"):
        new.migrate("run")

    (fit,) = new.check_migration(allow_stuck=True)
    assert (fit.ok, fit.can_finish.verdict) == (True, "violated")
    assert new.migrate("run", allow_stuck=True).status == "waiting"
    assert [fit.ok for fit in new.check_migration()] == [True], "it is on this net already"


def test_an_agent_takes_up_only_the_runs_that_have_its_name(tmp_path):
    def agent(name, **options):
        script = Scripted([call("refund", order="17", cents=5)])
        return Agent(script, name=name, **{"tools": Shop().tools, **options})

    for name in ("support", "billing", None):
        agent(name).run("Go", id=f"of-{name}")

    agent(None, tools=workspace_tools(tmp_path)).enqueue("Go")
    with pytest.raises(Refused, match="agent name was support"):  # Neither of them could resume it afterwards.
        agent("billing", planning=True).migrate("of-support")

    for name in ("billing", None):
        assert [fit.id for fit in agent(name, planning=True).check_migration()] == [f"of-{name}"]


def test_a_migration_cannot_take_a_waiting_call_past_the_gate():
    shop, script = Shop(), Scripted([call("refund", order="17", cents=5)])
    Agent(script, tools=shop.tools).run("Go", id="run")

    assert [fit.ok for fit in Agent(script, tools=shop.tools, net="plan+gate").check_migration()] == [True]
    with pytest.raises(Refused, match="no gate"):
        Agent(script, tools=shop.tools, net="plan").migrate("run")
    assert shop.refunds == []


def test_a_misspelt_place_in_a_mapping_is_refused():
    begin(refunds(), "run")
    with pytest.raises(Refused, match="'aksed'"):
        refunds("2").migrate("run", mapping={"aksed": "approved"})
