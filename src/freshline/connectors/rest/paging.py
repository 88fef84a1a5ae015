"""Going through a service's pages. Stopping early must never pass for the end."""

import itertools
from collections.abc import Generator, Iterator
from datetime import date
from decimal import Decimal
from typing import Any

from freshline.config.rest import CURSOR, NONE, RestSettings
from freshline.config.templates import format_time
from freshline.connectors.rest.client import Client, Request
from freshline.connectors.rest.replies import Reply, at_path, whole_number
from freshline.databases.dialect import Value
from freshline.errors import FreshlineError, RetryableError
from freshline.reporting import Reporter
from freshline.services.http import Unanswered
from freshline.source.files.json_text import Number
from freshline.wording import count

MAX_EMPTY_PAGES = 1_000
_BATCH_BYTES = 2 << 20
_PAGING = "Under `rest`, set next, offset or page."


class Pager:
    def __init__(self, client: Client, settings: RestSettings, reporter: Reporter) -> None:
        self._client, self._settings, self._reporter = client, settings, reporter
        self._host = client.first.url.host
        self._rows = self._pages = self._empty_pages = self._fullest = 0
        self._seen: set[int] = set()
        self._totals: dict[int, str] = {}
        """Each number of rows that the service has stated, and where."""

    def batches(self, since: Value | None) -> Generator[list[Any]]:
        """The rows in lists of a few megabytes, however small the pages are."""
        held: list[Any] = []
        size = 0
        for rows in self._page_rows(self._first_request(since)):
            held += rows
            size += self._client.file.stat().st_size
            if size >= _BATCH_BYTES:
                yield held
                held, size = [], 0
        yield held

    def _first_request(self, since: Value | None) -> Request:
        settings, request = self._settings, self._client.first
        for name, template in settings.since_templates.items() if since is not None else ():
            value = CURSOR.sub(lambda match: _spelled(since, match[1]), template)
            if name == "$filter" and (own := request.value(name)):
                value = f"({own}) and {value}"
            request = request.with_value(name, value)
        if (counter := settings.offset or settings.page) and request.value(counter) is None:
            request = request.with_value(counter, 1 if settings.page else 0)
        return request

    def _page_rows(self, first: Request) -> Iterator[list[Any]]:
        request: Request | None = first
        page = self._settings.page
        offset = self._settings.offset
        before, last_row = None, None
        boundary: list[Any] = []
        if page and self._client.first.value(page) is None:
            # Most services refuse page 0, or give page 1.
            before = self._probe(first.with_value(page, 0))
        while request:
            self._refuse_loop(hash((request.url, repr(request.body))))
            reply, rows, size = self._reply(request, is_patient=self._pages > 0), 0, 0
            self._pages += 1
            for given in reply.batches():
                batch = given if rows else list(itertools.dropwhile(boundary.__contains__, given))
                if offset and self._pages == 2 and not rows and batch[:1] == last_row:
                    self._refuse_overlap(offset)
                rows, size, last_row = rows + len(batch), size + len(given), batch[-1:]
                yield batch
            if before not in (None, reply.fingerprint):
                raise FreshlineError(
                    f"The pages of {self._host} begin at 0, and would be read from 1.",
                    remedy=f"Under `rest`, set params: {{{page}: 0}}",
                )
            before = None
            self._take_count(reply, rows)
            # Only repeats: the end, unless they fill the page, and so may hide rows that tie.
            if boundary and not rows and 0 < size < max(2, self._fullest):
                break
            self._fullest = max(self._fullest, size)
            request, boundary = self._next_request(request, reply, rows), self._boundary(reply)
        self._refuse_early_end(reply, rows)
        self._reporter.log(
            f"{self._host} gave {count(self._rows)} in {count(self._pages, 'page')}."
        )

    def _boundary(self, reply: Reply) -> list[Any]:
        """The last rows, if they hold the cursor. A service that goes on from it repeats them."""
        if not (self._settings.next and self._settings.next_param):
            return []
        cursor = at_path(reply.document, self._settings.next)
        if not cursor or whole_number(cursor) == self._pages + 1:
            # A row may hold a page's number by chance.
            return []
        last: list[Any] = []
        for row in itertools.chain.from_iterable(reply.batches()):
            if type(row) is dict and cursor in row.values():
                last.append(row)
            else:
                last.clear()
        return last

    def _refuse_overlap(self, offset: str) -> None:
        """A service that counts from 1 takes 0 for 1, and then gives one row twice."""
        if self._client.first.value(offset) is None:
            raise FreshlineError(
                f"The second page of {self._host} begins with the last row of the first.",
                remedy=f"If its offsets begin at 1, set params: {{{offset}: 1}} under `rest`. "
                f"If the two rows are just alike, set params: {{{offset}: 0}}",
            )

    def _reply(self, request: Request, *, is_patient: bool) -> Reply:
        response = self._client.fetch(request, is_patient=is_patient)
        label = f"Page {self._pages + 1:,} from {response.url.host}"
        return Reply(response, self._client.file, self._settings.rows, label)

    def _probe(self, request: Request) -> int | None:
        """The fingerprint of a page that should not exist, if it has rows."""
        try:
            reply = self._reply(request, is_patient=True)
            return reply.fingerprint if any(reply.batches()) else None
        except FreshlineError as error:
            # Some services crash at such a page, but one that is down has said nothing of it.
            if isinstance(error, RetryableError) and not isinstance(error, Unanswered):
                raise
            return None

    def _take_count(self, reply: Reply, rows: int) -> None:
        self._rows += rows
        self._reporter.progress(self._rows, None)
        self._empty_pages = 0 if rows else self._empty_pages + 1
        if rows:
            self._refuse_loop(reply.fingerprint)
        elif self._empty_pages > MAX_EMPTY_PAGES:
            raise FreshlineError(
                f"{self._host} gave over {MAX_EMPTY_PAGES:,} empty pages in a row."
            )
        path = self._settings.total
        if path is None and (found := reply.total(rows)):
            # Past the end, some services count the rows as none.
            if rows or not self._rows:
                self._totals.setdefault(found[1], found[0])
        elif path and path != NONE:
            if (total := whole_number(at_path(reply.document, path))) is not None:
                self._totals.setdefault(total, path)
            elif not self._totals:
                raise FreshlineError(
                    f"{reply.label} has no number at '{path}', which `total` names."
                )

    def _refuse_loop(self, mark: int) -> None:
        if mark in self._seen:
            raise FreshlineError(
                f"The pages of {self._host} go round in a loop, after {count(self._rows)}.",
                remedy="Check the paging under `rest`: the service may ignore the parameter.",
            )
        self._seen.add(mark)

    def _next_request(self, request: Request, reply: Reply, rows: int) -> Request | None:
        settings = self._settings
        if settings.next == NONE:
            return None
        if name := settings.offset or settings.page:
            return self._next_by_number(request, name, reply, rows)
        pointer = at_path(reply.document, settings.next) if settings.next else None
        if pointer is None and rows and "-1" in (settings.next or "").split("."):
            raise FreshlineError(
                f"{reply.label} has rows, but nothing at '{settings.next}', which `next` names.",
                remedy=f"Give the whole path, as in next: {settings.rows or 'data'}.-1.id",
            )
        if pointer in (None, "", False):
            link = None if settings.next_param else reply.own_link
            return Request(self._client.resolved(link, reply.url), request.body) if link else None
        if not isinstance(pointer, str) or (type(pointer) is Number and not settings.next_param):
            raise FreshlineError(
                f"{reply.label} has no link at '{settings.next}', which `next` names.",
                remedy="Give the whole path to the link. For a cursor, set next_param too.",
            )
        if reply.has_more is False:
            return None
        if not settings.next_param:
            return Request(self._client.resolved(pointer, reply.url), request.body)
        number = whole_number(pointer) if type(pointer) is Number else None
        return request.with_value(settings.next_param, str(pointer) if number is None else number)

    def _next_by_number(
        self, request: Request, name: str, reply: Reply, rows: int
    ) -> Request | None:
        """A short page is no end, since a service may give fewer rows than it was asked for."""
        settings = self._settings
        is_over_total = self._rows > max(self._totals, default=self._rows)
        # A page whose rows were all filtered out may still lead on.
        leads_on = rows or (settings.page and (reply.own_link or reply.pointer))
        if not leads_on or reply.has_more is False or is_over_total:
            return None
        if (number := whole_number(request.value(name))) is None:
            raise FreshlineError(f"The parameter {name} must begin as a whole number.")
        following = request.with_value(name, number + (rows if settings.offset else 1))
        # A total that only equals one page's rows may be a count of that page.
        is_counted = self._rows in self._totals and (settings.total or self._rows > rows)
        is_last_page = settings.page and self._pages == reply.pages
        seems_last = is_counted or is_last_page or not rows or reply.has_blank_pointer
        if seems_last and not reply.has_more:
            # Counts can be capped or stale. Past the true end, a service may refuse, or repeat.
            beyond = self._probe(following)
            if beyond is None or beyond in self._seen:
                return None
        return following

    @property
    def _is_paged(self) -> bool:
        settings = self._settings
        return bool(settings.offset or settings.page or settings.next) or self._pages > 1

    def _sign_of_more(self, reply: Reply, rows: int) -> str:
        """What in the last reply shows that it is not the last, if anything does."""
        settings, pages = self._settings, reply.pages or 0
        if reply.has_more is not None:
            return "it says that there are more" if reply.has_more else ""
        # Numbered pages often link to the next whether or not there is one.
        if not (settings.offset or settings.page):
            if reply.own_link:
                return "it links to one"
            if (path := reply.pointer) and (self._pages == 1 or "next" in path.lower()):
                return f"it has {path}"
        if pages > self._pages and not (self._is_paged and settings.total == NONE):
            return f"it counts {pages:,} pages"
        if not (self._is_paged or self._totals) and reply.is_full(rows, self._client.first.body):
            return "it is as full as a page can be"
        return ""

    def _refuse_early_end(self, reply: Reply, rows: int) -> None:
        if self._settings.next == NONE:
            return
        advice = "Check the paging under `rest`." if self._is_paged else _PAGING
        if sign := self._sign_of_more(reply, rows):
            way_out = f" If one page is all that you want, set next: {NONE}" * (not self._is_paged)
            raise FreshlineError(
                f"{reply.label} shows signs of more pages after {count(self._rows)}: {sign}.",
                remedy=advice + way_out,
            )
        for total, path in self._totals.items():
            if total != self._rows:
                # Rows that come or go meanwhile shift the pages, so that others may be missed.
                fault = RetryableError if len(self._totals) > 1 else FreshlineError
                raise fault(
                    f"{self._host} gave {count(self._rows)}, but its {path} is {total:,}.",
                    remedy=f"{advice} If that does not count all rows, set total: {NONE}",
                )


def _spelled(value: Value | None, pattern: str | None) -> str:
    if isinstance(value, date):
        return format_time(value, pattern) if pattern else value.isoformat().replace("+00:00", "Z")
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
