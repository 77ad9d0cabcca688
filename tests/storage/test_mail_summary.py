import pytest

from enactor.engine.errors import UnknownId
from enactor.engine.log.commands import SendSignal
from tests.support.records import bear, decision, happening, offering, write


def test_a_sample_leaves_out_only_a_persons_later_decisions(store):
    offers = [offering(f"o{n}", took=[f"1.{n}"], standing=n > 3) for n in range(6)]
    write(store, bear(store, "one"), happening(2), opened=offers)
    write(store, bear(store, "two"), happening(2), opened=[elsewhere := offering("elsewhere", "two")])
    signal = SendSignal("one", "bob", 1000, transition="t", binding={})
    names = "bob", "a\0nn", "bob", "a\0nn", "bob", "bob"
    sent = [*map(decision, offers, names), signal, signal]
    for command in (decision(elsewhere, "cy"), *sent):
        store.post(command)
    assert store.mail_sample("one") == [*sent[:2], *sent[4:]]
    assert store.mail_count("one") == store.mail("one").count == len(sent)


@pytest.mark.parametrize("id", ["nobody", "\0"])
def test_an_unknown_id_is_refused(store, id):
    for ask in (store.mail_sample, store.mail_count):
        with pytest.raises(UnknownId):
            ask(id)
