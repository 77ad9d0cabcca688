"""A support agent. A large refund waits for a person, and lapses if nobody has decided in two days.

python examples/support_agent.py     # stops at the refund
enactor inbox                        # shows the commands that approve and deny it
python examples/support_agent.py     # carries on; so would: enactor worker --app examples/support_agent.py:agent
"""

from collections.abc import Sequence
from datetime import timedelta

from enactor import Agent, Call, Message, Scripted, ToolError, call, tool

PRICES = {"17": 12_000}


@tool(read_only=True)
def find_price(order: str) -> int:
    """Give what an order cost, in cents."""
    if order not in PRICES:
        raise ToolError(f"There is no order {order}.")
    return PRICES[order]


@tool(risky=lambda cents: cents > 5_000)
def refund(order: str, cents: int) -> str:
    """Pay an order back."""
    print(f"bank: paid back {cents} cents on order {order}")
    return "Paid."


def script(dialog: Sequence[Message]) -> str | Call:
    results = [result for message in dialog for result in message.results]
    if not results:
        return call("find_price", order="17")
    if results[-1].is_error:
        return f"I could not refund you. {results[-1].text}"
    if len(results) == 1:
        return call("refund", order="17", cents=int(results[0].text))
    return "Your money is on its way."


model = Scripted(script)  # For a real one: model = "ollama:llama3.1"

agent = Agent(
    model,
    name="support",
    system="You help a shop's customers. Refund the full price of an order that arrived broken.",
    tools=[find_price, refund],
    approval_deadline=timedelta(days=2),
)

if __name__ == "__main__":
    run = agent.run("Order 17 arrived broken.", id="ticket-17")
    for waiting in run.waiting:
        print(f"To let this go ahead: enactor approve {waiting.workitem}")
    print(f"{run.status}: {run.answer or run.reason or run.waiting}")
