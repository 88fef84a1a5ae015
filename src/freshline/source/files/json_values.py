"""One field of a file's JSON records: its values, and the type that holds them exactly."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import BOOLEAN, DOUBLE, TEXT, ColumnType, Kind
from freshline.config.tables import Table
from freshline.databases.session import UnfitValue
from freshline.errors import FreshlineError
from freshline.source.convert import convert
from freshline.source.files import ambiguity
from freshline.source.files.dates import DateParser
from freshline.source.files.grid import Cells, Place, shown
from freshline.source.files.json_text import NOT_FINITE, Number
from freshline.source.files.nested import as_json
from freshline.source.files.numbers import NumberParser
from freshline.source.files.parsers import NO_VALUES, Parser, Stats, matches
from freshline.source.files.profile import Profile
from freshline.source.files.spool import Spool
from freshline.source.files.types import cast_plain, type_for

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[-+]\d\d(:?\d\d)?)?)?"
_PARSERS: dict[type, Parser] = {
    Number: NumberParser("point", declared=True, floats=True),
    str: DateParser("ymd", None, chosen=True, expected=False),
}


class Values:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self.blocks: dict[int, tuple[Callable[[], Cells], Place]] = {}
        """By number, those in which the field has a value."""
        self.kinds: set[type] = set()
        self.present = 0
        """How many records have the field, if only as null."""
        self.fault: FreshlineError | None = None
        self.odd_text = ""
        """Names the first string that is no ISO date."""
        self._stats: Stats | None = NO_VALUES
        """For as long as all values are numbers, or all are dates."""
        self._rewritten: set[int] = set()
        self._declared: tuple[Profile, Parser, dict[int, int]] | None = None

    def add(self, block: int, cells: Cells, kinds: set[type], place: Place) -> None:
        self.blocks[block] = self._spool.add(cells), place
        self.kinds |= kinds
        if self._stats and self.kinds in ({Number}, {str}):
            stats = self._measure(block, cells.text, place)
            self._stats = stats and stats.merge(self._stats)
        else:
            self._stats = None

    @property
    def _parser(self) -> Parser:
        return _PARSERS[next(iter(self.kinds))]

    def _measure(self, block: int, text: pa.Array, place: Place) -> Stats | None:
        values = text.drop_null()
        stats = self._parser.measure_plain(values)
        # Arrow reads more spellings of a time than ISO's.
        is_checked = Number in self.kinds or (stats and stats.kind is Kind.DATE)
        if not is_checked and (row := pc.index(matches(text, _ISO), False).as_py()) >= 0:
            self.odd_text = f"{place(row)} has: {shown(text[row].as_py())}"
            return None
        if stats:
            return stats
        self._rewritten.add(block)
        plain = self._parser.rewrite(values)
        return None if plain.null_count else self._parser.measure(values, plain)

    @staticmethod
    def common_type(parts: Sequence["Values"], known: ColumnType | None) -> ColumnType | None:
        """For values of one JSON type. None where only text holds them all."""
        if parts[0].kinds == {bool}:
            return BOOLEAN
        stats: Stats | None = NO_VALUES
        for part in parts:
            stats = stats and part._stats and stats.merge(part._stats)
        type_ = type_for(stats, known) if stats else TEXT
        if type_ == TEXT or (type_ == DOUBLE and not all(part._are_doubles() for part in parts)):
            return None
        return type_

    def _are_doubles(self) -> bool:
        """Whether each number is the shortest spelling of a double, and so loses no digit."""
        try:
            for load, _ in self.blocks.values():
                convert(load().text, "", DOUBLE)
        except UnfitValue:
            return False
        return True

    def read_as(self, name: str, declared: ColumnType, table: Table) -> ColumnType:
        """Have the values read as a sheet's cells of a declared type are. Gives that, or text."""
        profile = Profile(name, table, None, declared)
        for load, place in self.blocks.values():
            profile.add(load(), load, place)
        if profile.outlier:
            raise FreshlineError(
                f"{profile.outlier[0]} cannot be read as {declared}.",
                remedy="Correct the value or, if it means no value, list it in null_values.",
            )
        if not profile.stats:
            # The loader itself parses such a type.
            return TEXT
        parser = next(iter(profile.stats))
        if profile.alternatives:
            parser = ambiguity.choose(profile, frozenset(), frozenset(), frozenset(), frozenset())
            ambiguity.refuse_doubts([(profile, parser)], is_key=False)
        self._declared = profile, parser, {block: n for n, block in enumerate(self.blocks)}
        return declared

    def typed(self, block: int, type_: ColumnType) -> pa.Array:
        if self._declared:
            profile, parser, positions = self._declared
            return profile.typed(positions[block], parser, type_)
        cells = self.blocks[block][0]()
        text = cells.text
        if type_.kind is Kind.TEXT:
            return text
        if type_.kind is Kind.BOOLEAN:
            return text.cast(pa.bool_())
        if type_.kind is Kind.JSON:
            if cells.stored is None:
                return as_json(text)
            is_json = pc.and_not(cells.stored, pc.is_in(text, pa.array(NOT_FINITE)))
            return text if is_json.equals(text.is_valid()) else _quoted_unless(is_json, text)
        assert self._stats
        plain = self._parser.rewrite(text) if block in self._rewritten else text
        return cast_plain(plain, self._stats, type_)


def _quoted_unless(is_json: pa.Array, text: pa.Array) -> pa.Array:
    return pc.if_else(is_json, text, as_json(text))
