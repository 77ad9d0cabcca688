"""The widget in a real JupyterLab, which has a port, a token and folders of its own, and fetches nothing."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from enactor import connect

pytestmark = [pytest.mark.browser, pytest.mark.timeout(300)]

CELL = """
from tests.support.agents import Shop
from tests.support.samples.scenes import REFUND, clerk

run = clerk("store.db", Shop(), REFUND).run("Refund 17 <script>window.ran = 1</script> $x$", id="t")
run.widget(by="analyst")
"""

OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/extensionmanager-extension/plugin": {"enabled": False},
}


@pytest.fixture
def lab(tmp_path):
    """Gives the address of a notebook with the one cell."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL.strip())], metadata=kernel), tmp_path / "n.ipynb"
    )
    for plugin, settings in SETTINGS.items():
        path = tmp_path / "JUPYTERLAB_SETTINGS_DIR" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    folders = ["JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_SETTINGS", "JUPYTERLAB_WORKSPACES"]
    environment = {
        **os.environ,
        **{name: str(tmp_path / name) for name in ["IPYTHONDIR", *(f"{each}_DIR" for each in folders)]},
        "JUPYTER_TOKEN": (token := secrets.token_hex(16)),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            yield f"{_address(tmp_path / 'JUPYTER_RUNTIME_DIR', server)}doc/tree/n.ipynb?token={token}"
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):  # It can hang on its way out. A kernel ends with its server.
                server.wait(5)
            server.kill()


def _address(runtime, server):
    while server.poll() is None:
        for note in runtime.glob("jpserver-*.json"):
            if (text := note.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    pytest.fail("JupyterLab did not start.")


def run_all(tab):
    kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
    tab.wait_for_function(f"{kernel}?.connectionStatus === 'connected' && {kernel}.status === 'idle'", timeout=120_000)
    tab.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")


def test_approving_on_the_widget_lets_the_run_go_on(tab, lab, tmp_path):
    tab.goto(lab)
    run_all(tab)
    widget = tab.locator(".enactor-widget")
    expect(widget.locator(".state")).to_have_text("awaiting approval", timeout=60_000)
    expect(widget.locator(".message.user")).to_contain_text("<script>window.ran = 1</script> $x$")
    still = tab.locator("[class^=enactor-still]")
    expect(still).to_be_hidden()

    # In command mode these keys would delete the cell, and add others.
    widget.get_by_label("Message").click()
    tab.keyboard.type("add a bow")
    widget.get_by_role("button", name="Follow up").click()
    expect(widget.locator(".queued")).to_contain_text("add a bow")
    expect(tab.locator(".jp-Cell")).to_have_count(1)

    widget.get_by_role("button", name="Approve", exact=True).click()
    expect(widget.locator(".state")).to_have_text("done")
    expect(widget.get_by_role("log", name="Dialog")).to_contain_text("Heard: refunded 500 on 17")
    run = connect(tmp_path / "store.db").get("t")
    [approval] = run.history(transition="approve", kind="fired")
    assert (run.answer, approval.actor) == ("Heard: add a bow", "analyst")
    assert tab.evaluate("window.ran") is None

    widget.get_by_role("slider").fill("1")
    widget.get_by_role("button", name="Fork here").click()
    widget.get_by_label("Id").fill("again")
    widget.get_by_role("button", name="Fork", exact=True).click()
    expect(widget.get_by_role("heading", name="again")).to_be_visible()
    expect(widget.locator(".state")).to_have_text("awaiting approval")

    tab.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => null)")
    tab.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    tab.reload()
    expect(still.get_by_text("Refund 17 <script>")).to_be_visible(timeout=120_000)
