"""Enactor in Jupyter: how its objects are displayed, and the live widget."""

from typing import TYPE_CHECKING

from enactor.notebook import display
from enactor.session import plugins

if TYPE_CHECKING:
    from enactor.notebook.widget import Widget
    from enactor.run import Run


def register() -> None:
    """Plug the displays into IPython, and the widget into `Run.widget`. Neither is imported until it is used."""
    display.register()
    plugins.makers["widget"] = _widget


def _widget(run: "Run", by: str | None) -> "Widget":
    from enactor.notebook.widget import widget_of

    return widget_of(run, by)
