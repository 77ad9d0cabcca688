"""MkDocs hooks that let the same Markdown work in the repository and on the site.

Pages link to files outside docs/ by their paths in the repository. MkDocs knows only docs/, so these hooks add those
files to the site and point the links at them.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

DOCS = Path(__file__).parent
ROOT = DOCS.parent
ROOT_PAGES = ("CHANGELOG.md", "CONTRIBUTING.md")
LINK_TARGET = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+(?=[)#])")
TABLE_ROW = re.compile(r"^\|.*", re.MULTILINE)
CODE_SPAN = re.compile(r"`[^`]+`")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the root's pages, each example as a page, and each notebook as a download."""
    for name in ROOT_PAGES:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    for example in sorted(ROOT.glob("examples/[!_]*.py")):
        text = f"# {example.name}\n\n````python\n{example.read_text(encoding='utf-8')}````\n"
        files.append(File.generated(config, _site_path(example), content=text, inclusion=InclusionLevel.NOT_IN_NAV))
    for notebook in sorted(ROOT.glob("notebooks/*.ipynb")):
        files.append(File.generated(config, _site_path(notebook), abs_src_path=str(notebook)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Turn the repository's links and tables into the site's."""
    on_site = Path(page.file.src_uri)
    source = (ROOT if page.file.src_uri in ROOT_PAGES else DOCS) / on_site

    def relink(target: re.Match[str]) -> str:
        path = Path(os.path.normpath(source.parent / target[0]))
        return Path(os.path.relpath(_site_path(path), on_site.parent)).as_posix()

    return TABLE_ROW.sub(_unescape_pipes, LINK_TARGET.sub(relink, markdown))


def _site_path(path: Path) -> str:
    """Where a file of the repository is among the site's sources."""
    relative = path.relative_to(DOCS if path.is_relative_to(DOCS) else ROOT)
    return (relative.with_suffix(".md") if relative.suffix == ".py" else relative).as_posix()


def _unescape_pipes(row: re.Match[str]) -> str:
    """GitHub needs a backslash before a pipe in a table's code. Python-Markdown would show the backslash."""
    return CODE_SPAN.sub(lambda code: code[0].replace(r"\|", "|"), row[0])
