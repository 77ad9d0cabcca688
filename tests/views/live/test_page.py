"""The console's page and private routes, and rules that hold for all of the front end."""

import re

import httpx
import pytest

from enactor import connect
from enactor.views.live.assets import assets
from enactor.web import asgi_app
from tests.support.samples.scenes import claim

TOKEN = {"Authorization": "Bearer sesame"}


@pytest.fixture
async def client():
    claim(db := connect(":memory:"))
    transport = httpx.ASGITransport(asgi_app(db, token="sesame"))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        yield client


async def test_the_page_and_all_that_it_names_are_served_under_a_strict_policy(client):
    page = await client.get("/")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    names = re.findall(r'"static/([\w.]+)"', page.text) + re.findall(r'from "\./([\w.]+)"', "".join(assets().values()))
    assert len(set(names)) > 20
    assert {(await client.get(f"/static/{name}")).status_code for name in set(names)} == {200}
    assert (await client.get("/static/diagram.py")).status_code == 404


async def test_the_views_data_needs_the_token_and_is_not_in_the_schema(client):
    assert (await client.get("/api/view/update?id=claim-1")).status_code == 401
    assert (await client.get("/api/view/update?id=claim-1", headers=TOKEN)).json()["counts"] == {"filed": 1}
    assert (await client.get("/api/view/update?id=claim-2", headers=TOKEN)).status_code == 404
    assert (await client.get("/api/view/update?id=claim-1&at=x", headers=TOKEN)).status_code == 422
    assert "/view/" not in (await client.get("/openapi.json")).text


def test_the_front_end_makes_no_markup_from_strings_and_names_no_other_site():
    for name, text in assets().items():
        assert not re.search(r"innerHTML|outerHTML|insertAdjacentHTML|eval\(|https?://(?!www\.w3\.org/)", text), name
