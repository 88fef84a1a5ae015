"""What one column of one file can be read as, narrowed down by every value in it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import MOMENTS, NUMBERS, ColumnType, Kind
from freshline.config.tables import Table
from freshline.databases.arrow import arrow_type
from freshline.source.files.grid import Cells
from freshline.source.files.moments import Dates, Times
from freshline.source.files.numbers import Numbers
from freshline.source.files.spelling import NOTHING, Booleans, Need, Spelling
from freshline.source.files.types import cast_plain, holds

# Database tools write these for NULL. In a column of text they are kept as text.
_NO_VALUE = ["", "NULL", "\\N"]
_GLANCE = 24


@dataclass(frozen=True)
class Sighting:
    value: str
    place: str


@dataclass(frozen=True)
class Misfit(Sighting):
    """The value that ruled out what a column seemed, or was expected, to hold."""

    row: int
    noun: str


@dataclass(frozen=True)
class Disagreement(Sighting):
    """A value that two spellings read differently."""

    readings: tuple[str, str]


def _spellings(table: Table, expected: ColumnType | None, declared: bool) -> list[Spelling]:
    """The spellings to try on a column whose type is declared, known from before, or neither."""
    kind = expected.kind if expected else None
    numbers: list[Spelling] = [
        Numbers(mark, declared=declared, floats=kind is Kind.FLOAT)
        for mark in ([table.decimal_mark] if table.decimal_mark else ["point", "comma"])
    ]
    dates: list[Spelling] = [
        Dates(
            order,
            chosen=bool(table.date_order),
            expected=kind in MOMENTS,
            earliest_year=table.earliest_year,
        )
        for order in ([table.date_order] if table.date_order else ["dmy", "mdy", "ymd"])
    ]
    booleans: list[Spelling] = [Booleans(expected=kind is Kind.BOOLEAN)]
    times: list[Spelling] = [Times()]
    everything = numbers + dates + booleans + times
    if kind is None:
        return everything
    families = (
        (NUMBERS, numbers),
        (MOMENTS, dates),
        ({Kind.BOOLEAN}, booleans),
        ({Kind.TIME}, times),
    )
    for kinds, own in families:
        if kind in kinds:
            return own if declared else own + [other for other in everything if other not in own]
    return []


class Survey:
    def __init__(self, table: Table, known: ColumnType | None, declared: ColumnType | None) -> None:
        self.spellings = spellings = _spellings(table, declared or known, declared is not None)
        self._expected = spellings[0].noun if spellings and (declared or known) else None
        self.needs: dict[Spelling, Need | None] = dict.fromkeys(spellings)
        """The spellings that every value so far is in. The need is None until there is one."""
        self.misfit: Misfit | None = None
        self.disagreements: dict[tuple[Spelling, Spelling], Disagreement] = {}
        self.has_text = False
        self.null_words = 0
        self._declared = declared
        self._rewritten: set[Spelling] = set()
        self._rows = 0

    def add(self, cells: Cells, place: Callable[[int], str]) -> None:
        first_row = self._rows
        self._rows += len(cells)
        if cells.text.null_count == len(cells):
            return
        self.has_text = True
        if not self.needs:
            return
        look = _Look(cells)
        plain = {}
        ruled_out = {}
        for spelling, before in list(self.needs.items()):
            fits, self.needs[spelling], plain[spelling] = self._try(spelling, look, before)
            if not fits:
                del self.needs[spelling], plain[spelling]
                ruled_out[spelling] = before
            elif plain[spelling] is not cells.text:
                self._rewritten.add(spelling)
                self.null_words += look.take_null_words()
        for spelling, before in ruled_out.items():
            has_rival = any(rival.noun == spelling.noun for rival in plain)
            if not has_rival and self._seemed_right(spelling, look, before):
                row = self._first_misfit(spelling, look, before)
                if not self.misfit or first_row + row > self.misfit.row:
                    value = cells.text[row].as_py()
                    self.misfit = Misfit(value, place(row), first_row + row, spelling.noun)
        self._compare(plain, cells, place)

    def _compare(
        self, plain: dict[Spelling, pa.Array], cells: Cells, place: Callable[[int], str]
    ) -> None:
        for pair in itertools.combinations(plain, 2):
            one, other = (plain[spelling] for spelling in pair)
            if pair[0].noun == pair[1].noun and pair not in self.disagreements and one is not other:
                row = pc.index(pc.not_equal(one, other), True).as_py()
                if row >= 0:
                    readings = one[row].as_py(), other[row].as_py()
                    value = cells.text[row].as_py()
                    self.disagreements[pair] = Disagreement(value, place(row), readings)

    def is_rewritten(self, spelling: Spelling) -> bool:
        return spelling in self._rewritten

    def convert(self, cells: Cells, spelling: Spelling, type_: ColumnType) -> pa.Array:
        if (parsed := cells.parsed.get(arrow_type(type_))) is not None:
            return parsed
        plain = _rewritten(spelling, _tidied(cells)) if self.is_rewritten(spelling) else cells.text
        return cast_plain(plain, self.needs[spelling] or Need(type_.kind), type_)

    def _try(
        self, spelling: Spelling, look: "_Look", before: Need | None
    ) -> tuple[bool, Need | None, pa.Array]:
        """Whether the cells are in a spelling; if so, the need so far and their plain text."""
        failure = False, None, None
        if before is None and not all(map(spelling.resembles, look.glance)):
            return failure
        plain = look.cells.text
        need = look.measure_plain(spelling)
        if need is None:
            tidy = look.tidy
            if tidy.text.null_count == len(tidy):
                return True, before, tidy.text
            plain = _rewritten(spelling, tidy)
            if plain.null_count > tidy.text.null_count:
                return failure
            need = spelling.measure(tidy.text.drop_null(), plain.drop_null())
        merged = need and replace(need, parsed=None).merge(before)
        if not need or not merged or len(merged.currencies) > 1:
            return failure
        if self._declared and not _fits(plain, need, self._declared):
            return failure
        return True, merged, plain

    def _seemed_right(self, spelling: Spelling, look: "_Look", before: Need | None) -> bool:
        if self._expected:
            return spelling.noun == self._expected
        return before is not None or sum(map(spelling.resembles, look.glance)) * 2 > len(
            look.glance
        )

    def _first_misfit(self, spelling: Spelling, look: "_Look", need: Need | None) -> int:
        cells = look.cells
        start, end = 0, len(cells)
        if need is None and look.glance and not spelling.resembles(look.glance[0]):
            return look.first_row
        while end - start > 1:
            middle = (start + end) // 2
            fits, merged, _ = self._try(spelling, _Look(cells[start:middle]), need)
            start, end, need = (middle, end, merged) if fits else (start, middle, need)
        return start


class _Look:
    """What several spellings want to know about the same cells, worked out once."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._values = cells.text.drop_null() if cells.text.null_count else cells.text
        self._plain: dict[str, Need] = {}
        self._tidy: Cells | None = None
        self._glance: list[str] | None = None
        self._counted = False

    @property
    def tidy(self) -> Cells:
        if self._tidy is None:
            self._tidy = _tidied(self.cells)
        return self._tidy

    @property
    def glance(self) -> list[str]:
        """The first few values, which rule most spellings out at once."""
        if self._glance is None:
            first = self._values[:_GLANCE].to_pylist()
            if self.cells.stored is not None:
                # Any spelling of numbers takes a stored number, however that is written.
                stored = self.cells.stored.filter(pc.is_valid(self.cells.text))[:_GLANCE]
                first = [
                    "0" if is_stored and _STORED_NUMBER.resembles(value) else value
                    for value, is_stored in zip(first, stored.to_pylist(), strict=True)
                ]
            self._glance = [value.strip() for value in first if value.strip() not in _NO_VALUE]
        return self._glance

    @property
    def first_row(self) -> int:
        return int(pc.index(pc.is_valid(self.tidy.text), True).as_py())

    def measure_plain(self, spelling: Spelling) -> Need | None:
        if not len(self._values):
            return None
        shared = self._plain.get(spelling.noun)
        # Rivals agree on plain values, except on a decimal point that someone typed.
        if shared and shared.kind is not Kind.DECIMAL:
            return shared
        all_stored = self.cells.stored is not None and self.cells.stored.true_count == len(
            self._values
        )
        need = (spelling.of_stored_cells if all_stored else spelling).measure_plain(self._values)
        if need:
            self._plain[spelling.noun] = need
            if need.parsed is not None and len(need.parsed) == len(self.cells):
                self.cells.parsed[need.parsed.type] = need.parsed
        return need

    def take_null_words(self) -> int:
        """How many cells spell NULL out; 0 when asked again."""
        counted, self._counted = self._counted, True
        return 0 if counted else int(pc.is_in(self._values, pa.array(_NO_VALUE[1:])).true_count)


_STORED_NUMBER = Numbers("point")


def _tidied(cells: Cells) -> Cells:
    trimmed = pc.utf8_trim_whitespace(cells.text)
    return Cells(pc.if_else(pc.is_in(trimmed, pa.array(_NO_VALUE)), NOTHING, trimmed), cells.stored)


def _rewritten(spelling: Spelling, tidy: Cells) -> pa.Array:
    """Each distinct value is rewritten once."""
    coded = pc.dictionary_encode(tidy.text)
    if not len(coded.dictionary):
        return tidy.text
    plain = spelling.rewrite(coded.dictionary).take(coded.indices)
    if tidy.stored is None or spelling.of_stored_cells is spelling:
        return plain
    stored = spelling.of_stored_cells.rewrite(coded.dictionary).take(coded.indices)
    return pc.if_else(tidy.stored, stored, plain)


def _fits(plain: pa.Array, need: Need, declared: ColumnType) -> bool:
    if not holds(declared, need, declared=True):
        return False
    try:
        cast_plain(plain, need, declared)
    except pa.ArrowInvalid:
        return False
    return True
