"""Typed answers."""

import json
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError, create_model

from enactor.engine.errors import BadInput

MAX_BAD_ANSWERS = 3
"""How many answers to one prompt are sent back. The next one fails the run."""

ASKING = "Give your final answer as JSON alone, matching this schema:\n"

_FENCED = re.compile(r"```\w*\s*(.*?)\s*```", re.DOTALL)


class AnswerType:
    """Vendors want a schema whose root is an object, so any other type is asked for as `{"value": ...}`."""

    def __init__(self, annotation: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self._wrapped = "properties" not in self._adapter.json_schema()
            if self._wrapped:
                self._adapter = TypeAdapter(create_model("Answer", value=(annotation, ...)))
            self.schema = self._adapter.json_schema()
        except Exception as error:
            raise BadInput(f"{annotation!r} cannot be the type of an answer: {str(error).splitlines()[0]}") from error

    @property
    def instruction(self) -> str:
        return ASKING + json.dumps(self.schema)

    def parse(self, text: str) -> Any:
        """Raises ValidationError. A code fence around the JSON is forgiven."""
        fenced = None if text.lstrip().startswith("{") else _FENCED.search(text)
        value = self._adapter.validate_json(fenced[1] if fenced else text)
        return value.value if self._wrapped else value

    def complaint(self, text: str) -> str | None:
        """What to tell the model, if the text is not a valid answer."""
        try:
            self.parse(text)
        except ValidationError as error:
            faults = [f"- {'.'.join(map(str, each['loc'])) or 'answer'}: {each['msg']}" for each in error.errors()[:10]]
            return "\n".join(["That answer does not match the schema:", *faults, "Answer again, with JSON alone."])
        return None
