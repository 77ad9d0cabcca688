"""OpenAI's Responses protocol, the one in which its reasoning models can call tools.

It is used without state: nothing is stored at the vendor, and reasoning travels encrypted in the dialog.
"""

from dataclasses import dataclass

from enactor.drivers.models.http.fields import Json
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.model import Request
from enactor.drivers.models.providers.openai_common import bearer, route_url
from enactor.drivers.models.providers.openai_responses.reader import ResponsesReader
from enactor.drivers.models.providers.openai_responses.request import request_body


@dataclass(frozen=True)
class Responses:
    settings: Settings

    def url(self) -> str:
        return route_url(self.settings.base_url, "/responses")

    def headers(self, key: str | None) -> dict[str, str]:
        return bearer(key)

    def body(self, request: Request) -> Json:
        return request_body(request, self.settings)

    def reader(self, request: Request) -> ResponsesReader:
        return ResponsesReader(self.settings, position=len(request.dialog))
