"""Parameters of which `make test` runs some, and `make test-thorough` the rest."""

import pytest


def thorough(*cases):
    """These cases, for `make test-thorough` alone. A tuple gives several arguments."""
    return [pytest.param(*(each if type(each) is tuple else [each]), marks=pytest.mark.thorough) for each in cases]


def sampled(cases, *, every):
    """All the cases, of which `make test` runs one in so many."""
    return [thorough(case)[0] if index % every else case for index, case in enumerate(cases)]
