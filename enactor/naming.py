"""What users may name their runs and labels."""

import secrets
from collections.abc import Mapping

from enactor.engine.amending import MAX_NAME_CHARS
from enactor.engine.errors import BadInput


def checked_id(id: str | None) -> str:
    """The id given, or a new one. A slash is kept for children."""
    id = secrets.token_hex(6) if id is None else id
    if not is_name(id) or "/" in id or id != id.strip():
        raise BadInput(
            f"{id!r:.80} cannot be an id. Give up to {MAX_NAME_CHARS} printable characters, with no slash "
            "and no space at either end."
        )
    if id in (".", ".."):
        raise BadInput(f"{id!r} cannot be an id, since no URL could name it.")
    return id


def checked_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    for name, value in (labels or {}).items():
        if not (is_name(name) and is_name(value)):
            raise BadInput(
                f"A label's name and value are printable text of up to {MAX_NAME_CHARS} characters: {name!r}."
            )
    return dict(labels or {})


def is_name(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= MAX_NAME_CHARS and text.isprintable()
