"""HTTP exchanges with a model's server, in any protocol."""

import asyncio
import json
import socket
import ssl
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import httpx

from enactor.drivers.http.credentials import basic_token
from enactor.drivers.models.http.clients import borrow_client, is_loopback
from enactor.drivers.models.http.faults import NotFound, Rejected, obey_retry_headers
from enactor.drivers.models.http.reading import Reader
from enactor.drivers.models.http.refusals import response_error
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.sse import Event, EventParser
from enactor.drivers.models.http.wire import Wire
from enactor.drivers.models.model import Delta, ModelError, Request
from enactor.engine.errors import describe
from enactor.nets.agent.messages import Message

MAX_REPLY_BYTES = 128 * 2**20
MAX_EVENT_BYTES = 4 * 2**20
MAX_SHORT_BYTES = 2**16
FETCH_SECONDS = 2
LINGER_SECONDS = 0.25
"""How long a response may take to close after its last event. Only a closed one frees its connection."""


async def exchange(
    wire: Wire, settings: Settings, key: str | None, request: Request, preview: Callable[[Delta], None]
) -> Message:
    """Post the request and read the reply. However this ends, no response is left open.

    The timeout runs from one event to the next, so a slow model may take as long as it keeps writing.
    Keep-alive comments are not events. Errors may quote secrets: the caller hides them.
    """
    reader, patience = wire.reader(request), settings.timeout_seconds
    body = json.dumps(wire.body(request), ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    url, headers = _addressed(wire.url(), {"Content-Type": "application/json", **wire.headers(key)}, settings)
    try:
        async with (
            borrow_client(url) as client,
            asyncio.timeout(patience) as deadline,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            if not response.is_success:
                refusal = response_error(response.status_code, await _short_body(response))
                raise obey_retry_headers(refusal, response.headers, datetime.now(UTC))
            await _read_events(response, reader, preview, request.report, deadline, patience)
    except (httpx.RequestError, ssl.SSLError, TimeoutError) as error:
        if not reader.complete:
            raise _transport_error(error, settings) from None
    return reader.message()


async def fetch(address: str, wire: Wire, settings: Settings, key: str | None, post: object = None) -> str:
    """Get a short document, without waiting long, or `post` JSON for one. Raises NotFound if no retry would help."""
    url, headers = _addressed(address, wire.headers(key), settings)
    try:
        async with (
            borrow_client(url) as client,
            asyncio.timeout(settings.timeout_seconds if post else FETCH_SECONDS),
            client.stream("POST" if post else "GET", url, headers=headers, json=post) as response,
        ):
            body = await _short_body(response)
    except (httpx.RequestError, ssl.SSLError, TimeoutError) as error:
        raise _transport_error(error, settings) from None
    if response.is_success:
        return body
    refusal = response_error(response.status_code, body)
    raise refusal if refusal.retryable and response.status_code != 501 else NotFound(str(refusal))


def _addressed(address: str, ours: dict[str, str], settings: Settings) -> tuple[httpx.URL, httpx.Headers]:
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL as error:
        raise Rejected(f"the base URL is unusable ({error})") from None
    headers = httpx.Headers(ours)
    if token := basic_token(settings.base_url):  # Moved out of the URL, which httpx logs.
        headers["Authorization"] = f"Basic {token}"
        url = url.copy_with(userinfo=b"")
    headers.update(settings.headers)
    return url, headers


async def _read_events(
    response: httpx.Response,
    reader: Reader,
    preview: Callable[[Delta], None],
    report: Callable[[float], None],
    deadline: asyncio.Timeout,
    patience: float,
) -> None:
    def deliver(events: Sequence[Event]) -> None:
        for event in events:
            for delta in reader.read(event):
                preview(delta)

    parser, loop, size = EventParser(), asyncio.get_running_loop(), 0
    report(0)
    async for chunk in response.aiter_bytes():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES or parser.held_bytes > MAX_EVENT_BYTES:
            limits = f"{MAX_REPLY_BYTES >> 20} MiB, or {MAX_EVENT_BYTES >> 20} MiB in one event"
            raise ModelError("broken", f"the reply ran past {limits}. Set max_output_tokens", blames="length")
        if not reader.ended and (events := parser.feed(chunk)):
            before = reader.tokens
            deliver(events)
            if not reader.ended:  # A whole reply has been paid for, so it is kept.
                report(reader.tokens - before)
            if not deadline.expired():
                deadline.reschedule(loop.time() + (LINGER_SECONDS if reader.ended else patience))
    deliver(parser.close())


async def _short_body(response: httpx.Response) -> str:
    """As much of the body as arrives, within reason. An error's status stands without it."""
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_SHORT_BYTES:
                break
    except httpx.RequestError:
        pass
    if response.has_redirect_location:
        return f"it redirects to {response.headers['location'].partition('?')[0]}, so correct the base URL"
    return body.decode(errors="replace")


def _transport_error(error: Exception, settings: Settings) -> ModelError:
    if isinstance(error, TimeoutError):
        silence = f"the server sent nothing for {settings.timeout_seconds:g} s"
        return ModelError("server", f"{silence}. If the model is slow, raise timeout_seconds", retryable=True)
    if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return ModelError("broken", f"the connection broke ({describe(error)})", retryable=True, is_outage=True)
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        remedy = "If it comes from a private authority, set SSL_CERT_FILE"
        return Rejected(f"the server's certificate is not trusted ({error}). {remedy}")
    # A local server that nobody has started, or a misspelt host, is a mistake. Waiting would not mend it.
    is_misspelt = f"[Errno {socket.EAI_NONAME}]" in str(error) and not settings.at_vendor
    is_mistake = is_misspelt or is_loopback(httpx.URL(settings.base_url).host)
    return ModelError("unreachable", f"cannot connect ({describe(error)})", retryable=True, is_outage=not is_mistake)
