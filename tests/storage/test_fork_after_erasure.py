"""Erasing a text does not make a fork forget the work that its original did with it."""

from contextlib import closing

import pytest

from enactor import Agent, Net, Scripted, Tokens, call, connect, free, take, tool
from enactor.engine.log.erased import restored
from tests.support.samples.jobs import offer


@pytest.fixture
def db(location):
    with closing(connect(location)) as opened:
        yield opened


def fork_after_erasing(db, text, first, second):
    """A run sends with the first arguments and is erased. Then its fork is about to send with the second."""
    sent = []

    @tool
    def send(to: str, card: int = 1, copies: list[str] | None = None, notes: dict[str, str] | None = None) -> str:
        sent.append(to)
        return "sent"

    def sender(arguments):
        return Agent(Scripted([call("send", **arguments), "Done."]), tools=[send], db=db)

    run = sender(first).run("Send it")
    run.erase(text)
    return sender(second).resume(run.fork(1).id), sent


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("Annabel", {"to": "Annabel"}),
        ("Annabel", {"to": "[a*] Annabel\nand Annabel?"}),
        ("4111", {"to": "Bob", "card": 41112222}),
        ("Annabel", {"to": "Bob", "copies": ["Carl", "Annabel"]}),
        ("Annabel", {"to": "Bob", "notes": {"Carl": "first", "for Annabel": "second"}}),
        ("Annabel", {"to": "Bob", "notes": {"Carl": "first", "Annabel": "second"}}),
    ],
)
def test_the_same_call_is_in_doubt_with_no_result_to_take(db, text, arguments):
    fork, sent = fork_after_erasing(db, text, arguments, arguments)
    doubt = offer(fork, "in_doubt")
    assert (len(sent), doubt.recorded) == (1, None)
    assert "partly erased" in doubt.reason

    doubt.resolve(retry=True)
    assert (fork.wait().answer, len(sent)) == ("Done.", 2)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"to": "Annabel"}, {"to": "Beatrice"}),
        ({"to": "Bob", "copies": ["for Annabel"]}, {"to": "Bob", "copies": ["to Annabel"]}),
        ({"to": "Annabel", "card": 1}, {"to": "Annabel", "card": 2}),
    ],
)
def test_another_call_runs(db, first, second):
    fork, sent = fork_after_erasing(db, "Annabel", first, second)
    assert (fork.answer, len(sent)) == ("Done.", 2)


def test_the_same_work_of_a_nets_driver_is_in_doubt(db):
    net, sent = Net("mail", db=db), []
    start, found, done = net.place("start", int), net.place("found", str), net.place("done", int)

    @net.transition(puts=[found], role="clerk")
    def look_up(number: int = take(start), name: str = free()) -> Tokens:
        return found(name)

    @net.transition(puts=[done], role="post")
    def send(name: str = take(found)) -> Tokens:
        return done(1)

    @net.driver("post")
    def post(name: str) -> None:
        sent.append(name)

    run = net.run(start(1))
    run.waiting[0].complete({"name": "Annabel"})
    run.wait().erase("Annabel")
    fork = run.fork(1).wait()
    fork.waiting[0].complete({"name": "Annabel"})

    assert "partly erased" in offer(fork.wait(), "in_doubt").reason
    assert sent == ["Annabel"]


def test_only_what_could_have_been_erased_is_restored():
    data = {"a": "x [erased]", "b": [0, 0, False], "c": "[erased]", "d": "plain"}
    like = {"a": "y secret", "b": [12345, 12, 12345], "c": None, "d": "other"}
    assert restored(data, like) == data | {"b": [12345, 0, False]}
