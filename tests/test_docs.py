"""Each page's Python blocks run from top to bottom, in a process and folder of their own."""

import re
from pathlib import Path

import pytest

from tests.support.cli import spawned
from tests.support.servers.openai_server import OpenAIServer, tool_call
from tests.support.sizes import thorough

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


SLOW = [page for page in PAGES if page.stem in ("http-api", "console", "integrations", "notebooks")]
"""They use extras, which each new process has to import."""
QUICK = [page for page in PAGES if code_of(page) and page not in SLOW]


def refunding(body):
    return "It is refunded." if body["messages"][-1]["role"] == "tool" else tool_call("refund", order="17", cents=500)


@pytest.mark.parametrize("page", [*QUICK, *thorough(*SLOW)], ids=lambda page: page.name)
def test_the_examples_run(launcher, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text(code_of(page))
    with OpenAIServer(refunding) as server:
        monkeypatch.setenv("OLLAMA_URL", server.base_url)
        done = spawned(program=["page.py"])

    assert (done.code, done.err) == (0, "")
    if page.name == "README.md":
        assert done.out == "It is refunded.\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
