"""Where a server is, how to reach it, and what of that must stay secret."""

import os
import re
import shlex
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from enactor.drivers.http.credentials import long_enough, secrets_in
from enactor.drivers.http.syntax import header_problem, is_http_url
from enactor.engine.errors import BadInput

MAX_EVENT_BYTES = 16 * 1024 * 1024

_SECRET_VARIABLE = re.compile(r"AUTH|CREDENTIAL|DSN|KEY|PASS|SECRET|TOKEN|UR[IL]", re.IGNORECASE)


class Endpoint(Protocol):
    name: str
    """For messages. It holds no secret."""
    secrets: Sequence[str]
    advice: str
    """What to look at when it cannot be reached."""

    def transport(self) -> AbstractAsyncContextManager[Any]: ...


class Declined(httpx2.RequestError):
    """The server answered with an HTTP status which shows that it did not act on the request."""


class Stdio:
    advice = "Check its command, and what it wrote to standard error."

    def __init__(self, words: Sequence[str], env: Mapping[str, str], cwd: str | os.PathLike[str] | None) -> None:
        self.name = f"MCP server {Path(words[0]).name!r}"  # Its arguments may hold a password.
        self.secrets: Sequence[str] = long_enough(value for name, value in env.items() if _SECRET_VARIABLE.search(name))
        # Made absolute now, so that a restart finds the same files wherever this process has moved to.
        folder = Path(cwd or ".").absolute()
        self._parameters = StdioServerParameters(command=words[0], args=list(words[1:]), env=dict(env), cwd=folder)

    def transport(self) -> AbstractAsyncContextManager[Any]:
        # In a notebook, sys.stderr is not a file that a process could inherit.
        return stdio_client(self._parameters, errlog=sys.__stderr__ or sys.stderr)


class Http:
    advice = "Check that it is running, and its URL and headers."

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self.name = f"MCP server at {parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        in_path = parts.path.split("/")  # Some services put the key there.
        self.secrets: Sequence[str] = [*secrets_in(url, headers), *long_enough([*in_path, *map(unquote, in_path)])]
        self._url, self._headers = url, dict(headers)

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        # No timeout here: each caller has its own.
        client = httpx2.AsyncClient(headers=self._headers, timeout=None, event_hooks={"response": [_check_status]})
        async with (
            client,
            streamable_http_client(
                self._url, http_client=client, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams


def endpoint(
    command: str | Sequence[str | os.PathLike[str]] | None,
    env: Mapping[str, str] | None,
    cwd: str | os.PathLike[str] | None,
    url: str | None,
    headers: Mapping[str, str] | None,
) -> Endpoint:
    """Raises BadInput, quoting none of the values."""
    _require((command is None) != (url is None), "give either a command or a url")
    if url is not None:
        _require(env is None and cwd is None, "env and cwd go with a command, not a url")
        _require(is_http_url(url), "the url must look like https://host/mcp")
        for name, value in (headers or {}).items():
            problem = header_problem(name, value)
            _require(not problem, problem)
        return Http(url, headers or {})
    _require(headers is None, "headers go with a url, not a command")
    _require(all(isinstance(each, str) for pair in (env or {}).items() for each in pair), "env must hold only text")
    words = _words(command or ())
    _require(words, 'the command must be a line or a list of words, such as ["python", "server.py"]')
    _require(not is_http_url(words[0]), "that command is a URL: give it as url=")
    return Stdio(words, env or {}, cwd)


async def _check_status(response: httpx2.Response) -> None:
    """The SDK reports every such status alike, yet after a gateway's 504 the call may have run, and not after a 401."""
    request, status = response.request, response.status_code
    if request.method != "POST":
        return
    if status in (401, 403, 429):
        raise Declined(f"HTTP {status}", request=request)
    # An older server may fail on being asked for its protocol version. The SDK then tries the older way.
    is_discovery = request.headers.get("mcp-method") == "server/discover"
    if response.is_server_error and not is_discovery and b'"jsonrpc"' not in await response.aread():
        raise httpx2.RemoteProtocolError(f"HTTP {status}", request=request)


def _words(command: str | Sequence[str | os.PathLike[str]]) -> list[str]:
    try:
        return shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    except (TypeError, ValueError):
        return []


def _require(holds: object, problem: str | None) -> None:
    if not holds:
        raise BadInput(f"mcp_tools: {problem}.")
