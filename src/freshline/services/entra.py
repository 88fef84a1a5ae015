"""OAuth2 access tokens, above all from Microsoft Entra ID, and requests that carry them."""

import threading
import time
from typing import Any
from urllib.parse import quote

import httpx

from freshline import secrets
from freshline.config.entra import EntraApp
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, PassingError
from freshline.services.http import Http, Unanswered, error_text, json_object

# A token is replaced once this share of its life has passed.
_USEFUL_LIFE = 0.9


class TokenSource:
    """Hands the same token to every thread until it is about to expire or is rejected."""

    def __init__(self, http: Http, url: str, form: dict[str, str]) -> None:
        self._http = http
        self._url = url
        self._form = form
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = 0.0

    def token(self, deadline: Deadline, *, rejected: str = "") -> str:
        with self._lock:
            if self._token in ("", rejected) or time.monotonic() >= self._renew_at:
                self._renew(deadline)
            return self._token

    def _renew(self, deadline: Deadline) -> None:
        try:
            response = self._http.request("POST", self._url, deadline, data=self._form)
        except Unanswered as error:
            # The request that needed the token was never sent.
            raise PassingError(error.message) from None
        body = json_object(response) if response.is_success else {}
        if not body.get("access_token"):
            raise FreshlineError(
                f"The sign-in for {self._http.service} was refused: {error_text(response)}.",
                remedy="Check the IDs in the service's settings, and that its secret has not "
                "expired.",
            )
        self._token = body["access_token"]
        secrets.remember(self._token)
        self._renew_at = time.monotonic() + float(body.get("expires_in", 300)) * _USEFUL_LIFE


def entra_tokens(http: Http, app: EntraApp, scope: str) -> TokenSource:
    form = {
        "grant_type": "client_credentials",
        "client_id": app.client_id,
        "client_secret": app.client_secret.get_secret_value(),
        "scope": scope,
    }
    url = f"{app.authority}/{quote(app.tenant, safe='')}/oauth2/v2.0/token"
    return TokenSource(http, url, form)


class EntraClient:
    """Requests in an application's name. `http` serves URLs that must not see the token."""

    def __init__(self, http: Http, app: EntraApp, scope: str) -> None:
        self.http = http
        self.tokens = entra_tokens(http, app, scope)

    def request(self, method: str, url: str, deadline: Deadline, **options: Any) -> httpx.Response:
        """As `Http.request`; sent once more with a new token if the token was rejected."""
        headers = options.pop("headers", {})

        def send(token: str) -> httpx.Response:
            signed = {**headers, "Authorization": f"Bearer {token}"}
            return self.http.request(method, url, deadline, headers=signed, **options)

        token = self.tokens.token(deadline)
        response = send(token)
        # Power BI reports an expired token as 403.
        expired = response.status_code == 403 and "TokenExpired" in response.text
        if expired or response.status_code == 401:
            return send(self.tokens.token(deadline, rejected=token))
        return response
