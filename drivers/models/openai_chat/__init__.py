"""OpenAI's chat-completions protocol, which Ollama, llama.cpp, vLLM and most gateways speak too."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from enactor.drivers.models.model import ModelError, Request
from enactor.drivers.models.openai_chat.errors import response_error
from enactor.drivers.models.openai_chat.reader import ChatReader
from enactor.drivers.models.openai_chat.request import request_body
from enactor.drivers.models.settings import Settings

_PATH = "/chat/completions"


@dataclass(frozen=True)
class ChatCompletions:
    settings: Settings

    def url(self) -> str:
        """The base URL may be the whole address, end at `/v1`, or have no path at all."""
        base = urlsplit(self.settings.base_url)
        path = base.path.rstrip("/") or "/v1"
        return base._replace(path=path.removesuffix(_PATH) + _PATH).geturl()

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def body(self, request: Request) -> dict[str, Any]:
        return request_body(request, self.settings)

    def reader(self, request: Request) -> ChatReader:
        return ChatReader(self.settings, position=len(request.dialog))

    def error(self, status: int, body: str) -> ModelError:
        return response_error(status, body)
