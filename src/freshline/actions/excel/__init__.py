"""Refreshing an Excel workbook. Checking that there is nothing to do imports nothing heavy."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from freshline.actions import ActionRunner
from freshline.actions.context import Export
from freshline.actions.excel.copies import backed_up, work_folder
from freshline.actions.excel.locations import (
    DiskLocation,
    Location,
    MaybeSaved,
    SharePointLocation,
    digest,
)
from freshline.config.excel import ExcelAction, SharePointService, TableQuery, WorkbookImage
from freshline.config.references import tables_read
from freshline.errors import FreshlineError
from freshline.folders import temporary_folder
from freshline.services.files import safe_name, write_whole
from freshline.wording import listing

if TYPE_CHECKING:
    from freshline.config.exports import ExportRequest
    from freshline.workbook.book import Book

_SAVED = "saved.v1"
_MEDIA_TYPES = {
    ".png": "image/png",
    ".pdf": "application/pdf",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".xlsm": "application/vnd.ms-excel.sheet.macroEnabled.12",
}


class _Saved(NamedTuple):
    source: str
    """The version of the workbook as it was left, or of the template."""
    target: str
    tables: dict[str, str | None]
    """The state of each table's query."""
    finished_with: str = ""
    """A digest of the settings, once the picture too was made."""


class WorkbookRefresh(ActionRunner):
    @property
    def _settings(self) -> ExcelAction:
        assert self.context.action.excel
        return self.context.action.excel

    @functools.cached_property
    def _source(self) -> Location:
        return self._location(self._settings.sharepoint or str(self._settings.path))

    @functools.cached_property
    def _target(self) -> Location:
        other = self._location(self._settings.save_as) if self._settings.save_as else self._source
        return self._source if other.address == self._source.address else other

    def _location(self, path: str) -> Location:
        context = self.context
        if not self._settings.sharepoint:
            return DiskLocation(context.config.folder.absolute() / Path(path).expanduser())
        from freshline.services.sharepoint import Drive

        key = f"sharepoint {context.config.service_name(context.name)}"
        drive = context.host.shared(key, lambda: Drive(context.service(SharePointService)))
        return SharePointLocation(drive, path, context.deadline)

    def is_stale(self) -> bool:
        last = self._last_saved()
        if not last or last.finished_with != self._settings_digest():
            return True
        if last.source != self._source.version():
            return True
        return self._target is not self._source and self._target.version() is None

    def plan(self) -> str:
        from freshline.actions.excel.contents import Contents
        from freshline.workbook import render

        settings = self._settings
        with self._copy_of(self._source) as copy, self._opened(copy) as book:
            contents = Contents(self.context, settings)
            contents.check(book)
            phrases = contents.preview(book, self._known_columns())
        said = f"Would refresh {self._target.name}: {'; '.join(phrases)}."
        if settings.image and not render.find_office():
            if settings.image.save_as:
                raise render.OfficeMissing
            self.context.reporter.warn(str(render.OfficeMissing()))
        return said

    def run(self) -> str:
        with contextlib.ExitStack() as stack:
            try:
                folder = stack.enter_context(work_folder(self.context, self._target))
                # Desktop Excel goes by the ending.
                result = folder / f"result{Path(self._target.name).suffix}"
                said, saved = self._refresh(folder, result)
            except FreshlineError as error:
                if not isinstance(error, MaybeSaved):
                    error.message += f"\nNothing was saved to {self._target.name}."
                raise
            if self._settings.image:
                # Recorded now, so that if the picture fails our save is not taken for an edit.
                self.context.memory.put(_SAVED, saved._asdict())
                self._make_image(self._settings.image, result)
        finished = saved._replace(finished_with=self._settings_digest())
        self.context.memory.put(_SAVED, finished._asdict())
        return said

    def _refresh(self, folder: Path, result: Path) -> tuple[str, _Saved]:
        """Make `result` and save it. Returns what was done, and what to remember of it."""
        from freshline.actions.excel.contents import Contents

        context, settings = self.context, self._settings
        source, target = self._source, self._target
        in_place = target is source
        copy = folder / "original"
        old = copy if in_place else folder / "replaced"
        target.require_closed()
        version = self._fetch(source, copy)
        replacing = version if in_place else target.fetch(old)

        last = self._last_saved()
        known, base = {}, copy
        if last and replacing and last.target != replacing:
            context.reporter.log(f"{target.name} was edited or replaced since its last refresh.")
        elif last and replacing and not context.forced:
            # A table that is no longer listed must go back to the template's rows.
            same_template = last.source == version and last.tables.keys() <= settings.tables.keys()
            if in_place or same_template:
                known, base = last.tables, old
        states = {name: self._state(query) for name, query in settings.tables.items()}
        due = [name for name, state in states.items() if not state or known.get(name) != state]

        contents = Contents(context, settings)
        with self._opened(base) as book:
            contents.check(book)
            done = contents.refill(book, {n: self._sql(settings.tables[n]) for n in due}, result)
        if not result.exists():
            shutil.copyfile(base, result)
        if settings.connections:
            done += contents.run_excel(result)

        if replacing and digest(result) == digest(old):
            said, stored = f"{target.name} already holds these rows.", replacing
        else:
            context.deadline.check()
            with backed_up(context, old, target.name, settings.keep_versions):
                stored = target.store(result, replacing)
            said = f"Saved {target.name}: {'; '.join(done)}."
        return said, _Saved(stored if in_place else version, stored, states)

    def _last_saved(self) -> _Saved | None:
        saved = self.context.memory.get(_SAVED)
        return _Saved(**saved) if saved else None

    def _settings_digest(self) -> str:
        settings = self._settings.model_dump_json(exclude={"path", "keep_versions"})
        return hashlib.sha256(settings.encode()).hexdigest()

    def _steps_read(self, query: TableQuery) -> list[str | None]:
        return tables_read(self.context.config, query.sql) if query.sql else [query.table]

    def _state(self, query: TableQuery) -> str | None:
        """Changes whenever the query's rows may have. None if they can change unseen."""
        records = [self.context.tables.get(step or "") for step in self._steps_read(query)]
        versions = [record.version for record in records if record]
        if len(versions) < len(records):
            return None
        state = [query.table, query.sql, versions, str(self.context.config.zone)]
        return hashlib.sha256(json.dumps(state).encode()).hexdigest()

    def _sql(self, query: TableQuery) -> str:
        config = self.context.config
        if query.sql:
            return query.sql
        if query.table not in config.tables:
            raise FreshlineError(f"'{query.table}' is an action, and has no rows for a workbook.")
        sql = self.context.warehouse.own_rows(query.table)
        # Without an order, a row would move each time that it is updated.
        key = self._key_positions(query.table)
        return f"{sql} order by {', '.join(map(str, key))}" if key else sql

    def _key_positions(self, step: str) -> list[int]:
        """Counted from 1. A key may name its columns as the source does, and in any case."""
        context, table = self.context, self.context.config.tables[step]
        if not table.key:
            return []
        no_rows = f"select * from ({context.warehouse.own_rows(step)}) t where 1 = 0"
        with context.warehouse.query(no_rows, context.deadline) as reader:
            columns = reader.schema.names
        positions = {name.casefold(): position for position, name in enumerate(columns, 1)}
        key = [table.renamed(name).casefold() for name in table.key]
        return [positions[name] for name in key if name in positions]

    def _known_columns(self) -> dict[str, list[str]]:
        """The columns of each query whose tables have been loaded."""
        context, columns = self.context, {}
        for name, query in self._settings.tables.items():
            if all(step in context.tables for step in self._steps_read(query) if step):
                with context.warehouse.query(self._sql(query), context.deadline) as reader:
                    columns[name] = reader.schema.names
        return columns

    def _make_image(self, image: WorkbookImage, workbook: Path) -> None:
        from freshline.workbook.render import OfficeMissing

        try:
            picture = self._picture(workbook, image.view, image.format)
            self.context.host.keep(self.context.name, picture)
            if image.save_as:
                write_whole(image.save_as, picture.content)
        except FreshlineError as error:
            error.message += f"\n{self._target.name} itself was refreshed."
            if image.save_as or not isinstance(error, OfficeMissing):
                raise
            self.context.reporter.warn(str(error))
        else:
            self.context.reporter.log(f"Rendered {image.save_as or picture.file_name}.")

    def check_export(self, request: ExportRequest) -> None:
        from freshline.workbook import render

        if self._format(request):
            if not render.find_office():
                raise render.OfficeMissing
            with self._copy_of(self._source) as copy, self._opened(copy) as book:
                render.find_view(book, self._view(request))

    def export(self, request: ExportRequest) -> Export:
        kind = self._format(request)
        with self._copy_of(self._target, as_saved=True) as copy:
            if kind:
                return self._picture(copy, self._view(request), kind)
            return _export(self._target.name, copy.read_bytes())

    def _view(self, request: ExportRequest) -> str | None:
        return request.view or (self._settings.image.view if self._settings.image else None)

    def _format(self, request: ExportRequest) -> str | None:
        """What to render; None for the workbook itself."""
        unknown = [name for name in ("filters", "paper", "orientation") if getattr(request, name)]
        if unknown or request.format == "csv":
            raise FreshlineError(
                f"The workbook '{self.context.name}' cannot be shown with "
                f"{listing(unknown or ['format: csv'])}.",
                remedy="A mail can have the workbook itself, or a view of it as png or pdf.",
            )
        return request.format or ("pdf" if request.view else None)

    def _picture(self, workbook: Path, view: str | None, kind: str) -> Export:
        from freshline.workbook.render import render

        context = self.context
        made: dict[str, bytes] = context.host.shared("pictures", lambda: contextlib.nullcontext({}))
        key = f"{digest(workbook)} {kind} {view}"
        if key not in made:
            with self._opened(workbook) as book:
                # Excel's own results are better than LibreOffice's.
                recalculate = self._settings.engine != "excel"
                made[key] = render(book, view, kind, recalculate, context.reporter)
        stem = Path(self._target.name).stem + (f" {view}" if view else "")
        return _export(f"{safe_name(stem)}.{kind}", made[key])

    def _fetch(self, location: Location, to: Path) -> str:
        if version := location.fetch(to):
            return version
        raise FreshlineError(
            f"There is no workbook at {location.address}.",
            remedy="Correct its path, or put a workbook there; the next run will refresh it.",
        )

    @contextlib.contextmanager
    def _copy_of(self, location: Location, as_saved: bool = False) -> Iterator[Path]:
        with temporary_folder() as folder:
            version = self._fetch(location, copy := Path(folder, "copy"))
            if as_saved and (last := self._last_saved()) and last.target != version:
                self.context.reporter.warn(
                    f"{location.name} was edited or replaced "
                    f"since '{self.context.name}' refreshed it."
                )
            yield copy

    @contextlib.contextmanager
    def _opened(self, path: Path) -> Iterator[Book]:
        from freshline.workbook.book import Book
        from freshline.workbook.package import Package

        with Package(path, self.context.deadline) as package:
            yield Book(package)


def _export(name: str, content: bytes) -> Export:
    media_type = _MEDIA_TYPES.get(Path(name).suffix.lower(), "application/octet-stream")
    return Export(name, media_type, content)
