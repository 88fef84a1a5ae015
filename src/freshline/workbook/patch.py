"""Refilling a workbook's tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any

from freshline.errors import FreshlineError
from freshline.folders import temporary_folder
from freshline.reporting import Reporter
from freshline.wording import count, listing
from freshline.workbook.body import Body
from freshline.workbook.book import Book, Sheet, Table, area_of
from freshline.workbook.dependents import Dependents, resize_table
from freshline.workbook.follow import Follower, Resize
from freshline.workbook.package import tag
from freshline.workbook.references import MAX_ROWS, Area
from freshline.workbook.rows import RowMerger
from freshline.workbook.sheet import SheetStream, framed
from freshline.workbook.spool import Spool
from freshline.workbook.strings import StringUses
from freshline.workbook.survey import Survey
from freshline.workbook.verify import verify

Rows = Callable[[], AbstractContextManager[Any]]
"""Opens an Arrow `RecordBatchReader`."""


@dataclass(frozen=True)
class Refreshed:
    rows: dict[str, int]
    """By the table's name in the workbook."""
    differs: bool
    """False if the workbook already held exactly this."""
    model_refreshes: bool


def refresh(
    book: Book,
    rows_by_table: Mapping[str, Rows],
    result: Path,
    zone: tzinfo,
    reporter: Reporter,
    *,
    with_model: bool = True,
) -> Refreshed:
    """Write a checked copy of `book` to `result`, with these tables refilled.

    The trees of `book` are edited on the way, so open it again for any other use.
    """
    book.require_unsigned()
    tables = {book.table(name): rows for name, rows in rows_by_table.items()}
    # Windows cannot remove a spool that a failed write still has open.
    with temporary_folder(result.parent) as folder:
        spools = {
            table: _spool(book, table, rows, Path(folder, str(index)))
            for index, (table, rows) in enumerate(tables.items())
        }
        resizes = [Resize(table, spool.rows) for table, spool in spools.items()]
        surveys = {sheet: Survey(book, sheet, resizes) for sheet in book.sheets if sheet.has_cells}
        follower = Follower(resizes)
        bodies = []
        for resize in resizes:
            table, survey = resize.table, surveys[resize.table.sheet]
            _require_room(book, resize, survey)
            bodies.append(body := Body(book, resize, spools[table], survey, follower, zone))
            resize_table(resize, reporter)
            for drawn in book.drawn_areas(table.sheet):
                if drawn.overlaps(resize.claimed) and not drawn.overlaps(table.area):
                    reporter.warn(f"{table.name} has grown under a chart or shape at {drawn}.")
            if unused := body.unused_columns:
                reporter.log(f"{table.name} has no column for {listing(unused)}; left out.")
        dependents = Dependents(book, resizes, surveys, follower, reporter)
        model_refreshes = dependents.update(with_model)
        mergers = _replace_sheets(book, surveys, bodies, dependents, follower)
        rewritten = book.package.save(result)
    differs = verify(book.package, result, rewritten, resizes)
    for sheet, merger in mergers.items():
        if merger.unhid_rows:
            reporter.warn(f"Hidden rows on '{sheet.name}' now show, as they hold other data.")
    for warning in (*follower.warnings.values(), *(r for body in bodies for r in body.remarks())):
        reporter.warn(warning)
    return Refreshed(
        {resize.table.name: resize.rows for resize in resizes}, differs, model_refreshes
    )


def _spool(book: Book, table: Table, rows: Rows, path: Path) -> Spool:
    room = MAX_ROWS - table.body.top + 1 - table.has_totals
    with rows() as reader:
        spool = Spool(reader, path, room, book.package.deadline)
    if spool.rows > room:
        raise FreshlineError(
            f"{table.name} would pass Excel's limit of {MAX_ROWS:,} rows on a sheet: "
            f"it has room for {room:,}.",
            remedy="Feed it from a query that sums or filters the rows.",
        )
    return spool


def _require_room(book: Book, resize: Resize, survey: Survey) -> None:
    obstacles = [
        (area.top, what)
        for area, what in _occupants(book, resize, survey)
        if area.overlaps(resize.claimed)
    ]
    if obstacles:
        table = resize.table
        row, what = min(obstacles, key=lambda obstacle: obstacle[0])
        room = max(row - table.body.top - table.has_totals, len(table.body.rows))
        raise FreshlineError(
            f"{table.name} cannot grow to {count(resize.rows)}: {what} on "
            f"'{table.sheet.name}' is in the way. There is room for {room:,}.",
            remedy="In Excel, move that aside, or give the table a sheet of its own.",
        )


def _occupants(book: Book, resize: Resize, survey: Survey) -> Iterator[tuple[Area, str]]:
    for table in book.tables:
        if table.sheet is survey.sheet:
            yield table.area, f"the table {table.name} at {table.area}"
    for _, pivot in book.pivots(survey.sheet):
        area = area_of(pivot.find(tag("location")))
        yield area, f"the pivot table {pivot.get('name')} at {area}"
    for merged in survey.frame.iter(tag("mergeCell")):
        yield area_of(merged), f"the merged cell {merged.get('ref')}"
    for area in survey.arrays:
        yield area, f"the array formula at {area}"
    if cell := survey.occupied.get(resize.claimed):
        yield Area.parse(cell.address), f"the cell {cell.address}"


def _replace_sheets(
    book: Book,
    surveys: Mapping[Sheet, Survey],
    bodies: Sequence[Body],
    dependents: Dependents,
    follower: Follower,
) -> dict[Sheet, RowMerger]:
    """Arrange for the sheets that must change, and then the shared strings, to be rewritten."""
    package = book.package
    strings = package.first_related(book.part, "sharedStrings")
    uses = StringUses(package, strings) if strings else None
    mergers = {}
    for sheet, survey in surveys.items():
        own = [body for body in bodies if body.table.sheet is sheet]
        stale = dependents.staleness.columns(sheet.key)
        if own or stale or survey.frame_changed:
            mergers[sheet] = merger = RowMerger(package, survey, own, stale, follower)
            rows = map(uses.note, merger.rows()) if uses else merger.rows()
            most_bytes = package.parts[sheet.part].file_size + sum(body.most_bytes for body in own)
            package.replace(sheet.part, framed(survey.frame, rows), most_bytes)

    def new_strings(part: str, uses: StringUses) -> Iterator[bytes]:
        if not any(merger.dropped_shared_strings for merger in mergers.values()):
            yield from package.chunks(part)
            return
        for sheet in surveys.keys() - mergers.keys():
            for chunk in SheetStream(package, sheet.part).chunks():
                uses.note(chunk)
        yield from uses.scrubbed()

    if strings and uses:
        package.replace(strings, new_strings(strings, uses), package.parts[strings].file_size)
    return mergers
