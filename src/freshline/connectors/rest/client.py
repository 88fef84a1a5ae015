"""Requests to a web service. Its credentials go to its own host, and to no other."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import httpx

from freshline.config.rest import RestLogin, RestSettings
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError
from freshline.folders import temporary_folder
from freshline.secrets import is_secret_parameter
from freshline.services.http import Http, error_text, json_object
from freshline.services.tokens import TokenSource, sign_in_request

MAX_REDIRECTS = 10
_PAUSES = (0.25, 1)


@dataclass(frozen=True)
class Request:
    url: httpx.URL
    body: Mapping[str, Any] | None = None

    def value(self, name: str) -> Any:
        """A parameter's value, if it has one."""
        found: Any = self.body
        for key in name.split("."):
            found = found.get(key) if isinstance(found, Mapping) else None
        return self.url.params.get(name) if found is None else found

    def with_value(self, name: str, value: str | int) -> Self:
        """With a parameter set: in the body at its dotted path, or else in the query."""
        if self.body is None or name in self.url.params:
            return replace(self, url=_with_parameters(self.url, {name: value}))
        body = copy.deepcopy(dict(self.body))
        *outer, last = name.split(".")
        functools.reduce(lambda part, key: part.setdefault(key, {}), outer, body)[last] = value
        return replace(self, body=body)


def _with_parameters(url: httpx.URL, parameters: Mapping[str, str | int]) -> httpx.URL:
    """Not every OData service takes + for a space, or %24 for $."""
    query = url.copy_merge_params(parameters).query
    return url.copy_with(query=query.replace(b"+", b"%20").replace(b"%24", b"$"))


class Client(Http):
    def __init__(self, settings: RestSettings, deadline: Deadline) -> None:
        url = httpx.URL(settings.url)
        super().__init__("The service", settings)
        self._deadline, self._login = deadline, settings.auth or RestLogin.model_construct()
        self._headers = httpx.Headers(settings.headers)
        self._basic = (url.username, url.password) if url.userinfo else None
        if user := self._login.user:
            password = self._login.password
            self._basic = user, password.get_secret_value() if password else ""
        if token := self._login.token:
            self._headers["Authorization"] = f"Bearer {token.get_secret_value().strip()}"
        self._tokens = TokenSource(self._sign_in) if self._login.token_url else None
        url = url.copy_with(userinfo=b"")
        url = _with_parameters(url, settings.params) if settings.params else url
        self.first = Request(url, settings.body)
        self._folder = temporary_folder()
        self.file = Path(self._folder.name, "reply")
        """The body of the last reply."""

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        self._folder.cleanup()

    def resolved(self, link: str, base: httpx.URL) -> httpx.URL:
        home = self.first.url
        try:
            url = base.join(link)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise FreshlineError(f"The link that {base.host} gave is not a web address.")
        if (url.host, url.port, home.scheme) == (home.host, home.port, "https"):
            # Behind a proxy, a service may not know that it is reached by https.
            url = url.copy_with(scheme="https")
        for name, value in home.params.items():
            if not is_secret_parameter(name):
                continue
            if self._is_home(url) and name not in url.params:
                url = _with_parameters(url, {name: value})
            elif not self._is_home(url) and url.params.get(name) == value:
                # Many services copy the request's query into their links.
                url = url.copy_remove_param(name)
        return url

    def fetch(self, request: Request, *, is_patient: bool) -> httpx.Response:
        """A successful reply. `is_patient` tries again, which spares reading earlier pages anew."""
        for pause in _PAUSES if is_patient else ():
            try:
                return self._followed(request)
            except RetryableError:
                self._deadline.sleep(pause)
        return self._followed(request)

    def _followed(self, request: Request) -> httpx.Response:
        for _ in range(MAX_REDIRECTS):
            response = self._send(request)
            if not response.has_redirect_location:
                return self._successful(response)
            url = self.resolved(response.headers["Location"], request.url)
            request = Request(url, None if response.status_code == 303 else request.body)
        raise FreshlineError(f"{request.url.host} redirects over {MAX_REDIRECTS} times in a row.")

    def _successful(self, response: httpx.Response) -> httpx.Response:
        status, url = response.status_code, response.url
        if status in (204, 206):
            self.file.write_bytes(response.content or b"[]")
        elif status != 200:
            remedy = "Check the `url` and the other settings under `rest`."
            if status in (401, 403):
                remedy = "Check `auth` or `headers`."
                if not self._is_home(url):
                    remedy = "Credentials go only to the host in `url`. Name this one there."
            raise FreshlineError(f"{url.host} answered: {error_text(response)}.", remedy=remedy)
        return response

    def _send(self, request: Request, rejected: str = "") -> httpx.Response:
        headers, token = httpx.Headers({"Accept": "application/json"}), ""
        options: dict[str, Any] = {"headers": headers, "into": self.file}
        if self._is_home(request.url):
            headers.update(self._headers)
            options |= {"auth": self._basic, "json": request.body}
            if self._tokens:
                token = self._tokens.token(self._deadline, rejected=rejected)
                headers["Authorization"] = f"Bearer {token}"
        else:
            # A session's cookie would go to every port of its host, and perhaps to its neighbours.
            headers["Cookie"] = ""
        # A file that is overwritten is also flushed to the disk, on some file systems.
        self.file.unlink(missing_ok=True)
        method = "GET" if options.get("json") is None else "POST"
        response = self.request(method, str(request.url), self._deadline, **options)
        if response.status_code == 401 and token and not rejected:
            return self._send(request, token)
        return response

    def _is_home(self, url: httpx.URL) -> bool:
        home = self.first.url
        is_upgraded = (home.scheme, url.scheme, url.port) == ("http", "https", None)
        is_same = url.scheme == home.scheme or is_upgraded
        return is_same and (url.host, url.port) == (home.host, home.port)

    def _sign_in(self, deadline: Deadline) -> dict[str, Any]:
        login = self._login
        assert login.token_url and login.client_secret
        secret = login.client_secret.get_secret_value()
        form = {"grant_type": "client_credentials", **login.params}
        form |= {"scope": login.scope} if login.scope else {}
        options: dict[str, Any] = {"data": form, "headers": {"Accept": "application/json"}}
        if login.in_body:
            options["data"] = {**form, "client_id": login.client_id, "client_secret": secret}
        else:
            options["auth"] = login.client_id, secret
        return json_object(
            sign_in_request(
                self, "POST", login.token_url, deadline, expects="access_token", **options
            )
        )
