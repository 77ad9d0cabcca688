"""Where the layers above the public objects plug into them, so that imports go only one way."""

from collections.abc import Callable
from typing import Any

makers: dict[str, Callable[..., Any]] = {}
"""`enactor.notebook.register` puts the function behind `Run.widget` here, under "widget"."""
