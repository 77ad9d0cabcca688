"""Finding one's way about the console."""

from urllib.parse import quote

from playwright.sync_api import expect


def visit(page, address, id):
    page.goto(f"{address}#/enactments/{quote(id, safe='')}")
    expect(page.get_by_role("heading", name=id)).to_be_visible()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def label(page):
    return page.locator(".state")


def dialog(page):
    return page.get_by_role("log", name="Dialog")
