"""The one place where an error becomes a status and `{error, field}`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.exceptions import HTTPException

from enactor.engine.errors import BadInput, EnactorError, Refused, StoreError, UnknownId
from enactor.views.models import Model

HANDLED = (EnactorError, RequestValidationError, HTTPException)

MAX_ERROR_CHARS = 4000
"""An error can quote its request."""

_STATUSES = ((UnknownId, 404), (BadInput, 422), (Refused, 409), (StoreError, 503), (Exception, 500))


class Problem(Model):
    error: str
    field: str | None = Field(description="The field, parameter or header at fault, if one is.")


class BadField(BadInput):
    def __init__(self, field: str, message: str) -> None:
        self.field = field
        super().__init__(f"{field}: {message}")


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Report any BadInput that is raised in the block as a fault of this field."""
    try:
        yield
    except (BadField, UnknownId):
        raise
    except BadInput as error:
        raise BadField(field, str(error)) from error


def problem(status: int, error: str, field: str | None = None, headers: Mapping[str, str] | None = None) -> Response:
    # As ASCII, because a message can quote text that is not Unicode.
    return Response(json.dumps({"error": error[:MAX_ERROR_CHARS], "field": field}), status, headers, "application/json")


async def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 400:  # FastAPI gives 400 for other parse errors.
        error = BadField("body", f"This cannot be read as JSON: {error.__cause__!s:.200}")
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, "body" if error.status_code == 413 else None, error.headers)
    if isinstance(error, RequestValidationError):
        error = _first_fault(error)
    status = next(status for kind, status in _STATUSES if isinstance(error, kind))
    return problem(status, str(error), error.field if isinstance(error, BadField) else None)


def _first_fault(error: RequestValidationError) -> BadField:
    fault = error.errors()[0]
    if fault["type"] == "json_invalid":
        return BadField("body", f"This is not JSON: {fault['ctx']['error']}, at character {fault['loc'][1]}.")
    where, *path = fault["loc"]
    return BadField(f"{path[0] if path else where!s:.200}", f"{fault['msg'].removeprefix('Value error, ')}.")
