"""Amazon Bedrock: Claude in Anthropic's protocol, GPT-5 and later in Responses, the rest in chat completions."""

import base64
import json
import re
from dataclasses import dataclass, replace
from urllib.parse import quote, urlsplit

from enactor.drivers.models.http.addresses import first_value
from enactor.drivers.models.http.fields import Json, as_text, unpack
from enactor.drivers.models.http.guardrails import TRACE_HEADER
from enactor.drivers.models.http.remote import Location, Provider
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.sse import Event, EventParser
from enactor.drivers.models.http.wire import bearer
from enactor.drivers.models.model import ModelError, Request
from enactor.drivers.models.providers.anthropic import Messages, MessagesReader
from enactor.drivers.models.providers.clouds import logins
from enactor.drivers.models.providers.openai_chat import ChatCompletions, ChatReader
from enactor.drivers.models.providers.openai_responses import Responses
from enactor.engine.errors import BadInput, describe

ANTHROPIC_VERSION = "bedrock-2023-05-31"
"""Bedrock's name for `anthropic.VERSION`."""

_STATUS_OF_EXCEPTION = {"validationException": 400, "throttlingException": 429}
_DOMAINS = {
    "cn-": "amazonaws.com.cn",
    "eusc-": "amazonaws.eu",
    "eu-isoe-": "cloud.adc-e.uk",
    "us-iso-": "c2s.ic.gov",
    "us-isob-": "sc2s.sgov.gov",
    "us-isof-": "csp.hci.ic.gov",
}
"""By how a region's name starts, for the partitions that have a domain of their own."""
_MANTLE = r"bedrock-mantle\.[\w-]+\.api\.aws"
_EXTRA = "Install the extra: pip install 'enactor[bedrock]'"


class FrameParser(EventParser):
    """Reads AWS's binary frames, each of which wraps one of Anthropic's events or an exception."""

    def __init__(self) -> None:
        try:
            from botocore.eventstream import EventStreamBuffer
        except ImportError:
            raise ModelError("rejected", f"Bedrock's replies need botocore. {_EXTRA}", blames="other") from None
        super().__init__()
        self._frames = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[Event]:
        from botocore.eventstream import ParserError

        self._frames.add_data(chunk)
        try:
            return [event for frame in self._frames if (event := _event_in(frame.headers, frame.payload))]
        except (ParserError, ValueError) as error:
            raise ModelError("broken", f"the server sent a damaged frame ({describe(error)})", retryable=True) from None


def _event_in(headers: Json, payload: bytes) -> Event | None:
    fields = unpack(payload.decode(errors="replace"))
    if headers.get(":message-type") == "event":
        data = base64.b64decode(as_text(fields.get("bytes"))).decode(errors="replace")
        return Event(data) if data else None
    kind = headers.get(":exception-type") or headers.get(":error-code")
    message = fields.get("message") or fields.get("Message") or headers.get(":error-message")
    error = {"code": _STATUS_OF_EXCEPTION.get(str(kind), 500), "message": f"{kind}: {message}"}
    return Event(json.dumps({"error": error}))


class BedrockMessagesReader(MessagesReader):
    @property
    def complete(self) -> bool:
        """A guardrail's verdict comes in a stream's last event, after the reason for stopping."""
        return super().complete and (self.ended or not self.settings.streams)


class BedrockChatReader(ChatReader):
    @property
    def complete(self) -> bool:
        """A guardrail's verdict may come with the usage, after the reason for stopping."""
        awaits_verdict = self.settings.streams and _names_guardrail(self.settings)
        return super().complete and (self.ended or self.usage is not None or not awaits_verdict)


def _names_guardrail(settings: Settings) -> bool:
    return "x-amzn-bedrock-guardrailidentifier" in map(str.lower, settings.headers)


def _trace_header(settings: Settings) -> dict[str, str]:
    """The trace tells a masked word from a block."""
    return {TRACE_HEADER: "ENABLED"} if _names_guardrail(settings) else {}


def _refuse_guardrail(settings: Settings, where: str) -> None:
    if _names_guardrail(settings):
        raise BadInput(
            f"Bedrock applies no guardrail {where}, so {settings.name} would answer unguarded. "
            "Use another model, or take the guardrail out of headers."
        )


class BedrockClaude(Messages):
    reader = BedrockMessagesReader

    def url(self) -> str:
        base = urlsplit(self.settings.base_url)
        action = "invoke-with-response-stream" if self.settings.streams else "invoke"
        path = f"{base.path.rstrip('/')}/model/{quote(self.settings.name, safe=':')}/{action}"
        return base._replace(path=path).geturl()

    def headers(self, key: str | None) -> dict[str, str]:
        return bearer(key) | _trace_header(self.settings)

    def body(self, request: Request) -> Json:
        body = {"anthropic_version": ANTHROPIC_VERSION, **super().body(request)}
        for name, betas in self.settings.headers.items():
            if name.lower() == "anthropic-beta":  # Bedrock reads them only from the body.
                given = body.get("anthropic_beta", [])
                if isinstance(given, list):
                    more = (beta for each in betas.split(",") if (beta := each.strip()) and beta not in given)
                    body["anthropic_beta"] = [*given, *more]
        return {name: value for name, value in body.items() if name not in ("model", "stream")}

    def parser(self) -> EventParser:
        return FrameParser() if self.settings.streams else EventParser()


@dataclass(frozen=True)
class BedrockChat(ChatCompletions):
    reader, default_path = BedrockChatReader, "/openai/v1"

    def __post_init__(self) -> None:
        if re.fullmatch(_MANTLE, urlsplit(self.settings.base_url).hostname or ""):
            _refuse_guardrail(self.settings, "at its Mantle endpoint")

    def headers(self, key: str | None) -> dict[str, str]:
        return super().headers(key) | _trace_header(self.settings)


@dataclass(frozen=True)
class BedrockResponses(Responses):
    default_path = "/openai/v1"

    def __post_init__(self) -> None:
        _refuse_guardrail(self.settings, "to the Responses API")


def _locate(region: str | None, project: str | None, session: object) -> Location:
    region = region or getattr(session, "region_name", None) or first_value(("AWS_REGION", "AWS_DEFAULT_REGION"))
    if not (region := region or _region_of_profile(session)):
        raise BadInput("Bedrock needs a region. Set AWS_REGION, or give model() a region.")
    domain = next((each for prefix, each in _DOMAINS.items() if region.startswith(prefix)), "amazonaws.com")
    return Location(f"https://bedrock-runtime.{region}.{domain}", region)


def _region_of_profile(session: object) -> str | None:
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        raise BadInput(f"Bedrock needs botocore. {_EXTRA}.") from None
    try:
        return as_text((session if isinstance(session, Session) else Session()).get_config_variable("region"))
    except BotoCoreError as error:
        raise BadInput(f"Bedrock needs a region, and AWS's configuration is unusable: {describe(error)}") from None


_CHAT = Provider(
    wire=BedrockChat,
    default_url="",
    vendor_hosts=_MANTLE,
    url_variables=("AWS_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
    key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    locate=_locate,
    login=logins.AwsLogin,
    if_not_found="Check that {name} is served in this region. Any but Claude and GPT must take chat completions.",
    if_refused="Check AWS_PROFILE or AWS's other credentials, and that they may invoke this model.",
)

BEDROCK = replace(
    _CHAT,
    variants={
        "claude|^arn:": replace(
            _CHAT, wire=BedrockClaude, url_variables=("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
        ),
        r"openai\.gpt-[5-9]": replace(_CHAT, wire=BedrockResponses),
    },
)
