import pytest
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter

from enactor.notebook.display import register


class Shown:
    """What IPython would send to a notebook."""

    def __init__(self, data):
        self.plain, self.html = data["text/plain"], data.get("text/html")
        self.page = BeautifulSoup(self.html or "", "html.parser")
        self.text = " ".join(self.page.get_text(" ").split())


@pytest.fixture
def show(monkeypatch, capsys):
    """Only IPython's formatters: a whole shell would leave its hooks in this process."""
    shell = type("Shell", (), {"display_formatter": DisplayFormatter()})
    with monkeypatch.context() as patch:
        patch.setattr("IPython.get_ipython", lambda: shell)
        register()

    def show(subject):
        data, _ = shell.display_formatter.format(subject)
        assert "Traceback" not in (errors := capsys.readouterr().err), errors  # IPython prints what a display raises.
        return Shown(data)

    return show
