"""The agent and the net that are run under faults. Their drivers put all that they do on the outside record.

A **job** names one piece of work within its enactment. A `world` keeps the record and says how each attempt goes.
"""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

import httpx

from enactor import Agent, Net, Scripted, ToolContext, call, free, take, tool
from enactor.drivers.models.model import ModelError
from enactor.engine.errors import InDoubt

INJECTED = "This failure was injected."

SAFETY = {
    "look": "read_only",
    "upsert": "idempotent",
    "refund": "idempotent",
    "note": "unsafe",
    "mail": "unsafe",
    "pay": "unsafe",
    "quoter": "read_only",
    "packer": "idempotent",
    "bank": "unsafe",
    "clerk": "unsafe",
}
"""By tool or role."""

GATED = {"pay", "refund", "bank"}


def _wrapped_timeout(text):
    error = RuntimeError(text)
    error.__cause__ = httpx.ReadTimeout("No reply.")
    return error


UNSURE = {"unsure driver": InDoubt, "broken connection": ConnectionResetError, "client timeout": _wrapped_timeout}


@dataclass(frozen=True)
class Fate:
    seconds: float = 0
    fails: bool = False
    """It raises, having had no effect."""
    unsure: str | None = None
    """It has its effect, and then raises the one of `UNSURE` with this name."""
    is_outage: bool = False
    """For a model: its provider is down."""


class Workload:
    def __init__(self, world, *, timeout_seconds, deadline_seconds=None, db=None):
        self.world, self._timeout_seconds = world, timeout_seconds
        deadline = deadline_seconds and timedelta(seconds=deadline_seconds)
        tools = self._tools()
        self.model = Scripted(self._reply)
        helper = Agent(self.model, tools=tools, steering_slots=0, approval_deadline=deadline)

        @tool(idempotent=True)
        async def delegate(job: str):
            return helper.child("pay")

        self.agent = Agent(self.model, tools=[*tools, delegate], steering_slots=1, approval_deadline=deadline, db=db)
        self.orders = self._orders(deadline or timedelta(days=1), self._parcel())

    async def _reply(self, dialog):
        """The prompt is the plan: `look+pay note` calls two tools, then one, and then answers."""
        fate = self.world.fate("model")
        await asyncio.sleep(fate.seconds)
        if fate.fails:
            return ModelError("auth", INJECTED)
        if fate.is_outage:
            return ModelError("server", "The provider is down.", retryable=True, retry_after_seconds=0.1)
        plan, turn = dialog[0].text.split(), sum(message.role == "assistant" for message in dialog)
        if turn >= len(plan):
            return "Done."
        return [
            call(name, job=f"{turn}.{index}", **({"cents": 100} if name in GATED else {}))
            for index, name in enumerate(plan[turn].split("+"))
        ]

    def _tools(self):
        def look(job: str, context: ToolContext):
            return self.work("look", context, job=job)

        def upsert(job: str, context: ToolContext):
            return self.work("upsert", context, job=job)

        def note(job: str, context: ToolContext):
            return self.work("note", context, job=job)

        def pay(job: str, cents: int, context: ToolContext):
            return self.work("pay", context, job=job, cents=cents)

        async def mail(job: str, context: ToolContext):
            return await self._work_async("mail", context, job=job)

        async def refund(job: str, cents: int, context: ToolContext):
            return await self._work_async("refund", context, job=job, cents=cents)

        functions = {each.__name__: each for each in (look, upsert, note, pay, mail, refund)}
        return [tool(each, risky=name in GATED, **self._policy(name)) for name, each in functions.items()]

    def _orders(self, deadline, parcel):
        """Each job is quoted for unless that takes too long, approved in time or not, paid for, and shipped."""
        net = Net("orders")
        new = net.place("new", str, initial=["a", "b"])
        asked, approved, paid, closed = (net.place(name, str) for name in ("asked", "approved", "paid", "closed"))
        _step(net, "quote", new, asked, role="quoter")
        _step(net, "skip_quote", new, asked, after=deadline / 4)
        _step(net, "approve", asked, approved, role="manager")
        _step(net, "deny", asked, closed, role="manager")
        _step(net, "settle", asked, closed, role="clerk")
        _step(net, "expire", asked, closed, after=deadline)
        _step(net, "pay", approved, paid, role="bank")
        _step(net, "ship", paid, closed, role="shipper")

        @net.driver("quoter", retries=1, backoff_seconds=0.1, concurrency=1, **self._policy("quoter"))
        async def quoter(job, workitem):
            return await self._work_async("quoter", workitem, job=job)

        @net.driver("bank", retries=1, backoff_seconds=0.1, **self._policy("bank"))
        def bank(job, workitem):
            return self.work("bank", workitem, job=job)

        @net.driver("shipper", idempotent=True)
        async def shipper():
            return parcel.child(result=lambda marking: "Shipped.")

        return net

    def _parcel(self):
        net = Net("parcel")
        new = net.place("new", str, initial=["box"])
        packed, dry, signed = (net.place(name, str) for name in ("packed", "dry", "signed"))
        _step(net, "pack", new, packed, role="packer")
        _step(net, "let_dry", packed, dry, after=timedelta(seconds=0.1))
        _step(net, "sign", dry, signed, role="clerk")

        @net.driver("packer", retries=1, backoff_seconds=0.1, **self._policy("packer"))
        def packer(job, workitem):
            return self.work("packer", workitem, job=job)

        return net

    def _policy(self, name):
        safety = {} if SAFETY[name] == "unsafe" else {SAFETY[name]: True}
        return {**safety, "timeout_seconds": self._timeout_seconds}

    def work(self, driver, context, **arguments):
        fate = self._begin(driver, context, arguments)
        self.world.sleep(fate.seconds)
        return self._end(driver, context, arguments, fate)

    async def _work_async(self, driver, context, **arguments):
        fate = self._begin(driver, context, arguments)
        try:
            await asyncio.sleep(fate.seconds)
        except asyncio.CancelledError:
            self._stop(driver, context, arguments)
            raise
        return self._end(driver, context, arguments, fate)

    def _begin(self, driver, context, arguments):
        fate = self.world.fate(driver)
        about = {"enactment": context.enactment, "driver": driver, "job": arguments["job"]}
        self.world.note("began", **about, key=context.key, arguments=arguments, fails=fate.fails)
        if fate.fails:
            raise OSError(INJECTED)
        return fate

    def _stop(self, driver, context, arguments):
        self.world.note("stopped", enactment=context.enactment, driver=driver, job=arguments["job"])

    def _end(self, driver, context, arguments, fate):
        if fate.unsure:
            self._stop(driver, context, arguments)
            raise UNSURE[fate.unsure](INJECTED)
        receipt = self.world.unique("receipt")
        self.world.note("returned", enactment=context.enactment, driver=driver, job=arguments["job"], receipt=receipt)
        return receipt


def _step(net, name, source, target, *, role=None, after=None):
    if role:
        net.transition(puts=[target], name=name, role=role)(_with_result(source, target))
    else:
        net.transition(puts=[target], name=name, after=after)(lambda job=take(source): target(job))


def _with_result(source, target):
    def body(job: str = take(source), result: str = free("")):
        return target(job)

    return body


def job_in(token):
    """The job of a token, given as JSON data."""
    return token if isinstance(token, str) else token["call"]["arguments"]["job"]
