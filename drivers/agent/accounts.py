"""Charging sub-agents' spending to the budgets of their ancestors.

A finished sub-agent is counted in its parent's marking. Running ones are in their parent's process and share a tree
of accounts, which is rebuilt from their markings whenever the parent starts or resumes them.
"""

from dataclasses import dataclass, field

from enactor.drivers.agent.budget import Budget, Remaining
from enactor.engine.clock import now_ms
from enactor.engine.errors import Pause
from enactor.engine.log.reading import Log
from enactor.nets.agent.calls import Ready, Settled
from enactor.nets.agent.messages import Spent


@dataclass(eq=False)
class Account:
    """What one run's current prompt has cost."""

    own: Ready = field(default_factory=Ready)
    """Includes the children that have finished."""
    round: str | None = None
    """The id of the token for the calls that started the children."""
    children: dict[str, "Account"] = field(default_factory=dict)

    @classmethod
    def read(cls, log: Log) -> "Account":
        state, account = log.state(), cls()
        results = []
        for token_id, token in state.tokens.items() if "agent" in state.settings else ():
            if token.place == "tool_result":
                results.append(Settled.model_validate(log.values.get(token.ref)))
            elif token.place == "ready":
                account.own = Ready.model_validate(log.values.get(token.ref))
            elif token.place in ("round", "proposed_call"):
                account.own, account.round = Ready.model_validate(log.values.get(token.ref)["then"]), token_id
        account.own = account.own.including(results)
        for child in filter(None, (work.child for work in state.work.values())):
            account.children[child] = cls.read(Log(log.store, child))
        return account

    @property
    def total(self) -> Spent:
        totals: list[Ready | Spent] = [self.own, *(each.total for each in self.children.values())]
        return Spent(steps=sum(each.steps for each in totals), tokens=sum(each.tokens for each in totals))

    def remaining(self, budget: Budget) -> Remaining:
        """What a sub-agent of this run may still spend. Raises Pause if the budget is spent."""
        seconds = (now_ms() - (self.own.prompted_ms or now_ms())) / 1000
        try:
            return budget.remaining(self.total, seconds)
        except Pause as pause:
            raise Pause(pause.limit, f"A sub-agent counts against its parent's budget. {pause}") from None
