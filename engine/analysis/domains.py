"""The free bindings that an exact check tries: every value of a finite type, or else the samples given."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, Flag
from itertools import product
from math import prod
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, RootModel

from enactor.engine.errors import BadInput, locate
from enactor.engine.net.arcs import Inscription
from enactor.engine.net.colours import Value
from enactor.engine.net.definition import Net
from enactor.engine.net.marking import Binding
from enactor.engine.net.transitions import Transition

Samples = Mapping[str, Iterable[Any] | Callable[..., Iterable[Any]]]
"""By `variable` or `transition.variable`: the values to try, or a function of the bound variables that gives them."""

MAX_VALUES = 256


class Domains:
    def __init__(self, net: Net, samples: Samples) -> None:
        self._domains: dict[tuple[Transition, str], list[Value] | Inscription] = {}
        self.sampled: list[str] = []
        self.missing: list[str] = []
        if not isinstance(samples, Mapping):
            raise BadInput('Samples are given by name, as in samples={"receipt": ["R-1"]}.')
        given = {key: each if callable(each) else _listed(key, each) for key, each in samples.items()}
        unused = set(given)
        for transition in net.transitions.values():
            for name, variable in transition.free.items():
                full = f"{transition.name}.{name}"
                unused -= {name, full}
                values = given.get(full, given.get(name))
                if values is None and (
                    finite := _accepted(transition, name, _all_values(variable.colour.annotation) or ())
                ):
                    self._domains[transition, name] = finite
                elif values is None and variable.default is None:
                    self.missing.append(full)
                else:
                    self.sampled.append(full)
                    if values is None and variable.default:
                        values = [variable.default.get()]
                    self._domains[transition, name] = (
                        Inscription(values) if callable(values) else _checked(transition, name, values or ())
                    )
        if unused:
            raise BadInput(f"There are samples for {min(unused)!r}, which is no free variable of net {net.name!r}.")

    def bindings(self, binding: Binding) -> Iterator[dict[str, Value]]:
        domains = [self._values(binding, name) for name in binding.transition.free]
        return (dict(zip(binding.transition.free, values, strict=True)) for values in product(*domains))

    def _values(self, binding: Binding, name: str) -> list[Value]:
        transition = binding.transition
        if not isinstance(domain := self._domains[transition, name], Inscription):
            return domain
        try:
            values = list(domain(binding.variables))
        except Exception as error:
            raise BadInput(f"The samples of {transition.name}.{name} raised {locate(error)}") from error
        return _checked(transition, name, values)


def _listed(key: str, values: Iterable[Any]) -> list[Any]:
    if (
        isinstance(values, str | bytes | Mapping | BaseModel)
        or not isinstance(values, Iterable)
        or not (listed := list(values))
    ):
        raise BadInput(f"The samples of {key!r} must be a list of one or more values.")
    return listed


def _checked(transition: Transition, name: str, values: Iterable[Any]) -> list[Value]:
    written = (transition.free[name].colour.accept(each, f"A sample of {transition.name}.{name}") for each in values)
    return list({value.identity: value for value in written}.values())


def _accepted(transition: Transition, name: str, values: Iterable[Any]) -> list[Value]:
    """A validator may rule out some of a finite type's values."""
    accepted = []
    for value in values:
        try:
            accepted += _checked(transition, name, [value])
        except BadInput:
            continue
    return accepted


def _all_values(annotation: Any) -> list[Any] | None:
    """Every value of a type, or None if there are too many."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (None, type(None)):
        return [None]
    if annotation is bool:
        return [False, True]
    if origin is Literal:
        return list(arguments)
    if origin is Annotated:
        return _all_values(annotation.__origin__)
    if isinstance(annotation, type) and origin is None and issubclass(annotation, Enum):
        return None if issubclass(annotation, Flag) else list(annotation)
    is_model = isinstance(annotation, type) and origin is None and issubclass(annotation, BaseModel)
    if is_model and annotation.model_config.get("extra") != "allow":
        fields = {name: each.annotation for name, each in annotation.model_fields.items()}
        if _is_recursive(annotation) or any(each.validation_alias for each in annotation.model_fields.values()):
            return None
        if issubclass(annotation, RootModel):
            return _all_values(fields["root"])
        rows = _product(fields.values())
        return None if rows is None else [dict(zip(fields, row, strict=True)) for row in rows]
    if origin in (Union, UnionType):
        parts = [_all_values(each) for each in arguments]
        return None if None in parts else [value for part in parts for value in part or ()]
    return _product(arguments) if origin is tuple and ... not in arguments else None


def _product(annotations: Iterable[Any]) -> list[Any] | None:
    parts = [_all_values(each) or [] for each in annotations]
    return list(product(*parts)) if all(parts) and prod(map(len, parts)) <= MAX_VALUES else None


def _is_recursive(model: type[BaseModel]) -> bool:
    return bool(model.__pydantic_core_schema__["type"] == "definitions")
