"""Files on a web server. A glob is matched with the links of the folder's index page."""

import functools
import html
import re
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urljoin

import httpx

from freshline.errors import FreshlineError, RetryableError, Waiting
from freshline.services.http import Http, error_text
from freshline.services.storage.contract import Entry, Store, joined

_ABSENT = (404, 410)
_FRAMING = ("Content-Length", "Transfer-Encoding", "Content-Encoding")
_MOST_REDIRECTS = 10
# Last-Modified counts whole seconds, so it vouches only for a file that is older than that.
_SETTLED_SECONDS = 2
_LINK = re.compile(r"""<a\s[^>]*?href\s*=\s*["']?([^"'>#]*)""", re.I)
_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.I)


class WebStore(Store):
    wildcards = "*"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._announced: dict[str, int | None] = {}
        """By path, the length that the server last gave for a file."""

    @functools.cached_property
    def _http(self) -> Http:
        return Http("The web server", self.settings)

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.__exit__()

    def find(self, pattern: str) -> list[Entry]:
        """An index page does not say how large or how old a file is."""
        found = super().find(pattern)
        return [e for link in found if (e := self.entry(link.path))] if "*" in pattern else found

    def entry(self, path: str) -> Entry | None:
        response = self._headers_of(path)
        if response.is_success and 0 <= _age(response) < _SETTLED_SECONDS:
            self.deadline.sleep(_SETTLED_SECONDS)
            earlier, response = response, self._headers_of(path)
            if _length(response) != _length(earlier) and 0 <= _age(response) < _SETTLED_SECONDS:
                raise Waiting(
                    f"{self.url.at(path)} keeps changing, so it may be incomplete.",
                    remedy="It is loaded by the first run after it has been written.",
                )
        if response.status_code in _ABSENT:
            return None
        headers, modified = response.headers, _time(response, "Last-Modified")
        if response.status_code == 304:
            return Entry(path, tag=self.known_tags[path])
        self._require_success(response, path)
        size = self._announced[path] = _length(response)
        dated = (
            f"{headers.get('Last-Modified')};{size}" if _age(response) >= _SETTLED_SECONDS else ""
        )
        tag = f"tag {headers['ETag']}" if "ETag" in headers else dated and f"date {dated}"
        # What is made anew for each request need not have the same length again.
        return Entry(path, size if tag else None, modified if tag else 0, tag)

    def _headers_of(self, path: str) -> httpx.Response:
        try:
            response = self._request("HEAD", self._address(path))
            if response.is_success:
                return response
        except RetryableError:
            pass
        # Signed links, and many small servers, allow only GET.
        kind, _, value = self.known_tags.get(path, "").partition(" ")
        asked = {"If-None-Match": value} if kind == "tag" else {}
        asked |= {"If-Modified-Since": value.partition(";")[0]} if kind == "date" else {}
        return self._request("GET", self._address(path), asked, into=None)

    def entries(self, folder: str) -> Sequence[Entry]:
        address = self._address(f"{folder}/" if folder else "")
        response = self._request("GET", address)
        if response.status_code in _ABSENT:
            return []
        self._require_success(response, folder)
        here, found = unquote(str(response.url).partition("?")[0]), {}
        for link in _LINK.findall(response.text):
            target = unquote(urljoin(str(response.url), html.unescape(link)).partition("?")[0])
            if name := re.fullmatch(f"{re.escape(here)}([^/]+)(/?)", target):
                found[name[1]] = Entry(joined(folder, name[1]), is_folder=bool(name[2]))
        return list(found.values())

    def download(self, path: str, to: Path) -> None:
        response = self._request("GET", self._address(path), into=to)
        self._require_success(response, path)
        # Without these, a broken connection looks like the end of the file.
        is_framed = any(name in response.headers for name in _FRAMING)
        if not is_framed and (arrived := to.stat().st_size) < (self._announced.get(path) or 0):
            raise RetryableError(f"{self.url.at(path)} was cut short after {arrived:,} bytes.")
        with to.open("rb") as copy:
            if _PAGE.match(copy.read(1024)):
                raise FreshlineError(
                    f"{self.url.at(path)} is a web page, perhaps one that asks for a login.",
                    remedy="Name the address that downloads the file itself.",
                )

    def _address(self, path: str) -> str:
        written, mark, query = self.url.target.partition("?")
        spelled = written if path == self.url.path else f"/{quote(path)}"
        return f"{self.url.scheme}://{self.url.server}{spelled}{mark}{query}"

    def _request(
        self, method: str, address: str, headers: dict[str, str] | None = None, **options: Any
    ) -> httpx.Response:
        """Follows redirects, but takes the login to no other server and never leaves TLS."""
        first = url = httpx.URL(address)
        for _ in range(_MOST_REDIRECTS):
            sent, login = {"Accept-Encoding": "identity", **(headers or {})}, None
            if (url.scheme, url.netloc) == (first.scheme, first.netloc):
                login = self.login if any(self.login) else None
                if token := self.settings.token:
                    sent["Authorization"] = f"Bearer {token.get_secret_value()}"
            response = self._http.request(
                method, str(url), self.deadline, headers=sent, auth=login, **options
            )
            if not response.has_redirect_location:
                return response
            url = url.join(response.headers["Location"])
            if url.scheme not in ("https", first.scheme):
                break
        raise FreshlineError(
            f"{self.url} redirects in a circle, or to an address without TLS.",
            remedy="Name the address that downloads the file itself.",
        )

    def _require_success(self, response: httpx.Response, path: str) -> None:
        if response.status_code != 200:
            is_login = response.status_code in (401, 403)
            raise FreshlineError(
                f"{self.url.at(path)} was refused: {error_text(response)}.",
                remedy="Check the login, in the URL or in a service of type http."
                if is_login
                else "Check the address.",
            )


def _length(response: httpx.Response) -> int | None:
    length = response.headers.get("Content-Length", "")
    is_plain = response.is_success and "Content-Encoding" not in response.headers
    # Some servers answer HEAD with a length of 0.
    return (int(length) or None) if is_plain and length.isdigit() else None


def _time(response: httpx.Response, header: str) -> float:
    date = parsedate_tz(response.headers.get(header, ""))
    return mktime_tz(date) if date else 0


def _age(response: httpx.Response) -> float:
    """Of the file, by the server's clock; negative if it does not say."""
    now, modified = _time(response, "Date"), _time(response, "Last-Modified")
    return now - modified if now and modified else -1
