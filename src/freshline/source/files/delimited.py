"""CSV and TSV files as blocks of text cells.

Arrow parses fast but forgives broken quotes and mishandles the edges of its own blocks. So the
file is cut here into chunks of whole rows whose quotes have been checked, and Arrow gets each
chunk as a single block.
"""

import codecs
import contextlib
import functools
import itertools
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from freshline.config.tables import Table
from freshline.databases.arrow import end_to_end
from freshline.databases.overlap import read_ahead
from freshline.errors import FreshlineError
from freshline.source.files.decoding import TextFile, count_lines
from freshline.source.files.dialect import SEPARATORS, Dialect, find_dialect
from freshline.source.files.grid import (
    Block,
    Cells,
    Grid,
    Place,
    filled,
    has_value,
    is_value,
    shown,
)
from freshline.source.files.header import HEAD_ROWS
from freshline.source.files.quoting import MAX_ROW_BYTES, Record
from freshline.wording import count, size

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|$)")
_HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class _Chunk:
    data: bytes
    line: int


def read_delimited(
    file: TextFile, table: Table, label: str, expected: frozenset[str]
) -> Grid | None:
    """The file's rows, or None if it is blank."""
    with contextlib.closing(file.blocks()) as blocks:
        head = next(blocks)
        head += next(blocks, b"") if len(head) <= _HEAD_BYTES else b""
        if len(head) > _HEAD_BYTES:
            head = head[: _after_last_line(head, _HEAD_BYTES) or None]
        dialect = find_dialect(head, table, label, expected)
        if dialect is None:
            if any(block.strip() for block in blocks):
                raise FreshlineError(
                    f"{label} starts with over {HEAD_ROWS} blank lines.", remedy="Remove them."
                )
            return None
    reader = _Reader(file, dialect, table, label, head)
    separator = dialect.syntax.separator if dialect.width > 1 else ""

    def describe() -> str:
        fields = f"separated by {SEPARATORS.get(separator, repr(separator))}"
        header = f"header on line {dialect.header_line}" if dialect.header_line else "no header"
        return f"{file.encoding or 'utf-8'}, {fields if separator else 'one column'}, {header}"

    return Grid(dialect.header, reader.blocks(), describe, separator)


class _Reader:
    def __init__(
        self, file: TextFile, dialect: Dialect, table: Table, label: str, head: bytes
    ) -> None:
        self._file = file
        self._dialect, self._syntax = dialect, dialect.syntax
        self._table = table
        self._label = label
        self._blank = f" \t\r\n\x1a{self._syntax.separator}"
        lines = itertools.islice(_LINE.finditer(head), dialect.lines_before_data)
        starts = [0, *(line.end() for line in lines)]
        self._start = starts[-1]
        if line := dialect.header_line:
            self._check_quotes(head[starts[line - 1] : self._start], line)

    def blocks(self) -> Generator[Block]:
        # Cutting, parsing and the caller's look at the cells all go on at once.
        with contextlib.closing(read_ahead(self._without_footer(), 1)) as chunks:
            yield from read_ahead((self._parse(*each) for each in enumerate(chunks)), 1)

    def _chunks(self) -> Iterator[_Chunk]:
        line, skip = self._dialect.lines_before_data + 1, self._start
        data = b""
        for block in self._file.blocks():
            data, skip = data + block[skip:], max(0, skip - len(block))
            if end := self._end_of_rows(data, line):
                chunk, data = data[:end], data[end:]
                yield _Chunk(chunk, line)
                line += count_lines(chunk)
            if len(data) > MAX_ROW_BYTES:
                raise FreshlineError(
                    f"{self._label}, line {line:,} starts a row of over {size(MAX_ROW_BYTES)}.",
                    remedy="Look there for a quote that is never closed.",
                )
        self._check_quotes(data, line)
        yield _Chunk(data, line)

    def _end_of_rows(self, data: bytes, line: int) -> int:
        """Where the last complete row ends."""
        # A CR at the very end may be half of a CRLF.
        end = _after_last_line(data, len(data) - data.endswith(b"\r"))
        while (start := self._syntax.broken_quote(data, end)) is not None:
            # A quote that is still open may be closed in the next block.
            if self._syntax.is_closed(data, start, end):
                self._check_quotes(data, line)
            end = _after_last_line(data, start)
        return end

    def _check_quotes(self, data: bytes, line: int) -> None:
        if (start := self._syntax.broken_quote(data, len(data))) is not None:
            text = data[start : start + 200].decode(errors="ignore").splitlines()[0]
            raise FreshlineError(
                f"{self._label}, line {line + count_lines(data[:start]):,} has a quote that is not "
                f"closed at the end of its field: {shown(text)}.",
                remedy="If quotes are just characters in this file, set quote: none. If they are "
                "written as \\\" inside quotes, set escape: '\\'. Otherwise correct the file.",
            )

    def _without_footer(self) -> Generator[_Chunk]:
        chunks = self._chunks()
        held = next(chunks)
        for chunk in chunks:
            # A short or blank chunk may be only a part of the footer.
            is_short = len(chunk.data.strip(self._blank.encode())) <= len(held.data) // 8
            if is_short and len(held.data) < MAX_ROW_BYTES:
                held = _Chunk(held.data + chunk.data, held.line)
            else:
                yield held
                held = chunk
        data = held.data
        for _ in range(self._table.footer_rows or 0):
            last_line = _after_last_line(data, len(data.rstrip(self._blank.encode())))
            data = data[: self._end_of_rows(data[:last_line] + b" ", held.line)]
        yield _Chunk(data, held.line)

    def _parse(self, number: int, chunk: _Chunk) -> Block:
        dialect, data = self._dialect, self._syntax.standard(chunk.data)
        if not data or data.startswith(codecs.BOM_UTF8):
            # Arrow refuses no input at all, and takes a leading U+FEFF for a byte-order mark.
            data = b"\n" + data
        names = [str(position) for position in range(dialect.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=len(data) + 2, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._syntax.separator,
                    quote_char=self._syntax.quote or False,
                    newlines_in_values=True,
                    invalid_row_handler=self._skip_if_blank,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._ragged(chunk, dialect.width) from error
        columns = _without_blank_rows([column.chunk(0) for column in table.combine_chunks()])
        named, surplus = columns[: len(dialect.header)], columns[len(dialect.header) :]
        if any(_has_content(column).true_count for column in surplus):
            raise self._ragged(chunk, len(dialect.header))
        place = functools.partial(self._place, number)
        if not self._table.quote and dialect.width > 1:
            self._refuse_swallowed_rows(columns, place)
        return Block([Cells(column) for column in named], place)

    def _place(self, number: int, row: int) -> str:
        """Reads the file again. That is slow, but only a message needs it."""
        with contextlib.closing(self._without_footer()) as chunks:
            chunk = next(itertools.islice(chunks, number, None), _Chunk(b"", 1))
        lines = [record.line for record in itertools.islice(self._records(chunk), row + 1)] or [1]
        return f"{self._label}, line {chunk.line - 1 + lines[-1]:,}"

    def _refuse_swallowed_rows(self, columns: list[pa.Array], place: Place) -> None:
        """Two stray quotes, some rows apart, look like one field with line breaks in it."""
        separator = self._syntax.separator
        for column in columns:
            data = bytes(end_to_end(column))
            if b"\n" not in data and b"\r" not in data:
                continue
            wide = pc.greater_equal(pc.count_substring(column, separator), len(columns) - 1)
            # Most prose is ruled out by its second line, which would have to be a whole row.
            (second,) = pc.extract_regex(column, r"[\r\n](?P<line>[^\r\n]+)[\r\n]").flatten()
            is_row = pc.equal(pc.count_substring(second, separator), len(columns) - 1)
            for row in pc.indices_nonzero(pc.and_(wide, is_row.fill_null(True))).to_pylist():
                text = separator.join(other[row].as_py() or "" for other in columns)
                lines = [line.split(separator) for line in re.split("[\r\n]+", text)]
                if _look_like_rows(lines, len(columns)):
                    raise FreshlineError(
                        f"{place(row)} has a quote that is closed only on a later line, though "
                        f"each of these lines looks like a row: {shown(text)}.",
                        remedy="If they are rows, set quote: none. If not, set quote: '\"'",
                    )

    def _skip_if_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.replace('""', "").strip(self._blank) else "skip"

    def _records(self, chunk: _Chunk) -> Iterator[Record]:
        return (record for record in self._syntax.records(chunk.data) if filled(record.cells))

    def _ragged(self, chunk: _Chunk, filled_width: int) -> FreshlineError:
        dialect = self._dialect
        for record in self._records(chunk):
            if len(record.cells) != dialect.width or filled(record.cells[filled_width:]):
                others = "the header has" if dialect.header_line else "the first row has"
                if len(record.cells) == len(dialect.header):
                    others = "the other rows have"
                width = len(dialect.header) if len(record.cells) == dialect.width else dialect.width
                return FreshlineError(
                    f"{self._label}, line {chunk.line + record.line - 1:,} has "
                    f"{count(len(record.cells), 'field')} where {others} {width}: "
                    f"{shown(self._syntax.separator.join(record.cells))}.",
                    remedy="Correct the line; a value that holds the separator needs quotes. "
                    "For lines above or below the data, set header_row or footer_rows. "
                    "If quotes are used in another way here, set quote or escape.",
                )
        return FreshlineError(f"{self._label} cannot be parsed after line {chunk.line:,}.")


def _look_like_rows(lines: list[list[str]], width: int) -> bool:
    """Whether each line has a row's fields, with more numbers where the first line has one."""
    if len(lines) < 2 or any(len(line) != width for line in lines):
        return False
    numbers = [has_value(rest) for first, *rest in zip(*lines, strict=True) if is_value(first)]
    # In prose, a space follows a comma.
    is_prose = any(cell.startswith(" ") for line in lines for cell in line[1:])
    return all(numbers) if numbers else not is_prose


def _has_content(column: pa.Array) -> pa.Array:
    return pc.fill_null(pc.not_equal(pc.utf8_trim_whitespace(column), ""), False)


def _without_blank_rows(columns: list[pa.Array]) -> list[pa.Array]:
    keep = None
    for column in columns:
        keep = _has_content(column) if keep is None else pc.or_(keep, _has_content(column))
        if not keep.false_count:
            return columns
    return [column.filter(keep) for column in columns]


def _after_last_line(data: bytes, end: int) -> int:
    feed = data.rfind(b"\n", 0, end)
    return max(feed, data.rfind(b"\r", feed + 1, end)) + 1
