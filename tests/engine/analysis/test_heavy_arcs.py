"""An arc that takes or puts very many tokens costs time and memory in proportion to them."""

import tracemalloc

from enactor import from_pnml


def heavy(tokens, takes, puts, *, resets=False, **options):
    reset = '<arc id="r" source="done" target="pack"><arctype><text>reset</text></arctype></arc>' if resets else ""
    return from_pnml(
        f"""<pnml><net id="crates"><page id="main">
        <place id="loose"><initialMarking><text>{tokens}</text></initialMarking></place>
        <place id="done"/><transition id="pack"/>{reset}
        <arc id="in" source="loose" target="pack"><inscription><text>{takes}</text></inscription></arc>
        <arc id="out" source="pack" target="done"><inscription><text>{puts}</text></inscription></arc>
        </page></net></pnml>""",
        **options,
    )


def test_offering_half_of_many_equal_tokens_takes_little_memory():
    net = heavy(12_000, 6_000, 1, role="packer", db=":memory:")
    tracemalloc.start()
    try:
        run = net.run()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(run.waiting) == 1
    assert peak < 80_000_000


def test_a_check_counts_the_tokens_of_an_arc_that_puts_hundreds_of_thousands():
    report = heavy(2, 1, 150_000).check()
    assert (report.states, report.max_tokens_in_place) == (3, 300_000)


def test_a_check_that_follows_each_token_moves_many_at_once():
    report = heavy(100, 50, 60_000, resets=True).check()
    assert (report.states, report.max_tokens_in_place) == (3, 60_000)
