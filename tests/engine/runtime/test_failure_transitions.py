import pytest

from enactor import BadInput, DriverError, Net, Refused, ends_empty, free, never, never_fires, take, to_snakes
from enactor.drivers.functions import FunctionDriver
from enactor.engine.kernel.driver import Policy
from enactor.engine.log.work import Safety


def decline():
    raise DriverError("Card declined.")


def payments(*, with_path=True):
    net = Net("payments")
    due, paid, closed = net.place("due", int, initial=[5]), net.place("paid", str), net.place("closed", str)

    @net.transition(puts=[paid], role="bank")
    def pay(cents: int = take(due), receipt: bool = free()):
        return paid(str(receipt))

    if with_path:

        @net.on_failure(pay, puts=[closed])
        def declined(cents, reason):
            return closed(f"{cents}: {reason}")

    return net


@pytest.mark.parametrize("policy", [Policy(), Policy(Safety.READ_ONLY, reserves=False)])
def test_a_failure_is_an_ordinary_firing_on_the_same_tokens(policy):
    run = payments().run(drivers={"bank": FunctionDriver(decline, policy)})
    assert (run.status, run.marking["closed"], run.marking["due"]) == ("finished", ("5: Card declined.",), ())
    assert run.audit().ok and run.replay().ok


def test_nobody_is_offered_it():
    (row,) = payments().run().waiting
    assert row.transitions == ("pay",)
    with pytest.raises(BadInput, match="not 'declined'"):
        row.complete(transition="declined")


def test_it_can_be_added_under_a_run_but_not_taken_away():
    run = payments(with_path=False).run(id="old", drivers={"bank": decline})
    assert run.status == "failed"
    run.waiting[0].resolve(fail="Never charged.")
    assert payments().resume("old").marking["closed"] == ("5: Never charged.",)

    payments().run(id="new")
    with pytest.raises(Refused, match="'declined' was removed"):
        payments(with_path=False).resume("new")


def test_the_checker_explores_it_and_assumes_success_only_where_there_is_none():
    net = payments()
    empty, closed, fires = net.check(
        ends_empty("due"), never("closed"), never_fires(net.transitions["declined"].body.__wrapped__), defaults=False
    ).findings
    assert empty.ok and "pay" not in empty.assumption
    assert (closed.verdict, fires.verdict, closed.trace.replay()["due"]) == ("violated", "violated", ())

    report = payments(with_path=False).check(ends_empty("due"), never("closed"), defaults=False)
    assert [each.verdict for each in report.findings] == ["holds within bounds", "proved"]
    assert [len(each["assumes"]) for each in report.json()["findings"]] == [2, 0]
    assert "assuming that the work of pay succeeds in the end" in str(report)


def test_snakes_is_given_it():
    net = to_snakes(payments(), samples={"pay": [{"receipt": True}]})
    assert len(net.transition("declined").modes()) == 1


@pytest.mark.parametrize(
    ("work", "body", "complaint"),
    [
        ("nothing", lambda: None, "'nothing' is not one transition"),
        ("tidy", lambda: None, "no work that could fail"),
        ("declined", lambda: None, "no work that could fail"),
        ("pay", lambda: None, "already has a failure transition"),
        ("pay", lambda receipt: None, "asks for 'receipt'"),
    ],
)
def test_a_faulty_one_says_why(work, body, complaint):
    net = payments()
    net.transition(name="tidy")(lambda it=take(net.places["paid"]): None)
    with pytest.raises(BadInput, match=complaint):
        net.on_failure(work, name="other")(body)
