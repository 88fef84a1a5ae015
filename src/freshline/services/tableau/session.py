"""Signing in to Tableau. A second sign-in with an access token ends its first session."""

import contextlib
import random
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar
from xml.etree.ElementTree import ParseError

import jwt
import tableauserverclient as tsc
from tableauserverclient.models.tableau_auth import Credentials
from tableauserverclient.server.endpoint.exceptions import TableauError

from freshline import secrets
from freshline.config.tableau import TableauService
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError
from freshline.services.http import Unanswered
from freshline.services.tableau.transport import Refused, TableauHttp, current_deadline, not_tableau

T = TypeVar("T")

# Before this version, a filter's value cannot be URL-encoded.
_OLDEST_API = "3.7"
_RENEWALS = 4
_LACKS_RIGHT = (
    "Check that the user, and the connected app if there is one, has access to this project. "
    "Otherwise sign in with a personal access token."
)
_SCOPES = (
    "content:read",
    "tasks:run",
    "flows:read",
    "flows:run",
    "jobs:read",
    "views:download",
    "workbooks:download",
)

_sessions: dict[TableauService, "Session"] = {}
_users: Counter[TableauService] = Counter()
_registry = threading.Lock()


@contextlib.contextmanager
def open_session(service: TableauService, *, publishes: bool = False) -> Iterator["Session"]:
    """The process's one session with these settings. Its last user signs out."""
    with _registry:
        if service not in _sessions:
            _sessions[service] = Session(service)
        _users[service] += 1
        session = _sessions[service]
        if publishes:
            session.scopes = (*_SCOPES, "datasources:create", "file_uploads:create")
    try:
        yield session
    finally:
        with _registry:
            _users[service] -= 1
            last = not _users[service]
            if last:
                del _sessions[service], _users[service]
        if last:
            session.close()


class Session:
    def __init__(self, service: TableauService) -> None:
        self._service = service
        self._resources = contextlib.ExitStack()
        http = self._resources.enter_context(TableauHttp("Tableau", service))
        self._server = tsc.Server(service.url, session_factory=http.new_session)  # type: ignore[no-untyped-call]
        self._lock = threading.Lock()
        self._token = ""
        self.scopes: tuple[str, ...] = _SCOPES
        """What a connected app asks for when it signs in."""
        self._refusal: Refused | None = None

    def call(self, deadline: Deadline, request: Callable[[tsc.Server], T]) -> T:
        """Make a request, signed in. It is repeated only if Tableau did not accept the session."""
        current_deadline.set(deadline)
        rejected = ""
        try:
            for renewal in range(_RENEWALS):
                token = self._signed_in(rejected)
                try:
                    return request(self._server)
                except Refused as refusal:
                    if refusal.status != 401:
                        raise
                    # Only an access token's session can be ended from outside. With any other
                    # login, a new session that is refused as well lacks the right.
                    if rejected and not self._service.token:
                        refusal.remedy = _LACKS_RIGHT
                        raise
                rejected = token
                # A random pause, so that two processes with one token stop ending each other's.
                deadline.sleep(random.random() * renewal / 2)
        except (ParseError, TableauError) as error:
            raise not_tableau(self._service.url) from error
        raise RetryableError(
            "Tableau keeps ending the session.",
            remedy="If another program uses this access token, give each a token of its own.",
        )

    @property
    def is_connected_app(self) -> bool:
        return self._service.connected_app is not None

    def close(self) -> None:
        with self._resources, contextlib.suppress(FreshlineError, TableauError):
            current_deadline.set(Deadline(15))
            self._server.auth.sign_out()

    def _signed_in(self, rejected: str) -> str:
        """The session's token. It is renewed if it is still the one that was `rejected`."""
        with self._lock:
            # One refusal serves every step: twenty more tries could lock the account.
            if not self._refusal and self._token in ("", rejected):
                self._sign_in()
            if self._refusal:
                raise FreshlineError(
                    f"Tableau refused the sign-in: {self._refusal.said}.", remedy=self._remedy()
                )
            return self._token

    def _sign_in(self) -> None:
        try:
            if not self._token:
                self._agree_on_version()
            self._server.auth.sign_in(self._credentials())
        except Refused as refusal:
            self._refusal = refusal
        except Unanswered as error:
            # The request that needed the session was never carried out.
            raise RetryableError(error.message) from None
        else:
            self._token = self._server.auth_token
            secrets.remember(self._token)

    def _agree_on_version(self) -> None:
        try:
            info = self._server.server_info.get()
        except Refused as refusal:
            raise not_tableau(self._service.url) from refusal
        if not info or not info.rest_api_version[:1].isdecimal():
            raise not_tableau(self._service.url)
        self._server.version = info.rest_api_version
        require_api(self._server, _OLDEST_API, "freshline")

    def _credentials(self) -> Credentials:
        service = self._service
        if service.token and service.token_name:
            secret = service.token.get_secret_value()
            return tsc.PersonalAccessTokenAuth(service.token_name, secret, service.site)
        if service.password and service.user:
            return tsc.TableauAuth(service.user, service.password.get_secret_value(), service.site)
        app = service.connected_app
        assert app
        claims = {
            "iss": app.client_id,
            "sub": service.user,
            "aud": "tableau",
            "jti": str(uuid.uuid4()),
            "exp": int(time.time()) + 300,
            "scp": [f"tableau:{scope}" for scope in self.scopes],
        }
        headers = {"kid": app.secret_id, "iss": app.client_id}
        signed = jwt.encode(claims, app.secret.get_secret_value(), "HS256", headers)
        secrets.remember(signed)
        return tsc.JWTAuth(signed, site_id=service.site)

    def _remedy(self) -> str:
        if self._service.token:
            return "Check site, token_name and token. An unused token lapses after 15 days."
        if self._service.password:
            return "Check site, user and password. With multi-factor sign-in, use a token."
        return "Check site, user and the app's secret, that it is enabled, and this clock."


def require_api(server: tsc.Server, version: str, feature: str, remedy: str = "") -> None:
    if not server.check_at_least_version(version):
        raise FreshlineError(
            f"This Tableau has REST API {server.version}, and {feature} needs {version}.",
            remedy=remedy,
        )
