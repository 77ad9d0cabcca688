"""Inspecting SNAKES's arc annotations. It has no accessors for their parts, so this module reads its fields."""

import builtins
from collections.abc import Iterator
from symtable import SymbolTable, symtable
from typing import Any

from snakes.nets import (
    BlackToken,
    Expression,
    Flush,
    Inhibitor,
    ModeError,
    MultiArc,
    Test,
    Tuple,
    Value,
    Variable,
)

Annotation = Any


def inner(annotation: Annotation) -> Annotation:
    """What a Test, an Inhibitor or a Flush wraps."""
    return annotation._annotation


def condition(inhibitor: Annotation) -> Annotation:
    return inhibitor._condition


def is_multiple(annotation: Annotation) -> bool:
    return isinstance(annotation, MultiArc) and not isinstance(annotation, Tuple)


def parts(annotation: Annotation) -> list[Annotation]:
    """The components of a MultiArc, however it is nested, or else the annotation alone."""
    return [part for each in annotation for part in parts(each)] if is_multiple(annotation) else [annotation]


def is_single(annotation: Annotation) -> bool:
    """Whether it stands for exactly one token."""
    if isinstance(annotation, Tuple):
        return all(map(is_single, annotation))
    return isinstance(annotation, Value | Variable | Expression)


def is_black(annotation: Annotation) -> bool:
    return isinstance(annotation, Value) and isinstance(annotation.value, BlackToken)


def modes(annotation: Annotation, tokens: Any) -> list[Any]:
    try:
        return list(annotation.modes(tokens))
    except ModeError:
        return []


def names(annotation: Annotation) -> set[str]:
    """The variables in it. SNAKES's own `vars` also lists the names that a comprehension binds."""
    if isinstance(annotation, Expression):
        used = _global_names(symtable(str(annotation), "<expression>", "eval"))
        return {name for name in used if name not in annotation.globals and not hasattr(builtins, name)}
    if isinstance(annotation, MultiArc):
        return {name for each in annotation for name in names(each)}
    if isinstance(annotation, Inhibitor):
        return set()
    return names(inner(annotation)) if isinstance(annotation, Test | Flush) else set(annotation.vars())


def _global_names(table: SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_global() and not each.is_assigned())
    for child in table.get_children():
        yield from _global_names(child)
