"""What erasing leaves of a text or a number, and which values it could have been."""

import glob
from fnmatch import fnmatchcase
from typing import Any

MARK = "[erased]"
"""Takes the place of an erased text. A number that held the text becomes 0."""
MIN_CHARS = 4
"""A shorter text cannot be erased."""


def restored(data: Any, like: Any) -> Any:
    """JSON data with each erased part filled in from the same part of `like`, if it could have been that."""
    if type(data) is list and type(like) is list and len(data) == len(like):
        return list(map(restored, data, like))
    if type(data) is dict and type(like) is dict:
        missing = [key for key in like if key not in data]
        keys = [next((each for each in missing if _could_have_been(key, each)), key) for key in data]
        return {key: restored(value, like.get(key)) for key, value in zip(keys, data.values(), strict=True)}
    return like if _could_have_been(data, like) else data


def _could_have_been(value: Any, before: Any) -> bool:
    if type(before) not in (str, int, float) or len(text := str(before)) < MIN_CHARS:
        return False
    if type(value) is str:
        return MARK in value and fnmatchcase(text, "*".join(map(glob.escape, value.split(MARK))))
    return type(value) is int and value == 0
