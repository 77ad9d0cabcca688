"""The built-in tools that act on a folder and on the web."""

import functools
from collections.abc import Iterable
from pathlib import Path

from enactor.drivers.tools.fence import Fence
from enactor.drivers.tools.files import file_tools
from enactor.drivers.tools.search import search_tools
from enactor.drivers.tools.shell import shell_tool
from enactor.drivers.tools.tool import Tool
from enactor.drivers.tools.web import web_tool
from enactor.engine.errors import BadInput
from enactor.engine.paths import user_path


def workspace_tools(
    root: str | Path = ".", *, protect: str | Path | Iterable[str | Path] = (), allow_private_hosts: bool = False
) -> list[Tool]:
    """run_bash, read_file, write_file, edit_file, list_files, glob_files, grep and webfetch.

    Args:
        root: The folder that the file tools stay inside. run_bash starts there, but is not confined.
        protect: Stores that the file tools must not see, beside `.enactor` folders and those open in this process.
        allow_private_hosts: Let webfetch reach loopback, private and link-local addresses.
    """
    folder = user_path(root).resolve()
    if not folder.is_dir():
        raise BadInput(f"The workspace {folder} is not a folder. Create it, or name another.")
    stores = [protect] if isinstance(protect, str | Path) else protect
    fence = functools.partial(Fence, folder, [user_path(store).absolute() for store in stores])
    tools = [
        shell_tool(folder),
        *file_tools(fence),
        *search_tools(fence),
        web_tool(allow_private_hosts=allow_private_hosts),
    ]
    for each in tools:
        each.acts_on = str(folder)
    return tools
