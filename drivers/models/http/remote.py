"""A model behind an HTTP API: it finds the key, makes the attempt, and explains a failure."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from enactor.drivers.http_common.credentials import basic_token, without_secrets
from enactor.drivers.http_common.syntax import is_header_value
from enactor.drivers.models.http.addresses import configured_url, first_set, first_value
from enactor.drivers.models.http.errors import NotFound, OrderRefused, SchemaRefused, SignatureRefused, stated_window
from enactor.drivers.models.http.history import without_opaque_data
from enactor.drivers.models.http.reader import fix_surrogates
from enactor.drivers.models.http.settings import Settings
from enactor.drivers.models.http.vendor_tools import through_pauses
from enactor.drivers.models.http.wire import WireFormat
from enactor.drivers.models.model import CheckedModel, ModelError, Preview, Request
from enactor.engine.errors import BadInput
from enactor.nets.agent.messages import Message

if TYPE_CHECKING:  # httpx is slow to import.
    import httpx

    from enactor.drivers.models.http.authentication import Credentials

MAX_QUOTE_CHARACTERS = 800

_KEY_HEADERS = {"authorization", "x-api-key", "x-goog-api-key", "api-key"}


class Location(NamedTuple):
    """Where a cloud serves a model."""

    url: str
    region: str | None = None
    project: str | None = None


Locator = Callable[[str | None, str | None, object], Location]
"""From the `region`, `project` and `auth` that the user gave, if any."""
Login = Callable[["httpx.Request"], "httpx.Request"]


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A kind of server. The `if_` fields are added to error messages, and `{name}` is the model's name."""

    wire: Callable[[Settings], WireFormat]
    default_url: str
    """Empty if it has none, or if `locate` gives it."""
    vendor_hosts: str = ""
    """A pattern for the vendor's own hosts, beside the default."""
    url_variables: tuple[str, ...] = ()
    """The first that is set replaces `default_url`."""
    key_variables: tuple[str, ...] = ()
    """The first that is set holds the key."""
    locate: Locator | None = None
    login: Callable[[Settings], Login] | None = None
    """Makes what authenticates a request that has no key."""
    variants: Mapping[str, "Provider"] = field(default_factory=dict)
    """What takes this one's place for a model whose name holds the pattern."""
    model_class: "type[RemoteModel] | None" = None
    """For a server that needs more than `RemoteModel` does."""
    if_unreachable: str = "Check the network and the base URL, and start the server if it is yours."
    if_not_found: str = "Check that the server has a model named {name}, and that the base URL is right."
    if_refused: str = ""
    """About the `login`."""
    if_overflow: str = "Shorten the dialog, or use a model with a larger context window."


class RemoteModel(CheckedModel):
    url: str

    def __init__(self, provider: Provider, settings: Settings, *, follows_environment: bool = False) -> None:
        """`follows_environment` says that the caller gave neither an address nor a key."""
        self._provider, self._settings, self._wire = provider, settings, provider.wire(settings)
        self._follows_environment = follows_environment
        self._auth, self._login = _auth_or_login(provider, settings)
        self._last_secrets: Sequence[str] = ()
        self._reported_window: int | None = None
        self._refused_schema: Mapping[str, Any] | None = None
        self.name, self.url = settings.spec, settings.public_url

    def __repr__(self) -> str:
        return f"<Model {self.name} at {self._settings.public_url}>"

    def settings(self) -> dict[str, Any]:
        return self._settings.public()

    async def context_tokens(self) -> int | None:
        """The size of the context window, if it is known yet. Quick, and never raises."""
        return self._settings.context_tokens or self._reported_window

    async def reply(self, request: Request, preview: Preview) -> Message:
        if self._follows_environment:
            self._check_address()
        credentials = self._credentials()
        try:
            return await self._negotiate(request, credentials, preview)
        except ModelError as error:
            self._reported_window = stated_window(error) or self._reported_window
            failure = self._explain(error, credentials)
        finally:
            self._last_secrets = credentials.secrets or self._last_secrets  # A failed refresh may quote the old token.
        raise failure  # Raised outside `except`, or its __context__ would still hold the secrets.

    def _check_address(self) -> None:
        """The address was read once, but the key is read for each request, and may by now be another server's."""
        variables, made_for = self._provider.url_variables, self._settings.public_url
        if (url := configured_url(variables)) and without_secrets(url) != made_for:
            raise ModelError(
                "auth",
                f"{self.name} was made for {made_for}, and the environment now names another server. "
                f"Nothing was sent. Set {variables[0]} before the model is made, or give it a base_url.",
            )

    async def _negotiate(self, request: Request, credentials: "Credentials", preview: Preview) -> Message:
        """If the server refuses signatures, the output schema or the order of roles, send an adapted request.

        A plain retry would fail for ever. Each change is made once, which bounds the loop.
        """
        from enactor.drivers.models.http.transport import exchange  # httpx is slow to import.

        if request.output_schema == self._refused_schema:
            request = replace(request, output_schema=None)
        while True:
            wire = self._wire
            try:
                return await through_pauses(partial(exchange, wire, credentials, preview=preview), request)
            except OrderRefused:
                if wire.must_alternate:
                    raise
                self._wire = replace(wire, must_alternate=True)
            except SignatureRefused:
                if not any(message.model == self.name for message in request.dialog):
                    raise
                request = replace(request, dialog=without_opaque_data(request.dialog))
            except SchemaRefused:
                if request.output_schema is None:
                    raise
                self._refused_schema, request = request.output_schema, replace(request, output_schema=None)

    def _credentials(self) -> "Credentials":
        """Looked up for each request, so that a model can be named and inspected without its key."""
        from enactor.drivers.models.http.authentication import Credentials

        settings = self._settings
        if callable(settings.api_key):
            return Credentials(settings.api_key, None)
        if self._auth:
            return Credentials(None, self._auth)
        from_environment = first_value(self._provider.key_variables) or ""
        key = (from_environment if settings.api_key is None else settings.api_key).strip()
        if not is_header_value(key):
            raise ModelError(
                "auth", f"{self.name}: the key is not one line of ASCII text. {self._key_advice(has_key=True)}"
            )
        has_login = basic_token(settings.base_url) or not _KEY_HEADERS.isdisjoint(map(str.lower, settings.headers))
        if self._login and settings.api_key is None and not (key or has_login):
            return Credentials(None, self._login)
        if settings.at_vendor and not (key or has_login or self._login):
            raise ModelError("auth", f"{self.name} needs a key. Set {' or '.join(self._provider.key_variables)}.")
        return Credentials(key or None, None, [key] if key else [])

    def _explain(self, error: ModelError, credentials: "Credentials") -> ModelError:
        # Secrets go first: shortening could leave half of one, which would no longer be recognised.
        cause = " ".join(self._settings.scrub(str(error), [*credentials.secrets, *self._last_secrets]).split())
        cause = "".join(filter(str.isprintable, fix_surrogates(cause[: MAX_QUOTE_CHARACTERS + 1])))
        ending = "..." if len(cause) > MAX_QUOTE_CHARACTERS else "" if cause.endswith(".") else "."
        message = f"{self.name} at {self._settings.public_url}: {cause}{ending} {self._advice(error, credentials)}"
        explained = ModelError(error.fault, message.rstrip())
        vars(explained).update(vars(error))
        return explained

    def _advice(self, error: ModelError, credentials: "Credentials") -> str:
        if isinstance(error, NotFound):
            advice = self._provider.if_not_found
        else:
            advice = {
                "unreachable": self._provider.if_unreachable,
                "overflow": self._provider.if_overflow,
                "auth": "" if error.is_outage else self._key_advice(has_key=bool(credentials.key)),
                "billing": "Check the account's credit and spending limit.",
            }.get(error.fault, "")
        return advice.format(name=shlex.quote(self._settings.name))

    def _key_advice(self, *, has_key: bool) -> str:
        if self._auth:
            return "Check auth."
        if self._login and not has_key:
            return self._provider.if_refused
        variable = first_set(self._provider.key_variables) or " or ".join(self._provider.key_variables)
        return f"Check {variable}." if variable and self._settings.api_key is None else "Check api_key."


def _auth_or_login(provider: Provider, settings: Settings) -> tuple["httpx.Auth | Login | None", Login | None]:
    """What the user gave as `auth`, or else the cloud's default login, if there is one."""
    if settings.auth is None:
        return None, provider.login and provider.login(settings)
    import httpx

    if isinstance(settings.auth, httpx.Auth):
        return settings.auth, None
    if provider.login is None or callable(settings.auth):
        raise BadInput(
            f"Model {settings.spec!r}: auth must be an httpx.Auth, not a {type(settings.auth).__name__}. "
            "Give a key, or a function that gives one, as api_key."
        )
    return provider.login(settings), None
