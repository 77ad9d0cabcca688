import asyncio

import pytest

from enactor.drivers.tools.builtin import patterns
from enactor.drivers.tools.results import CUT_MARK
from enactor.engine.errors import InDoubt

SLOW_PATTERN = "^(a|aa)+$"


@pytest.fixture
def tree(root):
    for name in ("b.py", "a.md", "a/z.py", "a/deep/y.toml", ".hidden.py", "node_modules/m.py"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("first\nneedle\n")
    (root / "a/blob.bin").write_bytes(b"\0\nneedle\n")
    (root / "a/up").symlink_to(root)
    (root / "a/loop").symlink_to("loop")


async def test_listing_is_sorted_and_marks_folders(tree, model):
    assert (await model.call("list_files")).split() == [".hidden.py", "a.md", "a/", "b.py", "node_modules/"]
    assert (await model.call("list_files", path="a")).split() == ["blob.bin", "deep/", "loop", "up/", "z.py"]


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("*.py", ".", ".hidden.py b.py"),
        ("**/*.py", ".", ".hidden.py a/z.py b.py"),
        ("./**/*.{toml,md}", ".", "a.md a/deep/y.toml"),
        ("*/*.toml", "a", "a/deep/y.toml"),
        ("node_modules/*", ".", "node_modules/m.py"),
        ("*", "node_modules", "node_modules/m.py"),
    ],
)
async def test_glob_gives_sorted_paths_that_other_tools_accept(pattern, path, found, tree, model):
    assert (await model.call("glob_files", pattern=pattern, path=path)).split() == found.split()


async def test_glob_cannot_climb(model):
    assert "leaves its folder" in await model.fail("glob_files", pattern="../*")


async def test_grep_gives_path_line_and_text(tree, model):
    assert await model.call("grep", pattern="ne+d", path="a") == "a/deep/y.toml:2:needle\na/z.py:2:needle"
    assert await model.call("grep", pattern="(?i)FIRST", include="*.toml") == "a/deep/y.toml:1:first"
    assert await model.call("grep", pattern="first", include="a/*.py") == "a/z.py:1:first"
    assert await model.call("grep", pattern="first", path="b.py") == "b.py:1:first"
    assert "binary" in await model.fail("grep", pattern="needle", path="a/blob.bin")
    assert "No such file" in await model.fail("grep", pattern="needle", path="absent")


async def test_grep_shows_the_part_of_a_long_line_that_matched(root, model):
    (root / "min.js").write_text("x" * 90_000 + "needle" + "y" * 90_000)
    assert await model.call("grep", pattern="needle") == f"min.js:1:[...]{'x' * 100}needle{'y' * 394}[...]"


async def test_grep_stops_reading_when_the_result_is_full(root, model):
    (root / "a").write_text("aa\n" * 10_000 + "a" * 80 + "!\n")
    assert (await model.call("grep", pattern=SLOW_PATTERN)).endswith(CUT_MARK)


@pytest.mark.parametrize(("pattern", "complaint"), [("f(", "not a valid"), ("(a{999}){999}", "too large")])
async def test_unusable_pattern_is_explained(pattern, complaint, model):
    assert complaint in await model.fail("grep", pattern=pattern)


async def test_pattern_that_is_slow_on_one_line_is_stopped(root, model, monkeypatch):
    monkeypatch.setattr(patterns, "MATCH_SECONDS", 0.05)
    (root / "a").write_text("a" * 80 + "!\n")
    assert "too slow" in await model.fail("grep", pattern=SLOW_PATTERN)


async def test_pattern_that_is_slow_over_many_lines_stops_when_cancelled(root, model, context):
    (root / "a").write_text(("a" * 22 + "!\n") * 200_000)
    search = asyncio.create_task(model.fail("grep", pattern=SLOW_PATTERN))
    await asyncio.sleep(0.2)
    context.cancelled.set()
    search.cancel()
    with pytest.raises(InDoubt, match="was stopped"):
        await search
