from tests.support.histories import names, summing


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


def test_a_diff_compares_tokens_by_value_even_between_strangers():
    one, other = summing(1, 1, 2).run(), summing(2, 1, 5).run()
    diff = one.at(1).diff(other.at(1))

    assert (diff.parted_at, [each.value for each in diff.gone], [each.value for each in diff.come]) == (0, [1], [5])
    assert one.diff(one).same_marking and one.diff(one).parted_at == one.summary.seq
