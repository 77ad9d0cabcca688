import asyncio
import codecs
import os
import tracemalloc

import pytest

from enactor.drivers.tools.results import MAX_CHARACTERS

ENCODINGS = [
    (b"", "utf-8"),
    (b"", "cp1252"),
    (b"", "gb18030"),
    (b"", "utf-16-le"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("bom", "codec"), ENCODINGS)
async def test_encoding_and_line_ends_are_read_and_kept(bom, codec, end, root, model):
    def saved(text):
        return bom + text.replace("\n", end).encode(codec)

    file = root / "menu.txt"
    file.write_bytes(saved("café\n5 €\nend\n"))
    named = {} if bom or codec == "utf-8" else {"encoding": codec}
    assert await model.call("read_file", path="menu.txt", **named) == "1\tcafé\n2\t5 €\n3\tend"
    assert await model.call("grep", pattern="^café$|€$", **named) == "menu.txt:1:café\nmenu.txt:2:5 €"
    await model.call("edit_file", path="menu.txt", old_string="\n5 €\n", new_string="\nthé\n6 €\n", **named)
    assert file.read_bytes() == saved("café\nthé\n6 €\nend\n")
    await model.call("write_file", path="menu.txt", content="fermé\n", **named)
    assert file.read_bytes() == saved("fermé\n")


async def test_read_gives_a_window_and_says_where_to_go_on(root, model):
    (root / "a").write_text("a\nb\x0cb\nc\nd")
    assert (
        await model.call("read_file", path="a", offset=2, limit=2)
        == "2\tb\x0cb\n3\tc\n[Cut here. Read on with offset=4.]"
    )
    assert await model.call("read_file", path="a", offset=4, limit=1) == "4\td"
    assert await model.call("read_file", path="a", offset=9) == "[The file ends at line 4.]"
    assert "offset" in await model.fail("read_file", path="a", offset=0)


async def test_read_names_what_is_not_text(root, model):
    (root / "logo.png").write_bytes(b"\x89PNG\0\0")
    (root / "empty").touch()
    assert "binary" in await model.fail("read_file", path="logo.png")
    assert "a folder" in await model.fail("read_file", path=".")
    assert await model.fail("read_file", path="absent") == "absent: No such file or directory."
    assert await model.call("read_file", path="empty") == "[The file is empty.]"


async def test_huge_line_is_cut_without_being_held_in_memory(root, model):
    (root / "big").write_bytes(b"x" * 40 * 2**20 + b"\nnext\n")
    tracemalloc.start()
    try:
        text = await model.call("read_file", path="big")
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert len(text) <= MAX_CHARACTERS
    assert text.endswith("is cut.]\n[Cut here. Read on with offset=2.]")
    assert await model.call("read_file", path="big", offset=2) == "2\tnext"
    assert "too large" in await model.fail("edit_file", path="big", old_string="next", new_string="")


async def test_write_makes_folders_and_leaves_nothing_else(root, model):
    await model.call("write_file", path="a/b/c.txt", content="one\r\ntwo\n")
    assert [file.read_bytes() for file in (root / "a/b").iterdir()] == [b"one\r\ntwo\n"]


async def test_write_keeps_the_mode_and_goes_through_a_link(root, model):
    (root / "run.sh").write_text("old")
    (root / "run.sh").chmod(0o750)
    (root / "link").symlink_to("run.sh")
    await model.call("write_file", path="link", content="new")
    assert (root / "link").is_symlink()
    assert ((root / "run.sh").read_text(), (root / "run.sh").stat().st_mode & 0o777) == ("new", 0o750)


async def test_failed_write_leaves_the_old_file_whole(root, model, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (root / "a").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in await model.fail("write_file", path="a", content="new")
    assert [file.read_text() for file in root.iterdir()] == ["old"]


async def test_edit_replaces_the_first_occurrence_literally(root, model):
    (root / "a").write_text("x\na.*\na.*\n")
    report = await model.call("edit_file", path="a", old_string="a.*", new_string=r"\1\n")
    assert report == "Edited a at line 2. Later occurrences, left as they were: 1."
    assert (root / "a").read_text() == "x\n\\1\\n\na.*\n"


async def test_edit_leaves_every_other_byte_alone(root, model):
    (root / "a").write_bytes(b"\x81\xe9\none\r\ntwo\rend")
    await model.call("edit_file", path="a", old_string="one", new_string="1\n1", encoding="latin-1")
    assert (root / "a").read_bytes() == b"\x81\xe9\n1\r\n1\r\ntwo\rend"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [("tea", "", "is not in"), ("é\n\n", "", "is not in"), ("", "x", "old_string"), ("é", "茶", "no '茶'")],
)
async def test_edit_that_cannot_be_made_changes_nothing(old, new, complaint, root, model):
    (root / "a").write_bytes(b"caf\xe9\r\n")
    assert complaint in await model.fail("edit_file", path="a", old_string=old, new_string=new, encoding="cp1252")
    assert (root / "a").read_bytes() == b"caf\xe9\r\n"


async def test_edit_that_misses_by_white_space_shows_what_is_there(root, model):
    (root / "a").write_bytes(b"top\r\none  \r\n\ttwo\r\n")
    text = await model.fail("edit_file", path="a", old_string="one\n    two", new_string="")
    assert text.endswith(r"at line 2, where the file has 'one  \n\ttwo'.")


@pytest.mark.parametrize(("codec", "word"), [("shift_jis", "予定表"), ("gbk", "菜单"), ("iso8859_2", "Łódź")])
async def test_no_encoding_is_guessed(codec, word, root, model):
    (root / "a").write_bytes(before := f"{word} a\\b\n".encode(codec))
    edit = {"path": "a", "old_string": "\\", "new_string": "/"}
    for text in (
        await model.fail("read_file", path="a"),
        await model.fail("grep", path="a", pattern="b"),
        await model.call("grep", pattern="b"),
        await model.fail("write_file", path="a", content=word),
        await model.fail("edit_file", **edit),
        model.preview("edit_file", **edit),
    ):
        assert "not UTF-8 text. If you know its encoding, give that as `encoding`" in text
    assert (root / "a").read_bytes() == before
    await model.call("edit_file", **edit, encoding=codec)
    assert (root / "a").read_bytes() == f"{word} a/b\n".encode(codec)
    await model.call("write_file", path="a", content=word, encoding="utf-8")
    assert (root / "a").read_bytes() == word.encode()


@pytest.mark.parametrize(
    ("data", "encoding", "complaint"),
    [
        (b"a\x87\x90", "cp932", "would change bytes outside the edit"),
        (b"a\x00", "utf-16", "would change bytes outside the edit"),
        (codecs.BOM_UTF8 + b"a\xff", None, "marked as UTF-8, but damaged"),
        (b"a" * 100_000 + b"\xe9", None, "not UTF-8"),
        (b"a", "klingon", "no such text encoding"),
        (b"a", "hex", "no such text encoding"),
    ],
    ids=range(6),
)
async def test_edit_refuses_a_file_that_it_could_not_save_as_it_was(data, encoding, complaint, root, model):
    (root / "a").write_bytes(data)
    assert complaint in await model.fail("edit_file", path="a", old_string="a", new_string="b", encoding=encoding)
    assert (root / "a").read_bytes() == data


async def test_parallel_edits_to_one_file_are_all_kept(root, model):
    (root / "a").write_text("".join(f"<{n}>" for n in range(20)))
    await asyncio.gather(*(model.call("edit_file", path="a", old_string=f"<{n}>", new_string=".") for n in range(20)))
    assert (root / "a").read_text() == "." * 20


def test_previews_are_diffs_and_change_nothing(root, model):
    text = "".join(f"line {n}\n" for n in range(1, 20_000))
    (root / "a").write_text(text)
    assert model.preview("edit_file", path="a", old_string="line 900\n", new_string="new\n").split("\n") == [
        *("--- a/a", "+++ b/a", "@@ -897,7 +897,7 @@", " line 897", " line 898", " line 899"),
        *("-line 900", "+new", " line 901", " line 902", " line 903"),
    ]
    assert model.preview("write_file", path="b/c", content="hi") == (
        "--- /dev/null\n+++ b/b/c\n@@ -0,0 +1,1 @@\n+hi\n\\ No newline at end of file"
    )
    assert model.preview("write_file", path="a", content="hi\n").endswith("-line 19999\n+hi")
    assert "is not in a" in model.preview("edit_file", path="a", old_string="absent", new_string="")
    assert [file.read_text() for file in root.iterdir()] == [text]
