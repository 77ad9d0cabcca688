"""What every store promises. A new back end joins by adding a parameter to the fixture `location`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import event

from enactor.engine.errors import DamagedLog, Owned, Stale, StoreError, UnknownId
from enactor.engine.log.commands import CancelEnactment
from enactor.engine.log.store import IN_DOUBT, Batch, CommitStatus, Status, StoreClosed
from enactor.storage import log
from enactor.storage.prepared import Prepared
from tests.support.records import ANN, BOB, STRUCTURE, bear, birth, decision, delivery, happening, ids, offering, write


def test_events_come_back_exactly_and_in_order_across_pages(store, monkeypatch):
    monkeypatch.setattr(log, "PAGE_CHARS", 1000)
    events = [happening(seq, '"a,\\nb"', f'{{"é😀":[{seq}]}}') for seq in range(2, 700)]
    write(store, bear(store, "one"), *events)
    bear(store, "other")
    assert list(store.events("one")) == [happening(1), *events]
    assert list(store.events("one", 10, 12)) == events[9:11]
    assert store.values("one", 1, 2) == {1: (), 2: events[0].values}
    assert list(store.events("nobody")) == []


def test_a_page_that_is_cut_by_its_bytes_is_not_taken_for_the_last(store, monkeypatch):
    monkeypatch.setattr(log, "PAGE_CHARS", 1000)
    events = [happening(seq, '"' + "\uffff" * 150 + '"') for seq in range(2, 6)]
    write(store, bear(store, "one"), *events)
    assert list(store.events("one", 1)) == events


def test_values_are_read_from_just_the_events_that_are_asked_for(store):
    for name in ("one", "two"):
        write(store, bear(store, name), happening(2, f'"{name} 2"'), happening(3, f'"{name} 3"'))
    found = store.values_at([("one", 2), ("two", 3), ("two", 9), ("nobody", 2)])
    assert found == {("one", 2): ['"one 2"'], ("two", 3): ['"two 3"']}


@pytest.mark.parametrize("text", ["a\0b", "\uffff0000", "\uffff\0\uffff", "%s %(id)s :id '; -- \\' \\x00", "é😀"])
def test_any_text_comes_back_as_it_went_in(store, text):
    event = replace(happening(2, text), actor=text, body=text)
    offer = offering(text, kind=text, reason=text)
    write(store, bear(store, "one", labels={text: text}), event, replace(event, seq=3), opened=[offer])
    assert (list(store.events("one"))[1], store.offers()) == (event, [offer])
    store.post(decision(offer, text))
    assert (store.mail("one").commands, store.summary("one").labels) == ([decision(offer, text)], {text: text})


@pytest.mark.parametrize("id", ["\0", "one\0", "\ud800"])
def test_an_id_that_nothing_can_have_finds_nothing(store, id):
    bear(store, "one")
    found = store.summary(id), store.snapshot(id), store.values(id, 1, 1), list(store.events(id)), store.lineage(id)
    assert not any([*found, store.forks(id), store.heads(id), store.offers(id), store.summaries(under=id)])
    for ask in (store.mail, store.find_offer, lambda id: store.claim(id, ANN, 10)):
        with pytest.raises(UnknownId):
            ask(id)


def test_an_owner_cannot_write_past_commits_that_the_database_has_lost(store):
    lease = bear(store, "one")
    assert (write(store, lease, happening(3)), store.summary("one").seq) == (CommitStatus.FENCED, 1)


def test_a_transaction_is_written_whole_or_not_at_all(store):
    lease = bear(store, "one")
    with pytest.raises(StoreError):
        store.commit([birth("two"), Batch(lease, [happening(2), happening(1)], Status.FINISHED)])
    assert [(each.id, each.seq, each.status) for each in store.summaries()] == [("one", 1, "waiting")]
    assert len(list(store.events("one"))) == 1


def test_an_id_is_born_once_even_within_one_transaction(store):
    verdicts = [receipt.verdict for receipt in store.commit([birth("one"), birth("one"), birth("two")])]
    assert verdicts == [CommitStatus.WRITTEN, CommitStatus.EXISTS, CommitStatus.WRITTEN]


def test_a_structure_is_kept_by_its_fingerprint(store):
    bear(store, "one")
    assert store.structure(store.summary("one").fingerprint) == STRUCTURE.data
    with pytest.raises(DamagedLog):
        store.structure("unknown")


def test_a_snapshot_replaces_the_one_before(store):
    lease = bear(store, "one")
    assert store.snapshot("one") is None
    for seq in (2, 3):
        write(store, lease, happening(seq), snapshot=(seq, f"state {seq}", b"digest"))
    assert store.snapshot("one") == ("state 3", b"digest")
    assert (store.snapshot("one", 2), store.snapshot("one", 1)) == (("state 2", b"digest"), None)


def test_a_lease_is_exclusive_until_it_runs_out_and_renewal_extends_it(store, clock):
    lease = bear(store, "one")
    clock.now_ms += 9000
    store.renew([lease], 10)
    clock.now_ms += 9999
    with pytest.raises(Owned, match="process 1 on elsewhere"):
        store.claim("one", BOB, 10)
    clock.now_ms += 1
    assert store.claim("one", BOB, 10).epoch == lease.epoch + 1


def test_a_stale_lease_can_neither_write_nor_renew_nor_release(store, clock):
    stale = bear(store, "one")
    clock.now_ms += 10_000
    store.claim("one", BOB, 10)
    assert write(store, stale, happening(2), status=Status.FINISHED) is CommitStatus.FENCED
    store.release(stale)
    store.renew([stale], 3600)
    assert (store.mail_counts(ANN), store.mail_counts(BOB), store.summary("one").seq) == ({}, {"one": 0}, 1)
    clock.now_ms += 10_000
    assert store.claim("one", ANN, 10).owner == ANN


def test_of_rival_claims_exactly_one_succeeds(store):
    bear(store, "one", release=True)
    barrier = threading.Barrier(6)

    def claim(number):
        barrier.wait()
        return store.claim("one", f"{number} rival elsewhere", 10)

    with ThreadPoolExecutor(6) as pool:
        errors = [type(future.exception()) for future in [pool.submit(claim, number) for number in range(6)]]
    assert (errors.count(type(None)), errors.count(Owned)) == (1, 5)


def test_running_is_shown_as_queued_once_the_lease_is_gone(store, clock):
    bear(store, "one", status=Status.RUNNING)
    assert (ids(store.summaries(status=Status.RUNNING)), store.summaries(status=Status.QUEUED)) == (["one"], [])
    clock.now_ms += 10_000
    assert (store.summaries(status=Status.RUNNING), ids(store.summaries(status=Status.QUEUED))) == ([], ["one"])


def test_enactments_are_listed_newest_first_by_label_status_and_family(store):
    bear(store, "a", labels={"tenant": "x", "ticket": "1"})
    bear(store, "a/1", labels={"tenant": "x"}, status=Status.FAILED)
    bear(store, "ab", labels={"tenant": "y%", "ticket": "1"})
    assert (ids(store.summaries()), ids(store.summaries(limit=1))) == (["ab", "a/1", "a"], ["ab"])
    assert ids(store.summaries(labels={"tenant": "x"})) == ["a/1", "a"]
    assert ids(store.summaries(labels={"tenant": "x", "ticket": "1"})) == ["a"]
    assert store.summaries(labels={"tenant": "%"}) == store.summaries(labels={"tenant": "\ud800"}) == []
    assert ids(store.summaries(status=Status.FAILED)) == ids(store.summaries(under="a")) == ["a/1"]
    assert store.summary("ab").labels == {"tenant": "y%", "ticket": "1"}


ODD_IDS = ["100%", "1000", "a_b", "axb", "Case", "case", "it's", "back\\slash", "é😀", "run", "run-2", "top", "top/kid"]


def test_a_prefix_is_taken_literally_and_only_a_whole_id_is_found(store):
    store.commit([birth(id) for id in ODD_IDS])
    meant = {"100%": "100%", "a_": "a_b", "C": "Case", "it'": "it's", "back\\": "back\\slash", "é": "é😀"}
    meant |= {"run-": "run-2", "to": "top", "top/": "top/kid"}
    assert {prefix: store.ids_starting_with(prefix) for prefix in meant} == {key: [id] for key, id in meant.items()}
    assert (store.ids_starting_with("10"), store.find_enactment("run")) == (["100%", "1000"], "run")
    strangers = ["", "%", "_", "1%", "CASE", "\0", "\ud800", "\U0010ffff"]
    assert [id for prefix in strangers for id in store.ids_starting_with(prefix)] == []
    for prefix in [*strangers, "run-", "top/"]:
        with pytest.raises(UnknownId, match="There is no enactment"):
            store.find_enactment(prefix)


def test_offers_are_listed_oldest_first_by_family_and_apart_from_standing_ones(store):
    newer, first, second = offering("c", since_ms=2000), offering("b1", "one/kid"), offering("a1", "one/kid")
    standing, other = offering("s", standing=True), offering("b2", "one-more", since_ms=3000)
    bear(store, "one", opened=[newer, standing])
    bear(store, "one/kid", opened=[first, second])
    bear(store, "one-more", opened=[other])
    assert (store.offers(), store.offers(limit=1)) == ([first, second, newer, other], [first])
    assert (store.offers("one"), store.offers("one", standing=True)) == ([first, second, newer], [standing])
    assert store.find_offer("a") == second
    with pytest.raises(UnknownId, match="Several"):
        store.find_offer("b")


def test_an_offer_is_revised_in_place_and_stays_closed(store):
    lease = bear(store, "one", opened=[offering("a")])
    write(store, lease, opened=[offering("a", deadline_ms=5000, since_ms=2000)])
    assert store.offers() == [offering("a", deadline_ms=5000)]
    write(store, lease, closed=["a"])
    with pytest.raises(Stale, match="withdrawn"):
        store.post(decision(offering("a")))
    assert (store.offers(), store.mail("one")) == ([], ([], 0))


def test_posting_claims_the_offer_queues_the_enactment_and_rings_the_bell(store):
    offer, wakeup = offering("a"), threading.Event()
    lease = bear(store, "one", opened=[offer], release=True)
    store.watch(wakeup)
    store.post(decision(offer))
    assert (store.offers(), store.summary("one").status, wakeup.is_set()) == ([], "queued", True)
    assert store.mail("one") == ([decision(offer)], 1)
    assert write(store, lease, closed=["a"], mail_count=1, applied_mail=True) is CommitStatus.WRITTEN
    assert store.mail("one") == ([], 1)
    with pytest.raises(Stale, match="decided by ann"):
        store.post(decision(offer, "bob"))


def test_a_promise_shuts_out_only_the_offers_that_need_its_tokens(store):
    reader = offering("reader", took=["1.1"], needs=["1.0", "1.1"])
    winner, taker, apart = offering("winner"), offering("taker"), offering("apart", took=["1.2"])
    bear(store, "one", opened=[winner, taker, reader, apart])
    store.post(decision(winner))
    for loser in (taker, reader):
        with pytest.raises(Stale, match="ann decided first"):
            store.post(decision(loser))
    store.post(decision(apart))
    assert [command.workitem for command in store.mail("one").commands] == ["winner", "apart"]


def test_a_deadline_is_judged_by_the_stores_clock(store, clock):
    early, late = offering("early", deadline_ms=2000), offering("late", took=["1.1"], deadline_ms=2000)
    bear(store, "one", opened=[early, late])
    clock.now_ms = 1999
    store.post(decision(early))
    clock.now_ms = 2000
    with pytest.raises(Stale, match="deadline passed"):
        store.post(decision(late))


@pytest.mark.parametrize(
    ("command", "change"),
    [
        (decision(offering("a")), {"closed": ["a"]}),
        (decision(offering("a")), {"opened": [offering("a", options={"other": {}})]}),
        (CancelEnactment("one", "ann", 1000), {}),
        (delivery(work="w"), {"opened": [offering("b", kind=IN_DOUBT)]}),
    ],
)
def test_a_batch_that_would_undo_unread_mail_is_overruled(store, command, change):
    lease = bear(store, "one", opened=[offering("a")])
    store.post(command)
    assert write(store, lease, happening(2), **change) is CommitStatus.CONFLICT
    assert store.summary("one").seq == 1


def test_a_batch_beside_unread_mail_is_written_but_keeps_the_lease_and_the_run_queued(store, clock):
    lease = bear(store, "one", opened=[offering("a")])
    store.post(decision(offering("a")))
    assert write(store, lease, happening(2), release=True) is CommitStatus.MORE_MAIL
    clock.now_ms += 10_000
    assert (store.mail_counts(ANN), store.summary("one").seq, store.summary("one").status) == ({"one": 1}, 2, "queued")


def test_a_late_result_claims_only_the_doubt_about_its_own_attempt(store):
    bear(store, "one", opened=[offering("a", kind=IN_DOUBT, work="w", attempt=4, started_as=3)])
    store.post(delivery(work="w", attempt=1))
    assert ids(store.offers()) == ["a"]
    store.post(delivery(work="w", attempt=3))
    assert store.offers() == []


def test_a_cancel_reaches_living_descendants_wakes_ancestors_and_bars_new_children(store):
    for id in ("top", "top/a", "top/a/x", "top/ab"):
        bear(store, id, release=True)
    bear(store, "top/a/over", status=Status.FINISHED)
    store.post(CancelEnactment("top/a", "ann", 1000))
    assert [each.status for each in store.summaries()] == ["finished", "waiting", "cancelled", "cancelled", "queued"]
    assert store.commit([birth("top/a/new")])[0].verdict is CommitStatus.FENCED
    with pytest.raises(Stale, match="ended already"):
        store.post(CancelEnactment("top/a", "ann", 1000))


def test_a_batch_cancels_the_children_that_it_abandons(store):
    lease = bear(store, "top")
    bear(store, "top/kid", opened=[offering("a", "top/kid")])
    cancels = [CancelEnactment(id, "engine", 1000) for id in ("top/kid", "top/unborn")]
    write(store, lease, happening(2), status=Status.FINISHED, cancels=cancels)
    assert (store.summary("top/kid").status, store.offers()) == ("cancelled", [])


def test_an_unknown_enactment_is_named_as_such(store):
    assert store.summary("nobody") is None
    for ask in (store.mail, lambda id: store.claim(id, ANN, 10), lambda id: store.post(decision(offering("a", id)))):
        with pytest.raises(UnknownId, match="nobody"):
            ask("nobody")


def test_ctrl_c_in_the_middle_of_a_query_leaves_the_store_usable(store, monkeypatch):
    bear(store, "one")

    def interrupt(*_):
        raise KeyboardInterrupt

    for action in (store.summaries, lambda: store.set_limit("requests", "model", None, 10)):
        event.listen(store.database._engine, "do_execute", interrupt)
        with pytest.raises(KeyboardInterrupt):
            action()
        event.remove(store.database._engine, "do_execute", interrupt)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Prepared, "run_many", interrupt)
        bear(store, "two")
    bear(store, "three")
    assert ids(store.summaries()) == ["three", "one"]


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(StoreClosed):
        store.summaries()
