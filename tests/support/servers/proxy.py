"""A TCP proxy on loopback, in front of a test's own PostgreSQL, that breaks connections at their commits."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """`fates` says what becomes of the next commits.

    "made": it reaches the server, and its answer is dropped. "lost": it never does. "late": the client is cut
    off at once, and the server has it only after `release`. "held": nothing more passes, and nobody is told.
    Anything else lets it through.
    """

    def __init__(self, target_port):
        self.fates, self.requests, self.release, self.holding = [], [], threading.Event(), threading.Event()
        self._target, self._listener = ("127.0.0.1", target_port), socket.create_server(("127.0.0.1", 0))
        self.port, self._sockets = self._listener.getsockname()[1], [self._listener]
        _spawn(self._accept)

    def url(self, direct):
        return direct.replace(f":{self._target[1]}/", f":{self.port}/")

    def close(self):
        _cut(*self._sockets)
        self.release.set()
        for each in self._sockets:
            each.close()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            server, muted = socket.create_connection(self._target), threading.Event()
            self._sockets += [client, server]
            _spawn(self._ask, client, server, muted)
            _spawn(self._answer, client, server, muted)

    def _ask(self, client, server, muted):
        while request := client.recv(1 << 16):
            self.requests.append(request)
            fate = self.fates.pop(0) if request.endswith(b"COMMIT\0") and self.fates else None
            if fate == "lost":
                break
            if fate == "late":
                _cut(client)
            if fate in ("late", "held"):
                self.holding.set()
                self.release.wait()
            if fate in ("made", "late"):
                muted.set()
                return server.sendall(request)
            server.sendall(request)
        return _cut(client, server)

    def _answer(self, client, server, muted):
        while (answer := server.recv(1 << 16)) and not muted.is_set():
            client.sendall(answer)
        _cut(client, server)


def _cut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _spawn(function, *arguments):
    def run():
        with suppress(OSError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()
