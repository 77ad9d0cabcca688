"""What the body of an error means.

Every vendor nests a `message` under `error`, and gateways pass one vendor's errors through another's
protocol. So one reading serves all the wires.
"""

import json
import re

from enactor.drivers.models.http.faults import Overflow, Rejected, SchemaRefused, SignatureRefused, from_status
from enactor.drivers.models.http.fields import Json, as_objects
from enactor.drivers.models.model import Fault, ModelError

_TELLTALES: dict[Fault, str] = {
    # These come as a 400 or a 429, but waiting does not help. Gemini's daily quotas even name a short delay.
    "billing": "insufficient_quota|billing_error|billing_not_active|credit balance is too low|API usage limits"
    "|credits are depleted|enable billing|PerDay",
    "auth": "API_KEY_INVALID",  # Gemini's is a 400.
    "refused": "content_filter|content_policy_violation|input was flagged",  # The last is OpenRouter's 403.
    # Local servers answer 500 to a history or an image that they will never accept.
    "rejected": "Failed to parse tool call arguments|image input is not supported|image: unknown format"
    "|missing data required for image|[Ff]ailed to (load|process|decode) image",
}
_SETTING = re.compile(
    r"(unsupported|unknown|unrecognized) (parameter|value|field|name|request argument)|(invalid|unknown|no such) model"
    r"|not a valid model|model\b.{0,80}(not found|not exist|decommissioned)|not support (tools|thinking|chat)"
    r"|\b(temperature|top_p|max_(\w+_)?tokens|reasoning_effort|tool.choice|stream_options|generation_?config)\b"
    r"|\btools[.\[]\d|invalid schema|location is not supported",
    re.I,
)
"""A 400 that is about how the model is set up, and so would meet any message."""
_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size_error|maximum context length|prompt is too long"
    "|exceed context limit|input token count.{0,20} exceeds the maximum"
)
_WINDOW = re.compile(
    r"(?:maximum context length is |context size \(|tokens allowed \(?|configured limit of |tokens > |\+ \d+ > )"
    r"([1-9]\d{2,8})\b"
)
_SIGNATURE = re.compile(
    r"signature. in .thinking|thinking.{0,40} cannot be modified|thought.signature|encrypted.content", re.I
)
_OUTPUT_SCHEMA = re.compile(
    r"response_format|text\.format|output_config\.format|output format|response_?(json_?)?schema|response mime type",
    re.I,
)

_STATUS_IN_STREAM = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "permission_error": 403,
    "model_not_found": 404,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
}


def response_error(status: int, body: str) -> ModelError:
    """What a response other than 2xx means."""
    try:
        report = _report(json.loads(body))
    except (ValueError, RecursionError):
        report = {}
    said = _said(report) or body.strip() or "no explanation"
    return _classify(status, report, f"the server answered {status}: {said}")


def stream_error(chunk: Json) -> ModelError:
    """An error inside a response that began with 200. The status it would have had is inferred."""
    report = _report(chunk)
    code, kind = str(report.get("code")), str(report.get("type"))
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    else:
        status = _STATUS_IN_STREAM.get(code) or _STATUS_IN_STREAM.get(kind, 500)
    return _classify(status, report, f"the server reported an error: {_said(report) or report}")


def _report(body: object) -> Json:
    match body:
        case [only]:
            return _report(only)
        case {"error": dict(report)} | dict(report):
            return report
    return {}


def _said(report: Json) -> str:
    return str(report.get("message") or report.get("error") or report.get("detail") or "")


def _classify(status: int, report: Json, message: str) -> ModelError:
    evidence = f"{report.get('code')} {report.get('type')} {report.get('details')} {message}"
    if _OVERFLOW.search(evidence):
        window = _WINDOW.search(message)
        return Overflow(message, context_tokens=int(window[1]) if window else None)
    if status == 400 and _SIGNATURE.search(evidence):
        return SignatureRefused(message)
    if status in (400, 422) and _OUTPUT_SCHEMA.search(evidence):
        return SchemaRefused(message)
    if status == 400 and "reasoning_effort" in message and "tools" in message:
        message = message.rstrip(".") + ". To use tools with this model, name its provider as openai-responses"
    fault = next((fault for fault, pattern in _TELLTALES.items() if re.search(pattern, evidence)), None)
    if status in (400, 422) and not fault and _SETTING.search(evidence):
        return Rejected(message)
    error = from_status(status, message, fault)
    if error.retryable:
        error.retry_after_seconds = _retry_delay_seconds(report)
    return error


def _retry_delay_seconds(report: Json) -> float | None:
    """Gemini names its wait in the body, and sends no header."""
    for detail in as_objects(report.get("details")):
        if delay := re.fullmatch(r"(\d{1,9}(\.\d+)?)s", str(detail.get("retryDelay"))):
            return float(delay[1])
    return None
