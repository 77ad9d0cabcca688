import contextlib
import os
import sqlite3
import subprocess
import sys

import pytest

from enactor.drivers.tools.builtin.workspace import workspace_tools
from enactor.drivers.tools.tool import ToolError
from enactor.engine.errors import BadInput


async def refusals(model, path):
    return [
        await model.fail("read_file", path=path),
        await model.fail("write_file", path=path, content="x"),
        await model.fail("edit_file", path=path, old_string="secret", new_string="x"),
        await model.fail("list_files", path=path),
        await model.fail("glob_files", path=path, pattern="*"),
        await model.fail("grep", path=path, pattern="secret"),
    ]


async def assert_nothing_is_visible(model):
    assert await model.call("list_files") == "[The folder is empty.]"
    assert await model.call("glob_files", pattern="**") == "[No file matches.]"
    assert await model.call("grep", pattern="secret") == "[No line matches.]"


def test_tools_have_the_promised_names_and_arguments(model):
    assert {name: list(each.spec.parameters["properties"]) for name, each in model.tools.items()} == {
        "run_bash": ["command"],
        "read_file": ["path", "offset", "limit", "encoding"],
        "write_file": ["path", "content", "encoding"],
        "edit_file": ["path", "old_string", "new_string", "encoding"],
        "list_files": ["path"],
        "glob_files": ["pattern", "path"],
        "grep": ["pattern", "path", "include", "encoding"],
        "webfetch": ["url"],
    }


def test_each_tool_is_either_read_only_or_risky_and_never_retried(model):
    for name, each in model.tools.items():
        risky = name in {"run_bash", "write_file", "edit_file", "webfetch"}
        assert (each.needs_gate, each.read_only, each.retry_safe) == (risky, not risky, not risky)
    assert model.tools["write_file"].prepare({"path": "a", "content": ""}).risky


def test_making_the_tools_imports_nothing_heavy(root):
    program = (
        "import sys; from enactor.drivers.tools.builtin.workspace import workspace_tools; workspace_tools();"
        "assert not {'bs4', 'httpx', 'regex', 'wcmatch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=root)


def test_missing_workspace_is_refused(root):
    with pytest.raises(BadInput, match="not a folder"):
        workspace_tools(root / "absent")


@pytest.mark.parametrize(
    "path", ["../workspace2/key", "{outside}/key", "folder/key", "folder", "link", "dangling", "loop/../link"]
)
async def test_file_tools_stay_inside_the_workspace(path, root, model):
    outside = root.with_name("workspace2")
    outside.mkdir()
    (outside / "key").write_text("secret")
    (root / "folder").symlink_to(outside)
    (root / "link").symlink_to(outside / "key")
    (root / "dangling").symlink_to(outside / "new")
    (root / "loop").symlink_to("loop")
    for refusal in await refusals(model, path.format(outside=outside)):
        assert "outside the workspace" in refusal
    (root / "loop").unlink()
    await assert_nothing_is_visible(model)
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("key", "secret")]


def test_nobody_is_asked_to_approve_a_forbidden_write(model):
    with pytest.raises(ToolError, match="outside"):
        model.tools["write_file"].prepare({"path": "../a", "content": ""})


@pytest.mark.parametrize(
    "path",
    [
        *("runs.db", "runs.db-wal", "runs.db-shm", "runs.db-journal", "runs.db-journal/x", "RUNS.DB-SHM"),
        *("soft", "hard", "hard2", ".enactor", ".enactor/enactor.db", "new/.enactor/x"),
    ],
)
async def test_store_is_out_of_reach(path, root, equip):
    model = equip(protect=[root / "runs.db"])  # Before the store exists, as on a first run.
    (root / ".enactor").mkdir()
    for name in ("runs.db", "runs.db-wal", ".enactor/enactor.db"):
        (root / name).write_text("secret")
    (root / "soft").symlink_to("runs.db")
    (root / "hard").hardlink_to(root / "runs.db-wal")
    (root / "hard2").hardlink_to(root / ".enactor/enactor.db")
    for refusal in await refusals(model, path):
        assert "Enactor's store" in refusal
    await assert_nothing_is_visible(model)


async def test_store_named_through_a_link_is_protected_where_it_really_is(root, equip):
    (root.parent / "current.db").symlink_to(root / "runs.db")
    (root / "runs.db-wal").write_text("secret")
    await assert_nothing_is_visible(equip(protect=[root.parent / "current.db"]))


@pytest.mark.parametrize("protect", ["~/runs.db", ["~/runs.db"]])
async def test_store_is_protected_when_named_alone_or_from_the_home_folder(root, equip, protect, monkeypatch):
    monkeypatch.setenv("HOME", str(root))
    (root / "runs.db").write_text("secret")
    await assert_nothing_is_visible(equip(protect=protect))


async def test_tools_do_not_drop_the_stores_locks(root, equip):
    model = equip(protect=[root / "runs.db"])
    with contextlib.closing(sqlite3.connect(root / "runs.db", isolation_level=None)) as store:
        store.execute("BEGIN EXCLUSIVE")
        (root / "copy").hardlink_to(root / "runs.db")
        await refusals(model, "copy")
        await assert_nothing_is_visible(model)
        program = "import sqlite3; sqlite3.connect('runs.db', timeout=0).execute('BEGIN EXCLUSIVE')"
        rival = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)
    assert "locked" in rival.stderr


async def test_fifo_hangs_no_tool(root, model):
    os.mkfifo(root / "pipe")
    assert "not a regular file" in (await refusals(model, "pipe"))[0]
    assert "not a regular file" in model.preview("write_file", path="pipe", content="x")
    assert await model.call("grep", pattern="x") == "[No line matches.]"


async def test_path_with_a_null_is_named_as_invalid(model):
    assert "not a valid path" in await model.fail("read_file", path="a\0b")
