import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from enactor import Agent, BadInput, Refused, Scripted, call, tool
from enactor.contextual.base import Contextual, prompt
from enactor.contextual.turns import Unanswered
from enactor.drivers.models.model import ModelError
from tests.support.agents import Shop, results
from tests.support.staging import die


class Place(BaseModel):
    country: str


class Guide(Contextual):
    """You are a travel guide."""

    @prompt
    def tell(self, fact: str) -> str:
        """{fact}"""

    @prompt
    async def chat(self, text: str):
        """{text}"""

    @prompt
    def note(self, fact: str) -> None:
        """Remember: {fact}"""

    @prompt
    def locate(self) -> "Place":
        """Where am I?"""

    @prompt
    def count(self) -> list[int]:
        """Count to two."""


def said(dialog):
    return [message.text for message in dialog if message.role != "tool" and message.text]


def echo(dialog):
    return f"re: {dialog[-1].text}"


def test_told_where_the_user_is_and_then_asked_it_sends_both_turns():
    guide = Guide(model := Scripted(["Noted.", '{"country": "France"}']))

    assert (guide.tell("I am in France"), guide.locate()) == ("Noted.", Place(country="France"))
    plain, typed = model.requests
    assert said(typed.dialog) == ["I am in France", "Noted.", "Where am I?"]
    assert (plain.system, plain.output_schema) == ("You are a travel guide.", None)
    assert "country" in typed.output_schema["properties"]


def test_any_type_can_be_returned_even_in_a_store_in_memory():
    guide = Guide(Scripted(['{"value": [1, 2]}', "Noted."]), db=":memory:")
    assert (guide.count(), guide.note("this"), len(guide.dialog)) == ([1, 2], None, 4)


def test_instances_share_a_dialog_only_by_id():
    Guide(Scripted(echo), id="ann").tell("one")
    stranger, restarted = Guide(Scripted(echo)), Guide(Scripted(echo), id="ann")
    assert (stranger.dialog, stranger.enactment) == ([], None)

    stranger.tell("other")
    restarted.tell("two")
    assert said(restarted.dialog) == ["one", "re: one", "two", "re: two"]


def test_the_system_prompt_is_inherited_but_never_from_contextual_itself():
    class Heir(Guide):
        pass

    class Bare(Contextual):
        tell = Guide.tell

    model = Scripted(echo)
    Heir(model).tell("Hi")
    Bare(model).tell("Hi")
    assert [request.system for request in model.requests] == ["You are a travel guide.", None]


def test_a_placeholder_that_names_no_argument_is_an_error_when_the_class_is_defined():
    with pytest.raises(BadInput, match=r"Lost.go has \{town\}, but its arguments are self, city"):

        class Lost(Contextual):
            @prompt
            def go(self, city: str) -> str:
                """Go to {town}."""


def test_invalid_output_goes_back_to_the_model():
    guide = Guide(model := Scripted(['{"city": "Paris"}', '{"country": "France"}']))
    assert guide.locate() == Place(country="France")
    assert "country: Field required" in model.requests[-1].dialog[-1].text


def test_invalid_output_is_given_up_on_and_the_instance_stays_usable():
    guide = Guide(Scripted(["No."] * 4 + ["Hello."]))
    with pytest.raises(Unanswered, match="no valid answer in 4 tries") as raised:
        guide.locate()
    assert (raised.value.status, guide.tell("Hi")) == ("failed", "Hello.")


def test_a_failed_call_that_is_repeated_is_carried_on():
    guide = Guide(Scripted(["Hello.", ModelError("billing", "Out of credit."), "Goodbye."]))
    guide.tell("Hi")
    with pytest.raises(Unanswered, match="Out of credit"):
        guide.tell("Bye")
    assert guide.tell("Bye") == "Goodbye."
    assert said(guide.dialog) == ["Hi", "Hello.", "Bye", "Goodbye."]


def test_an_answered_call_that_is_repeated_is_asked_again():
    guide = Guide(Scripted(["One.", "Two."]))
    assert [guide.tell("Next"), guide.tell("Next")] == ["One.", "Two."]


def test_threads_take_turns_and_each_gets_its_own_answer():
    guide, texts = Guide(Scripted(echo)), [str(number) for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(guide.tell, texts)) == [f"re: {text}" for text in texts]
    assert len(guide.dialog) == 16


async def test_async_calls_are_answered_in_the_order_made():
    guide = Guide(Scripted(echo))
    assert await asyncio.gather(*map(guide.chat, "abc")) == ["re: a", "re: b", "re: c"]
    assert said(guide.dialog)[::2] == ["a", "b", "c"]


async def test_a_turn_under_way_is_safe_from_another_instance_and_can_be_cancelled():
    asked = asyncio.Event()

    async def stall(dialog):
        if dialog[-1].text == "slow":
            asked.set()
            await asyncio.Event().wait()
        return echo(dialog)

    guide = Guide(Scripted(stall), id="ann")
    slow = asyncio.create_task(guide.chat("slow"))
    await asked.wait()
    with pytest.raises(Refused, match="someone else's turn"):
        await Guide(Scripted(echo), id="ann").chat("rival")

    slow.cancel()
    assert await guide.chat("next") == "re: next"


def test_an_interrupted_turn_is_not_taken_for_an_answer():
    def interrupt(dialog):
        guide.enactment.interrupt()
        return "Too late."

    guide = Guide(Scripted(interrupt))
    with pytest.raises(Unanswered, match="interrupted"):
        guide.tell("Hi")


def refunding(dialog):
    return call("refund", order="17", cents=500) if dialog[-1].text == "Refund" else "Done."


def test_a_risky_call_raises_until_it_is_approved():
    guide = Guide(Scripted(refunding), tools=(shop := Shop()).tools)
    for _ in range(2):
        with pytest.raises(Unanswered, match=r"approval: refund.*call again") as raised:
            guide.tell("Refund")
    assert shop.refunds == []

    raised.value.waiting[0].approve()
    assert (guide.tell("Refund"), said(guide.dialog), shop.refunds) == ("Done.", ["Refund", "Done."], [("17", 500)])


def test_a_different_call_drops_a_call_that_waits_for_approval():
    guide = Guide(Scripted(refunding), tools=(shop := Shop()).tools)
    with pytest.raises(Unanswered):
        guide.tell("Refund")
    assert (guide.tell("Never mind"), guide.enactment.waiting, shop.refunds) == ("Done.", [], [])


@pytest.mark.parametrize(("second", "asked"), [("Refund", ["Hi", "Refund"]), ("Other", ["Hi", "Refund", "Other"])])
def test_a_turn_that_was_sent_and_never_begun_is_carried_on_or_dropped(second, asked):
    guide = Guide(Scripted(refunding), tools=[tool(Shop().refund, risky=second == "Other")])
    guide.tell("Hi")
    guide.enactment.send("Refund")

    assert guide.tell(second) == "Done."
    assert [message.text for message in guide.dialog if message.role == "user"] == asked


def test_an_agent_called_from_a_tool_keeps_its_messages_out_of_the_callers_dialog():
    inner = Guide(Scripted(["Secret musings.", '{"country": "France"}']))

    def whereabouts() -> str:
        """Find the user."""
        inner.tell("Secret question")
        return inner.locate().country

    outer = Guide(Scripted([call("whereabouts"), "In France."]), tools=[whereabouts])
    assert outer.tell("Where?") == "In France."
    assert (said(outer.dialog), results(outer)[0].text) == (["Where?", "In France."], "France")
    assert len(inner.dialog) == 4


def test_an_agent_called_from_its_own_tool_is_refused_and_does_not_hang():
    def recur() -> str:
        """Ask oneself."""
        return guide.tell("Again")

    guide = Guide(Scripted([call("recur"), "Done."]), tools=[recur])
    assert guide.tell("Go") == "Done."
    assert "inside its own turn" in results(guide)[0].text


def test_an_async_tool_awaits_async_methods_and_is_told_not_to_block():
    inner = Guide(Scripted(echo))

    async def ask(blocking: bool) -> str:
        """Ask the guide."""
        return inner.tell("Hi") if blocking else await inner.chat("Hi")

    run = Agent(Scripted([[call("ask", blocking=False), call("ask", blocking=True)], "Done."]), tools=[ask]).run("Go")
    awaited, blocked = results(run)
    assert awaited.text == "re: Hi"
    assert "Make it async" in blocked.text


def paying(dialog):
    return call("pay") if dialog[-1].text == "Pay" else "Done."


def crash(idempotent):
    """Run in a process of its own, which dies inside the tool."""
    pay = tool(die, name="pay", description="Pay.", idempotent=idempotent)
    Guide(Scripted(paying), id="ann", tools=[pay]).tell("Pay")


def after_a_crash(processes, *, idempotent):
    processes.run_to_death(crash, idempotent)
    pay = tool(lambda: "Paid.", name="pay", description="Pay.", idempotent=idempotent)
    return Guide(Scripted(paying), id="ann", tools=[pay])


def test_a_call_repeated_after_a_crash_carries_its_turn_on(processes):
    guide = after_a_crash(processes, idempotent=True)
    assert (guide.tell("Pay"), said(guide.dialog), results(guide)[0].text) == ("Done.", ["Pay", "Done."], "Paid.")


def test_a_different_call_after_a_crash_winds_the_old_turn_up(processes):
    guide = after_a_crash(processes, idempotent=True)
    assert (guide.tell("Other"), said(guide.dialog)) == ("Done.", ["Pay", "Other", "Done."])
    assert len(results(guide)) == 1


def test_a_different_call_does_not_bury_work_in_doubt(processes):
    guide = after_a_crash(processes, idempotent=False)
    with pytest.raises(Unanswered, match="in_doubt") as raised:
        guide.tell("Other")

    raised.value.waiting[0].resolve(result="Paid after all.")
    assert (guide.tell("Other"), results(guide)[0].text) == ("Done.", "Paid after all.")
