import threading
from datetime import timedelta

import pytest

from enactor import Agent, BadInput, Net, Scripted, call, connect, take
from tests.support.agents import Shop


def refunding(dialog):
    if dialog[-1].role == "user":
        return [call("find_order", order="17"), call("refund", order="17", cents=500)]
    return "Denied." if dialog[-1].results[-1].is_error else "Paid."


@pytest.fixture
def waiting():
    return Agent(Scripted(refunding), tools=Shop().tools).run("Go", id="job")


@pytest.fixture
def paid(waiting):
    waiting.snapshot("asked")
    waiting.waiting[0].approve(by="ada")
    return waiting.wait()


def names(entries):
    return [entry.transition or entry.kind for entry in entries]


def test_a_point_is_the_run_as_it_was_and_needs_only_the_store(waiting):
    dialog, (offer,) = waiting.dialog, waiting.waiting
    waiting.snapshot("asked")
    offer.approve()
    waiting.wait()

    run = connect(read_only=True).get("job")
    then = run.at("asked")
    assert (then.status, then.dialog, then.answer) == ("waiting", dialog, None)
    assert [each.workitem for each in then.workitems if each.is_waited_for] == [offer.workitem]
    assert [token.value for token in then.tokens if token.place == "pending_call"] == then.marking["pending_call"]
    assert (run.at().status, run.at().answer, run.at().workitems) == ("finished", "Paid.", [])

    assert run.at(next(run.history(transition="think_tool")).seq - 1).status == "running"

    started = run.at(next(run.history(kind="started", transition="run_risky")).seq)
    assert [(each.phase, each.transitions) for each in started.workitems if not each.standing] == [
        ("started", ["run_risky"])
    ]


@pytest.mark.parametrize(
    ("point", "cause"), [(0, "events 1 to"), (10**6, "no event"), ("soon", "snapshots: asked"), (1.5, "not 1.5")]
)
def test_a_point_that_does_not_exist_is_refused_with_its_cause(paid, point, cause):
    with pytest.raises(BadInput, match=cause):
        paid.at(point)


def test_history_keeps_the_events_that_meet_every_condition(paid):
    everything = list(paid.history())
    assert names(paid.history(actor="ada")) == ["approve"]
    assert [each.kind for each in paid.history(transition="approve")] == ["offered", "fired"]
    assert names(paid.history(kind="fired", transition=["think_tool", "think_answer"])) == [
        "think_tool",
        "think_answer",
    ]
    middle = everything[-1].at
    assert list(paid.history(before=middle)) + list(paid.history(since=middle)) == everything
    assert list(paid.history(since=middle + timedelta(milliseconds=1))) == []
    with pytest.raises(BadInput, match="no kind of event 'fire'"):
        paid.history(kind="fire")


def test_following_hears_what_another_connection_writes_and_stops_at_the_end(waiting):
    followed = connect(read_only=True).get("job").history(follow=True)
    heard = [next(followed) for _ in range(waiting.summary.seq)]
    waiting.waiting[0].approve()
    (writer := threading.Thread(target=waiting.wait)).start()

    heard += followed
    writer.join()
    assert heard == list(waiting.history())


def test_a_diff_of_two_branches_says_where_they_part_and_gives_the_dialog_by_its_messages(paid):
    fork = paid.fork("asked")
    fork.waiting[0].deny()
    diff = paid.diff(fork.wait())

    assert diff.parted_at == paid.at("asked").seq
    assert names(diff.firings(diff.a)) == ["approve", "run_risky", "merge_result", "think_answer"]
    assert names(diff.firings(diff.b)) == ["deny", "merge_result", "think_answer"]
    assert [[token.place for token in side] for side in (diff.gone, diff.come)] == [["answer"], ["answer"]]
    (dialog,) = diff.sequences
    assert (dialog.place, dialog.shared, len(dialog.gone), len(dialog.come)) == ("dialog", 2, 2, 2)


def summing(*numbers):
    net = Net("sum")
    todo, total = net.place("todo", int, initial=numbers), net.place("total", int, initial=[0])
    aside, noted = net.place("aside", str, initial=["x"]), net.place("noted", str)
    net.transition(puts=[total], name="add")(lambda n=take(todo), so_far=take(total): total(so_far + n))
    net.transition(puts=[noted], name="note", priority=1)(lambda text=take(aside): noted(text))
    return net


def test_a_diff_compares_tokens_by_value_even_between_strangers():
    one, other = summing(1, 1, 2).run(), summing(2, 1, 5).run()
    diff = one.at(1).diff(other.at(1))

    assert (diff.parted_at, [each.value for each in diff.gone], [each.value for each in diff.come]) == (0, [1], [5])
    assert one.diff(one).same_marking and one.diff(one).parted_at == one.summary.seq


def test_a_lineage_holds_what_led_to_a_token_and_nothing_else(paid):
    run = summing(1, 2).run()
    assert names(run.lineage("total")) == ["created", "add", "add"]
    assert names(run.lineage(run.lineage("noted").token.id)) == ["created", "note"]
    assert run.at(3).lineage("total").token.value == 1

    consumed = paid.lineage("approved_call")
    assert [(each.transition, each.actor) for each in consumed][-1] == ("approve", "ada")
    assert names(consumed) == ["created", "think_tool", "approve"]


@pytest.mark.parametrize(
    ("subject", "cause"),
    [("nowhere", "nor a place"), ("999.0", "1 to"), ("1.99", "only up to"), ("steering_queue", "No token was put")],
)
def test_a_token_that_never_was_is_refused_with_its_cause(paid, subject, cause):
    with pytest.raises(BadInput, match=cause):
        paid.lineage(subject)


def test_the_tree_is_the_same_from_any_branch(paid):
    late, early = paid.fork(id="late"), paid.fork(2, id="early")
    leaf = early.fork(id="leaf")

    for run in (paid, late, leaf):
        assert [(depth, each.id) for depth, each in run.tree().walk()] == [
            (0, "job"),
            (1, "early"),
            (2, "leaf"),
            (1, "late"),
        ]
