"""How a long job says how far it has got."""

from collections.abc import Callable

Progress = Callable[[int, int], object]
"""Is called now and then with how much is done, and the total: a log's events, or the states that a check may find."""
