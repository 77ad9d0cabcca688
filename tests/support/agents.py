"""Small pieces that agent tests share."""

import asyncio
import threading

from enactor import tool


def firings(run):
    return [entry.transition for entry in run.history() if entry.kind == "fired"]


def results(run):
    """Every tool result in the dialog, in order."""
    return [result for message in run.dialog for result in message.results]


class Shop:
    """A safe tool and a risky one, which remember what they did."""

    def __init__(self):
        self.refunds = []

    @property
    def tools(self):
        return [self.find_order, self.refund]

    @tool(read_only=True)
    def find_order(self, order: str) -> str:
        """Look an order up."""
        return f"order {order} cost 500 cents"

    @tool(risky=True)
    def refund(self, order: str, cents: int) -> str:
        """Pay an order back."""
        self.refunds.append((order, cents))
        return f"refunded {cents} on {order}"


def said(dialog):
    """The user's messages, in order."""
    return [message.text for message in dialog if message.role == "user"]


class Gatepost:
    """Holds a scripted model or an async tool until the test lets it go on."""

    def __init__(self):
        self.reached, self.opened, self.cancelled = threading.Event(), threading.Event(), threading.Event()

    async def hold(self):
        self.reached.set()
        try:
            while not self.opened.is_set():
                await asyncio.sleep(0.002)
        except asyncio.CancelledError:
            self.cancelled.set()
            raise

    def await_arrival(self):
        assert self.reached.wait(30)
