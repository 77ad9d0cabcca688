"""Every request here goes to a loopback server that the test started."""

import asyncio
import contextlib
import gzip
import shutil
import socket
import ssl
import subprocess

import pytest

from enactor.drivers.tools.builtin import web
from enactor.drivers.tools.builtin.web import is_public
from enactor.drivers.tools.results import CUT_MARK
from enactor.engine.errors import InDoubt


class Site:
    def __init__(self):
        self.pages, self.requests, self.port = {}, [], None

    def page(self, path, body=b"", status="200 OK", **headers):
        """A body of None never arrives."""
        lines = [f"HTTP/1.0 {status}", *(f"{name.replace('_', '-')}: {it}" for name, it in headers.items())]
        self.pages[path] = ("\r\n".join(lines) + "\r\n\r\n").encode(), body
        return f"http://127.0.0.1:{self.port}{path}"

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
            head, body = self.pages[self.requests[-1].split()[1]]
            writer.write(head + (body or b""))
            await (reader.read() if body is None else writer.drain())

    @contextlib.asynccontextmanager
    async def running(self, **options):
        async with await asyncio.start_server(self.serve, "127.0.0.1", 0, **options) as server:
            self.port = server.sockets[0].getsockname()[1]
            yield self


@pytest.fixture
async def site():
    async with Site().running() as site:
        yield site


@pytest.fixture
def trusting(equip):
    return equip(allow_private_hosts=True)


@pytest.fixture
def lookups(monkeypatch):
    """Make every name resolve to loopback, and record those that were asked for."""
    names, resolve = [], socket.getaddrinfo

    def to_loopback(host, *args, **options):
        names.append(host)
        return resolve("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", to_loopback)
    return names


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.64.0.1"),
        *("192.0.0.192", "168.63.129.16", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0"),
        *("fd00::1", "fec0::1", "ff0e::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_internal_address_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_ordinary_address_is_public(address):
    assert is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_however_it_is_spelled(host, site, model):
    assert "not a public address" in await model.fail("webfetch", url=f"http://{host}:{site.port}/")
    assert site.requests == []


async def test_every_hop_is_checked(site, model, monkeypatch):
    verdicts = iter([True, False])
    monkeypatch.setattr(web, "is_public", lambda address: next(verdicts))
    url = site.page("/", status="302 Found", location=site.page("/admin"))
    assert "not a public address" in await model.fail("webfetch", url=url)
    assert len(site.requests) == 1


async def test_name_is_resolved_once_and_no_proxy_is_used(site, trusting, lookups, monkeypatch):
    async with Site().running() as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        site.page("/", b"hello")
        assert await trusting.call("webfetch", url=f"http://shop.test:{site.port}/") == "hello"
    assert (lookups, proxy.requests) == (["shop.test"], [])
    assert f"Host: shop.test:{site.port}\r\n" in site.requests[0]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_certificate_is_checked_against_the_name(tmp_path, trusting, lookups, monkeypatch):
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert"
        " -subj /CN=shop.test -addext subjectAltName=DNS:shop.test"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    async with Site().running(ssl=tls) as site:
        site.page("/", b"hello", content_length=5)
        assert await trusting.call("webfetch", url=f"https://shop.test:{site.port}/") == "hello"
        assert "CERTIFICATE" in await trusting.fail("webfetch", url=f"https://bank.test:{site.port}/")


async def test_five_redirects_are_followed_and_no_more(site, trusting):
    site.page("/0", b"arrived")
    urls = [site.page(f"/{n + 1}", status="301 Moved", location=str(n)) for n in range(6)]
    assert await trusting.call("webfetch", url=urls[4]) == "arrived"
    assert "5 redirects" in await trusting.fail("webfetch", url=urls[5])


async def test_only_http_is_fetched(root, site, trusting):
    local = (root / "notes").as_uri()
    for url in (local, "shop.test", "", site.page("/", status="302 Found", location=local)):
        assert "not a full http" in await trusting.fail("webfetch", url=url)


async def test_html_becomes_readable_text(site, trusting):
    html = (
        "<meta charset=koi8-r><style>p {}</style><script>track()</script>"
        "<h1>Меню</h1><p>Tea &amp; <a href='/cake'>snake_cake</a></p>"
    )
    url = site.page("/", gzip.compress(html.encode("koi8-r")), content_type="text/html", content_encoding="gzip")
    assert await trusting.call("webfetch", url=url) == "# Меню\n\nTea & [snake_cake](/cake)"


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        ('{"a": "<é>"}'.encode(), "application/json", '{"a": "<é>"}'),
        (b"5 \x80", "text/plain; charset=ISO-8859-1", "5 €"),
        ("é".encode(), "text/plain; charset=nonsense", "é"),
        (b"<div>" * 3000 + b"deep", "text/html", "deep"),
        (b"%PDF-1.7", "application/pdf", "[The response is binary (application/pdf), not text.]"),
    ],
    ids=["json", "latin-1", "unknown charset", "unclosed tags", "binary"],
)
async def test_awkward_body_is_read_or_named(body, content_type, text, site, trusting):
    assert await trusting.call("webfetch", url=site.page("/", body, content_type=content_type)) == text


async def test_huge_body_is_cut(site, trusting):
    url = site.page("/", gzip.compress("é".encode() * 2**24), content_encoding="gzip")
    text = await trusting.call("webfetch", url=url)
    assert text.startswith("éé")
    assert text.endswith(CUT_MARK)


async def test_failure_status_is_an_error_with_the_servers_words(site, trusting):
    text = await trusting.fail("webfetch", url=site.page("/", b"Try /v2", status="404 Not Found"))
    assert text.endswith("answered 404 Not Found.\nTry /v2")


async def test_server_that_stalls_is_given_up_on(site, trusting, monkeypatch):
    monkeypatch.setattr(web, "FETCH_SECONDS", 0.3)
    assert "did not arrive" in await trusting.fail("webfetch", url=site.page("/", None))


@pytest.mark.parametrize("hangs_up", [True, False])
async def test_request_that_was_sent_and_not_answered_is_in_doubt(hangs_up, trusting, monkeypatch):
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        if not hangs_up:
            await reader.read()
        writer.close()

    monkeypatch.setattr(web, "FETCH_SECONDS", 1)
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        with pytest.raises(InDoubt, match="had been sent"):
            await trusting.call("webfetch", url=url)
    assert "could not be fetched" in await trusting.fail("webfetch", url=url)


async def test_no_encoding_is_guessed_for_a_page(site, trusting):
    body = "予定表".encode("shift_jis")
    assert "not UTF-8" in await trusting.fail("webfetch", url=site.page("/", body, content_type="text/plain"))
    url = site.page("/", body, content_type="text/plain; charset=Shift_JIS")
    assert await trusting.call("webfetch", url=url) == "予定表"
