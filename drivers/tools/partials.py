"""Inspecting `functools.partial`: what it has bound, and what is left for a caller to give."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def split(function: Callable[..., Any]) -> tuple[list[inspect.Parameter], dict[str, Any]]:
    """The parameters that are still open, and the values of those that are bound.

    `inspect.signature` alone would not do: it shows a bound keyword as a default, which a caller may override.
    """
    inner = inspect.unwrap(function, stop=lambda each: isinstance(each, functools.partial) or inspect.ismethod(each))
    parameters = list(inspect.signature(function).parameters.values())
    if not isinstance(inner, functools.partial):
        return parameters, {}
    if inner is not function:  # A decorator may have changed the signature.
        bound = split(inner)[1]
    else:
        parameters, bound = split(inner.func)
        names = [each.name for each in parameters if each.kind in _POSITIONAL]
        bound = bound | dict(zip(names, inner.args, strict=False)) | inner.keywords
    return [each for each in parameters if each.name not in bound], bound


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    return underlying(function.func) if isinstance(function, functools.partial) else function
