"""The errors of chat-completions servers, which agree on little but a `message`."""

import json
import re
from typing import Any

from enactor.drivers.models.faults import from_status
from enactor.drivers.models.model import Fault, ModelError

_TELLTALES: dict[Fault, str] = {
    "billing": "insufficient_quota",  # Sent as a 429, but waiting does not help.
    "overflow": "context_length_exceeded|exceed_context_size_error|maximum context length|prompt is too long",
    "rejected": "Failed to parse tool call arguments",  # llama.cpp's 500 for a history it will never accept.
}

_STATUS_IN_STREAM = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "model_not_found": 404,
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "invalid_request_error": 400,
}


def response_error(status: int, body: str) -> ModelError:
    try:
        report = _report(json.loads(body))
    except (ValueError, RecursionError):
        report = {}
    said = _said(report) or body.strip() or "no explanation"
    return _classify(status, report, f"the server answered {status}: {said}")


def stream_error(chunk: dict[str, Any]) -> ModelError:
    """An error inside a response that began with 200. The status it would have had is inferred."""
    report = _report(chunk)
    code, kind = str(report.get("code")), str(report.get("type"))
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    else:
        status = _STATUS_IN_STREAM.get(code) or _STATUS_IN_STREAM.get(kind, 500)
    return _classify(status, report, f"the server reported an error: {_said(report) or report}")


def _report(body: object) -> dict[str, Any]:
    match body:
        case [only]:
            return _report(only)
        case {"error": dict(report)} | dict(report):
            return report
    return {}


def _said(report: dict[str, Any]) -> str:
    return str(report.get("message") or report.get("error") or report.get("detail") or "")


def _classify(status: int, report: dict[str, Any], message: str) -> ModelError:
    evidence = f"{report.get('code')} {report.get('type')} {message}"
    fault = next((fault for fault, pattern in _TELLTALES.items() if re.search(pattern, evidence)), None)
    if status == 400 and "reasoning_effort" in message and "tools" in message:
        message = message.rstrip(".") + '. To use tools here, pass extra_body={"reasoning_effort": "none"}'
    return from_status(status, message, fault)
