"""A new workbook that holds a query's rows as one table."""

import html
import io
import re
import shutil
import tempfile
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Sequence
from datetime import tzinfo
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from freshline.errors import FreshlineError
from freshline.workbook.references import MAX_COLUMNS, MAX_ROWS, letters
from freshline.workbook.styles import date_format
from freshline.workbook.values import ColumnWriter, as_text, coded, is_number, join, row_numbers

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

_MOST_ROWS = MAX_ROWS - 1  # below the headings
_NARROWEST, _WIDEST = 9, 60
_MEASURED_ROWS = 1_000
_GENERAL, _TEXT, _FIRST_CUSTOM = 0, 49, 164
_OPEN_XML = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_OPEN_XML}/spreadsheetml/2006/main"'
_LINKS = f"{_OPEN_XML}/officeDocument/2006/relationships"
_SHEET = "xl/worksheets/sheet1.xml"
_PROLOGUE = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'


class _Column:
    def __init__(self, table: str, name: str, kind: Any, zone: tzinfo, is_label: bool) -> None:
        self.name = name
        self.writer = ColumnWriter(f"Column '{name}' of '{table}'", kind, zone, is_1904=False)
        self._kind, self._is_label = kind, is_label
        self._length = 0
        self._places: int | None = kind.scale if pa.types.is_decimal(kind) else 0

    def measure(self, values: Any) -> None:
        if date_format(self._kind) or values.null_count == len(values):
            return
        if not is_number(self._kind):
            texts = as_text(values.drop_null().slice(0, _MEASURED_ROWS)).to_pylist()
            self._length = max(self._length, *map(_width, texts))
            return
        # Every number counts, since one that does not fit shows as ####.
        self._length = max(self._length, len(f"{pc.max(pc.abs(values)).as_py():,.0f}") + 1)
        if pa.types.is_floating(self._kind) and self._places is not None:
            sizes = pc.abs(values)
            if pc.any(pc.and_(pc.greater(sizes, 0), pc.less(sizes, 0.005))).as_py():
                self._places = None
            elif pc.any(pc.not_equal(pc.floor(values), values)).as_py():
                self._places = 2

    @property
    def format(self) -> int | str:
        """The number of one of Excel's own formats, or a format's code."""
        if dated := date_format(self._kind):
            return dated.id
        if not is_number(self._kind):
            return _GENERAL if pa.types.is_boolean(self._kind) else _TEXT
        if self._places is None:
            return _GENERAL
        whole = "0" if self._is_label else "#,##0"
        return f"{whole}.{'0' * min(self._places, 10)}" if self._places > 0 else whole

    @property
    def width(self) -> float:
        dated = date_format(self._kind)
        decimals = 10 if self._places is None else min(self._places, 10)
        content = dated.width if dated else self._length + decimals + 2
        # The heading shares its cell with the filter's button.
        return min(max(content, _width(self.name) + 4, _NARROWEST), _WIDEST)


def new_workbook(
    name: str,
    reader: pa.RecordBatchReader,
    zone: tzinfo,
    labels: Collection[str],
    remark: Callable[[str], None],
) -> bytes:
    """`labels` are the columns whose numbers take no thousands separator."""
    if len(reader.schema) > MAX_COLUMNS:
        raise FreshlineError(f"'{name}' has more than the {MAX_COLUMNS:,} columns of a sheet.")
    columns = [
        _Column(name, heading, field.type, zone, field.name in labels)
        for heading, field in zip(_headings(reader.schema.names), reader.schema, strict=True)
    ]
    content = io.BytesIO()
    # The widths come first in the sheet, and are known only after the rows.
    with (
        tempfile.TemporaryFile() as body,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as book,
    ):
        rows = _write_rows(name, reader, columns, body)
        # A table has at least one row.
        area = f"A1:{letters(len(columns))}{max(rows, 1) + 1}"
        for part, xml in _parts(name, columns, area).items():
            book.writestr(part, _PROLOGUE + xml)
        with book.open(_SHEET, "w", force_zip64=body.tell() > 2**30) as sheet:
            sheet.write(_sheet_start(columns, area).encode())
            body.seek(0)
            shutil.copyfileobj(body, sheet)
            sheet.write(b'</sheetData><tableParts count="1"><tablePart r:id="rId1"/>')
            sheet.write(b"</tableParts></worksheet>")
    for column in columns:
        for text in column.writer.remarks():
            remark(text)
    return content.getvalue()


def _write_rows(
    name: str, reader: pa.RecordBatchReader, columns: Sequence[_Column], body: IO[bytes]
) -> int:
    rows = 0
    for batch in filter(len, reader):
        if rows + len(batch) > _MOST_ROWS:
            raise FreshlineError(
                f"'{name}' has more than the {_MOST_ROWS:,} rows of a sheet.",
                remedy="Attach it with format: csv.",
            )
        numbers = row_numbers(rows + 2, len(batch))
        cells = []
        for place, (column, values) in enumerate(zip(columns, batch.columns, strict=True), 1):
            start = (f'<c r="{letters(place)}', numbers, f'" s="{place}"')
            cells.append(column.writer.cells(values, start).fill_null(""))
            column.measure(values)
        body.write("".join(join('<row r="', numbers, '">', *cells, "</row>").to_pylist()).encode())
        rows += len(batch)
    return rows


def _headings(names: Sequence[str]) -> list[str]:
    """Excel wants them short, on one line, and different in more than letter case."""
    headings: dict[str, str] = {}
    for name in names:
        heading = first = " ".join(name.split())[:240] or "Column"
        number = 1
        while heading.casefold() in headings:
            number += 1
            heading = f"{first} {number}"
        headings[heading.casefold()] = heading
    return list(headings.values())


def _width(text: str) -> int:
    text = text[:_WIDEST]
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _escaped(text: str) -> str:
    return html.escape(coded(text) or "")


def _sheet_start(columns: Sequence[_Column], area: str) -> str:
    widths = "".join(
        f'<col min="{place}" max="{place}" width="{column.width}" customWidth="1"/>'
        for place, column in enumerate(columns, 1)
    )
    headings = "".join(
        f'<c r="{letters(place)}1" s="{len(columns) + 1}" t="inlineStr">'
        f"<is><t>{_escaped(column.name)}</t></is></c>"
        for place, column in enumerate(columns, 1)
    )
    return (
        f'{_PROLOGUE}<worksheet {_MAIN} xmlns:r="{_LINKS}"><dimension ref="{area}"/>'
        '<sheetViews><sheetView tabSelected="1" workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        f'</sheetView></sheetViews><cols>{widths}</cols><sheetData><row r="1">{headings}</row>'
    )


def _styles(columns: Sequence[_Column]) -> str:
    """Style 0 is plain, each column has the style of its number, and the headings have the last."""
    codes = list(dict.fromkeys(c.format for c in columns if isinstance(c.format, str)))
    custom = {code: number for number, code in enumerate(codes, _FIRST_CUSTOM)}
    formats = "".join(f'<numFmt numFmtId="{n}" formatCode="{code}"/>' for code, n in custom.items())
    numbers = [custom[c.format] if isinstance(c.format, str) else c.format for c in columns]
    styles = "".join(
        f'<xf numFmtId="{number}" fontId="0" fillId="0" borderId="0" xfId="0"'
        ' applyNumberFormat="1"/>'
        for number in (_GENERAL, *numbers)
    )
    font = '<sz val="11"/><name val="Calibri"/></font>'
    return (
        f'<styleSheet {_MAIN}><numFmts count="{len(codes)}">{formats}</numFmts>'
        f'<fonts count="2"><font>{font}<font><b/>{font}</fonts><fills count="2">'
        '<fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'
        f'</cellStyleXfs><cellXfs count="{len(columns) + 2}">{styles}'
        f'<xf numFmtId="{_TEXT}" fontId="1" fillId="0" borderId="0" xfId="0" applyFont="1"/>'
        '</cellXfs><cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/>'
        "</cellStyles></styleSheet>"
    )


def _links(*targets: tuple[str, str]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_OPEN_XML}/package/2006/relationships">{links}</Relationships>'


def _parts(name: str, columns: Sequence[_Column], area: str) -> dict[str, str]:
    """All but the sheet."""
    sheet = re.sub(r"[\\/?*\[\]:'\x00-\x1f\U00010000-\U0010ffff]", " ", name)[:31].strip()
    # Excel keeps the name History for itself.
    sheet = "Data" if sheet.casefold() in ("", "history") else sheet
    table = "tbl_" + re.sub(r"\W", "_", sheet, flags=re.ASCII)
    kinds = {
        "xl/workbook.xml": "sheet.main",
        "xl/styles.xml": "styles",
        "xl/tables/table1.xml": "table",
        _SHEET: "worksheet",
    }
    overrides = "".join(
        f'<Override PartName="/{part}" ContentType="{MEDIA_TYPE.removesuffix("sheet")}{kind}+xml"/>'
        for part, kind in kinds.items()
    )
    headings = "".join(
        f'<tableColumn id="{place}" name="{_escaped(column.name)}"/>'
        for place, column in enumerate(columns, 1)
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_OPEN_XML}/package/2006/content-types">'
        '<Default Extension="rels"'
        ' ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>',
        "_rels/.rels": _links(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_LINKS}">'
        "<bookViews><workbookView/></bookViews>"
        f'<sheets><sheet name="{_escaped(sheet)}" sheetId="1" r:id="rId1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": _links(
            ("worksheet", "worksheets/sheet1.xml"), ("styles", "styles.xml")
        ),
        "xl/styles.xml": _styles(columns),
        "xl/worksheets/_rels/sheet1.xml.rels": _links(("table", "../tables/table1.xml")),
        "xl/tables/table1.xml": f'<table {_MAIN} id="1" name="{table}" displayName="{table}"'
        f' ref="{area}" totalsRowShown="0"><autoFilter ref="{area}"/>'
        f'<tableColumns count="{len(columns)}">{headings}</tableColumns>'
        '<tableStyleInfo name="TableStyleLight1" showRowStripes="1"/></table>',
    }
