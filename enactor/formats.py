"""The front door for nets that were made elsewhere."""

from os import PathLike
from pathlib import Path

from enactor.database import Db
from enactor.engine.errors import BadInput
from enactor.engine.pnml.building import build
from enactor.engine.pnml.model import Unreadable
from enactor.engine.pnml.reading import read
from enactor.net import Net


def from_pnml(
    source: str | PathLike[str] | bytes, *, role: str | None = None, db: Db = None, net: str | None = None
) -> Net:
    """A place/transition net from PNML. Raises BadInput, with the cause, for anything that would be misread.

    Args:
        source: A path, or the document itself: as bytes, or as text that starts with `<`.
        role: Have each transition wait for this role's driver, or in the inbox, instead of firing by itself.
            If a transition takes no token, they all wait, by default for "operator".
        net: The id or name of the net to take from a document that has several. By default, the first.
    """
    what = "the document"
    try:
        if isinstance(source, bytes) or (isinstance(source, str) and source.lstrip("\ufeff \t\r\n").startswith("<")):
            model = read(source, net)
        else:
            what = str(source)
            model = read(_contents(Path(source)), net)
    except Unreadable as cause:
        raise BadInput(f"Cannot import {what}: {cause}.") from None
    imported = Net(model.name, db=db)
    build(imported, model, role)
    if not imported.transitions:
        raise BadInput(f"Cannot import {what}: net {model.name!r} has no transitions.")
    return imported


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from None
