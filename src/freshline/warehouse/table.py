"""The rows of a SQL warehouse's table that one step owns, and the statements that change them."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from freshline.columns import TEXT, Column
from freshline.config.modes import PERIOD
from freshline.databases.warehouse_session import WarehouseSession
from freshline.names import TableName
from freshline.source.filters import ALL_ROWS, RowFilter, Side
from freshline.warehouse.contract import SchemaChanges, matching


class Table:
    def __init__(self, session: WarehouseSession, name: TableName, tag: Mapping[str, str]) -> None:
        self.session = session
        self.dialect = session.dialect
        self._name, self.tag = name, tag
        column, self._tag_value = next(iter(tag.items()), ("", ""))
        self.tag_column = Column(column, TEXT) if column else None
        self.is_claiming = False
        """Whether the table has rows without a tag, which are to become this step's."""
        self._scratches = itertools.count(1)
        self.stored = session.locate(name)
        self.match([])

    def move_to(self, name: TableName) -> None:
        """Go on in another table that has the same columns and rows."""
        self._name, self.stored = name, self.session.locate(name)

    def match(self, names: Collection[str]) -> None:
        """Let the source's names stand for the table's columns."""
        names = [*names, self.tag_column.name] if self.tag_column else names
        self._by_name = {column.name: column for column in self.stored.columns}
        self._by_name |= matching(self.stored.columns, PERIOD) | matching(
            self.stored.columns, names
        )

    def look_for_untagged_rows(self) -> None:
        if self.tag_column and self.stored.columns:
            column = self._by_name.get(self.tag_column.name)
            self.is_claiming = not column or bool(self.count(self._lacks(column)))

    def alter(self, changes: SchemaChanges, names: Collection[str]) -> list[str]:
        """Create the table or change its columns, for a source whose columns have these names.

        Gives the columns that could not be dropped, and were emptied instead.
        """
        changes = self._rename(changes)
        # Some warehouses commit at each ALTER, so all of them come before any change to the rows.
        self._define(changes)
        return self._complete(changes, names)

    def _define(self, changes: SchemaChanges) -> None:
        session, stored = self.session, self.stored
        if not stored.columns:
            session.create_table(stored, changes.added)
        for column in changes.added if stored.columns else ():
            is_tag = self.tag_column and column.name == self.tag_column.name
            session.add_column(stored, column, self._tag_value if is_tag else None)
        for column, discard in changes.retyped:
            session.retype_column(stored, column, discard=discard)

    def _complete(self, changes: SchemaChanges, names: Collection[str]) -> list[str]:
        session, stored = self.session, self.stored
        if changes.renamed:
            self.stored = session.locate(self._name)
            self.match(names)
        for new, old in changes.renamed.items():
            if not any(column.name == new and discard for column, discard in changes.retyped):
                value = self.dialect.quote(old.name)
                self._set(self._by_name[new], value, f"{self.owned} and {value} is not null")
        if changes.dropped:
            session.drop_columns(stored, changes.dropped)
        if changes.added or changes.retyped or changes.dropped:
            self.stored = session.locate(self._name)
        self.match(names)
        if self.is_claiming and self.tag_column:
            (tag,) = self.own([self.tag_column])
            self._set(tag, self.dialect.text(self._tag_value), self._lacks(tag))
            self.is_claiming = False
        left = [column for column in changes.dropped if column in self.stored.columns]
        for column in (*changes.cleared, *left):
            self._set(column, "null", self.owned)
        return [column.name for column in left]

    def _rename(self, changes: SchemaChanges) -> SchemaChanges:
        """Gives the changes that remain. A column that is not renamed here is to be copied."""
        dropped, copied = list(changes.dropped), dict(changes.renamed)
        for new, old in changes.renamed.items():
            if matching(self.stored.columns, [new]):
                continue
            if old in dropped and self.session.rename_column(self.stored, old.name, new):
                dropped.remove(copied.pop(new))
            else:
                self.session.add_column(self.stored, Column(new, old.type))
            self.stored = self.session.locate(self._name)
        return replace(changes, dropped=dropped, renamed=copied)

    def _set(self, column: Column, value: str, condition: str) -> None:
        table, name = self.dialect.written(self.sql), self.dialect.quote(column.name)
        self.session.execute(f"update {table} set {name} = {value} where {condition}")

    def _lacks(self, column: Column) -> str:
        return f"{self.dialect.quote(column.name)} is null"

    @property
    def sql(self) -> str:
        return self.stored.sql

    def own(self, columns: Iterable[Column]) -> list[Column]:
        """The table's columns for these of the source's."""
        return [self._by_name[column.name] for column in columns]

    def others(self, columns: Iterable[Column]) -> list[Column]:
        """The table's columns that neither these nor the tag fill."""
        filled = self.own([*columns, self.tag_column] if self.tag_column else columns)
        return [column for column in self.stored.columns if column not in filled]

    @property
    def owned(self) -> str:
        """The condition that a row is this step's."""
        if self.tag_column and (column := self._by_name.get(self.tag_column.name)):
            tagged = self.dialect.same_text(column, self._tag_value)
            return f"({tagged} or {self._lacks(column)})" if self.is_claiming else tagged
        return ALL_ROWS

    def condition(self, filters: Sequence[RowFilter] = (), *, all_tags: bool = False) -> str:
        side = Side(self.dialect, self._by_name.__getitem__)
        return side.condition(filters, "" if all_tags else self.owned)

    def count(self, condition: str) -> int:
        return self.number(f"select count(*) from {self.sql} where {condition}")

    def number(self, select: str) -> int:
        return int(self.session.fetch(select)[0][0] or 0)

    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        """Fill a private table that ends with the load, and give its name."""
        return self.session.scratch(f"{purpose}_{next(self._scratches)}", select, indexed)

    def delete(self, condition: str) -> int:
        table = self.dialect.written(self.sql)
        return self.session.execute(f"delete from {table} where {condition}")

    def insert(self, columns: Sequence[Column], rows: str, values: str = "") -> int:
        """Insert these columns of `rows`, or these `values` in their place, with the tag."""
        values = values or self.dialect.names(columns)
        if self.tag_column:
            columns = [*columns, *self.own([self.tag_column])]
            values += f", {self.dialect.text(self._tag_value)}"
        table, names = self.dialect.written(self.sql), self.dialect.names(columns)
        return self.session.execute(
            f"{self.dialect.insert_into(table, names)} select {values} from {rows}"
        )
