"""The webfetch tool.

A name can resolve to a public address when it is checked and to a private one a moment later. So each
hop is resolved once, here, and the request goes to the very address that passed. The name travels only
in the Host header and in TLS, where the certificate is checked against it.
"""

import asyncio
import contextlib
import socket
import zlib
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING

from enactor.drivers.http_common import tls
from enactor.drivers.tools.builtin.pages import readable
from enactor.drivers.tools.tool import Tool, ToolError, tool
from enactor.engine.errors import InDoubt, describe
from enactor.engine.runtime.threads import in_thread

if TYPE_CHECKING:
    import httpx

MAX_REDIRECTS = 5
FETCH_SECONDS = 20.0
CONNECT_SECONDS = 6.0
"""For one address, so that a dead one leaves time for the next."""

MAX_BODY_BYTES = 2 * 2**20

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
_INTERNAL = (
    ip_network("192.0.0.0/24"),  # Protocol assignments: older Pythons call most of them global.
    ip_network("168.63.129.16/32"),  # Azure's host agent, which has a public-looking address.
)


def web_tool(*, allow_private_hosts: bool) -> Tool:
    @tool(risky=True)
    async def webfetch(url: str) -> str:
        """Fetch a web page or another text document. HTML is turned into Markdown.

        Args:
            url: A full http or https address.
        """
        import httpx

        progress = _Progress()
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                reply = await _follow(httpx.URL(url.strip()), allow_private_hosts, progress)
        except asyncio.CancelledError as error:
            raise progress.failure(f"The fetch of {url} was stopped.") from error
        except TimeoutError as error:
            raise progress.failure(f"{url} did not arrive within {FETCH_SECONDS:g} seconds.") from error
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError, zlib.error) as error:
            raise progress.failure(f"{url} could not be fetched. {describe(error)}") from error
        return await in_thread(reply.text)

    return webfetch


class _Progress:
    """Even a GET can have an effect, so one that was sent and never answered is in doubt."""

    _unanswered = False

    async def trace(self, event: str, _: object) -> None:
        if event.endswith(("send_request_headers.started", "receive_response_headers.complete")):
            self._unanswered = event.endswith("started")

    def failure(self, problem: str) -> Exception:
        return InDoubt(f"{problem} The request had been sent.") if self._unanswered else ToolError(problem)


@dataclass(frozen=True)
class _Reply:
    url: "httpx.URL"
    response: "httpx.Response"
    body: bytes

    def text(self) -> str:
        response, cut = self.response, len(self.body) > MAX_BODY_BYTES
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        answered = f"{self.url} answered {response.status_code} {response.reason_phrase}."
        try:
            text = readable(self.body, media_type, response.charset_encoding, cut=cut)
        except UnicodeError as error:
            raise ToolError(f"{answered} Its text is not UTF-8, and it declares no encoding that fits.") from error
        if not response.is_success:
            raise ToolError(f"{answered}\n{text:.2000}")
        return f"{text}\n[Cut here: only {MAX_BODY_BYTES // 2**20} MiB are fetched.]" if cut else text


async def _follow(url: "httpx.URL", allow_private_hosts: bool, progress: _Progress) -> _Reply:
    for _ in range(MAX_REDIRECTS + 1):
        reply = await _get(url, await _addresses(url, allow_private_hosts), progress)
        if not reply.response.has_redirect_location:
            return reply
        url = url.join(reply.response.headers["location"])
    raise ToolError(f"Gave up after {MAX_REDIRECTS} redirects. The next was to {url}.")


async def _addresses(url: "httpx.URL", allow_private_hosts: bool) -> list[str]:
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise ToolError(f"{str(url)!r} is not a full http or https address.")
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(address[0]) for *_, address in found))
    for address in addresses:
        if not (allow_private_hosts or is_public(address)):
            raise ToolError(f"Refused {url}: it leads to {address}, which is not a public address.")
    return addresses


def is_public(address: str) -> bool:
    """Not this machine, its network or its cloud. An IPv6 address that carries an IPv4 address is judged by that."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        carried = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if carried is None:
            return ip.is_global and ip in _GLOBAL_UNICAST
        ip = carried
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _INTERNAL)


async def _get(url: "httpx.URL", addresses: list[str], progress: _Progress) -> _Reply:
    import httpx

    # A client for each hop, so that no connection verified for one name serves another. The
    # environment's proxies are not used, since a proxy would resolve the name again.
    client = httpx.AsyncClient(
        verify=tls.context_for(url.scheme),
        trust_env=False,
        timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
        headers={"Host": url.netloc.decode(), "User-Agent": "enactor", "Accept-Encoding": "gzip"},
    )

    async def ask(address: str) -> _Reply:
        pinned, name = url.copy_with(host=address), url.raw_host.decode()
        async with client.stream("GET", pinned, extensions={"sni_hostname": name, "trace": progress.trace}) as response:
            return _Reply(url, response, b"" if response.has_redirect_location else await _body(response))

    async with client:
        for address in addresses[:-1]:
            with contextlib.suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await ask(address)
        return await ask(addresses[-1])


async def _body(response: "httpx.Response") -> bytes:
    """Up to a byte more than the limit. It is inflated here because httpx would inflate without bound."""
    coding = response.headers.get("content-encoding", "").lower()
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if coding in ("gzip", "x-gzip", "deflate") else None
    body = bytearray()
    async for chunk in response.aiter_raw():
        room = MAX_BODY_BYTES + 1 - len(body)
        body += inflater.decompress(chunk, room) if inflater else chunk[:room]
        if len(body) > MAX_BODY_BYTES or (inflater and inflater.eof):
            break
    return bytes(body)
