"""The schema of a final answer, rewritten in the subset of JSON Schema that a vendor can enforce.

A bound that the subset lacks moves into the description, where the model still reads it, and the caller
validates the answer against the original. A shape that the subset lacks is never approximated: closing a
free-form mapping, say, would leave the model nothing to write but `{}`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from enactor.drivers.models.http.fields import Json
from enactor.drivers.models.providers.schemas import inline_references

_EVERYWHERE = ("type", "title", "description", "enum", "required")
_TYPING = ("type", "enum", "anyOf")
_UNSUPPORTED_SHAPES = ("allOf", "patternProperties")


@dataclass(frozen=True, kw_only=True)
class Subset:
    bounds: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    recursion: bool = False
    loose_shapes: bool = False
    """Mappings, tuples and values of any type."""
    all_required: bool = False

    def rewrite(self, schema: Mapping[str, Any] | None) -> Json | None:
        """The schema in this subset, or None if its shape cannot be expressed in it."""
        if schema is None:
            return None
        try:
            return self._rewrite(inline_references(schema))
        except _Inexpressible:
            return None

    def _rewrite(self, schema: object) -> Json:
        given = _in_common_terms(schema)
        if "$ref" in given:  # Only recursive references are left, and they may have no siblings.
            _require(self.recursion)
            return {"$ref": given["$ref"]}
        _require(given.keys().isdisjoint(_UNSUPPORTED_SHAPES))
        _require(self.loose_shapes or not _is_loose(given))
        kept, hints = self._subschemas(given), []
        for keyword, value in given.items():
            if keyword in _EVERYWHERE or keyword in self.bounds or (keyword == "format" and value in self.formats):
                kept[keyword] = value
            elif keyword not in kept and keyword != "additionalProperties" and not keyword.startswith("$"):
                hints.append(f"{keyword}: {json.dumps(value, ensure_ascii=False)}")
        if hints:
            kept["description"] = f"{kept.get('description', '')} ({', '.join(hints)})".lstrip()
        if "properties" in kept:
            kept.setdefault("additionalProperties", False)
            if self.all_required:
                kept["required"] = list(kept["properties"])
        return kept

    def _subschemas(self, given: Json) -> Json:
        rewritten: Json = {}
        for keyword, value in given.items():
            if keyword in ("properties", "$defs", "definitions"):
                rewritten[keyword] = {name: self._rewrite(each) for name, each in value.items()}
            elif keyword in ("anyOf", "prefixItems"):
                rewritten[keyword] = [self._rewrite(each) for each in value]
            elif keyword == "items" or (keyword == "additionalProperties" and value):
                rewritten[keyword] = self._rewrite(value)
        return rewritten


class _Inexpressible(Exception):
    pass


def _require(condition: bool) -> None:
    if not condition:
        raise _Inexpressible


def _in_common_terms(schema: Any) -> Json:
    _require(schema is True or isinstance(schema, Mapping))
    given = {} if schema is True else dict(schema)
    if len(given.get("allOf", ())) == 1:
        given = _in_common_terms(given.pop("allOf")[0]) | given
    if "const" in given:
        given["enum"] = [given.pop("const")]
    if "oneOf" in given:
        given["anyOf"] = given.pop("oneOf")
    return given


def _is_loose(schema: Json) -> bool:
    if schema.get("type") == "object":
        return "properties" not in schema or bool(schema.get("additionalProperties"))
    if schema.get("type") == "array":
        return "items" not in schema or "prefixItems" in schema
    return schema.keys().isdisjoint(_TYPING)
