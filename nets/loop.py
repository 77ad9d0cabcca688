"""The ReAct loop: think, run the calls, merge their results, and think again.

Exactly one of `ready`, `round` and `answer` is marked at any time, and `dialog` always holds one token.
"""

from dataclasses import dataclass

from enactor.engine.arcs import free, many, take
from enactor.engine.net import Fragment
from enactor.engine.places import Place, Tokens
from enactor.engine.seq import Seq
from enactor.nets.calls import Pending, Ready, Risky, Round, Safe, Settled, settle
from enactor.nets.messages import Message, Output

MODEL, TOOLS, USER = "model", "tools", "user"


@dataclass(frozen=True)
class Loop:
    """The places that an agent's fragments share."""

    ready: Place[Ready]
    dialog: Place[Seq[Message]]
    round: Place[Round]
    pending_call: Place[Safe | Risky]
    tool_result: Place[Settled]
    answer: Place[Message]

    @classmethod
    def within(cls, net: Fragment) -> "Loop":
        return cls(
            ready=net.place("ready", Ready, initial=[Ready()]),
            dialog=net.place("dialog", Seq[Message], initial=[Seq()]),
            round=net.place("round", Round),
            pending_call=net.place("pending_call", Pending),
            tool_result=net.place("tool_result", Settled),
            answer=net.place("answer", Message),
        )


def thinking(net: Fragment, loop: Loop) -> None:
    """The model either calls tools or answers. Its driver, never the model, says which calls are `risky`."""

    @net.transition(puts=[loop.dialog, loop.round, many(loop.pending_call, at_least=1)], role=MODEL)
    def think_tool(
        ready: Ready = take(loop.ready),
        dialog: Seq[Message] = take(loop.dialog),
        reply: Message = free(),
        risky: tuple[int, ...] = free(),
    ) -> Tokens:
        calls = [(Risky if index in risky else Safe)(index=index, call=call) for index, call in enumerate(reply.calls)]
        this_round = Round(calls=len(calls), then=_after(ready, reply))
        return loop.dialog(dialog.append(reply)) + loop.round(this_round) + loop.pending_call(*calls)

    @net.transition(puts=[loop.dialog, loop.answer], role=MODEL)
    def think_answer(
        ready: Ready = take(loop.ready), dialog: Seq[Message] = take(loop.dialog), answer: Message = free()
    ) -> Tokens:
        if answer.calls:
            raise ValueError("an answer cannot hold calls, since they would get no result")
        return loop.dialog(dialog.append(answer)) + loop.answer(answer)

    @net.transition(puts=[loop.dialog, loop.ready])
    def merge_result(
        this_round: Round = take(loop.round),
        settled: tuple[Settled, ...] = take(loop.tool_result, count=lambda this_round: this_round.calls),
        dialog: Seq[Message] = take(loop.dialog),
    ) -> Tokens:
        results = tuple(each.result for each in sorted(settled, key=lambda each: each.index))
        return loop.dialog(dialog.append(Message(role="tool", parts=results))) + loop.ready(this_round.then)


def acting(net: Fragment, loop: Loop) -> None:
    """Every call goes straight to the tools."""

    @net.transition(puts=[loop.tool_result], role=TOOLS)
    def run_tool(pending: Safe | Risky = take(loop.pending_call), result: str | Output = free()) -> Tokens:
        return loop.tool_result(settle(pending, result))


def conversing(net: Fragment, loop: Loop) -> None:
    """An answer ends only the turn. A message starts the next."""

    @net.transition(puts=[loop.dialog, loop.ready], role=USER, standing=True)
    def send_message(
        answer: Message = take(loop.answer), dialog: Seq[Message] = take(loop.dialog), message: Message = free()
    ) -> Tokens:
        return loop.dialog(dialog.append(message)) + loop.ready(Ready())


def _after(ready: Ready, reply: Message) -> Ready:
    spent = reply.usage.input_tokens + reply.usage.output_tokens if reply.usage else 0
    return Ready(steps=ready.steps + 1, tokens=ready.tokens + spent)
