"""The changes that a user can make while forking: new tokens in places, and a message."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from enactor.engine.control.edits import Edit
from enactor.engine.errors import BadInput
from enactor.engine.log.reading import Log
from enactor.engine.log.state import State
from enactor.engine.net.definition import Net
from enactor.engine.net.places import Place, name_of
from enactor.nets.agent.messages import Message
from enactor.nets.agent.rules.gate import RULES
from enactor.nets.agent.rules.recorded import rules_for
from enactor.nets.agent.shapes import net_for_setting
from enactor.nets.agent.steering import Queued
from enactor.nets.workflow import WORKFLOW, workflow_net

Places = Mapping[str, Sequence[Any]] | Mapping[Place[Any], Sequence[Any]] | Mapping[str | Place[Any], Sequence[Any]]


def edit_for(log: Log, state: State, net: Net | None, marking: Places, message: Message | None) -> Edit:
    """Replace the tokens of the places named, and queue a message as steering."""
    given = {name_of(place): tokens for place, tokens in marking.items()}
    places = log.store.structure(state.fingerprint)["places"]
    for name, tokens in given.items():
        if name not in places:
            raise BadInput(f"The net has no place {name!r}. Its places: {', '.join(places)}.")
        if not isinstance(tokens, list | tuple):
            raise BadInput(f"Place {name!r} takes a list of tokens. Put a single token in a list.")
    took = [token_id for token_id, token in state.tokens.items() if token.place in given]
    put = [(name, _data(net, name, token)) for name, tokens in given.items() for token in tokens]
    if message is not None:
        slots = [
            each for each, token in state.tokens.items() if token.place == "steering_capacity" and each not in took
        ]
        if not slots:
            raise BadInput("There is no room for a message at that point: the net takes none, or its queue is full.")
        took.append(slots[0])
        put.append(("steering_queue", Queued(slot=log.values.get(state.tokens[slots[0]].ref), message=message)))
    return Edit(took, put)


def net_for(settings: Mapping[str, Any]) -> Net | None:
    """An agent's or a workflow's net, which needs none of the user's code unless a rule is of the user's own class."""
    if isinstance(name := settings.get(WORKFLOW), str) and (rules := rules_for(settings.get(RULES))) is not None:
        with suppress(BadInput):  # Any program may have a setting of that name.
            return workflow_net(name, rules)
    return net_for_setting(settings.get("agent"), settings.get(RULES))


def _data(net: Net | None, place: str, token: Any) -> Any:
    """If the net is known, a wrong colour is refused now rather than at the next resume."""
    if net is None or place not in net.places:
        return token
    return json.loads(net.places[place].colour.accept(token, f"A token for {place!r}").json)
