"""The command that serves the console and the API."""

import os
import secrets
import socket
from ipaddress import ip_address
from typing import Annotated

import typer

from enactor.cli.context import Cli
from enactor.cli.signals import Interrupted

DEFAULT_PORT = 8642


def serve(
    cli: Cli,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    names: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="Answer to this name too, as a proxy's. May be repeated."),
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every decision.")] = False,
    app: Annotated[str | None, typer.Option(metavar="MODULE:ATTRIBUTE", help="Serve this app's store.")] = None,
) -> None:
    """Serve the console and the JSON API. The token is ENACTOR_TOKEN, or else a new one, which is printed."""
    from enactor.cli.loading import load
    from enactor.web import asgi_app

    if app is not None:
        cli.app, cli.app_db = app, load(app)._db
    new_token = None if os.environ.get("ENACTOR_TOKEN") else secrets.token_hex(24)
    database = cli.reader() if read_only else cli.database(create=True)
    hosts = [*(names or ()), *([host] if host and ":" not in host else ())]
    served = asgi_app(database, token=new_token, read_only=read_only, hosts=hosts)

    from enactor.web import server  # Only now is the extra known to be there.

    try:
        with server.listen(host, port) as listener:
            server.serve(served, listener, lambda: _announce(cli, listener, new_token))
    except Interrupted:
        cli.err.line("The server has stopped.")


def _announce(cli: Cli, listener: socket.socket, token: str | None) -> None:
    """A token from the environment is not repeated, since this output may well go to a log."""
    host, port = listener.getsockname()[:2]
    address = ip_address(host)
    name = "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    url = f"http://{name}:{port}/" + (f"?token={token}" if token else "")
    if not address.is_loopback:
        cli.err.line(("warning: ", "yellow"), "Other machines can connect, and plain HTTP does not hide the token.")
    cli.err.line("The console is at this address. Ctrl-C stops it.", "" if token else " The token is ENACTOR_TOKEN.")
    if cli.json:
        cli.emit({"url": url, "host": host, "port": port, "token": token})
    else:
        cli.out.line(url)


COMMANDS = {"serve": serve}
