"""The inbox, and the decisions on what is in it."""

from typing import Annotated, Any

from fastapi import Depends, Query

from enactor.cli.wording import decision_json
from enactor.engine import mailbox
from enactor.engine.arcs import ANY
from enactor.engine.errors import UnknownId
from enactor.engine.log.work import is_workitem_id
from enactor.engine.store import Offer, Store
from enactor.inbox import Waiting
from enactor.web import bodies, shapes
from enactor.web.problems import blaming
from enactor.web.routing import PAGE_ITEMS, Limit, Served, data_router, page

router = data_router("workitems")


def _offer(database: Served, workitem: str) -> Offer:
    if not is_workitem_id(workitem):
        raise UnknownId(f"There is no workitem {workitem!r:.80}. Give its whole id.")
    return database._store.find_offer(workitem)


Offered = Annotated[Offer, Depends(_offer)]


async def _waiting(database: Served, offer: Offered) -> Waiting:
    return Waiting(database._store, offer)


Open = Annotated[Waiting, Depends(_waiting)]


@router.get("/inbox", response_model=shapes.InboxPage)
def inbox(
    database: Served,
    kind: Annotated[str | None, Query(description="`approval`, `plan`, `in_doubt`, or a role.")] = None,
    enactment: Annotated[str | None, Query(description="Only this one and its children.")] = None,
    standing: Annotated[bool, Query(description="Standing offers instead, which nothing waits for.")] = False,
    after: str | None = None,
    limit: Limit = PAGE_ITEMS,
) -> Any:
    """What enactments wait for, oldest first."""
    store = database._store
    with blaming("after"):
        offers = store.offers(enactment, standing=standing, kind=kind, after=after, limit=limit + 1)
    return page(offers, limit, lambda offer: _row(store, offer), "workitem")


@router.get("/workitems/{workitem}", response_model=shapes.Workitem)
def workitem(database: Served, offer: Offered) -> Any:
    """One open workitem."""
    return _row(database._store, offer)


@router.post("/workitems/{workitem}/approve", response_model=shapes.Decision)
def approve(database: Served, row: Open, body: bodies.Approve = bodies.Approve()) -> Any:
    """Let a risky call run, or a plan go ahead."""
    with blaming("arguments"):
        row.approve(arguments=body.arguments, by=body.by)
    return _decided(database, row, "approve", body)


@router.post("/workitems/{workitem}/deny", response_model=shapes.Decision)
def deny(database: Served, row: Open, body: bodies.Noted = bodies.Noted()) -> Any:
    """Refuse a risky call, or a plan."""
    with blaming("note"):
        row.deny(body.note, by=body.by)
    return _decided(database, row, "deny", body)


@router.post("/workitems/{workitem}/override", response_model=shapes.Decision)
def override(database: Served, row: Open, body: bodies.Override) -> Any:
    """Set a plan aside, and say what to do instead."""
    with blaming("text"):
        row.override(body.text, by=body.by)
    return _decided(database, row, "override", body)


@router.post("/workitems/{workitem}/resolve", response_model=shapes.Decision)
def resolve(database: Served, row: Open, body: bodies.Resolve) -> Any:
    """Settle work that was cut off, and is in doubt."""
    has_result = "result" in body.model_fields_set
    with blaming("result" if has_result else "body"):
        row.resolve(retry=body.retry, result=body.result if has_result else ANY, fail=body.fail, by=body.by)
    return _decided(database, row, "result" if has_result else "retry" if body.retry else "fail", body)


@router.post("/workitems/{workitem}/complete", response_model=shapes.Decision)
def complete(database: Served, row: Open, body: bodies.Complete = bodies.Complete()) -> Any:
    """Complete a workitem of any net."""
    with blaming("binding" if body.transition in (None, *row.transitions) else "transition"):
        row.complete(body.binding, transition=body.transition, by=body.by)
    return _decided(database, row, "complete", body)


def _row(store: Store, offer: Offer) -> dict[str, Any]:
    return {**Waiting(store, offer).json(), "free": mailbox.free_variables(store, offer)}


def _decided(database: Served, row: Waiting, decision: str, body: bodies.Body) -> dict[str, Any]:
    return decision_json(database.get(row.enactment), row.workitem, decision, body.by)
