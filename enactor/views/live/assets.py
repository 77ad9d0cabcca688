"""The front end's files."""

from functools import cache
from importlib.resources import files


@cache
def assets() -> dict[str, str]:
    """The text of each, by its name."""
    folder = files(__package__) / "static"
    return {each.name: each.read_text("utf-8") for each in folder.iterdir() if not each.name.startswith(".")}
