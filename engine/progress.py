"""How a long job says how far it has got."""

from collections.abc import Callable

Progress = Callable[[int, int], object]
"""Is told, now and then, how much is done and of how much: a log's events, or the states that a check may find."""
