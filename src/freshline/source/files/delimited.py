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
from freshline.databases.overlap import read_ahead
from freshline.errors import FreshlineError
from freshline.source.files import grid
from freshline.source.files.decoding import TextFile, Undecodable
from freshline.source.files.dialect import (
    MAX_ROW_BYTES,
    SEPARATORS,
    Dialect,
    Record,
    find_dialect,
    records,
)
from freshline.wording import count, size

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|$)")
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'


@dataclass(frozen=True)
class _Chunk:
    data: bytes
    line: int


def read_delimited(
    file: TextFile, table: Table, label: str, expected: frozenset[str]
) -> grid.Grid | None:
    """The file's rows, or None if it is blank."""
    blocks = file.blocks()
    try:
        head = b"".join(itertools.islice(blocks, 2))
    except Undecodable as error:
        raise error.at(label, 1) from error
    whole_lines = head[: _after_last_line(head, 1 << 20)] if len(head) > 1 << 20 else head
    try:
        dialect = find_dialect((whole_lines or head).decode(), table, label, expected)
    except FreshlineError:
        blocks.close()
        raise
    if dialect is None:
        if any(block.strip() for block in blocks):
            raise FreshlineError(
                f"{label} starts with over {grid.HEAD_ROWS} blank lines.", remedy="Remove them."
            )
        return None
    lines = itertools.islice(_LINE.finditer(head), dialect.lines_before_data)
    starts = [0, *(line.end() for line in lines)]
    start = starts[-1]
    reader = _Reader(dialect, label, table.footer_rows)
    if dialect.header_line:
        reader.check_quotes(head[starts[dialect.header_line - 1] : start], dialect.header_line)

    def describe() -> str:
        separator = SEPARATORS.get(dialect.separator, repr(dialect.separator))
        header = f"header on line {dialect.header_line}" if dialect.header_line else "no header"
        fields = f"separated by {separator}" if dialect.width > 1 else "one column"
        return f"{file.encoding or 'utf-8'}, {fields}, {header}"

    comma_separated = dialect.separator == "," and dialect.width > 1
    return grid.Grid(dialect.header, reader.blocks(head[start:], blocks), describe, comma_separated)


class _Reader:
    def __init__(self, dialect: Dialect, label: str, footer_rows: int | None) -> None:
        self._dialect = dialect
        self._label = label
        self._footer_rows = footer_rows
        self._blank = f" \t\r\n\x1a{dialect.separator}"
        self._content = re.compile(b"[^%b]" % re.escape(self._blank.encode()))
        edge = re.escape(dialect.separator.encode()) + rb"\r\n"
        opens = rb"(?<![^%b])" % edge
        if dialect.padded:
            opens = rb"(?:%b|(?<=%b ))" % (opens, re.escape(dialect.separator.encode()))
        # Matches up to the first field whose opening quote is not properly closed.
        sound = rb'[^"]*+(?:(?:%b%b *+(?![^%b])|(?!%b)")[^"]*+)*+' % (opens, _QUOTED, edge, opens)
        # The usual quoted field, which a simpler pattern passes over sooner.
        usual = rb'[^"]*+(?<=[%b])"[^"]*+"[%b]' % (edge, edge)
        self._sound = re.compile(b"(?:%b)*+%b" % (usual, sound))
        self._padding = re.compile(
            rb"(%b%b)|(%b) " % (opens, _QUOTED, re.escape(dialect.separator.encode()))
        )

    def blocks(
        self, head: bytes, rest: Generator[bytes, None, None]
    ) -> Generator[grid.Block, None, None]:
        chunks = self._without_footer(self._chunks(itertools.chain([head], rest)))
        # Cutting, parsing and the caller's survey of the cells all go on at once.
        with contextlib.closing(rest), contextlib.closing(read_ahead(chunks, 1)) as cut:
            yield from read_ahead((self._parse(chunk) for chunk in cut), 1)

    def check_quotes(self, data: bytes, line: int) -> None:
        if (sound := self._sound_until(data, len(data))) < len(data):
            raise self._broken_quote(data, sound, line)

    def _chunks(self, blocks: Iterator[bytes]) -> Iterator[_Chunk]:
        line = self._dialect.lines_before_data + 1
        data = b""
        try:
            for block in blocks:
                data += block
                if end := self._end_of_rows(data, line):
                    chunk, data = data[:end], data[end:]
                    yield _Chunk(chunk, line)
                    line += _count_lines(chunk)
                if len(data) > MAX_ROW_BYTES:
                    raise FreshlineError(
                        f"{self._label}, line {line:,} starts a row of over {size(MAX_ROW_BYTES)}.",
                        remedy="Look there for a quote that is never closed.",
                    )
        except Undecodable as error:
            raise error.at(self._label, line + _count_lines(data)) from error
        self.check_quotes(data, line)
        yield _Chunk(data, line)

    def _end_of_rows(self, data: bytes, line: int) -> int:
        """Where the last complete row ends."""
        # A CR at the very end may be half of a CRLF.
        end = _after_last_line(data, len(data) - data.endswith(b"\r"))
        while (sound := self._sound_until(data, end)) < end:
            if re.compile(_QUOTED).match(data, sound, end):
                raise self._broken_quote(data, sound, line)
            end = _after_last_line(data, sound)
        return end

    def _sound_until(self, data: bytes, end: int) -> int:
        match = self._sound.match(data, 0, end) if b'"' in data else None
        return match.end() if match else end

    def _broken_quote(self, data: bytes, start: int, line: int) -> FreshlineError:
        text = data[start : start + 200].decode(errors="ignore").splitlines()[0]
        return FreshlineError(
            f"{self._label}, line {line + _count_lines(data[:start]):,} has a quote that is not "
            f"closed at the end of its field: {grid.shown(text)}.",
            remedy='Correct the file. Inside a quoted field, a quote is written twice: "6"" pipe".',
        )

    def _without_footer(self, chunks: Iterator[_Chunk]) -> Generator[_Chunk]:
        held = next(chunks)
        for chunk in chunks:
            # A short chunk may be only a part of the footer.
            if len(chunk.data) < len(held.data) // 8 or not self._content.search(chunk.data):
                held = _Chunk(held.data + chunk.data, held.line)
                if len(held.data) < MAX_ROW_BYTES:
                    continue
                chunk = _Chunk(b"", held.line + _count_lines(held.data))
            yield held
            held = chunk
        data = held.data
        for _ in range(self._footer_rows or 0):
            data = data[: self._start_of_last_row(data)]
        yield _Chunk(data, held.line)
        start = self._start_of_last_row(data)
        follows_a_row = start or held.line > self._dialect.lines_before_data + 1
        if self._footer_rows is None and follows_a_row:
            last = next(self._records(_Chunk(data[start:], 0)), None)
            if last and grid.is_total(last.cells):
                line = held.line + _count_lines(data[:start])
                raise grid.total_refusal(last.cells, f"{self._label}, line {line:,}")

    def _start_of_last_row(self, data: bytes) -> int:
        start = _after_last_line(data, len(data.rstrip(self._blank.encode())))
        return self._end_of_rows(data[:start] + b" ", 0)

    def _parse(self, chunk: _Chunk) -> grid.Block:
        dialect = self._dialect
        data = self._padding.sub(rb"\1\2", chunk.data) if dialect.padded else chunk.data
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
                    delimiter=dialect.separator,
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
        columns = _without_blank_rows([_whole(column) for column in table.columns])
        named, surplus = columns[: len(dialect.header)], columns[len(dialect.header) :]
        if any(pc.any(_has_content(column)).as_py() for column in surplus):
            raise self._ragged(chunk, len(dialect.header))
        lines = functools.cache(lambda: [record.line for record in self._records(chunk)])

        def place(row: int) -> str:
            return f"line {chunk.line - 1 + lines()[min(row, len(lines()) - 1)]:,}"

        return grid.Block([grid.Cells(column) for column in named], place)

    def _skip_if_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.replace('""', "").strip(self._blank) else "skip"

    def _records(self, chunk: _Chunk) -> Iterator[Record]:
        """The rows that are not blank, parsed slowly for the sake of their line numbers."""
        found = records(chunk.data.decode(), self._dialect.separator, self._dialect.padded)
        return (record for record in found if grid.filled(record.cells))

    def _ragged(self, chunk: _Chunk, filled_width: int) -> FreshlineError:
        dialect = self._dialect
        for record in self._records(chunk):
            if len(record.cells) != dialect.width or grid.filled(record.cells[filled_width:]):
                others = "the header has" if dialect.header_line else "the first row has"
                if len(record.cells) == len(dialect.header):
                    others = "the other rows have"
                width = len(dialect.header) if len(record.cells) == dialect.width else dialect.width
                return FreshlineError(
                    f"{self._label}, line {chunk.line + record.line - 1:,} has "
                    f"{count(len(record.cells), 'field')} where {others} {width}: "
                    f"{grid.shown(dialect.separator.join(record.cells))}.",
                    remedy="Correct the line; a value that holds the separator needs quotes. "
                    "For lines above or below the data, set header_row or footer_rows.",
                )
        return FreshlineError(f"{self._label} cannot be parsed after line {chunk.line:,}.")


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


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


def _count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")
