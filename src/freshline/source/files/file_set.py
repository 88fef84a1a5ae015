"""What the readers of every format share: a table's files get their types together."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import pyarrow as pa

from freshline.columns import Column, ColumnType, decided
from freshline.config.tables import Table
from freshline.deadline import Deadline
from freshline.source.files.formats import Format
from freshline.source.files.names import Names, folded
from freshline.source.files.spool import Spool
from freshline.source.files.types import parsed_as


class OpenFile(Protocol):
    @property
    def description(self) -> str: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def has_rows(self) -> bool: ...
    def batches(self, columns: Sequence[Column]) -> Iterator[list[pa.Array]]: ...


F = TypeVar("F", bound=OpenFile)


class FileSet(ABC, Generic[F]):
    def __init__(
        self, table: Table, known: Mapping[str, ColumnType], spool: Spool, deadline: Deadline
    ) -> None:
        """`known` has the columns of the last load."""
        self._table, self._spool, self._deadline = table, spool, deadline
        self._known, self._known_types = known, decided(known)
        self._declared = {folded(n): parsed_as(type_) for n, type_ in table.column_types.items()}
        self._files: list[F] = []
        self.names = Names(table, known)
        self.warnings: list[str] = []

    @abstractmethod
    def open(self, path: Path, kind: Format, label: str) -> F | None:
        """Add a file to the set. None if it is blank."""

    @abstractmethod
    def finish(self, hints: dict[str, str]) -> list[Column]:
        """Decide the types with the help of `hints`, and add to those what the files prove."""
