"""Reading a Python function as a tool: its JSON Schema, and the check of a model's arguments.

What `inspect` can tell is checked at once. Pydantic's model and the parsed docstring wait for their
first use, so a program pays only for the tools it offers, and annotations may name later classes.
"""

import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping
from types import FrameType, SimpleNamespace, UnionType
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from enactor.engine.errors import BadInput

if typing.TYPE_CHECKING:
    from docstring_parser import Docstring

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Signature:
    """The arguments that a model supplies to `function`: all but those annotated as `hidden` or already bound."""

    def __init__(self, tool: str, function: Callable[..., Any], *, hidden: type) -> None:
        self._tool, self._source, self._context_type = tool, _source(function), hidden
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise BadInput(f"Tool {tool!r} is a generator. Return the whole result instead.")
        parameters, self._bound = _parameters(tool, function)
        if self._bound:  # Any *args and **kwargs are for whoever binds them.
            parameters = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        for parameter in parameters:
            if parameter.kind not in _BY_NAME:
                raise BadInput(
                    f"Tool {tool!r} has the {parameter.kind.description} parameter {parameter.name!r}. "
                    "A model passes each argument by name: declare them one by one."
                )
        self._locals = {hidden.__name__: hidden} | _enclosing_names(self._source, parameters)
        self.hidden = tuple(each.name for each in parameters if self._is_context(each, self._source))
        self._visible = {each.name: each for each in parameters if each.name not in self.hidden}
        # In the model the real names are aliases, since BaseModel keeps `json`, `_x` and more for itself.
        self._fields = {name: f"argument {name}" for name in self._visible}

    @property
    def is_method(self) -> bool:
        """The function still waits for its instance."""
        return next(iter(self._visible), None) == "self"

    @property
    def description(self) -> str:
        """The docstring, without its sections on arguments, results and errors."""
        return (self._docstring.description or "").strip()

    def schema(self) -> dict[str, Any]:
        try:
            schema = self._model.model_json_schema(schema_generator=Untitled)
        except PydanticUserError as error:
            raise self._not_json(error) from error
        for definition in (schema, *schema.get("$defs", {}).values()):
            definition.pop("title", None)
        for documented in self._docstring.params:
            if documented.description and documented.arg_name in schema["properties"]:
                schema["properties"][documented.arg_name].setdefault("description", documented.description)
        return schema

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Typed values for every visible parameter, defaults included. Raises ValidationError.

        Going through JSON text applies JSON's rules to strict types, and gives the function a copy,
        so that it cannot change the recorded call.
        """
        values = self._model.model_validate_json(to_json(dict(arguments))).__dict__
        return {name: values[field] for name, field in self._fields.items()}

    def adapt(self, role: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of `(arguments, context=None)` that gives `function` those arguments that it names.

        The context goes to a parameter that is annotated as such, or named `context` or as the tool's own is.
        """
        if inspect.iscoroutinefunction(function):
            raise BadInput(f"The {role} function of tool {self._tool!r} is async. Make it a plain function.")
        wanted: list[str] = []
        for_context: list[str] = []
        parameters, its_own = _parameters(self._tool, function)
        offered = [name for name in (*self._visible, *self._bound) if name not in its_own]
        for parameter in parameters:
            by_name = parameter.kind in _BY_NAME
            if parameter.kind is parameter.VAR_KEYWORD:
                wanted = offered
            elif by_name and self._is_context(parameter, _source(function)):
                for_context.append(parameter.name)
            elif by_name and parameter.name in offered:
                wanted.append(parameter.name)
            elif by_name and parameter.name in (*self.hidden, "context"):
                for_context.append(parameter.name)
            else:
                raise BadInput(
                    f"The {role} function of tool {self._tool!r} takes {str(parameter)!r}. "
                    f"It can take these, by name: {', '.join(dict.fromkeys([*offered, 'context']))}."
                )

        def adapted(arguments: Mapping[str, Any], context: object = None) -> Any:
            values = {**arguments, **self._bound}
            return function(**{name: values[name] for name in wanted} | dict.fromkeys(for_context, context))

        return adapted

    @functools.cached_property
    def _docstring(self) -> "Docstring":
        import docstring_parser

        return docstring_parser.parse(inspect.getdoc(self._source) or "")

    @functools.cached_property
    def _model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            self._fields[name]: (
                Annotated[self._annotation(parameter, self._source), Field(alias=name)],
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for name, parameter in self._visible.items()
        }
        try:
            return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        except PydanticUserError as error:
            raise self._not_json(error) from error

    def _annotation(self, parameter: inspect.Parameter, source: Any) -> Any:
        if parameter.annotation is parameter.empty:
            return Any
        # One at a time, so that a return type imported only for the type checker does no harm.
        holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
        module = getattr(source, "__globals__", {})
        try:
            return typing.get_type_hints(holder, module, self._locals, include_extras=True)["it"]
        except Exception as error:
            raise BadInput(
                f"The type of {parameter.name!r} in tool {self._tool!r} cannot be found: {error}. "
                "Define or import it at the top level of the module."
            ) from error

    def _is_context(self, parameter: inspect.Parameter, source: Any) -> bool:
        try:
            annotation = self._annotation(parameter, source)
        except BadInput:
            return False  # Perhaps defined further down. If not, building the model says so.
        if typing.get_origin(annotation) in (typing.Union, UnionType, Annotated):
            return self._context_type in typing.get_args(annotation)
        return annotation is self._context_type

    def _not_json(self, error: PydanticUserError) -> BadInput:
        reason = error.message.splitlines()[0].partition(". ")[0]
        return BadInput(
            f"Tool {self._tool!r} has an argument that a model cannot write as JSON ({reason}). "
            "Pass such objects through ToolContext.deps."
        )


class Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every request would pay for them."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _parameters(tool: str, function: Callable[..., Any]) -> tuple[list[inspect.Parameter], dict[str, Any]]:
    try:
        return _split(function)
    except (TypeError, ValueError) as error:
        raise BadInput(f"Tool {tool!r} needs a Python function in place of {function!r}.") from error


def _split(function: Callable[..., Any]) -> tuple[list[inspect.Parameter], dict[str, Any]]:
    """The parameters that are still open, and the values of those that are bound.

    `inspect.signature` alone would not do: it shows a bound keyword as a default, which a caller may override.
    """
    inner = inspect.unwrap(function, stop=lambda each: isinstance(each, functools.partial) or inspect.ismethod(each))
    parameters = list(inspect.signature(function).parameters.values())
    if not isinstance(inner, functools.partial):
        return parameters, {}
    if inner is not function:  # A decorator may have changed the signature.
        bound = _split(inner)[1]
    else:
        parameters, bound = _split(inner.func)
        names = [each.name for each in parameters if each.kind in _POSITIONAL]
        bound = bound | dict(zip(names, inner.args, strict=False)) | inner.keywords
    return [each for each in parameters if each.name not in bound], bound


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    return underlying(function.func) if isinstance(function, functools.partial) else function


def _source(function: Callable[..., Any]) -> Any:
    """The function as it was written, under any decorators and partial applications."""
    function = inspect.unwrap(function)
    return _source(function.func) if isinstance(function, functools.partial) else function


def _enclosing_names(function: Any, parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """The locals that string annotations mention. They must be caught now, while their scope runs."""
    scope = getattr(function, "__qualname__", "")
    written = " ".join(each.annotation for each in parameters if isinstance(each.annotation, str))
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe() if written and "." in scope else None
    while frame is not None:
        if scope.startswith(f"{frame.f_code.co_qualname}."):
            visible = frame.f_locals
            names = {name: visible[name] for name in re.findall(r"\w+", written) if name in visible} | names
        frame = frame.f_back
    return names
