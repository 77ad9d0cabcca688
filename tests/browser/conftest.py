"""Real Chromium, from PATH. Without it these tests fail: `make test-browser` is asked for by name."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from benchmarks.console import QUIET_FLAGS
from enactor import connect
from tests.support.agents import Shop

ELSEWHERE = re.compile(r"^https?://(?!127\.0\.0\.1:)")


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import expect, sync_playwright

    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert found, "These tests need Chromium on PATH."
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET_FLAGS)


@pytest.fixture
def tab(browser):
    """A page that may load nothing but from loopback."""
    strays = []
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.route(ELSEWHERE, lambda route: strays.append(route.request.url) or route.abort())
        yield context.new_page()
    assert strays == []


@pytest.fixture
def page(tab):
    """One that also may not raise, or break its content security policy."""
    faults = []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield tab
    assert faults == []


@contextmanager
def serving(path, *flags):
    """`enactor serve`, in a process that has none of the tests' code. Gives the address that it prints."""
    connect(path)
    command = [sys.executable, "-m", "enactor", "serve", "--port", "0", "--db", str(path), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address, "The server did not start."
            yield address
        finally:
            server.terminate()


@pytest.fixture
def db(tmp_path):
    return connect(tmp_path / "store.db")


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def serve(db, monkeypatch):
    monkeypatch.delenv("ENACTOR_TOKEN", raising=False)
    return lambda *flags: serving(db.path, *flags)


@pytest.fixture
def console(serve):
    with serve() as address:
        yield address
