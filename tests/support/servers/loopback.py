"""An HTTP server on loopback that sends exactly what it is told to, and can stall or hang up."""

import select
import socket
import ssl
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from tests.support.servers.steps import Raw


class Loopback(ABC):
    """Serves from threads while it is entered.

    `stalled` is set once a response is held or stalls, and `hung_up` once a client has left such a one.
    """

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self.stalled, self.hung_up, self.closing = threading.Event(), threading.Event(), threading.Event()
        self._http = _Listener(self, tls)
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        self._thread.join()

    @abstractmethod
    def get(self, path: str) -> Raw: ...

    @abstractmethod
    def post(self, path: str, headers: dict[str, str], body: bytes, client_port: int) -> Raw: ...


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, owner: Loopback, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.owner = owner
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        with suppress(OSError):  # Clients are killed and cancelled on purpose.
            super().handle()

    def log_message(self, *_: object) -> None:
        """Keep the tests' output clean."""

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._send(self.server.owner.post(self.path, headers, body, self.client_address[1]))

    def do_GET(self) -> None:
        self._send(self.server.owner.get(self.path))

    def _send(self, raw: Raw) -> None:
        if raw.hold:
            self._stall(until=raw.hold)
        self.send_response(raw.status)
        for name, value in {**raw.headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        pieces = filter(None, [raw.body] if isinstance(raw.body, bytes) else raw.body)
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
        self.wfile.write(chunks + (b"0\r\n\r\n" if raw.ending == "close" else b""))
        if raw.ending == "stall":
            self._stall(until=threading.Event())
        if raw.ending == "cut":
            self.connection.shutdown(socket.SHUT_RDWR)

    def _stall(self, until: threading.Event) -> None:
        owner = self.server.owner
        owner.stalled.set()
        while not until.is_set():
            if select.select([self.connection], [], [], 0.01)[0]:  # A waiting client sends only its goodbye.
                owner.hung_up.set()
                raise ConnectionAbortedError
            if owner.closing.is_set():
                raise ConnectionAbortedError
