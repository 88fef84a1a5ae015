"""CSV files and sheets, whose types have to be inferred from what is written in them."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import DATE, TEXT, UNDECIDED, Column, ColumnType, Kind
from freshline.databases.arrow import arrow_type
from freshline.errors import FreshlineError
from freshline.source.files import ambiguity
from freshline.source.files.ambiguity import Evidence
from freshline.source.files.decoding import TextFile
from freshline.source.files.delimited import read_delimited
from freshline.source.files.file_set import FileSet
from freshline.source.files.formats import Format
from freshline.source.files.grid import Block, Cells, Grid
from freshline.source.files.header import refuse_repeated_header
from freshline.source.files.names import folded
from freshline.source.files.parsers import NO_VALUES, NULL, Parser
from freshline.source.files.profile import Profile
from freshline.source.files.spool import Replay
from freshline.source.files.totals import Rows, refuse_totals
from freshline.source.files.types import type_for
from freshline.source.redaction import redacted_errors
from freshline.wording import count, listing

_SPELLINGS = ("date_order", "decimal_mark")


@dataclass
class InferredFile:
    label: str
    profiles: dict[str, Profile]
    names: list[str] = field(default_factory=list)
    """Its columns, without those that have neither a name nor a value."""
    layout: str = ""
    separator: str = ""
    block_rows: list[int] = field(default_factory=list)
    proved: Evidence = frozenset()
    parsers: dict[str, Parser] = field(default_factory=dict)
    """The one that was chosen, for each column that is not text."""
    unread: Generator[None] = field(init=False)
    """Takes in one more block at each step."""
    keep: Callable[[Cells], Callable[[], Cells]] = field(init=False)
    reopen: Callable[[], Grid | None] = field(init=False)
    is_complete: bool = False

    def read_to_end(self) -> None:
        for _ in self.unread:
            pass

    @property
    def has_rows(self) -> bool:
        return bool(self.block_rows)

    @property
    def description(self) -> str:
        """The layout, and each choice without which some values would have been read otherwise."""
        choices: dict[str, list[str]] = {}
        for name, parser in self.parsers.items():
            profile = self.profiles[name]
            was_choice = len(profile.alternatives) == 1 or profile.conflicts
            if was_choice and parser.description and parser in profile.rewritten:
                choices.setdefault(parser.description, []).append(name)
        details = [f"{choice} in {listing(names)}" for choice, names in choices.items()]
        if words := sum(self.profiles[name].null_words for name in self.parsers):
            details.append(f"{count(words, 'cell')} spelling NULL read as NULL")
        return "; ".join([self.layout, *details])

    def batches(self, columns: Sequence[Column]) -> Iterator[list[pa.Array]]:
        for block in itertools.count():
            while block == len(self.block_rows):
                if next(self.unread, "end"):
                    return
            yield [self._typed(column, block) for column in columns]

    def _typed(self, column: Column, block: int) -> pa.Array:
        profile, parser = self.profiles.get(column.name), self.parsers.get(column.name)
        if profile and (parser or column.type.kind is Kind.TEXT):
            return profile.typed(block, parser, column.type)
        return pa.nulls(self.block_rows[block], arrow_type(column.type))


class InferredFiles(FileSet[InferredFile]):
    """A file is read only as it is asked to be, and types go by the blocks read so far."""

    def open(self, path: Path, kind: Format, label: str) -> InferredFile | None:
        reopen = functools.partial(self._grid, path, kind, label, self.names.expected)
        if not (grid := reopen()):
            return None
        names = self.names.of(grid.header)
        file = InferredFile(label, {name: self._new_profile(name) for name in names})
        file.names, file.separator = names, grid.separator
        file.unread, file.keep, file.reopen = self._read(file, grid), self._spool.add, reopen
        self._files.append(file)
        return file

    @contextlib.contextmanager
    def streaming(self, file: InferredFile) -> Iterator[None]:
        """Keep no more of its blocks on disk, unless its columns have had to be searched."""
        with contextlib.closing(self._cells_after(file, len(file.block_rows))) as again:
            if not any(profile.was_searched_whole for profile in file.profiles.values()):
                # The last rows, which may be totals, can lie in two blocks.
                file.keep = Replay(self._spool, again, 2 * len(file.profiles)).add
            yield

    def _cells_after(self, file: InferredFile, blocks: int) -> Generator[Cells]:
        if grid := file.reopen():
            with contextlib.closing(grid.blocks):
                filled = (block for block in grid.blocks if len(block.columns[0]))
                for block in itertools.islice(filled, blocks, None):
                    yield from (with_nulls(c, self._table.null_values) for c in block.columns)

    def _grid(self, path: Path, kind: Format, label: str, expected: frozenset[str]) -> Grid | None:
        if kind is Format.WORKBOOK:
            from freshline.source.files.workbook import read_workbook

            return read_workbook(path, self._table, label, expected)
        text = TextFile(path, label, kind is Format.GZIP, self._table.encoding)
        return read_delimited(text, self._table, label, expected)

    def _read(self, file: InferredFile, grid: Grid) -> Generator[None]:
        names = list(file.profiles)
        with contextlib.closing(grid.blocks) as blocks, redacted_errors(self._table, names):
            for block in blocks:
                self._deadline.check()
                if self._table.header_row is None and not self._table.table:
                    refuse_repeated_header(block, grid.header)
                self._add_block(file, block)
                yield
        for position, fault in grid.faults.items():
            if self.names.is_used(names[position]):
                raise fault
        refuse_totals(self._table, Rows([*file.profiles.values()], file.block_rows), grid.sum_rows)
        file.layout = grid.describe()
        file.names = [
            name
            for name, cell in zip(names, grid.header, strict=True)
            if cell.strip() or file.profiles[name].has_values or name in self._known
        ]
        file.is_complete = True

    def finish(self, hints: dict[str, str]) -> list[Column]:
        files = self._files
        self.warnings.clear()
        for file in files:
            file.proved, file.parsers = ambiguity.proved(file.profiles.values()), {}
        # Another separator means another program or locale, of which the hints say nothing.
        separators = "".join(sorted({file.separator for file in files if file.has_rows}))
        if any(file.has_rows for file in files) and hints.get("separator") != separators:
            for setting in _SPELLINGS:
                hints.pop(setting, None)
            hints["separator"] = separators
        wider = [frozenset().union(*(file.proved for file in files)), ambiguity.remembered(hints)]
        among_commas = frozenset().union(*(file.proved for file in files if file.separator == ","))
        wider.append(among_commas | wider[1] if separators == "," else among_commas)
        for setting in _SPELLINGS:
            if getattr(self._table, setting):
                hints.pop(setting, None)
            elif warning := ambiguity.remember(hints, setting, wider[0]):
                self.warnings.append(warning)
        names = dict.fromkeys(name for file in files for name in file.names)
        return [Column(name, self._decide(name, hints, *wider)) for name in names]

    def _new_profile(self, name: str) -> Profile:
        if not self.names.is_used(name):
            return Profile(name, self._table, TEXT, None)
        known = self._known_types.get(name)
        return Profile(name, self._table, known, self._declared.get(folded(name)))

    def _add_block(self, file: InferredFile, block: Block) -> None:
        names = list(file.profiles)
        for position, row in block.errors.items():
            if self.names.is_used(names[position]):
                error = block.columns[position].text[row].as_py()
                raise FreshlineError(
                    f"{block.place(row)}: column {names[position]} holds the "
                    f"{'Excel error' if error.startswith('#') else 'impossible date'} {error}.",
                    remedy=f"Correct the cell, or set null_values: ['{error}'] to load it as NULL.",
                )
        if rows := len(block.columns[0]):
            file.block_rows.append(rows)
            for profile, written in zip(file.profiles.values(), block.columns, strict=True):
                cells = with_nulls(written, self._table.null_values)
                profile.add(cells, file.keep(cells), block.place)

    def _decide(
        self,
        name: str,
        hints: dict[str, str],
        in_all: Evidence,
        earlier: Evidence,
        among_commas: Evidence,
    ) -> ColumnType:
        """The column's type. Unless that is text, each file's parser for it is chosen too."""
        holders = [(f, f.profiles[name]) for f in self._files if name in f.profiles]
        for _, profile in holders:
            if not profile.stats:
                self._explain_text(profile)
                return TEXT
        alike = {",": among_commas}
        chosen = [
            (f, p, ambiguity.choose(p, f.proved, in_all, earlier, alike.get(f.separator)))
            for f, p in holders
            if p.alternatives
        ]
        if not chosen:
            return profile.expected or (DATE if self.names.is_cursor(name) else UNDECIDED)
        stats = NO_VALUES
        for file, own, parser in chosen:
            if (merged := stats.merge(own.stats[parser])) is None:
                self.warnings.append(
                    f"Column {name} holds another kind of value in {file.label} than in "
                    f"{chosen[0][0].label}, so it is read as text."
                )
                return TEXT
            stats = merged
        readings = [(own, parser) for _, own, parser in chosen]
        if ambiguity.stays_text(readings, stats, self.names.is_key(name)):
            return TEXT
        ambiguity.refuse_doubts(readings, self.names.is_key(name))
        if stats.currency:
            ambiguity.remember_currency(hints, profile, stats.currency)
        type_ = profile.declared or type_for(stats, profile.known)
        if type_.kind is not Kind.TEXT:
            for file, _, parser in chosen:
                file.parsers[name] = parser
        return type_

    def _explain_text(self, profile: Profile) -> None:
        if profile.outlier is None:
            return
        example, parser = profile.outlier
        remedy = "Correct the value or, if it means no value, list it in null_values."
        if profile.declared:
            raise FreshlineError(f"{example} cannot be read as {profile.declared}.", remedy=remedy)
        if profile.known:
            self.warnings.append(
                f"{example} cannot be read as {profile.known}, as before. {remedy}"
            )
        # A leading zero or plus sign marks a code, which is rightly text.
        elif not re.fullmatch(r"[0+]\d+", example.value):
            self.warnings.append(
                f"{example} is not like its other {parser.noun}, so the column is loaded as text. "
                f"{remedy} Then give the column its type in columns."
            )


def with_nulls(cells: Cells, null_values: Sequence[str]) -> Cells:
    if not null_values:
        return cells
    listed = pc.is_in(pc.utf8_trim_whitespace(cells.text), pa.array(null_values))
    stored = None if cells.stored is None else pc.and_not(cells.stored, listed)
    return Cells(pc.if_else(listed, NULL, cells.text), stored, cells.are_durations)
