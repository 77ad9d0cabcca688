import pytest

from enactor import BadInput, connect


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
