"""The command that draws a net."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from enactor.cli.commands.check import load_target, names_code
from enactor.cli.context import Cli
from enactor.cli.parsing import STREAM, Output
from enactor.engine.errors import BadInput
from enactor.engine.paths import user_path

if TYPE_CHECKING:
    from enactor.engine.net.structure import Json


_FORMATS = {".svg": "svg", ".dot": "dot", ".gv": "dot", ".mmd": "mermaid", ".mermaid": "mermaid"}


def draw(
    cli: Cli,
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A .pnml file, a built-in net, module:attribute, or a run's id.")
    ],
    output: Output = STREAM,
    format: Annotated[
        str | None, typer.Option(metavar="svg|dot|mermaid", help="By default from the file's suffix, or else svg.")
    ] = None,
    at: Annotated[str | None, typer.Option(metavar="POINT", help="For a run: an event or a snapshot.")] = None,
) -> None:
    """Draw a net as SVG, with its tokens, or as DOT or Mermaid."""
    format = _format_for(output, format)
    # An id such as `tenant:17` looks like code, so the store is asked first.
    is_run = at is not None or not names_code(target) or (":" in target and _is_stored(cli, target))
    text = _drawing(format, *(_of_run(cli, target, at) if is_run else _of_code(target)))
    if output != STREAM:
        _write(user_path(output), text)
    if cli.json:
        cli.emit({"file": None if output == STREAM else output, "format": format, "drawing": text})
    elif output == STREAM:
        cli.out.stream.write(text)
    else:
        cli.err.line(f"Drew {target} in {output}.")


def _format_for(output: str, format: str | None) -> str:
    if format is None:
        suffix = Path(output).suffix.lower()
        if suffix and suffix not in _FORMATS:
            raise BadInput(f"A drawing cannot be a {suffix} file. Name a .svg, .dot or .mmd file, or give --format.")
        return _FORMATS.get(suffix, "svg")
    if format not in _FORMATS.values():
        raise BadInput(f"--format is svg, dot or mermaid, not {format!r}.")
    return format


def _is_stored(cli: Cli, id: str) -> bool:
    from enactor.database import find_run

    return cli.has_store and find_run(cli.reader(), id) is not None


def _of_run(cli: Cli, id: str, at: str | None) -> tuple["Json", Mapping[str, int]]:
    from enactor.engine.history.points import log_of, state_of

    try:
        point = cli.get_run(id, read_only=True).at(at)
    except BadInput as error:
        error.add_note(
            "TARGET is a .pnml file, a built-in net, module:attribute, or a run's id. Only a run takes --at."
        )
        raise
    counts = Counter(token.place for token in state_of(point).tokens.values())
    return log_of(point).store.structure(state_of(point).fingerprint), counts


def _of_code(target: str) -> tuple["Json", Mapping[str, int]]:
    from enactor.engine.net.structure import structure_of
    from enactor.runnable import program_of

    net = program_of(load_target(target)).net
    return structure_of(net).data, {name: len(place.initial) for name, place in net.places.items()}


def _drawing(format: str, structure: "Json", counts: Mapping[str, int]) -> str:
    from enactor.engine.net.drawing import dot, mermaid
    from enactor.views.live.diagram import svg

    if format == "svg":
        return svg(structure, counts) + "\n"
    return dot(structure) if format == "dot" else mermaid(structure)


def _write(path: Path, text: str) -> None:
    from enactor.session.exports import refuse_store

    if path.is_file():  # Not a pipe, which reading would block on.
        refuse_store(path, "drawing there")
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}.") from None
