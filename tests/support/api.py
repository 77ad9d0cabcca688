"""What the tests of the JSON API share."""

import json

from enactor import Agent, Scripted, call
from enactor.storage import database
from enactor.web import server
from tests.support.agents import Shop

TOKEN = "a-test-token"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


def refunder(shop=None):
    def reply(dialog):
        return "Done." if dialog[-1].results else call("refund", order="17", cents=5)

    return Agent(Scripted(reply), tools=(shop or Shop()).tools)


def hurry():
    """Shorten a forked server's waits for a locked store. A fresh interpreter starts with the real ones."""
    database.QUIET_SECONDS = server.GRACE_SECONDS = 0.1


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response):
    assert response.json()["error"]
    return response.status_code, response.json()["field"]


def messages(response):
    """Server-sent events, each as a dict of its fields. A comment's field is the empty string."""
    message = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if line:
            message[name] = json.loads(value) if name == "data" else value
        elif message:
            yield message
            message = {}
