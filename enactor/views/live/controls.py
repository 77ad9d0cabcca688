"""What can be done to an enactment now. A control exists only while its workitem is open."""

from collections.abc import Sequence

from enactor.engine.log.store import Offer
from enactor.engine.net.structure import Json
from enactor.inbox import rows_of
from enactor.nets.agent.steering import SEND, STEER
from enactor.session.messages import INTERRUPT
from enactor.views.live.scene import Scene
from enactor.views.runs import view_workitem

MAX_WORKITEMS = 30

_AGENT_VERBS = {STEER: "steer", SEND: "send", INTERRUPT: "interrupt"}


def controls(scene: Scene, awaited: Sequence[Offer], standing: Sequence[Offer]) -> Json:
    """The workitems to decide, and the verbs that apply to the enactment itself."""
    own = [each for each in standing if each.enactment == scene.point.enactment]
    offered = {name for each in own for name in each.options}
    verbs = [verb for name, verb in _AGENT_VERBS.items() if name in offered] if scene.is_agent else []
    offers = [*awaited, *([] if scene.is_agent else own)]
    rows, optional = rows_of(scene.log.store, offers[:MAX_WORKITEMS]), {each.id for each in own}
    return {
        "workitems": [view_workitem(row, standing=row.workitem in optional).json() for row in rows],
        "more": max(0, len(offers) - MAX_WORKITEMS),
        "verbs": verbs if scene.status.ended else [*verbs, "cancel"],
    }
