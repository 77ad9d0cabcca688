"""Tool schemas with their references written out, because some servers silently drop a `$ref`."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from enactor.drivers.models.model import ToolSpec

_DEFINITIONS = ("$defs", "definitions")
_HOLD_DATA = ("const", "default", "enum", "examples")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", *_DEFINITIONS)


def declaration(tool: ToolSpec, schema_field: str = "parameters") -> dict[str, Any]:
    """A tool as every vendor declares one. Only the name of the schema's field differs."""
    schema = {"type": "object", "properties": {}} | inline_references(tool.parameters)
    return {"name": tool.name, "description": tool.description, schema_field: schema}


def inline_references(root: Mapping[str, Any]) -> dict[str, Any]:
    """An equivalent schema. A recursive reference is written out once and then stays, with its target."""
    references_remain = False

    def expand(schema: Any, within: frozenset[str]) -> Any:
        nonlocal references_remain
        if isinstance(schema, list | tuple):
            return [expand(item, within) for item in schema]
        if not isinstance(schema, Mapping):
            return schema
        expanded = {key: expand_keyword(key, value, within) for key, value in schema.items()}
        expanded.pop("discriminator", None)  # Only a hint, and it points into the definitions.
        if not isinstance(reference := expanded.get("$ref"), str):
            return expanded
        if reference in within or (target := _look_up(reference, root)) is None:
            references_remain = True
            return expanded
        del expanded["$ref"]
        return expand(target, within | {reference}) | expanded

    def expand_keyword(key: str, value: Any, within: frozenset[str]) -> Any:
        if key in _HOLD_NAMED_SCHEMAS and isinstance(value, Mapping):
            return {name: expand(schema, within) for name, schema in value.items()}
        return value if key in _HOLD_DATA else expand(value, within)

    definitions = {key: root[key] for key in _DEFINITIONS if key in root}
    inlined: dict[str, Any] = expand({key: root[key] for key in root if key not in definitions}, frozenset())
    return inlined | definitions if references_remain else inlined


def _look_up(reference: str, root: Mapping[str, Any]) -> Mapping[str, Any] | None:
    if not reference.startswith("#/"):
        return None
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, Mapping) else None
    return found if isinstance(found, Mapping) else None
