"""The `tableau` action."""

import contextlib
import csv
import functools
import io
from collections.abc import Iterator
from pathlib import Path

from freshline.actions.dashboard import Dashboard
from freshline.actions.dashboard.refresh import Refresh
from freshline.actions.dashboard.verify import DashboardRows
from freshline.config.exports import ExportChoice
from freshline.config.tableau import TableauAction, TableauService, TableauVerify
from freshline.errors import FreshlineError
from freshline.folders import temporary_folder
from freshline.services.tableau.catalog import Catalog, Content
from freshline.services.tableau.jobs import TableauJobs
from freshline.services.tableau.publishing import Publication
from freshline.services.tableau.session import open_session
from freshline.services.tableau.views import Views


class Tableau(Dashboard):
    @property
    def _settings(self) -> TableauAction:
        assert self.context.action.tableau
        return self.context.action.tableau

    @property
    def _service(self) -> TableauService:
        return self.context.service(TableauService)

    @functools.cached_property
    def _catalog(self) -> Catalog:
        key = f"tableau:{self.context.config.service_name(self.context.name)}"
        actions = self.context.config.actions.values()
        publishes = any(action.tableau and action.tableau.extract for action in actions)
        return self.context.host.shared(key, lambda: _open_catalog(self._service, publishes))

    @property
    def _content(self) -> Content:
        if self._settings.extract:
            return self._catalog.place_for(self._settings.path, self.context.deadline)
        return self._catalog.find(self._settings.kind, self._settings.path, self.context.deadline)

    @property
    def _views(self) -> Views:
        key = f"tableau-views:{self.context.name}:{Refresh.finished_at(self.context)}"
        digests: dict[str, bytes] = self.context.host.shared(
            key, lambda: contextlib.nullcontext({})
        )
        return Views(self._catalog.session, self.context.deadline, digests)

    def subject(self) -> str:
        return str(self._content)

    def extent(self) -> str:
        return " incrementally" if self._settings.incremental else ""

    def refresher(self) -> TableauJobs | None:
        settings, context = self._settings, self.context
        if not settings.refresh:
            return None
        common = (self._catalog.session, self._content, context.deadline, context.reporter)
        jobs: TableauJobs
        if settings.extract:
            self._check_extract(self._content)
            jobs = Publication(*common, bridge=False, extract=self._extract)
        else:
            jobs = TableauJobs(*common, incremental=settings.incremental, bridge=settings.bridge)
        jobs.check()
        return jobs

    def verbs(self) -> tuple[str, str]:
        return ("publish", "Published") if self._settings.extract else super().verbs()

    def _check_extract(self, content: Content) -> None:
        from freshline.actions.hyper import require_library

        require_library()
        if self._settings.extract not in self.context.config.tables:
            raise FreshlineError(f"extract must name one table, not '{self._settings.extract}'.")
        is_ours = "freshline" in (content.item.description or "").lower()
        if content.item.id and not (
            is_ours or self.context.memory.get("published") == content.path
        ):
            raise FreshlineError(
                f"The {content} was not published by freshline. Replacing it would lose its "
                "connections and calculations, so it is unchanged.",
                remedy="Choose another name or, to have it replaced, put the word freshline in "
                "its description.",
            )

    @contextlib.contextmanager
    def _extract(self) -> Iterator[Path]:
        from freshline.actions.hyper import write_extract

        with temporary_folder() as folder:
            yield write_extract(self.context, self._settings.extract or "", Path(folder))
        self.context.memory.put("published", self._settings.path)

    def read_back(self, check: TableauVerify) -> DashboardRows:
        choice = ExportChoice(view=check.view, format="csv", filters=check.filters)
        return _read_csv(self._fetch(self._view(check.view), choice), check.view)

    def warm(self, view: str) -> None:
        self._fetch(self._view(view), ExportChoice(format="png"))

    def find_views(self) -> None:
        for view in (*self._settings.warm, *(check.view for check in self._settings.verify)):
            self._view(view)

    def find_export(self, choice: ExportChoice) -> None:
        self._exported(choice)

    def fetch_export(self, choice: ExportChoice) -> tuple[str, bytes]:
        content = self._exported(choice)
        data = self._fetch(content, choice)
        if choice.filters and self._service.check_filters:
            whole = content.kind == "workbook"
            for view in self._catalog.views(content, self.context.deadline) if whole else [content]:
                self._views.require_effect(view, choice)
        return content.item.name, data

    def _fetch(self, content: Content, choice: ExportChoice) -> bytes:
        self.wait_for_cache(self._service.cache_wait.total_seconds())
        return self._views.fetch(content, choice)

    def _view(self, name: str) -> Content:
        workbook = self._content if self._settings.workbook else None
        if not workbook and "/" not in name:
            raise self._has_no_views()
        return self._catalog.find_view(name, workbook, self.context.deadline)

    def _exported(self, choice: ExportChoice) -> Content:
        """The named view; else the whole workbook for a PDF, and its first view otherwise."""
        if choice.view:
            return self._view(choice.view)
        if not self._settings.workbook:
            raise self._has_no_views()
        if choice.format != "pdf":
            views = self._catalog.views(self._content, self.context.deadline)
            if not views:
                raise self._has_no_views()
            return views[0]
        if choice.filters:
            self._views.check_filterable(self._content)
        return self._content

    def _has_no_views(self) -> FreshlineError:
        return FreshlineError(
            f"The {self._content} has no views of its own.",
            remedy="Name one as view: Project/Workbook/View.",
        )


def _read_csv(data: bytes, view: str) -> DashboardRows:
    """Where the decimal mark is a comma, Tableau separates with semicolons, and does not say so."""
    readings: list[DashboardRows] = []
    for delimiter, decimal_mark in ((",", "."), (";", ",")):
        with contextlib.suppress(csv.Error, ValueError):
            text = io.StringIO(data.decode("utf-8-sig"), newline="")
            lines = filter(None, csv.reader(text, delimiter=delimiter, strict=True))
            names = next(lines, [])
            # With the wrong delimiter, a row is unlikely to be as wide as the header.
            rows = [dict(zip(names, line, strict=True)) for line in lines]
            if not readings or len(names) > 1:
                # With one column there is no separator to tell the locale by.
                marks = decimal_mark if names[1:] else ".,"
                readings.append(DashboardRows(rows, marks))
    if not readings:
        raise FreshlineError(
            f"Tableau's data for the view '{view}' cannot be read as CSV.",
            remedy="Verify a worksheet that is a plain table.",
        )
    # Both fit where there are decimal commas and one heading has a comma too.
    return readings[-1]


@contextlib.contextmanager
def _open_catalog(service: TableauService, publishes: bool) -> Iterator[Catalog]:
    with open_session(service, publishes=publishes) as session:
        yield Catalog(session)
