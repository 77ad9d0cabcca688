"""Holding another framework's model requests to the same limits as an agent's: a price under `max_cost`, and the rate.

Only the framework knows which model it will ask, and with fallbacks one step asks several. So the driver gives each
model step an `Admission`, and the framework's adapter names the model to it just before each request.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any

from enactor.drivers.agent.budget import UNKNOWN_COST, Remaining
from enactor.drivers.agent.prices import Prices, no_price
from enactor.drivers.agent.request_limits import wait_for_room
from enactor.engine.errors import DriverError, Pause
from enactor.engine.kernel.driver import Child, Completion
from enactor.engine.log.store import Store
from enactor.nets.model_steps import UNNAMED_MODEL

admission: ContextVar["Admission | None"] = ContextVar("admission", default=None)
"""Set inside a model step."""


class Admission:
    """For one attempt at a model step. Make it on the runtime's event loop."""

    def __init__(self, store: Store, prices: Prices, budgets: Sequence[Remaining]) -> None:
        self._store, self._prices, self._loop = store, prices, asyncio.get_running_loop()
        self._deadline = min((self._loop.time() + each.seconds for each in budgets if each.seconds), default=None)
        self.has_cost_limit = any(each.nano_usd for each in budgets)
        self.model: str | None = None
        """The last one that was admitted."""
        self._refusal: Pause | None = None
        self._is_cancelled = False
        self._waiting: list[asyncio.Task[None]] = []
        """The waits of threads."""

    async def run(self, step: Coroutine[Any, Any, Completion | Child]) -> Completion | Child:
        """Run the step with this as its `admission`. A refusal is raised even if the framework caught it."""
        (variables := copy_context()).run(admission.set, self)
        running = asyncio.create_task(step, context=variables)
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError:  # A step in a thread ignores this, so its wait must be ended for it.
            self._is_cancelled = True
            for each in (*self._waiting, running):
                each.cancel()
        outcome = await running
        if self._refusal:
            raise self._refusal
        return outcome

    def require_price(self, model: str | None) -> None:
        """Raises Pause if there is a `max_cost` and the model has no price, or if the step was refused earlier."""
        if self.has_cost_limit and self._prices.output_rate(name := model or UNNAMED_MODEL) is None:
            self._refusal = self._refusal or Pause(UNKNOWN_COST, no_price(name))
        if self._refusal:
            raise self._refusal

    async def admit(self, model: str | None) -> None:
        """Returns once a request to this model has been counted. Raises Pause if it must not be sent."""
        self.require_price(model)
        self.model = model or UNNAMED_MODEL
        try:
            async with asyncio.timeout_at(self._deadline):
                await wait_for_room(self._store, self.model)
        except TimeoutError:
            problem = f"This prompt reached its max_seconds while it waited for the limit of {self.model}."
            self._refusal = Pause("max_seconds", f"{problem} Resume with a higher max_seconds.")
            raise self._refusal from None

    def admit_sync(self, model: str | None) -> None:
        """The same from a thread. Raises DriverError if the step is cancelled."""
        asyncio.run_coroutine_threadsafe(self._admit_unless_cancelled(model), self._loop).result()

    async def _admit_unless_cancelled(self, model: str | None) -> None:
        if not self._is_cancelled:
            self._waiting.append(waiting := asyncio.create_task(self.admit(model)))
            with suppress(asyncio.CancelledError):
                return await waiting
        raise DriverError("The request had not been sent.")
