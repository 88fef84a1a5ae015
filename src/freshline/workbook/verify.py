"""Reading a patched file back before anyone else can."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from freshline.errors import FreshlineError
from freshline.workbook.book import Book
from freshline.workbook.follow import Resize
from freshline.workbook.package import Package, Unusable, parser
from freshline.workbook.sheet import SheetStream, cells_in, row_span, rows_in


class _Nothing:
    """A parser's target that builds no tree, so that any size of XML is checked in flat memory."""

    def close(self) -> None:
        pass


class _Checked(Package):
    """A package whose parts are checked to be well-formed as they are read."""

    def __init__(self, path: Path, original: Package) -> None:
        super().__init__(path, original.deadline)
        self.checked: set[str] = set()

    def chunks(self, part: str) -> Iterator[bytes]:
        reader = parser(_Nothing())
        try:
            for chunk in super().chunks(part):
                reader.feed(chunk)
                yield chunk
            reader.close()
        except etree.XMLSyntaxError as error:
            raise Unusable(f"has XML that cannot be read in {part}: {error.msg}") from None
        self.checked.add(part)


def verify(original: Package, result: Path, rewritten: set[str], resizes: Sequence[Resize]) -> bool:
    """Raise unless `result` is what was meant. Returns whether it differs from the original."""
    try:
        with _Checked(result, original) as copy:
            return _compare(original, copy, rewritten, resizes)
    except Unusable as error:
        raise FreshlineError(
            f"The refreshed copy did not pass its check. {error.message}",
            remedy="Open the workbook in Excel, save it, and run again.",
        ) from None


def _compare(
    original: Package, copy: _Checked, rewritten: set[str], resizes: Sequence[Resize]
) -> bool:
    if copy.parts.keys() != original.parts.keys() - original.removed:
        raise Unusable("lost or gained a part")
    different = {
        name
        for name, new in copy.parts.items()
        if (new.CRC, new.file_size) != (original.parts[name].CRC, original.parts[name].file_size)
    }
    if strays := different - rewritten:
        raise Unusable(f"changed in {min(strays)}, which was to stay as it was")
    book = Book(copy)
    for sheet in {resize.table.sheet for resize in resizes}:
        _check_rows(copy, sheet.part, [resize for resize in resizes if resize.table.sheet is sheet])
    for resize in resizes:
        table = book.table(resize.table.name)
        if (table.area, table.headers) != (resize.area, resize.table.headers):
            raise Unusable(f"has {table.name} at {table.area}, not at {resize.area}")
    # Reading a part to its end also checks it against the zip's checksum.
    for name in copy.parts.keys() - copy.checked:
        for _ in copy.chunks(name) if name in rewritten else Package.chunks(copy, name):
            pass
    return bool(different or original.removed)


def _check_rows(copy: Package, part: str, resizes: Sequence[Resize]) -> None:
    """Each table has all its rows, and its first and last have each cell once and in order."""
    found = dict.fromkeys(resizes, 0)
    last = 0
    for chunk in SheetStream(copy, part, is_plain=True).chunks():
        span = row_span(chunk)
        if span[0] <= last:
            raise Unusable(f"has rows out of order in {part}")
        last = span[-1]
        for resize in resizes:
            body = resize.body
            if body.top < span[0] and span[-1] < body.bottom:
                found[resize] += chunk.count(b"<row ")
                continue
            for row in rows_in(chunk) if body.top <= last and span[0] <= body.bottom else ():
                found[resize] += body.top <= row.number <= body.bottom
                if row.number in (body.top, body.bottom):
                    columns = [cell.column for cell in cells_in(row.content)]
                    if columns != sorted({*columns, *body.columns}):
                        raise Unusable(f"has cells missing or misplaced in row {row.number}")
    for resize, rows in found.items():
        if rows != len(resize.body.rows):
            raise Unusable(f"has {rows:,} of the {resize.rows:,} rows of {resize.table.name}")
