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
