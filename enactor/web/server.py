"""Serving an app over HTTP."""

import socket

import uvicorn
from starlette.types import ASGIApp

from enactor.engine.errors import Refused

GRACE_SECONDS = 2


def listen(host: str, port: int) -> socket.socket:
    """Bind and listen now. Connections queue until the server runs, so the address can be printed first."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refused(f"Cannot listen on {host!r}, port {port}: {cause}. Choose another --host or --port.") from None
    # Connections inherit this. asyncio sets it only on sockets of its own making, and without it each response's
    # body waits some 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # The console's address holds the token.
            http="h11",  # It bounds a request's headers, which are read before the token is checked.
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)

    def stop(self, _: object = None) -> None:
        """Safe from any thread or signal handler, even before the server runs."""
        self.should_exit = True
