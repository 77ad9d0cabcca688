"""The names that docs/reference/python.md lists, as the code has them. One that the code lacks is left out."""

import dis
import inspect
from enum import Enum
from importlib import import_module
from typing import Literal, get_args, get_origin, get_overloads

from pydantic import BaseModel

from tests.compatibility import reference
from tests.compatibility.reference import bare

PROTOCOLS = ("add", "aenter", "aexit", "call", "contains", "enter", "exit", "getitem", "iter", "len", "next")


def surface():
    listed = [each for each in reference.names() if hasattr(import_module(each.module), bare(each.name))]
    public = {each.name: getattr(import_module(each.module), bare(each.name)) for each in listed}
    classes = {each: bare(name) for name, each in public.items() if inspect.isclass(each)}
    found = {}
    for module, name, members in listed:
        thing, path = public[name], f"{module}.{bare(name)}".removeprefix("enactor.")
        if bare(name) in import_module(module).__all__:
            found.setdefault(f"exports {module}", []).append(bare(name))
        if inspect.isclass(thing) and bare(name)[0].isupper():
            found[f"class {path}"] = [*_traits(thing, classes), *_attributes(thing, members)]
        elif name == bare(name):
            found[f"alias {path}"] = []
        if name != bare(name):
            found |= _callable(path, thing)
        for method in (bare(each) for each in members if each != bare(each) and hasattr(thing, bare(each))):
            found |= _callable(f"{path}.{method}", getattr(thing, method), skip=1)
    return found


def _traits(cls, classes):
    bases = [f"is {classes[each]}" for each in cls.__mro__[1:] if each in classes]
    return bases + [f"__{name}__" for name in PROTOCOLS if any(f"__{name}__" in vars(each) for each in _own(cls))]


def _own(cls):
    return [each for each in cls.__mro__ if each.__module__.startswith("enactor.")]


def _attributes(cls, members):
    names = set()
    for each in _own(cls):
        names.update(name for name, member in vars(each).items() if not inspect.isfunction(member))
        names.update(inspect.get_annotations(each))
        if inspect.isfunction(init := vars(each).get("__init__")):
            names.update(step.argval for step in dis.get_instructions(init) if step.opname == "STORE_ATTR")
    return [each for each in members if each in names]


def _callable(path, function, skip=0):
    parameters = _parameters(function)[skip:]
    choices = [
        f"{each.name} {choice!r}"
        for each in parameters
        for annotation in (each.annotation, *get_args(each.annotation))
        if get_origin(annotation) is Literal
        for choice in get_args(annotation)
    ]
    kind = "def async" if inspect.iscoroutinefunction(function) else "def"
    found = {f"{kind} {path}": [_parameter(index, each) for index, each in enumerate(parameters, 1)]}
    return found | ({f"choices {path}": choices} if choices else {})


def _parameters(function):
    if inspect.isclass(function) and issubclass(function, BaseModel):
        function.model_rebuild()
    elif inspect.isclass(function) and function.__init__ is Exception.__init__:
        return [inspect.Parameter("message", inspect.Parameter.POSITIONAL_ONLY)]
    found = dict(inspect.signature(function).parameters)
    for overload in get_overloads(function) if inspect.isfunction(function) else ():  # They spell out `**options`.
        named = inspect.signature(overload).parameters
        found |= {name: each for name, each in named.items() if each.kind is each.KEYWORD_ONLY and name not in found}
    return list(found.values())


def _parameter(position, parameter):
    name = {
        parameter.POSITIONAL_ONLY: f"#{position}",
        parameter.POSITIONAL_OR_KEYWORD: f"#{position} {parameter.name}",
        parameter.VAR_POSITIONAL: "* = ()",
        parameter.KEYWORD_ONLY: parameter.name,
        parameter.VAR_KEYWORD: "** = {}",
    }[parameter.kind]
    return name if parameter.default is parameter.empty else f"{name} = {spelled(parameter.default)}"


def spelled(default):
    default = default.value if isinstance(default, Enum) else default
    if isinstance(default, float) and default.is_integer():
        return repr(int(default))
    return repr(default) if isinstance(default, str | int | float | None) or default == () else "..."
