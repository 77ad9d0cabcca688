"""Wherever a user gives a path, a tilde is a home folder or else part of a name."""

from contextlib import closing

import pytest

from enactor import connect, workspace_tools
from tests.support.cli import enactor


@pytest.mark.parametrize(("typed", "meant"), [("~/notes", "home/notes"), ("~no-such-user", "~no-such-user")])
def test_a_store_a_workspace_and_a_drawing_go_where_a_shell_would_put_them(tmp_path, monkeypatch, typed, meant):
    (tmp_path / meant).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    with closing(connect(f"{typed}/runs.db")) as database:
        assert database.path == tmp_path / meant / "runs.db"
    assert str(tmp_path / meant) in {each.acts_on for each in workspace_tools(typed, protect=f"{typed}/runs.db")}
    assert enactor("draw", "gate", "--output", f"{typed}/net.dot").code == 0
    assert (tmp_path / meant / "net.dot").read_text().startswith("digraph")
