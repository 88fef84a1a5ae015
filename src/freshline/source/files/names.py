"""Column names: matching headers to the names that the table already has."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from freshline.columns import ColumnType
from freshline.config.tables import Table
from freshline.errors import FreshlineError


def folded(name: str) -> str:
    """What is left of a name when letter case and spaces are disregarded."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name).casefold()) or name


class Names:
    """Gives a column the same name in all of a table's files, and in every run."""

    def __init__(self, table: Table, known: Mapping[str, ColumnType]) -> None:
        cursor = [table.source_name(table.cursor)] if table.cursor else []
        key, chosen = ([*map(table.source_name, n)] for n in (table.key, table.chosen_columns))
        configured = [*key, *cursor, *chosen, *table.column_types]
        # Files from before a column was renamed at the source still have its earlier name.
        self._later = {
            name: table.source_name(name)
            for name in (*table.rename, *table.rename.values())
            if name not in table.exclude
        }
        self._known = list(dict.fromkeys([*known, *configured, *table.exclude, *self._later]))
        self._chosen = set(map(folded, chosen))
        self._excluded = set(table.exclude)
        hidden = (*table.mask, *table.exclude)
        self._hidden = {name.casefold() for name in (*hidden, *map(table.source_name, hidden))}
        self._named = {name.casefold() for name in (*known, *configured, *table.include)}
        self._needed = {folded(name) for name in configured}
        self._cursor, self._key = cursor, key
        self._condition = folded(table.where or "")

    @property
    def expected(self) -> frozenset[str]:
        """The folded names by which a header can be recognised."""
        return frozenset(map(folded, self._known))

    def of(self, header: Sequence[str]) -> list[str]:
        """A distinct name for each cell of a header. A blank one is named for its position."""
        written = [
            re.sub(r"\s*[\r\n]\s*", " ", cell.strip()) or f"column_{position}"
            for position, cell in enumerate(header, 1)
        ]
        names = _distinct(written)
        self._refuse_half_hidden(written, names)
        exact = set(names).intersection(self._known)
        free = {folded(name): name for name in reversed(self._known) if name not in exact}
        names = [name if name in exact else free.pop(folded(name), name) for name in names]
        for place, name in enumerate(names):
            if self._later.get(name, name) not in names:
                names[place] = self._later[name]
        self._known = list(dict.fromkeys([*self._known, *names]))
        return names

    def of_keys(self, keys: Iterable[str]) -> dict[str, str]:
        """The same for JSON's keys. Two that differ only in case never change places."""
        ordered = sorted(keys, key=lambda key: (key not in self._known, key))
        return dict(zip(ordered, self.of(ordered), strict=True))

    def _refuse_half_hidden(self, written: Sequence[str], names: Sequence[str]) -> None:
        for given, name in zip(written, names, strict=True):
            is_decided = name.casefold() in self._hidden | self._named
            if given.casefold() in self._hidden and not (is_decided or self._chosen):
                raise FreshlineError(
                    f"The name {given} comes twice, and only the first would be hidden.",
                    remedy=f"List {name} under `mask` or `exclude` too, or under `include`.",
                )

    def is_cursor(self, name: str) -> bool:
        return folded(name) in map(folded, self._cursor)

    def is_key(self, name: str) -> bool:
        return folded(name) in map(folded, self._key)

    def is_used(self, name: str) -> bool:
        """Whether the column is loaded, or may be named by `where`."""
        if folded(name) in self._needed or folded(name) in self._condition:
            return True
        return not self._chosen and name not in self._excluded


def _distinct(names: Iterable[str]) -> list[str]:
    """Number the repeats. Most warehouses cannot tell names apart by letter case."""
    names = list(names)
    written = {name.casefold() for name in names}
    seen: set[str] = set()
    result = []
    for name in names:
        numbered, number = name, 1
        while numbered.casefold() in seen or (number > 1 and numbered.casefold() in written):
            number += 1
            numbered = f"{name}_{number}"
        seen.add(numbered.casefold())
        result.append(numbered)
    return result
