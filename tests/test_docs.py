"""The manual is true: its examples run, the tutorial's commands print what it shows, and its paths exist."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.cli import spawned
from tests.support.servers.openai_server import OpenAIServer, tool_call
from tests.support.sizes import thorough

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL, CONTRIBUTING = ROOT / "docs/tutorial.md", ROOT / "CONTRIBUTING.md"
WORKITEM = r"\b[0-9a-f]{16}\b"
TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def code_of(page):
    return "\n".join(blocks_of(page, "python"))


SLOW = [ROOT / f"docs/{name}.md" for name in ("guides/console", "guides/mcp", "guides/notebooks", "guides/tracing")]
SLOW += [ROOT / "docs/reference/http-api.md"]
"""They use extras, which each new process has to import."""
QUICK = [page for page in PAGES if code_of(page) and page not in (*SLOW, TUTORIAL)]


def refunding(body):
    return "It is refunded." if body["messages"][-1]["role"] == "tool" else tool_call("refund", order="17", cents=500)


@pytest.mark.parametrize("page", [*QUICK, *thorough(*SLOW)], ids=lambda page: page.name)
def test_the_examples_run(launcher, page, tmp_path, monkeypatch):
    """A page's Python blocks run from top to bottom, in a process and folder of their own."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text(code_of(page))
    with OpenAIServer(refunding) as server:
        monkeypatch.setenv("OLLAMA_URL", server.base_url)
        done = spawned(program=["page.py"])

    assert (done.code, done.err) == (0, "")
    if page.name == "README.md":
        assert done.out == "It is refunded.\n"


def output_of(command, monkeypatch):
    """What a line of the tutorial prints. It may begin with a variable's assignment."""
    words = shlex.split(command)
    with monkeypatch.context() as patch:
        if "=" in words[0]:
            patch.setenv(*words.pop(0).split("="))
        program, *arguments = words
        if program == "cat":
            return Path(*arguments).read_text()
        done = spawned(*arguments, program={"python": [], "enactor": ["-m", "enactor"]}[program])
    return done.out + done.err


def test_the_tutorial_prints_what_it_shows(launcher, tmp_path, monkeypatch):
    """Each Python block is saved under the name in its first line. A last line of `...` stands for any more output."""
    monkeypatch.chdir(tmp_path)
    for code in blocks_of(TUTORIAL, "python"):
        Path(re.match(r"# (\w+\.py)\n", code)[1]).write_text(code)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks_of(TUTORIAL, "console")), re.MULTILINE)
    real_ids = {}

    for command, shown in steps:
        printed = output_of(re.sub(WORKITEM, lambda id: real_ids[id[0]], command), monkeypatch)
        real_ids.update(zip(re.findall(WORKITEM, shown), re.findall(WORKITEM, printed), strict=False))
        shown, printed = (re.sub(f"{WORKITEM}|{TIME}", "*", text) for text in (shown, printed))
        if shown.endswith("...\n"):
            shown = shown.removesuffix("...\n")
            printed = printed[: len(shown)]
        assert printed == shown, command

    assert Path("ledger.txt").read_text() == "order 17: 500 cents\norder 18: 500 cents\n"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", CONTRIBUTING], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def paths_in(page):
    """What the page quotes that begins with a folder of the repository."""
    folders = r"\.ci|benchmarks|docs|drivers|enactor|engine|examples|nets|notebooks|storage|tests"
    return re.findall(rf"(?<=[` ])(?:{folders})/[\w./-]*(?=[` ])", page.read_text())


def test_every_path_that_the_manual_or_contributing_names_exists():
    assert paths_in(CONTRIBUTING)
    named = {path for page in (*PAGES, CONTRIBUTING) for path in paths_in(page)} - {"enactor/key", "notebooks/.enactor"}
    assert [path for path in sorted(named) if not (ROOT / path).exists()] == []
