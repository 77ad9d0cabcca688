"""Deciding from outside: any process may do it, with a store and none of the net's code.

Posting is the decision. It is checked against the stored schema and deadline, and claims its choice in
the same transaction, so the answer is final whether or not an owner is running. An owner's batch that
would undo it is refused by the store.
"""

import time
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from functools import partial
from typing import Any
from uuid import UUID

from pydantic_core import ValidationError, from_json, to_json

from enactor.engine.colours import colour_of
from enactor.engine.errors import BadInput, Refused, Stale, UnknownId
from enactor.engine.inspection import MAX_TOKEN_BYTES, Flaw, Survey, unstorable
from enactor.engine.log.reading import iso, moment
from enactor.engine.store import IN_DOUBT, Command, Offer, Store, Verb
from enactor.engine.structure import Json

_FORMATS = {"date": date, "date-time": datetime, "time": time_of_day, "duration": timedelta, "uuid": UUID}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def free_variables(store: Store, offer: Offer) -> dict[str, Json]:
    """For each transition on offer, the stored description of its free variables."""
    transitions = store.structure(offer.fingerprint)["transitions"]
    if gone := offer.options.keys() - transitions.keys():
        raise Stale(f"Workitem {offer.id} is closed: its enactment has moved to a net without {min(gone)!r}.")
    return {name: transitions[name]["free"] for name in offer.options}


def complete(store: Store, offer: Offer, transition: str | None, binding: Mapping[str, Any], by: str) -> None:
    """Fire one of an offer's transitions. It need not be named if the binding suits only one."""
    store.post(completion(store, offer, transition, binding, by))


def completion(store: Store, offer: Offer, transition: str | None, binding: Mapping[str, Any], by: str) -> Command:
    """Raises BadInput unless the binding suits the stored schema."""
    if (summary := store.summary(offer.enactment)) is None:
        raise UnknownId(f"There is no enactment {offer.enactment!r}.")
    # It may have been migrated since the offer was read.
    data, options = as_json(binding), free_variables(store, replace(offer, fingerprint=summary.fingerprint))
    if transition is not None and transition not in options:
        raise BadInput(f"Workitem {offer.id} offers {' or '.join(options)}, not {transition!r}.")
    candidates = options if transition is None else {transition: options[transition]}
    faults = {name: _binding_fault(name, free, data) for name, free in candidates.items()}
    fitting = [name for name, fault in faults.items() if fault is None]
    if not fitting:
        raise BadInput(" ".join(filter(None, faults.values())))
    if len(fitting) > 1:
        raise BadInput(f"Workitem {offer.id} offers {' or '.join(fitting)}. Say which transition should fire.")
    return command_on(offer, Verb.COMPLETE, by, transition=fitting[0], binding=data)


def resolve(store: Store, offer: Offer, verb: Verb, by: str, note: str | None = None) -> None:
    """Have work in doubt run again, or count as failed."""
    if offer.kind != IN_DOUBT:
        raise Refused(f"Workitem {offer.id} is not in doubt: it waits for {' or '.join(offer.options)}.")
    store.post(command_on(offer, verb, by, note=as_json(note)))


def admit(offer: Offer, claimed: Iterable[Offer], decided: Container[str], at_ms: int) -> None:
    """Raise Stale unless an open offer can be promised, given those promised already.

    The tokens of one that is started, and not yet `decided`, are reserved: they can still be read.
    """
    if offer.deadline_ms is not None and at_ms >= offer.deadline_ms:
        raise Stale(f"Workitem {offer.id} is closed: its deadline passed at {iso(moment(offer.deadline_ms))}.")
    for rival in claimed:
        is_under_way = rival.ticket_digest and rival.id not in decided
        if {*rival.took} & {*(offer.took if is_under_way else offer.needs)}:
            raise Stale(f"Workitem {offer.id} is closed: {rival.claimed_by} decided first, on its rival {rival.id}.")


def schema_fault(schema: Mapping[str, Any], data: Any) -> str | None:
    """What is wrong with some JSON data, as `field: problem`."""
    from jsonschema import Draft202012Validator, FormatChecker, exceptions
    from referencing import Registry

    formats = FormatChecker(())
    for name, annotation in _FORMATS.items():
        formats.checks(name, raises=ValidationError)(partial(_has_format, annotation))
    # An empty registry, so that a stored schema cannot make this process fetch a URL.
    validator = Draft202012Validator(dict(schema), registry=Registry(), format_checker=formats)
    if (error := exceptions.best_match(validator.iter_errors(data))) is None:
        return None
    field = ".".join(map(str, error.absolute_path))
    return f"{field}: {error.message:.300}" if field else f"{error.message:.300}"


def _has_format(annotation: type, data: object) -> bool:
    """By pydantic's rules, since it is pydantic that will read the value."""
    if isinstance(data, str):
        colour_of(annotation).adapter.validate_json(to_json(data))
    return True


def command_on(offer: Offer, verb: Verb, by: str, **rest: Any) -> Command:
    return Command(verb, offer.enactment, checked_actor(by), now_ms(), offer.id, offer.work, offer.attempt, **rest)


def precedence(command: Command) -> int:
    """A start has been granted, so its work is under way whatever else has come. After that, a cancel is final."""
    return -1 if command.verb is Verb.START else 0 if command.verb is Verb.CANCEL else 2


def _binding_fault(transition: str, free: Json, binding: Any) -> str | None:
    if not isinstance(binding, dict):
        return "A binding is a JSON object, with a field for each free variable."
    if unknown := binding.keys() - free.keys():
        return f"{transition!r} has no free variable {min(unknown)!r}; it has {', '.join(map(repr, free)) or 'none'}."
    for name, variable in free.items():
        if name not in binding:
            if variable["required"]:
                return f"{transition!r} needs a value for {name!r} ({variable['colour']})."
        elif fault := schema_fault(variable["schema"], binding[name]):
            return f"{transition!r} cannot take this as {name!r} ({variable['colour']}): {fault}."
    return None


def as_json(python: Any) -> Any:
    """Raises BadInput, naming the field, if it cannot be stored."""
    try:
        Survey(python)
        if flaw := unstorable(python):
            raise flaw
        if len(text := to_json(python)) > MAX_TOKEN_BYTES:
            raise Flaw("it is over the limit of 16 MB")
        return from_json(text)
    except Flaw as flaw:
        raise BadInput(f"{flaw.field or 'The decision'} cannot be stored: {flaw.problem}.") from None
    except ValueError as error:
        raise BadInput(f"The decision cannot be stored as JSON: {error}") from None


def checked_actor(by: str) -> str:
    if not (isinstance(by, str) and by.strip() and by.isprintable() and len(by) <= 200):
        raise BadInput(f"Who decides must be a printable name of up to 200 characters, not {by!r:.80}.")
    return by
