"""Google's generateContent protocol."""

from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from enactor.drivers.models.http.fields import Json
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.wire import versioned_url
from enactor.drivers.models.model import Request
from enactor.drivers.models.providers.gemini.reader import GeminiReader
from enactor.drivers.models.providers.gemini.request import request_body


@dataclass(frozen=True)
class GenerateContent:
    settings: Settings

    def url(self) -> str:
        """Here the address, and not the body, names the model and asks for a stream."""
        name = quote(self.settings.name.removeprefix("models/"), safe="")
        streams = self.settings.extra_body.get("stream", True)
        route = f"/models/{name}:{'streamGenerateContent' if streams else 'generateContent'}"
        url = urlsplit(versioned_url(self.settings.base_url, "/v1beta", route))
        return url._replace(query=f"{url.query}&alt=sse".lstrip("&") if streams else url.query).geturl()

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def body(self, request: Request) -> Json:
        return request_body(request, self.settings)

    def reader(self, request: Request) -> GeminiReader:
        return GeminiReader(self.settings, position=len(request.dialog))
