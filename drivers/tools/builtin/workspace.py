"""The built-in tools that act on a folder and on the web."""

import functools
from collections.abc import Iterable
from pathlib import Path

from enactor.drivers.tools.builtin.boundary import Boundary
from enactor.drivers.tools.builtin.files import file_tools
from enactor.drivers.tools.builtin.search import search_tools
from enactor.drivers.tools.builtin.shell import shell_tool
from enactor.drivers.tools.builtin.web import web_tool
from enactor.drivers.tools.tool import Tool
from enactor.engine.errors import BadInput
from enactor.engine.paths import user_path


def workspace_tools(
    root: str | Path = ".",
    *,
    protect: str | Path | Iterable[str | Path] = (),
    pass_env: str | Iterable[str] = (),
    allow_private_hosts: bool = False,
) -> list[Tool]:
    """run_bash, read_file, write_file, edit_file, list_files, glob_files, grep and webfetch.

    Args:
        root: The folder that the file tools stay inside. run_bash starts there, but is not confined.
        protect: Stores that the file tools must not see, beside `.enactor` folders and those open in this process.
        pass_env: Names of environment variables that run_bash gets, beside a few harmless ones such as PATH.
        allow_private_hosts: Let webfetch reach loopback, private and link-local addresses.
    """
    folder = user_path(root).resolve()
    if not folder.is_dir():
        raise BadInput(f"The workspace {folder} is not a folder. Create it, or name another.")
    stores = [protect] if isinstance(protect, str | Path) else protect
    boundary = functools.partial(Boundary, folder, [user_path(store).absolute() for store in stores])
    tools = [
        shell_tool(folder, [pass_env] if isinstance(pass_env, str) else pass_env),
        *file_tools(boundary),
        *search_tools(boundary),
        web_tool(allow_private_hosts=allow_private_hosts),
    ]
    for each in tools:
        each.acts_on, each.rarely_risky = str(folder), each.read_only
    return tools
