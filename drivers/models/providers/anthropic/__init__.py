"""Anthropic's Messages protocol, which Ollama and llama.cpp imitate."""

from dataclasses import dataclass

from enactor.drivers.models.http.fields import Json
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.wire import versioned_url
from enactor.drivers.models.model import Request
from enactor.drivers.models.providers.anthropic.prefix import Prefix
from enactor.drivers.models.providers.anthropic.reader import MessagesReader
from enactor.drivers.models.providers.anthropic.request import request_body

VERSION = "2023-06-01"


@dataclass(frozen=True)
class Messages:
    settings: Settings

    def url(self) -> str:
        return versioned_url(self.settings.base_url, "/v1", "/messages")

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": VERSION} | ({"x-api-key": key} if key else {})

    def body(self, request: Request) -> Json:
        return request_body(request, self.settings)

    def reader(self, request: Request) -> MessagesReader:
        return MessagesReader(self.settings, len(request.dialog), Prefix(self.body(request)).fingerprint())
