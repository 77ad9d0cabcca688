"""Arguments that several commands share, and the values that come inside arguments."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from enactor.engine.errors import BadInput

RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id, or a unique prefix of it.")]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="NAME=VALUE", help="A label. May be repeated.")]


def json_object(text: str, what: str, example: str) -> dict[str, Any]:
    wanted = f"{what} must be a JSON object, such as {example}"
    try:
        data = json.loads(text)
    except ValueError as error:
        raise BadInput(f"{wanted}. This is not JSON: {error}.") from None
    except RecursionError:
        raise BadInput(f"{wanted}. This is nested too deeply.") from None
    if not isinstance(data, dict):
        raise BadInput(f"{wanted}.")
    return data


def labels(pairs: Iterable[str] | None) -> dict[str, str]:
    from enactor.naming import checked_labels

    found: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise BadInput(f"--label takes NAME=VALUE, such as ticket=17, not {pair!r}.")
        if found.setdefault(name, value) != value:
            raise BadInput(f"--label {name!r} is given twice. A label has one value.")
    return checked_labels(found)
