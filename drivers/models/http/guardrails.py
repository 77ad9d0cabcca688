"""Telling when a guardrail of Amazon Bedrock's has answered in the model's place.

The status is 200, the guardrail's message is the text, and the reason for stopping may be the usual one. What gives it
away is a field that Bedrock adds to some event of the reply, in any protocol, and that gateways pass on. That field is
the same if the guardrail only masked a word. Only its trace tells the two apart, so without one it counts as a block.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from enactor.drivers.models.http.fields import Json, as_object
from enactor.drivers.models.model import ModelError

TRACE_HEADER = "X-Amzn-Bedrock-Trace"

_ACTION, _TRACE = "amazon-bedrock-guardrailAction", "amazon-bedrock-trace"


@dataclass
class GuardrailReport:
    """What the events of one reply have said of a guardrail."""

    has_intervened: bool = False
    actions: set[str] = field(default_factory=set)
    """Those in its trace."""

    def take(self, chunk: Json) -> None:
        for fields in (chunk, chunk.get("message"), chunk.get("response")):
            if isinstance(fields, dict) and (_ACTION in fields or _TRACE in fields):
                self.has_intervened |= fields.get(_ACTION) in ("INTERVENED", "GUARDRAIL_INTERVENED")
                self.actions.update(_actions_in(as_object(fields.get(_TRACE))))

    def refusal(self, stop_reason: str, text: str) -> ModelError | None:
        """The stop reasons are those of Bedrock's Converse protocol, which gateways leave as they are."""
        if "BLOCKED" in self.actions:
            return ModelError("refused", f"a guardrail blocked the prompt or the reply: {text}")
        if stop_reason == "content_filtered":
            return ModelError("refused", "the provider's content filter stopped the reply")
        if (self.has_intervened or stop_reason == "guardrail_intervened") and "ANONYMIZED" not in self.actions:
            remedy = f"If it only masks words, add the header {TRACE_HEADER}: ENABLED"
            return ModelError("refused", f"a guardrail intervened: {text:.300} ({remedy})")
        return None


def _actions_in(trace: object) -> Iterator[str]:
    if isinstance(trace, dict):
        if isinstance(action := trace.get("action"), str):
            yield action
        trace = list(trace.values())
    for each in trace if isinstance(trace, list) else ():
        yield from _actions_in(each)
