"""The inbox, and the decisions on what is in it."""

from typing import Annotated, Any

from fastapi import Depends, Query

from enactor.database import session_of
from enactor.engine.clock import iso, moment
from enactor.engine.control import outside_work
from enactor.engine.errors import UnknownId
from enactor.engine.log.store import Offer
from enactor.engine.log.work import is_workitem_id
from enactor.engine.net.arcs import ANY
from enactor.inbox import Waiting, complete_offer, rows_of, start_work
from enactor.run import Run
from enactor.session.handle import Handle
from enactor.session.names import actor
from enactor.views.documents import decision_json
from enactor.views.live.controls import with_schemas
from enactor.web import bodies, shapes
from enactor.web.problems import blaming
from enactor.web.routing import PAGE_ITEMS, Limit, Served, data_router, page

router = data_router("workitems")


def _offer(database: Served, workitem: str) -> Offer:
    if not is_workitem_id(workitem):
        raise UnknownId(f"There is no workitem {workitem!r:.80}. Give its whole id.")
    return session_of(database).store.find_offer(workitem)


Offered = Annotated[Offer, Depends(_offer)]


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
    store = session_of(database).store
    with blaming("after"):
        offers = store.offers(enactment, standing=standing, kind=kind, after=after, limit=limit + 1)
    return page(rows_of(store, offers), limit, with_schemas, "workitem")


@router.get("/workitems/{workitem}", response_model=shapes.Workitem)
def workitem(database: Served, offer: Offered) -> Any:
    """One open workitem."""
    return with_schemas(Waiting(session_of(database).store, offer))


@router.post("/workitems/{workitem}/approve", response_model=shapes.Decision)
def approve(database: Served, offer: Offered, body: bodies.Approve = bodies.Approve()) -> Any:
    """Let a risky call run, or a plan go ahead."""
    with blaming("arguments"):
        Waiting(session_of(database).store, offer).approve(arguments=body.arguments, by=body.by)
    return _decided(database, offer, "approve", body.by)


@router.post("/workitems/{workitem}/deny", response_model=shapes.Decision)
def deny(database: Served, offer: Offered, body: bodies.Noted = bodies.Noted()) -> Any:
    """Refuse a risky call, or a plan."""
    with blaming("note"):
        Waiting(session_of(database).store, offer).deny(body.note, by=body.by)
    return _decided(database, offer, "deny", body.by)


@router.post("/workitems/{workitem}/override", response_model=shapes.Decision)
def override(database: Served, offer: Offered, body: bodies.Override) -> Any:
    """Set a plan aside, and say what to do instead."""
    with blaming("text"):
        Waiting(session_of(database).store, offer).override(body.text, by=body.by)
    return _decided(database, offer, "override", body.by)


@router.post("/workitems/{workitem}/resolve", response_model=shapes.Decision)
def resolve(database: Served, offer: Offered, body: bodies.Resolve) -> Any:
    """Settle work that was cut off, and is in doubt."""
    has_result, row = "result" in body.model_fields_set, Waiting(session_of(database).store, offer)
    with blaming("result" if has_result else "body"):
        row.resolve(
            retry=body.retry,
            result=body.result if has_result else ANY,
            fail=body.fail,
            recorded=body.recorded,
            by=body.by,
        )
    return _decided(
        database, offer, "result" if has_result or body.recorded else "retry" if body.retry else "fail", body.by
    )


@router.post("/workitems/{workitem}/complete", response_model=shapes.Decision)
def complete(database: Served, workitem: str, body: bodies.Complete = bodies.Complete()) -> Any:
    """Complete a workitem of any net. A result that comes with its ticket is recorded even if the answer is 409."""
    offer = _offer(database, workitem) if body.ticket is None else _redeemed(database, workitem, body.ticket)
    post, by = complete_offer if body.ticket is None else outside_work.complete, actor(body.by or offer.claimed_by)
    with blaming("binding" if body.transition in (None, *offer.options) else "transition"):
        post(session_of(database).store, offer, body.transition, body.binding, by)
    return _decided(database, offer, "complete", by)


@router.post("/workitems/{workitem}/start", response_model=shapes.Started)
def start(database: Served, offer: Offered, body: bodies.Start = bodies.Start()) -> Any:
    """Take the work up before doing it. From now on no rival or timer gets its tokens."""
    row = Waiting(session_of(database).store, offer)
    ticket, key, deadline_ms = start_work(row, body.safety, body.timeout_seconds, body.by)
    grant = {"ticket": ticket, "key": key, "deadline": iso(moment(deadline_ms))}
    return _decided(database, offer, "start", body.by) | grant


@router.post("/workitems/{workitem}/fail", response_model=shapes.Decision)
def fail(database: Served, workitem: str, body: bodies.Fail) -> Any:
    """Say that started work has stopped without a result."""
    offer = _redeemed(database, workitem, body.ticket)
    outside_work.fail(
        session_of(database).store, offer, body.reason, by := actor(body.by or offer.claimed_by), retry=body.retry
    )
    return _decided(database, offer, "retry" if body.retry else "fail", by)


def _redeemed(database: Served, workitem: str, ticket: str) -> Offer:
    with blaming("ticket"):
        return outside_work.redeem(session_of(database).store, workitem, ticket)


def _decided(database: Served, offer: Offer, decision: str, by: str | None) -> dict[str, Any]:
    return decision_json(Run(Handle(session_of(database), offer.enactment)), offer.id, decision, by)
