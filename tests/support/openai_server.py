"""A real chat-completions server on loopback, which answers from a script.

    with OpenAIServer([tool_call("get_weather", city="Paris"), "Sunny."]) as server:
        ...  # Point a client at server.base_url, then look at server.requests.

The script is a list of steps, or a function from the request body to a step. A step is text, a
`tool_call`, a list of those, an `Answer` or a `Raw` response. As the vendor does, the server gives a 400
for a malformed history. That spends no step.
"""

import json
import re
import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

Json = dict[str, Any]

Ending = Literal["close", "cut", "stall"]
"""After the body: end the response properly, drop the connection, or go silent until the client leaves."""

DONE = b"data: [DONE]\n\n"


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """JSON text, which need not be valid."""


@dataclass(frozen=True)
class Answer:
    """A completion. It is streamed if the request asks for that, unless `stream` says otherwise.

    With `finish=None`, or an ending other than `close`, the stream stops short of its finish reason.
    With `hold`, nothing is sent until that event is set.
    """

    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    finish: str | None = "auto"
    ending: Ending = "close"
    stream: bool | None = None
    hold: threading.Event | None = None


@dataclass(frozen=True)
class Raw:
    """Exactly these bytes. Each item of a list is sent as a chunk of its own."""

    body: bytes | Sequence[bytes]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})
    ending: Ending = "close"
    hold: threading.Event | None = None


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict[str, str]
    """By lower-case name."""
    body: Json
    client_port: int


Step = str | ToolCall | Sequence[ToolCall] | Answer | Raw


def tool_call(name: str, /, **arguments: Any) -> ToolCall:
    return ToolCall(name, json.dumps(arguments))


def failure(status: int, message: str, code: str | None = None, headers: Mapping[str, str] = {}) -> Raw:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    body = {"error": {"message": message, "type": kind, "param": None, "code": code}}
    return Raw(json.dumps(body).encode(), status, {"Content-Type": "application/json", **headers})


def rate_limited(retry_after: float | str) -> Raw:
    return failure(429, "Rate limit reached.", "rate_limit_exceeded", {"Retry-After": str(retry_after)})


def event(data: Json) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()


def chunk(finish: str | None = None, **delta: Any) -> bytes:
    return event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


class OpenAIServer:
    """Serves from threads while it is entered.

    `requests` holds every request, and `rejections` the reasons for each 400 of the server's own.
    `stalled` is set once a response is held or stalls, and `hung_up` once a client has left such a one.
    """

    def __init__(
        self,
        script: Iterable[Step] | Callable[[Json], Step],
        *,
        api_key: str | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.requests: list[Received] = []
        self.rejections: list[str] = []
        self.stalled, self.hung_up, self.closing = threading.Event(), threading.Event(), threading.Event()
        self._script = script if callable(script) else iter(script)
        self._api_key = api_key
        self._lock = threading.Lock()
        self._http = _Listener(self, tls)
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self.base_url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self) -> "OpenAIServer":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        self._thread.join()

    def respond(self, request: Received) -> Raw:
        with self._lock:
            self.requests.append(request)
        if not request.path.partition("?")[0].endswith("/v1/chat/completions"):
            return Raw(b"404 page not found", 404, {"Content-Type": "text/plain"})
        offered = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._api_key is not None and offered != self._api_key:
            return failure(401, f"Incorrect API key provided: {offered}", "invalid_api_key")
        if objection := _objection(request.body):
            self.rejections.append(objection)
            return failure(400, objection)
        if callable(self._script):
            return _render(self._script(request.body), request.body)
        with self._lock:
            step = next(self._script, failure(400, "The test server's script is exhausted."))
        return _render(step, request.body)


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, owner: OpenAIServer, tls: ssl.SSLContext | None) -> None:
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
        raw = self.server.owner.respond(Received(self.path, headers, json.loads(body), self.client_address[1]))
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


def _render(step: Step, request: Json) -> Raw:
    match step:
        case Raw():
            return step
        case str():
            answer = Answer(step)
        case ToolCall():
            answer = Answer(calls=[step])
        case Answer():
            answer = step
        case _:
            answer = Answer(calls=step)
    finish = answer.finish if answer.ending == "close" else None
    if finish == "auto":
        finish = "tool_calls" if answer.calls else "stop"
    calls = [
        {
            "id": f"call_{len(request['messages'])}_{index}",
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for index, call in enumerate(answer.calls)
    ]
    usage = {"prompt_tokens": 10 * len(request["messages"]), "completion_tokens": 5}
    if not (request.get("stream") if answer.stream is None else answer.stream):
        message = {"content": answer.text, "reasoning_content": answer.reasoning, "tool_calls": calls}
        body = {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
        headers = {"Content-Type": "application/json"}
        return Raw(json.dumps(body, indent=1).encode(), 200, headers, answer.ending, answer.hold)
    events = _deltas(answer, calls)
    if finish:
        wants_usage = request.get("stream_options", {}).get("include_usage")
        events += [chunk(finish), event({"choices": [], "usage": usage}) if wants_usage else b"", DONE]
    return Raw(events, ending=answer.ending, hold=answer.hold)


def _deltas(answer: Answer, calls: list[Json]) -> list[bytes]:
    events = [chunk(role="assistant", content=None)]
    for name, text in (("reasoning_content", answer.reasoning), ("content", answer.text)):
        events += [chunk(**{name: word}) for word in re.findall(r"\S+\s*|\s+", text)]
    for index, call in enumerate(calls):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        events.append(chunk(tool_calls=[{**call, "index": index, "function": {"name": name, "arguments": ""}}]))
        for half in (arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": half}}]))
    return events


def _objection(body: Json) -> str | None:
    """Why the vendor would refuse this request."""
    if not body.get("model") or not body.get("messages"):
        return "'model' and 'messages' are required."
    if body.get("tools") == [] or ("stream_options" in body and not body.get("stream")):
        return "'tools' may not be empty, and 'stream_options' needs 'stream'."
    functions = [tool["function"] for tool in body.get("tools", [])]
    waiting: list[str] = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting or not isinstance(message.get("content"), str):
                return "A tool message must answer, in text, a call of the assistant message before it."
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        calls = message.get("tool_calls", [])
        if not calls and message.get("content") is None:
            return "A message needs 'content' or 'tool_calls'."
        waiting = [call["id"] for call in calls]
        if len(set(waiting)) < len(waiting) or not all(0 < len(id) <= 40 for id in waiting):
            return "Call ids must be distinct, and of 1 to 40 characters."
        if not all(_is_json_object(call["function"]["arguments"]) for call in calls):
            return "Invalid tool call arguments."
        functions += [call["function"] for call in calls]
    if waiting:
        return f"These calls have no tool message: {', '.join(waiting)}."
    if not all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", function["name"]) for function in functions):
        return "A function's name must be 1 to 64 letters, digits, underscores or dashes."
    return None


def _is_json_object(text: object) -> bool:
    with suppress(TypeError, ValueError):
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
        return isinstance(value, dict)
    return False
