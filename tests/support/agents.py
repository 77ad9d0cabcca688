"""Small pieces that agent tests share."""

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
