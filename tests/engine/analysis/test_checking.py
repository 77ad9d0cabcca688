import inspect
from datetime import timedelta
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field, RootModel
from typing_extensions import TypedDict

from enactor import (
    BadInput,
    Net,
    Refused,
    Tokens,
    always,
    at_most,
    can_finish,
    ends_empty,
    exactly,
    free,
    inhibit,
    many,
    never,
    never_fires,
    one_of,
    only_after,
    read,
    take,
    take_all,
)
from enactor.engine.errors import FiringError
from tests.support.staging import Latch, until


def plain(marked, *moves, **options):
    """A net without colours, from moves such as "a: p q > r"; `!p` inhibits. Options are by transition."""
    net, places = Net("plain"), {}

    def place(name):
        if name not in places:
            places[name] = net.place(name, initial=[None] * marked.split().count(name))
        return places[name]

    for move in moves:
        name, _, arcs = move.partition(":")
        inputs, outputs = (side.split() for side in arcs.split(">"))
        defaults = [inhibit(place(each[1:])) if each[0] == "!" else take(place(each)) for each in inputs]
        puts = {place(each): outputs.count(each) for each in outputs}
        body = _body(defaults, puts)
        net.transition(puts=[exactly(count, each) for each, count in puts.items()], name=name, **options.get(name, {}))(
            body
        )
    return net


def _body(defaults, puts):
    def body(**bound):
        return sum((each(*[None] * count) for each, count in puts.items()), Tokens())

    body.__signature__ = inspect.Signature(
        inspect.Parameter(f"x{number}", inspect.Parameter.KEYWORD_ONLY, default=each)
        for number, each in enumerate(defaults)
    )
    return body


def finding(report, claim):
    (found,) = [each for each in report.findings if claim in each.claim]
    return found


def only(net, claim, **options):
    (found,) = net.check(claim, defaults=False, **options).findings
    return found


LOCKS = "a1: a x > ax", "a2: ax y > a x y", "b1: b y > by", "b2: by x > b x y"


def test_a_deadlock_comes_with_a_shortest_trace_that_the_engine_follows():
    net = plain("a b x y", *LOCKS, **{name: {"role": name} for name in ("a1", "a2", "b1", "b2")})
    report = net.check()
    stuck = finding(report, "deadlock")
    assert (report.ok, report.states, report.edges, report.deadlock) == (False, 4, 6, True)
    assert (stuck.verdict, stuck.trace.transitions) == ("violated", ["a1", "b1"])
    assert stuck.trace.replay().count("ax") == 1
    with pytest.raises(AssertionError, match=r"stuck at \{ax: 1, by: 1\}\n +1\. a1\n +2\. b1"):
        report.require()

    run = net.run()
    for name in stuck.trace.transitions:
        next(each for each in run.waiting if each.kind == name).complete()
        run.wait()
    assert (run.status, run.marking.count("by")) == ("finished", 1)


def test_invariants_and_bounds():
    report = plain("free free idle", "enter: idle free free > busy", "leave: busy > idle free free").check()

    assert report.ok and (report.deadlock, report.sound) == (False, None)
    assert sorted(map(str, report.invariants)) == ["free + 2 busy = 2", "idle + busy = 1"]
    assert report.place_bounds == {"idle": 1, "free": 2, "busy": 1}


@pytest.mark.parametrize(
    ("moves", "because"),
    [
        (["split: i > a b", "join: a b > o"], []),
        (["split: i > a b", "left: a > o", "right: b > o"], ["no_option_to_complete", "improper_completion"]),
        (["one: i > a", "two: i > b", "join: a b > o"], ["no_option_to_complete", "dead_transitions"]),
        (["go: i > a", "spawn: a > a b", "drop: a b > a", "end: a > o"], ["unbounded"]),
    ],
)
def test_soundness(moves, because):
    report = plain("i", *moves).check()
    assert (report.sound, report.unsound_because, report.ok) == (not because, because, not because)


def test_growth_is_called_unbounded_only_if_it_can_be_repeated():
    report = plain("p", "make: p > p q").check()
    assert (report.bounded, report.states, finding(report, "bound").verdict) == (False, None, "violated")

    assert plain("p", "make: p !q > p q").check().bounded is True
    assert plain("p", "make: p > p q", "stop: p q q > done", stop={"priority": 1}).check().bounded is True


def test_a_limit_gives_unknown_and_shows_progress_but_keeps_what_was_found():
    net, seen = plain("a " * 60 + "c " * 60, "one: a > b", "two: c > d"), []
    report = net.check(never("b", "d"), max_states=3000, progress=lambda *counts: seen.append(counts))

    assert (report.ok, report.states, report.bounded, report.deadlock) == (False, None, None, None)
    assert (finding(report, "deadlock").verdict, finding(report, "never").verdict) == ("unknown", "violated")
    assert "3,000 states" in report.limit and seen[0][1] == 3000


def test_a_livelock_cannot_finish_although_nothing_is_stuck():
    net = plain("i", "good: i > done", "bad: i > a", "spin: a > a")
    net.ends_when(net.places["done"])
    report = net.check()

    assert (finding(report, "deadlock").verdict, finding(report, "finish").trace.transitions) == ("proved", ["bad"])


def test_each_later_firing_uses_up_an_earlier_one():
    twice = plain("i", "approve: i > ok ok", "run: ok > done")
    assert only(twice, only_after("run", "approve")).trace.transitions == ["approve", "run", "run"]
    assert only(plain("i i", "approve: i > ok", "run: ok > done"), only_after("run", "approve")).verdict == "proved"


def test_an_automatic_transition_goes_first_unless_a_driver_has_reserved_its_token():
    net = Net("race")
    job, button = net.place("job", initial=[None]), net.place("button", initial=[None])
    stop, done = net.place("stop"), net.place("done", str)
    net.transition(puts=[done], role="worker", name="work")(lambda it=take(job): done("worked"))
    net.transition(puts=[stop], role="boss", name="press")(lambda it=take(button): stop(None))
    net.transition(puts=[done], name="drop", priority=1)(lambda it=take(job), why=read(stop): done("dropped"))
    net.transition(puts=[done], name="note")(lambda it=read(job), why=take(stop), unless=inhibit(done): done("late"))
    late = only(net, never(lambda marking: {"worked", "late"} <= {*marking[done]}))
    assert [step.action for step in late.trace.steps].count("start") == 1
    assert sorted(late.trace.replay()[done]) == ["late", "worked"]

    latch = Latch()
    run = net.start(drivers={"worker": lambda workitem: latch(workitem)})
    latch.reached()
    run.waiting[0].complete()
    until(lambda: run.marking[done])
    latch.open()
    assert sorted(run.wait().marking[done]) == ["late", "worked"]


class Light(Enum):
    RED, GREEN = "red", "green"


class Vote(BaseModel, frozen=True):
    light: Light | None
    weight: Literal[1, 2]


def asking(colour):
    net = Net("asking")
    asked, given = net.place("asked", initial=[None]), net.place("given", colour)

    @net.transition(puts=[given], role="user")
    def answer(it: None = take(asked), value: colour = free()):
        return given(value)

    return net


@pytest.mark.parametrize(("colour", "values"), [(bool, 2), (Light | None, 3), (Vote, 6), (tuple[bool, Light], 4)])
def test_every_value_of_a_finite_type_is_tried(colour, values):
    report = asking(colour).check()
    assert (report.edges, {each.verdict for each in report.findings}) == (values, {"proved"})


def test_a_verdict_claims_no_more_than_was_explored():
    net = asking(int)
    positive, single = never(lambda marking: any(each < 0 for each in marking["given"])), at_most(1, "given")

    assert only(net, positive, samples={"value": [1, 2]}).verdict == "holds within bounds"
    assert only(net, positive, samples={"answer.value": [1, -1]}).verdict == "violated"
    assert only(net, positive).verdict == "possibly violated"
    assert only(net, single, samples={"value": [1]}, mode="exact").verdict == "holds within bounds"
    assert only(net, single, samples={"value": [1]}).verdict == only(net, single).verdict == "proved"
    assert only(net, can_finish()).verdict == "holds within bounds"


def counter(guard):
    net = Net("counter")
    count, done = net.place("count", int, initial=[0]), net.place("done", float)
    net.transition(puts=[count], role="user", name="add")(lambda n=take(count): count(n + 1))
    net.transition(puts=[done], role="user", guard=guard, name="end")(lambda n=take(count): done(1 / (n - 3)))
    return net


def test_what_only_the_abstraction_shows_is_only_possible():
    net = counter(lambda n: n < 0)
    found = only(net, never("done"), mode="structural")
    assert found.verdict == "possibly violated"
    with pytest.raises(Refused, match="step 1"):
        found.trace.replay()

    assert only(net, never("done"), max_states=50).verdict == "unknown"
    assert only(net, never("done"), reduce={"count": lambda n: n % 2}).verdict == "holds within bounds"
    assert only(net, never("done"), reduce={"count": lambda n: -n}).verdict == "possibly violated"


def test_a_body_that_raises_is_found_and_is_never_proved_sound_by_structure():
    net = counter(lambda n: True)
    fault = finding(net.check(max_states=50), "fails")
    assert (fault.verdict, fault.trace.transitions) == ("violated", ["add"] * 3 + ["end"])
    with pytest.raises(FiringError, match="ZeroDivisionError"):
        fault.trace.replay()
    assert finding(net.check(max_states=2), "fails").verdict == "unknown"


def test_a_body_is_given_a_tuple_in_each_order_that_timing_could_make():
    net = Net("order")
    parts, joined = net.place("parts", str, initial=["a", "b"]), net.place("joined", str)
    net.transition(puts=[joined], role="user", guard=lambda each: each, name="join")(
        lambda each=take_all(parts): joined("".join(each))
    )

    assert only(net, never(lambda marking: marking[joined] == ("ba",))).trace.replay()[joined] == ("ba",)


def test_any_number_of_tokens_is_still_a_finite_structural_check():
    net = Net("flood")
    turn, calls, left, right = (
        net.place("turn", initial=[None]),
        net.place("calls", int),
        net.place("l"),
        net.place("r"),
    )

    @net.transition(puts=[many(calls), one_of(left, right)], role="model")
    def think(it: None = take(turn), count: int = free()):
        return calls(*range(count)) + left(None)

    report = net.check(always(1, turn, left, right), never(left, right), at_most(7, calls), ends_empty(turn))
    assert [each.verdict for each in report.findings[:3]] == ["proved", "proved", "possibly violated"]
    assert report.findings[3].verdict == "holds within bounds" and "think" in report.findings[3].assumption
    assert (report.mode, report.bounded) == ("structural", None)


def overfilling(final):
    """It stops with two tokens in `done`, or with more."""
    net = Net("overfilling")
    turn, then, done = net.place("turn", initial=[None]), net.place("then"), net.place("done")

    @net.transition(puts=[then, many(done, at_least=1)], role="model")
    def fill(it: None = take(turn), count: int = free()):
        return then(None) + done(*[None] * count)

    net.transition(puts=[done], name="top_up")(lambda it=take(then): done(None))
    net.final_markings.append(final)
    return net


def test_two_tokens_or_more_do_not_pass_for_a_final_marking_of_two():
    net = overfilling({"done": 2})
    assert finding(net.check(samples={"count": [2]}), "deadlock").verdict == "violated"
    assert finding(net.check(), "deadlock").verdict == "possibly violated"
    assert finding(net.check(samples={"count": [1]}), "deadlock").verdict == "holds within bounds"


def test_a_final_marking_that_names_no_place_is_refused():
    with pytest.raises(BadInput, match="final marking names 'dome'"):
        overfilling({"dome": 2}).check()


def test_a_finding_that_depends_on_which_delay_runs_out_first_says_so():
    timers = {"soon": {"after": timedelta(days=1)}, "late": {"after": timedelta(days=3)}}
    found = only(plain("i", "soon: i > a", "late: i > b", **timers), never("b"))
    assert (found.verdict, "delays" in found.detail) == ("possibly violated", True)


@pytest.mark.parametrize(
    ("claims", "options", "cause"),
    [
        ([never("nowhere")], {}, "no place 'nowhere'"),
        ([only_after("answer", "nobody")], {}, "no transition 'nobody'"),
        (["asked"], {}, "not a property"),
        ([], {"mode": "exact"}, "needs samples for answer.value"),
        ([], {"samples": {"valeu": [1]}}, "no free variable"),
        ([], {"samples": {"value": ["one"]}}, "A sample of answer.value"),
        ([], {"samples": {"value": []}}, "one or more"),
        ([], {"reduce": {"nowhere": int}}, "to reduce"),
        ([], {"reduce": int}, "given by place"),
        ([], {"max_states": "many"}, "1 or more, not 'many'"),
        ([never(lambda marking: 1 / 0)], {"samples": {"value": [1]}}, "ZeroDivisionError"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(claims, options, cause):
    with pytest.raises(BadInput, match=cause):
        asking(int).check(*claims, **options)


class Yes(RootModel[bool]):
    pass


class Aliased(BaseModel):
    yes: bool = Field(False, validation_alias="y", serialization_alias="y")


def test_a_type_whose_values_cannot_be_listed_is_not_taken_to_have_none():
    assert asking(Yes).check().edges == 2
    assert asking(Aliased).check().mode == "structural"


def test_a_function_stands_for_its_own_transition_and_is_no_predicate():
    net = plain("i", "pay: never > paid")
    asked = net.place("asked", initial=[None])

    @net.fragment("express").transition()
    def pay(it=take(asked)):
        return None

    assert only(net, never_fires(pay)).trace.transitions == ["express.pay"]
    with pytest.raises(BadInput, match="never_fires"):
        net.check(never(pay))
    with pytest.raises(BadInput, match="at least one"):
        never_fires([])


def test_a_case_that_is_stuck_is_no_resource_and_a_running_total_is():
    net = Net("retries")
    todo, log, done = net.place("todo", int, initial=[0]), net.place("log"), net.place("done")
    net.transition(puts=[one_of(todo, done), log], guard=lambda n: n < 2, name="attempt")(
        lambda n=take(todo): todo(n + 1) + log(None)
    )
    assert finding(net.check(), "deadlock").verdict == "violated"

    net = Net("sum")
    items, total = net.place("items", int), net.place("total", int, initial=[0])
    net.transition(puts=[total], name="add")(lambda n=take(items), so_far=take(total): total(so_far + n))
    net.check(tokens=items(1, 2)).require()


def test_a_way_out_that_the_engine_may_never_pick_is_not_called_proved():
    report = plain("i", "go: i > a", "again: a > a", "leave: a > o").check()
    assert (finding(report, "get to the sink").verdict, report.sound) == ("holds within bounds", True)


def test_a_reduction_that_invents_a_deadlock_or_growth_gives_only_a_possible_violation():
    net = Net("loop")
    count, log = net.place("count", int, initial=[0]), net.place("log")
    net.transition(puts=[count, log], guard=lambda n: n < 3, name="step")(
        lambda n=take(count): count(n + 1) + log(None)
    )
    net.transition(guard=lambda n: n == 3, name="stop")(lambda n=take(count): None)

    assert finding(net.check(reduce={count: lambda n: min(n, 1)}), "bound").verdict == "possibly violated"
    assert finding(net.check(reduce={count: lambda n: 9 * bool(n)}), "deadlock").verdict == "possibly violated"


def test_the_figures_are_of_markings_whatever_is_reserved():
    roles = {"work": {"role": "worker"}, "press": {"role": "boss"}}
    report = plain(
        "job button", "work: job > done", "press: button > stop", "drop: job stop > dropped", **roles
    ).check()
    assert (report.states, report.edges) == (5, 5)


def test_a_typed_dict_is_a_colour_like_any_other():
    net = Net("dicts")
    given = net.place("given", TypedDict("Order", {"cents": int}), initial=[{"cents": 1}])
    net.transition(name="use")(lambda it=take(given): None)
    net.check(at_most(1, given)).require()
