"""What one column of one file can be read as, narrowed down by every value in it."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import MOMENTS, NUMBERS, ColumnType, Kind
from freshline.config.tables import Table
from freshline.source.files.dates import DateParser, DurationParser, TimeParser
from freshline.source.files.grid import Cells, Place, shown
from freshline.source.files.numbers import NumberParser
from freshline.source.files.parsers import NO_VALUES, NULL, BooleanParser, Parser, Stats
from freshline.source.files.types import cast_plain, fits

# Database tools write these for NULL. In a column of text they are kept as text.
_NULL_WORDS = ["NULL", "\\N"]
_SAMPLE = 24


@dataclass(frozen=True)
class Example:
    """A cell for a message. Its line is looked up only if the message is made."""

    value: str
    column: str
    place: Place
    row: int

    def __str__(self) -> str:
        return f"{self.place(self.row)}: {shown(self.value)} in column {self.column}"


def _parsers(table: Table, kind: Kind | None, declared: bool) -> list[Parser]:
    """The parsers to try, the likeliest first, on a column that may have a kind already."""
    mark, order = table.decimal_mark, table.date_order
    numbers: list[Parser] = [
        NumberParser(each, chosen=bool(mark), declared=declared, floats=kind is Kind.FLOAT)
        for each in ([mark] if mark else ["point", "comma"])
    ]
    dates: list[Parser] = [
        DateParser(each, table.earliest_year, chosen=bool(order), expected=kind in MOMENTS)
        for each in ([order] if order else ["dmy", "mdy", "ymd"])
    ]
    families: dict[frozenset[Kind], list[Parser]] = {
        NUMBERS: numbers,
        MOMENTS: dates,
        frozenset({Kind.BOOLEAN}): [BooleanParser(expected=kind is Kind.BOOLEAN)],
        frozenset({Kind.TIME}): [TimeParser()],
        frozenset({Kind.INTERVAL}): [DurationParser()],
    }
    own = next((family for kinds, family in families.items() if kind in kinds), [])
    # The loader itself parses the declared types that have no place here, and any interval.
    if kind and (declared or not own):
        return [] if kind is Kind.INTERVAL else own
    return own + [parser for family in families.values() if family is not own for parser in family]


class Profile:
    """Keeps a column's cells, and the parsers that can read all of them."""

    def __init__(
        self,
        name: str,
        table: Table,
        known: ColumnType | None,
        declared: ColumnType | None,
    ) -> None:
        self.name = name
        self.known, self.declared = known, declared
        self.expected = declared or known
        kind = self.expected.kind if self.expected else None
        self.stats = dict.fromkeys(_parsers(table, kind, declared is not None), NO_VALUES)
        """Has only the parsers that can read every value so far."""
        self.rewritten: set[Parser] = set()
        """The parsers for which some values were not in the plain form."""
        self.outlier: tuple[Example, Parser] | None = None
        """The value that ruled out the parser that had seemed right."""
        self.conflicts: dict[tuple[Parser, Parser], tuple[Example, str]] = {}
        """A value that two alternatives read differently, and their readings."""
        self.has_values = self.has_text_cells = self.has_durations = False
        self.null_words = 0
        self.blocks: list[tuple[Callable[[], Cells], Place]] = []
        self.was_searched_whole = False
        self._expected_noun = next((parser.noun for parser in self.stats if kind), None)

    @property
    def alternatives(self) -> list[Parser]:
        """The parsers that are left, of the likeliest family. None for a column without values."""
        left = [parser for parser, stats in self.stats.items() if stats != NO_VALUES]
        if self.has_durations and not self.expected:
            # Durations of under a day look like times, but tomorrow's may be longer.
            left.sort(key=lambda parser: not isinstance(parser, DurationParser))
        return [parser for parser in left if parser.noun == left[0].noun]

    def add(self, cells: Cells, load: Callable[[], Cells], place: Place) -> None:
        """`load` gives the cells again."""
        self.blocks.append((load, place))
        if cells.text.null_count == len(cells):
            return
        self.has_values = True
        self.has_text_cells |= not cells.are_all_stored
        self.has_durations |= cells.are_durations
        if not self.stats:
            return
        before, self.stats = self.stats, {}
        block, readings = _Values(cells), {}
        for parser, stats in before.items():
            if found := self._try(parser, block, stats):
                self.stats[parser], readings[parser] = found
        if rewritten := {parser for parser, plain in readings.items() if plain is not cells.text}:
            self.rewritten |= rewritten
            self.null_words += pc.is_in(cells.text, pa.array(_NULL_WORDS)).true_count
            self._note_conflicts(readings, cells, place)
        if not self.outlier and not any(map(self._is_expected, self.stats)):
            self._note_outlier(before, block, place)

    def texts(self) -> Iterator[pa.Array]:
        yield from (_trimmed(load()) for load, _ in self.blocks)
        self.was_searched_whole = True

    def find(self, test: Callable[..., pa.Array], argument: object) -> Example | None:
        """The first value for which `test(values, argument)` is true."""
        for text, (_, place) in zip(self.texts(), self.blocks, strict=True):
            if (row := pc.index(test(text, argument), True).as_py()) >= 0:
                return Example(text[row].as_py(), self.name, place, row)
        return None

    def typed(self, block: int, parser: Parser | None, type_: ColumnType) -> pa.Array:
        cells = self.blocks[block][0]()
        if parser is None:
            return cells.text
        plain = _rewrite(parser, cells) if parser in self.rewritten else cells.text
        return cast_plain(plain, self.stats[parser], type_)

    def _is_expected(self, parser: Parser) -> bool:
        return self._expected_noun in (None, parser.noun)

    def _try(
        self, parser: Parser, block: "_Values", before: Stats
    ) -> tuple[Stats, pa.Array] | None:
        """The stats so far and the block in the plain form, unless the parser cannot read it."""
        # Text such as 25:00:00 is no duration unless the column is known to have them.
        is_csv = block.cells.stored is None
        if isinstance(parser, DurationParser) and is_csv and self._expected_noun != parser.noun:
            return None
        if before == NO_VALUES and not all(block.resemblances(parser)):
            return None
        stats, plain = block.measure(parser)
        merged = stats and stats.merge(before)
        if not stats or not merged or (self.declared and not fits(plain, stats, self.declared)):
            return None
        return merged, plain

    def _note_conflicts(self, readings: dict[Parser, pa.Array], cells: Cells, place: Place) -> None:
        for pair in itertools.combinations(readings, 2):
            if pair[0].noun == pair[1].noun and pair not in self.conflicts:
                one, other = (readings[parser] for parser in pair)
                if (row := pc.index(pc.not_equal(one, other), True).as_py()) >= 0:
                    example = Example(cells.text[row].as_py(), self.name, place, row)
                    self.conflicts[pair] = example, f"{one[row]} or {other[row]}"

    def _note_outlier(self, before: dict[Parser, Stats], block: "_Values", place: Place) -> None:
        """Of the parsers that seemed right, the one that got furthest shows what is wrong."""
        for parser, stats in before.items():
            most_resemble = sum(block.resemblances(parser)) * 2 > len(block.sample)
            if self._is_expected(parser) and (self.expected or most_resemble or stats != NO_VALUES):
                row = self._first_unreadable(parser, block.cells, stats)
                if not self.outlier or row > self.outlier[0].row:
                    value = block.cells.text[row].as_py()
                    self.outlier = Example(value, self.name, place, row), parser

    def _first_unreadable(self, parser: Parser, cells: Cells, stats: Stats) -> int:
        start, end = 0, len(cells)
        while end - start > 1:
            middle = (start + end) // 2
            if found := self._try(parser, _Values(cells[start:middle]), stats):
                start, stats = middle, found[0]
            else:
                end = middle
        return start


class _Values:
    """One block of a column, with what several parsers ask about it worked out once."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._values = cells.text.drop_null()
        self._plain_stats: dict[str, Stats | None] = {}

    @functools.cached_property
    def sample(self) -> list[str]:
        """The first few values, which rule most parsers out at once."""
        first = (value.strip() for value in self._values[:_SAMPLE].to_pylist())
        return [value for value in first if value and value not in _NULL_WORDS]

    def resemblances(self, parser: Parser) -> Iterator[bool]:
        """For each value of the sample, whether the parser may be able to read it."""
        if self.cells.stored is None:
            return map(parser.resembles, self.sample)
        stored = parser.for_stored_cells
        return (parser.resembles(value) or stored.resembles(value) for value in self.sample)

    def measure(self, parser: Parser) -> tuple[Stats | None, pa.Array]:
        if not len(self._values):
            return NO_VALUES, self.cells.text
        if parser.noun not in self._plain_stats:
            self._plain_stats[parser.noun] = parser.measure_plain(self._values)
        stats = self._plain_stats[parser.noun]
        if stats and (parser.reads_points or not stats.scale or self.cells.are_all_stored):
            return stats, self.cells.text
        text, plain = _trimmed(self.cells), _rewrite(parser, self.cells)
        if plain.null_count > text.null_count:
            return None, plain
        if text.null_count == len(text):
            return NO_VALUES, plain
        return parser.measure(text.drop_null(), plain.drop_null()), plain


def _trimmed(cells: Cells) -> pa.Array:
    text = pc.utf8_trim_whitespace(cells.text)
    return pc.if_else(pc.is_in(text, pa.array(["", *_NULL_WORDS])), NULL, text)


def _rewrite(parser: Parser, cells: Cells) -> pa.Array:
    # Each distinct value is rewritten once.
    coded = pc.dictionary_encode(_trimmed(cells))
    if not len(coded.dictionary):
        return pa.nulls(len(cells), pa.string())
    plain = parser.rewrite(coded.dictionary).take(coded.indices)
    if cells.stored is None or parser.for_stored_cells is parser:
        return plain
    stored = parser.for_stored_cells.rewrite(coded.dictionary).take(coded.indices)
    return pc.if_else(cells.stored, stored, plain)
