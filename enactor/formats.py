"""Importing nets from PNML and from SNAKES."""

from os import PathLike
from pathlib import Path

from enactor.database import Db
from enactor.engine.errors import BadInput
from enactor.engine.interchange.pnml.building import build
from enactor.engine.interchange.pnml.model import MAX_DOCUMENT_BYTES, Unreadable
from enactor.engine.interchange.pnml.reading import read
from enactor.engine.interchange.to_snakes import PetriNet
from enactor.engine.paths import user_path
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
        elif isinstance(source, str | PathLike):
            what = str(source)
            model = read(_contents(Path(source)), net)
        else:
            raise BadInput(f"from_pnml takes a path, or a document as bytes or text, not {source!r:.80}.")
    except Unreadable as cause:
        raise BadInput(f"Cannot import {what}: {cause}.") from None
    imported = Net(model.name, db=db)
    build(imported, model, role)
    if not imported.transitions:
        raise BadInput(f"Cannot import {what}: net {model.name!r} has no transitions.")
    return imported


def from_snakes(petri: PetriNet, *, role: str | None = None, version: str = "1", db: Db = None) -> Net:
    """A SNAKES net, marked as it now is. Raises BadInput, with the causes, if it cannot be kept faithfully.

    Its guards and expressions stay SNAKES's, which evaluates them: they are your code, and must be pure.
    `role` is as for `from_pnml`.
    """
    from snakes import nets  # Slow to import, and most programs have no need of it.

    from enactor.engine.interchange.from_snakes.converting import convert

    if not isinstance(petri, nets.PetriNet):
        raise BadInput(f"from_snakes takes a snakes.nets.PetriNet, not {petri!r:.80}. For a file, use from_pnml.")
    imported = Net(str(petri.name), version=version, db=db)
    convert(imported, petri, role)
    return imported


def _contents(path: Path) -> bytes:
    try:
        with user_path(path).open("rb") as file:
            return file.read(MAX_DOCUMENT_BYTES + 1)  # Enough to be refused.
    except (OSError, ValueError) as error:
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from None
