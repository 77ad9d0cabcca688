"""One of a server's tools, with only as much trust as the user gave it."""

import asyncio
import re
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256

from mcp import types

from enactor.drivers.models.model import ToolSpec
from enactor.drivers.tools.mcp.content import output_of
from enactor.drivers.tools.mcp.server import Server
from enactor.drivers.tools.tool import Arguments, Tool, ToolContext, ToolError
from enactor.engine.control.validation import schema_fault
from enactor.engine.errors import BadInput, InDoubt, describe
from enactor.nets.agent.messages import Output

MAX_NAME_CHARS = 64


@dataclass(frozen=True)
class Trust:
    """The tools that the user vouches for, by the server's names for them."""

    safe: Collection[str]
    read_only: Collection[str]
    idempotent: Collection[str]

    def __post_init__(self) -> None:
        for option, names in vars(self).items():
            if isinstance(names, str) or not isinstance(names, Collection):
                raise BadInput(f"mcp_tools: {option} must be a list of names, not {names!r}.")


class McpTool(Tool):
    def __init__(
        self, server: Server, listed: types.Tool, trust: Trust, prefix: str, timeout_seconds: float | None
    ) -> None:
        super().__init__(
            vendor_name(prefix + listed.name),
            risky=listed.name not in trust.safe,
            read_only=listed.name in trust.read_only,
            idempotent=listed.name in trust.idempotent,
            timeout_seconds=timeout_seconds,
        )
        self._server, self._listed = server, listed

    @property
    def spec(self) -> ToolSpec:
        parameters = {"type": "object", "properties": {}, **self._listed.input_schema}  # Vendors insist on both.
        return ToolSpec(self.name, self._listed.description or self._listed.title or "", parameters)

    def validate(self, arguments: Arguments) -> Arguments:
        try:
            fault = schema_fault(self._listed.input_schema, dict(arguments))
        except Exception as error:  # The schema is malformed, or refers to a document that is not fetched.
            problem = f"{describe(error):.200}"
            raise ToolError(f"The server's schema for {self.name} cannot check these arguments: {problem}") from error
        if fault:
            raise ToolError(f"Invalid arguments for {self.name}:\n- {fault}")
        return arguments

    async def call(self, arguments: Arguments, context: ToolContext) -> Output:
        server = self._server
        try:
            client = await server.reach()
        except asyncio.CancelledError:
            raise ToolError(f"The {server.name} had not been reached, so the call did not run.") from None
        try:
            result = await server.call(client, self._listed.name, arguments, context.key)
        except asyncio.CancelledError:
            if self.retry_safe:
                raise
            raise InDoubt(f"The {server.name} was told to stop this call, but may have carried on.") from None
        return output_of(result, server.secrets)


def tools_of(server: Server, trust: Trust, prefix: str, timeout_seconds: float | None) -> list[Tool]:
    listing = server.list_tools()
    names = [each.name for each in listing]
    for option, vouched in vars(trust).items():
        if missing := [name for name in vouched if name not in names]:
            raise BadInput(
                f"mcp_tools: {option} lists {missing[0]!r}, but the {server.name} has no such tool. "
                f"It has: {', '.join(names) or 'none'}."
            )
    return [McpTool(server, each, trust, prefix, timeout_seconds) for each in listing]


def vendor_name(name: str) -> str:
    """A name that every vendor accepts.

    One that has to change gets a digest of what it was. So it does not depend on what else the server
    lists, and an approval that outlives a restart cannot come to mean another tool.
    """
    plain = re.sub(r"^(?![A-Za-z_])", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name))
    if plain == name and len(name) <= MAX_NAME_CHARS:
        return name
    digest = f"_{sha256(name.encode(errors='replace')).hexdigest():.6}"
    return plain[: MAX_NAME_CHARS - len(digest)] + digest
