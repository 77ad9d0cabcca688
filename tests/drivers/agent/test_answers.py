import pytest
from pydantic import BaseModel

from enactor import Agent, Scripted, call
from enactor.drivers.agent.answers import AnswerType


class Quote(BaseModel):
    price: int
    note: str = ""


DRAFT, FINAL = '{"price": 1}', '{"price": 2}'


def fenced(text):
    return f"```json\n{text}\n```"


def answered(reply):
    script = Scripted([reply, '{"price": 3}'])
    return Agent(script, output=Quote).run("Price it").answer.price, len(script.requests)


@pytest.mark.parametrize(
    "reply",
    [
        fenced(FINAL),
        f"Here it is:\n{fenced(FINAL)}\n",
        f"<think>Maybe {DRAFT}</think>{FINAL}",
        f"<think>Maybe {fenced(DRAFT)}</think>\n{fenced(FINAL)}",
        f"Maybe {fenced(DRAFT)}\n</think>\n{FINAL}",
        f"[THINK]{fenced(DRAFT)}[/THINK]{FINAL}",
        '{"price": 2, "note": "</think> and ```"}',
        fenced('{"price": 2, "note": "```sh\\nls\\n```"}'),
    ],
)
def test_a_reply_with_one_final_object_is_taken(reply):
    assert answered(reply) == (2, 1)


@pytest.mark.parametrize(
    "reply",
    [
        f"First {fenced(DRAFT)} and then {fenced(FINAL)}",
        f"First {fenced(DRAFT)} and then {FINAL}",
        f"Take {FINAL}, and not {fenced(DRAFT)}",
        f'First {fenced(DRAFT)} and then {{"pri',
        f"{fenced(DRAFT)} No, make that two.",
        f"<think>Maybe {fenced(DRAFT)}",
        f"◁think▷Maybe {fenced(DRAFT)}",
        f"<seed:think>Maybe {fenced(DRAFT)}",
        f"<scratchpad>Maybe {fenced(DRAFT)}",
        f"<think>Maybe {fenced(DRAFT)}</think>",
        f"<think>Maybe {fenced(DRAFT)}</think>It is two.",
        f"{DRAFT}\n{FINAL}",
    ],
)
def test_a_reply_that_may_hold_a_draft_goes_back_to_the_model(reply):
    assert answered(reply) == (3, 2)


def test_an_answer_on_record_is_read_if_it_holds_one_object():
    read = AnswerType(Quote).read
    assert read(f"Here:\n{fenced(FINAL)}\nAnything else?") == Quote(price=2)
    assert read(f"<think>{fenced(DRAFT)}</think>{FINAL}") == Quote(price=2)
    assert read(f"First {fenced(DRAFT)} and then {fenced(FINAL)}") is None


def test_a_parent_is_not_given_its_childs_draft():
    child = Agent(Scripted([f"<think>{fenced(DRAFT)}</think>{FINAL}"]), output=Quote).as_tool("price", "Prices.")
    parent = Agent(Scripted([call("price", task="Go"), "Done."]), tools=[child]).run("Go")
    assert Quote.model_validate_json(parent.dialog[2].results[0].text).price == 2
