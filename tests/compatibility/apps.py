"""The code of the runs in the kept store. It stands for a user's program, so it must never be changed to suit."""

import os
from datetime import timedelta

from pydantic import BaseModel

from enactor import Agent, InDoubt, Net, Scripted, call, free, take, tool

SECRET = "hunter2-was-the-password"
POLICY = "Refunds are paid within thirty days, to the card that was charged. Café crème ☕ is not refunded."

effects = []
fault = None
"""Set while the store is written, to have `pay` or `settle` go wrong."""


@tool(read_only=True)
def look_up(order: str) -> dict[str, str]:
    """Find an order."""
    return {"@": order, "policy": POLICY}


@tool(risky=True)
def pay(order: str) -> str:
    """Pay an order back."""
    if fault == "crash":
        os._exit(0)
    if fault == "doubt":
        raise InDoubt("The bank hung up.")
    effects.append(order)
    return "paid"


def scripted(*steps):
    """Goes by the dialog alone, so that it can be taken up at any point."""
    return Scripted(lambda dialog: steps[min(sum(each.role == "assistant" for each in dialog), len(steps) - 1)])


class Verdict(BaseModel):
    refund: bool


def agents(db=None, max_steps=40):
    def agent(*steps, tools=(look_up, pay), **options):
        return Agent(scripted(*steps), tools=tools, db=db, **options)

    paying = call("pay", order="17")
    clerk = agent(call("look_up", order="17"), paying, "Refunded.", name="clerk", system="Be brief.")
    todo = call("todo_append", id="pay", content="Pay order 17 back")
    return {
        "clerk": clerk,
        "hasty": agent(paying, "Decided.", name="hasty", approval_deadline=timedelta(days=1)),
        "lead": agent(call("ask", task="Refund 17"), "Seen to.", name="lead", tools=[clerk.as_tool("ask", "Ask.")]),
        "judge": agent(todo, paying, '{"refund": true}', net="plan", planning=True, output=Verdict),
        "talker": agent("Hello.", "Goodbye.", name="talker", net="react", tools=[], conversation=True),
        "reader": agent(*[call("look_up", order="17")] * 3, "Read.", name="reader", max_steps=max_steps),
    }


class Order(BaseModel):
    number: int
    cents: int
    tags: dict[str, str]


def orders(db=None, version="1"):
    net = Net("orders", version=version, db=db)
    asked, approved = net.place("asked", Order), net.place("approved", Order)
    closed = net.place("closed", str)
    net.constant("currency", str, "EUR")

    @net.transition(puts=[approved], role="manager")
    def approve(order: Order = take(asked)):
        return approved(order)

    @net.transition(puts=[closed], after=timedelta(days=3))
    def expire(order: Order = take(asked)):
        return closed("expired")

    @net.transition(puts=[closed], role="bank")
    def settle(order: Order = take(approved), receipt: str = free()):
        if fault == "bug":
            raise ValueError("A bug, since mended.")
        return closed(receipt)

    return net


def counter(db=None):
    """Long enough for an automatic snapshot."""
    net = Net("counter", db=db)
    count, done = net.place("count", int, initial=[0]), net.place("done", int)

    @net.transition(puts=[count], guard=lambda number: number < 260)
    def add(number: int = take(count)):
        return count(number + 1)

    @net.transition(puts=[done], role="auditor", guard=lambda number: number == 260)
    def sign(number: int = take(count)):
        return done(number)

    return net


def everything(db=None):
    return agents(db) | {"orders": orders(db, version="2"), "counter": counter(db)}
