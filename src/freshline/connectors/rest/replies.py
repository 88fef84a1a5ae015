"""One reply of a web service: its rows, and what it says of the rows that it lacks."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import httpx

from freshline.connectors.rest import odata
from freshline.errors import FreshlineError
from freshline.secrets import redact
from freshline.source.files import json_text
from freshline.source.files.json_text import WHOLE, Number, spelled

_WHOLE_BYTES = 4 << 20
# Names that services give to these things, in small letters and without punctuation.
_MORE = re.compile(
    r"(has|is)?(more|next)(page|results|records|items|rows|data)?(available|incollection)?"
)
_LAST = re.compile(r"(is)?last(page)?|endofstream")
_CUT = re.compile(r"(is)?(truncated|partial|incomplete)(results?)?|exceededtransferlimit|timedout")
_NEXT = re.compile(
    r"(odata)?next(page|records?|results?|batch|start|max|after|continuation|url|uri|link|href"
    r"|path|token|cursor|mark|marker|offset|index|key|id|number)*"
    r"|(continuation|page|paging|resumption)token|continuation|continue|(end|after)?cursor|after"
    r"|scrollid|bookmark|marker|lastevaluatedkey"
)
_TOTAL = re.compile(
    r"total(count|rows|results?|records?|size|elements|items?|entries|hits)?(count)?"
    r"|(odata|record)?count|numfound|nbhits|numbermatched"
)
_PAGES = re.compile(r"(total|last|num|numberof|nb)pages?|pages|pagecount")
_LIMIT = re.compile(r"limit|perpage|pagesize|maxresults|size")
_ASKED_LIMIT = re.compile(rf"{_LIMIT.pattern}|.*(limit|perpage)|pagelen|maxitems|first|take")
_ABOUT_PAGES = re.compile(r"meta|pag|link|cursor|info|additional|context", re.IGNORECASE)
_DEPTH_BESIDE_ROWS = 5
_HEADER_PREFIX = re.compile(r"^(x-)?(ms-|wp-|pagination-)?", re.I)
_SPELLED_FLAGS = {"true": True, "1": True, "false": False, "0": False}
# httpx misreads a link that has a semicolon, or a title with an equals sign.
# Sentry always gives one, and says whether it has results.
_NEXT_LINK = re.compile(
    r"""<([^>]*)>(?![^<]*results="false")[^<]*?;\s*rel\s*=\s*["']?(?:\w+ +)*next(?![\w-])""", re.I
)


def _plain(name: str) -> str:
    """An OData annotation loses its namespace too."""
    return re.sub(r"^@.*\.|[\W_]", "", name).lower()


def whole_number(value: Any) -> int | None:
    text = str(value)
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 20 else None


def at_path(value: Any, path: str) -> Any:
    """What a dotted path leads to, or None. A name may itself have dots; -1 is a list's last."""
    if not path:
        return value
    for name, member in _members(value).items():
        is_start = f"{path}.".startswith(f"{name}.")
        if is_start and (found := at_path(member, path[len(name) + 1 :])) is not None:
            return found
    return None


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"0": value[0], "-1": value[-1]} if value else {}
    return value if isinstance(value, dict) else {}


class Reply:
    def __init__(self, response: httpx.Response, file: Path, rows: str | None, label: str) -> None:
        self.url, self._response, self._file, self.label = response.url, response, file, label
        if "html" in response.headers.get("Content-Type", "") and not self._looks_like_json():
            raise FreshlineError(
                f"{label} is a web page, and not JSON.",
                remedy="Check the `url` and the login. It may be a page for signing in.",
            )
        self._is_whole = file.stat().st_size <= _WHOLE_BYTES
        if self._is_whole:
            self.document = json_text.parse(file.read_bytes(), label)
        else:
            self.document = json_text.outline(self._pieces(), label)
        self._refuse_errors()
        # Some services leave out a list that is empty.
        if self.document == {} and rows not in (None, WHOLE):
            self.document = []
        self._rows = "" if self.document == [] else self._find_rows(rows)

    def batches(self) -> Iterator[list[Any]]:
        batches: Iterable[list[Any]] = [self._list()]
        if self.document and not self._is_whole:
            batches = json_text.records(self._pieces(), self.label, self._rows)
        if self._rows not in odata.ROWS:
            return iter(batches)
        # Version 4.01 may write @etag for @odata.etag. Elsewhere, such a name is a column's.
        is_brief = any(name.startswith("@") for name in self.document)
        return (odata.plain_rows(rows, is_brief=is_brief) for rows in batches)

    @property
    def fingerprint(self) -> int:
        """The same for a page that comes again."""
        rows = self._list()
        return hash(repr(rows[:1] + rows[-1:]))

    @property
    def own_link(self) -> str | None:
        """The link to the next page, where a standard says where that is."""
        links = (at_path(self.document, path) for path in odata.LINKS)
        in_header = _NEXT_LINK.search(self._response.headers.get("Link", ""))
        return next(filter(None, links), None) or (in_header[1] if in_header else None)

    @property
    def has_more(self) -> bool | None:
        """What the reply says in so many words, if it does."""
        said = [(path, _says_more(_plain(name), value)) for path, name, value in self._facts]
        if any(more for _, more in said):
            return True
        ends = (path for path, more in said if more is False)
        return False if any(map(self._is_about_the_rows, ends)) else None

    def _is_about_the_rows(self, path: str) -> bool:
        """A flag may belong to some other list in the reply, such as a facet's values."""
        parents = path.partition("@")[0].split(".")[:-1]
        return all(name in self._rows.split(".") or _ABOUT_PAGES.search(name) for name in parents)

    @property
    def pointer(self) -> str | None:
        """The path of something that looks like the way to a next page."""
        for path, name, value in self._facts:
            is_token = name == "offset" and type(value) is str and whole_number(value) is None
            is_given = value not in (None, "", "0", "null", False, {}, [])
            if is_given and (is_token or _NEXT.fullmatch(_plain(name))):
                return path
            links = value if isinstance(value, list) else ()
            if any(at_path(link, key) == "next" for link in links for key in ("rel", "relation")):
                return path
        return None

    @property
    def has_blank_pointer(self) -> bool:
        """Whether it has a place for the way to a next page, and nothing there."""
        blank = ((path, _plain(name)) for path, name, value in self._facts if value is None)
        return any(
            name.startswith("next") and _NEXT.fullmatch(name) and self._is_about_the_rows(path)
            for path, name in blank
        )

    def total(self, rows: int) -> tuple[str, int] | None:
        """The name and value of what looks like the number of all rows. This page has `rows`."""
        if any(v is True and _plain(n).endswith("countlimitexceeded") for _, n, v in self._facts):
            return None
        of_range = whole_number(self._response.headers.get("Content-Range", "").split("/")[-1])
        found = [*self._numbers(_TOTAL), ("Content-Range", of_range)]
        # A bare `count` is as often that of the page.
        known = [(p, n) for p, n in found if n is not None and (n != rows or not _is_count(p))]
        return max(known, key=lambda pair: pair[1], default=None)

    @property
    def pages(self) -> int | None:
        """What looks like the number of all pages."""
        return max((n for _, n in self._numbers(_PAGES) if n is not None), default=None)

    def is_full(self, rows: int, body: Any) -> bool:
        """Whether it has just as many rows as a page may. `body` is the request's."""
        given = [*self.url.params.items(), *((name, v) for _, name, v in _named_parts(body))]
        asked = [whole_number(v) for name, v in given if _ASKED_LIMIT.fullmatch(_plain(name))]
        stated = [number for path, number in self._numbers(_LIMIT) if path != "size"]
        return rows > 0 and (rows in (*asked, *stated) or self._response.status_code == 206)

    def _numbers(self, names: re.Pattern[str]) -> list[tuple[str, int | None]]:
        found = ((path, v) for path, name, v in self._facts if names.fullmatch(_plain(name)))
        # Elasticsearch writes {"value": 5, "relation": "eq"}, or "gte" for a count that it cut off.
        return [
            (path, whole_number(v.get("value") if at_path(v, "relation") else v))
            for path, v in found
        ]

    @functools.cached_property
    def _facts(self) -> list[tuple[str, str, Any]]:
        """The path, name and value of all that stands beside the rows, and of the headers."""
        raw = self._response.headers.raw
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in raw]
        return [
            *(() if self._rows == WHOLE else _named_parts(self.document, self._rows)),
            *((name, _HEADER_PREFIX.sub("", name), value) for name, value in headers),
        ]

    def _list(self) -> list[Any]:
        is_row = self._rows == WHOLE and not isinstance(self.document, list)
        return [self.document] if is_row else list(at_path(self.document, self._rows.strip(".")))

    def _find_rows(self, rows: str | None) -> str:
        for path in [rows] if rows else ["", *odata.ROWS]:
            if path == WHOLE or isinstance(at_path(self.document, path), list):
                return path
        lists = list(json_text.lists_in(self.document))
        remedy = (
            f"Set rows: {lists[0] or WHOLE}" if lists else f"If it is one row, set rows: {WHOLE}"
        )
        what = f"no list at '{rows}'" if rows else "no list of rows in the usual places"
        raise FreshlineError(f"{self.label} has {what}.", remedy=remedy)

    def _refuse_errors(self) -> None:
        """Some services answer 200 with an error, and with only some of the rows."""
        top = self.document if isinstance(self.document, dict) else {}
        said = top.get("errors") or top.get("error")
        said = None if type(said) is Number and said == "0" else said
        has_failed = str(top.get("status")).lower() in ("error", "fail", "failed", "failure")
        if said or has_failed or top.get("ok") is False or top.get("success") is False:
            text = redact(spelled(said or top.get("message") or "no success"))
            raise FreshlineError(f"{self.label} reports an error: {text[:300]}")

    def _looks_like_json(self) -> bool:
        return next(self._pieces(), b"").lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")

    def _pieces(self) -> Iterator[bytes]:
        with self._file.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")


def _named_parts(
    value: Any, rows: str = "", prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, str, Any]]:
    """The path, name and value of all members but `rows`. Other lists are not entered."""
    holds_rows = bool(rows) and rows.startswith(prefix)
    if holds_rows or (isinstance(value, dict) and depth < _DEPTH_BESIDE_ROWS):
        for name, member in _members(value).items():
            if prefix + name != rows:
                yield prefix + name, name, member
                yield from _named_parts(
                    member, rows, f"{prefix}{name}.", 1 if holds_rows else depth + 1
                )


def _says_more(name: str, value: Any) -> bool | None:
    if (flag := _flag(name, value)) is None:
        return None
    if _MORE.fullmatch(name):
        return flag
    if _LAST.fullmatch(name):
        return not flag
    # That a request is done, or was not cut off, need not mean that the rows are all there.
    is_unfinished = _CUT.fullmatch(name) if flag else name in ("done", "complete")
    return True if is_unfinished else None


def _flag(name: str, value: Any) -> bool | None:
    """A `next` or `last` of 1 may be a page's number. A `has_next` of 1 is not."""
    if isinstance(value, str) and name.startswith(("has", "is", "more")):
        return _SPELLED_FLAGS.get(value.lower())
    return value if type(value) is bool else None


def _is_count(path: str) -> bool:
    name = _HEADER_PREFIX.sub("", path.rpartition(".")[2])
    return _plain(name) in ("count", "recordcount") and "odata" not in path
