"""OpenAI's chat-completions protocol, which Ollama, llama.cpp, vLLM and most gateways speak too."""

from dataclasses import dataclass

from enactor.drivers.models.http.fields import Json
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.model import Request
from enactor.drivers.models.providers.openai_chat.reader import ChatReader
from enactor.drivers.models.providers.openai_chat.request import request_body
from enactor.drivers.models.providers.openai_common import bearer, route_url


@dataclass(frozen=True)
class ChatCompletions:
    settings: Settings

    def url(self) -> str:
        return route_url(self.settings.base_url, "/chat/completions")

    def headers(self, key: str | None) -> dict[str, str]:
        return bearer(key)

    def body(self, request: Request) -> Json:
        return request_body(request, self.settings)

    def reader(self, request: Request) -> ChatReader:
        return ChatReader(self.settings, position=len(request.dialog))
