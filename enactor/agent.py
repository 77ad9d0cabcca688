"""The front door for agents."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any, get_args

from enactor.database import Db
from enactor.drivers.models import registry
from enactor.drivers.models.driver import ModelDriver
from enactor.drivers.models.model import Model
from enactor.drivers.tools.driver import Toolbox
from enactor.drivers.tools.tool import Tool, tool
from enactor.engine import drawing
from enactor.engine.driver import Program, Start
from enactor.engine.errors import BadInput
from enactor.engine.seq import Seq
from enactor.engine.structure import structure_of
from enactor.nets.agents import NetName, agent_net
from enactor.nets.gate import DEADLINE, Verdict
from enactor.nets.loop import MODEL, TOOLS
from enactor.run import Prompt, Run, user_message
from enactor.runnable import Runnable, checked_labels

MAX_STEPS = 40


class Agent(Runnable):
    """A model with tools, run durably.

    Args:
        model: `PROVIDER:NAME`, or a model object. By default AGENT_MODEL, on Ollama.
        tools: Made with `@tool`. A plain function counts as a tool that is neither risky nor retry-safe.
        system: The system prompt.
        net: `gate` holds each risky call for approval. `react` has no gate.
        conversation: An answer ends only the turn, and `run.send` starts the next.
        allow_risky: Let a net without a gate run risky tools. The waiver is recorded.
        approval_deadline: How long an approval waits, if not for ever.
        on_deadline: What then happens to the call.
        max_steps: The run pauses after so many model steps on one prompt.
        retries: Further attempts after a model's passing fault, such as a 429.
        deps: Handed to tools as `context.deps`, and never stored.
        db: The store; see `connect`.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        system: str | None = None,
        net: NetName = "gate",
        conversation: bool = False,
        allow_risky: bool = False,
        approval_deadline: timedelta | None = None,
        on_deadline: Verdict = "deny",
        max_steps: int = MAX_STEPS,
        retries: int = 3,
        deps: Any = None,
        db: Db = None,
    ) -> None:
        super().__init__(db)
        _require(net in get_args(NetName), f"net is one of {', '.join(get_args(NetName))}, not {net!r}")
        _require(on_deadline in get_args(Verdict), f"on_deadline is 'approve' or 'deny', not {on_deadline!r}")
        _require(isinstance(max_steps, int) and max_steps > 0, f"max_steps must be 1 or more, not {max_steps!r}")
        _require(isinstance(approval_deadline, timedelta | None), "approval_deadline must be a timedelta")
        _require(net == "gate" or approval_deadline is None, "approval_deadline needs a gate")
        _require(net != "gate" or not allow_risky, "allow_risky is for net='react': a gate always asks")
        self.model = registry.model(model) if model is None or isinstance(model, str) else model
        self._toolbox = Toolbox(
            (each if isinstance(each, Tool) else tool(each) for each in tools), deps=deps, allow_risky=allow_risky
        )
        risky = [name for name, each in self._toolbox.tools.items() if each.may_be_risky]
        _require(
            net != "react" or allow_risky or not risky,
            f"net 'react' has no gate for {', '.join(risky)}. Use net='gate', or waive it with allow_risky=True",
        )
        lapse = None if approval_deadline is None else on_deadline
        self._constants = {} if approval_deadline is None else {DEADLINE: approval_deadline.total_seconds()}
        thinker = ModelDriver(self.model, self._toolbox, system=system, max_steps=max_steps, retries=retries)
        self._settings: dict[str, Any] = {
            "agent": {"net": net, "conversation": conversation, "allow_risky": allow_risky, "max_steps": max_steps},
            "models": [self.model.settings()],
            "system": system,
            "tools": [asdict(spec) for spec in self._toolbox.specs],
        }
        self._program = Program(
            agent_net(net, conversation=conversation, on_deadline=lapse),
            {MODEL: thinker, TOOLS: self._toolbox},
            self._settings,
        )

    def run(
        self, prompt: Prompt, *, id: str | None = None, labels: Mapping[str, str] | None = None, stay: bool = False
    ) -> Run:
        """Start a run and `wait` for it: until it has answered, or needs a person.

        An id that exists is carried on if its prompt was the same, and is an error if not.
        """
        return self._new(id, self._program, None)._wait(self._start(prompt, labels), None, stay)

    async def run_async(
        self, prompt: Prompt, *, id: str | None = None, labels: Mapping[str, str] | None = None, stay: bool = False
    ) -> Run:
        """`run`, on the caller's event loop."""
        return await self._new(id, self._program, None)._wait_async(self._start(prompt, labels), stay)

    def start(
        self, prompt: Prompt, *, id: str | None = None, labels: Mapping[str, str] | None = None, stay: bool = False
    ) -> Run:
        """`run` in the background: this returns as soon as the run is committed."""
        return self._new(id, self._program, None)._begin(self._start(prompt, labels), stay)

    def get(self, id: str) -> Run:
        """An existing run, with this agent at hand. Nothing runs until it is waited for."""
        return self._existing(id, self._program, None)

    def resume(self, id: str, *, stay: bool = False) -> Run:
        return self.get(id).wait(stay=stay)

    def mermaid(self) -> str:
        return drawing.mermaid(structure_of(self._program.net).data)

    def dot(self) -> str:
        return drawing.dot(structure_of(self._program.net).data)

    def _start(self, prompt: Prompt, labels: Mapping[str, str] | None) -> Start:
        dialog = self._program.net.places["dialog"](Seq([user_message(prompt)]))
        return Start(dialog, self._constants, checked_labels(labels))


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise BadInput(f"Agent: {problem}.")
