"""The rows of a warehouse table that one table step owns."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from freshline.columns import TEXT, Column
from freshline.databases.session import WarehouseSession
from freshline.names import TableName
from freshline.source.filters import ALL_ROWS, RowFilter, Side


class Target:
    def __init__(self, session: WarehouseSession, name: TableName, tag: Mapping[str, str]) -> None:
        self.session = session
        self.dialect = session.dialect
        self.name = name
        column, self.tag_value = next(iter(tag.items()), ("", ""))
        self.tag_column = Column(column, TEXT) if column else None
        self.is_claiming = False
        """Whether the table has rows without a tag, which are to become this step's."""
        self._spellings: dict[str, str] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read the table's columns again, after changing them."""
        self.stored = self.session.locate(self.name)
        self._by_name = {self.folded(column.name): column for column in self.stored.columns}

    def folded(self, name: str) -> str:
        """The same for two names of columns that the warehouse takes for one."""
        return name.lower() if self.dialect.ignores_name_case else self._spellings.get(name, name)

    def match_names(self, names: Collection[str]) -> None:
        """Let a source's name stand for the one spare column that differs from it only in case."""
        spare: dict[str, list[str]] = {}
        for column in self.stored.columns:
            if column.name not in names:
                spare.setdefault(column.name.lower(), []).append(column.name)
        for name in names:
            if name not in self._by_name and len(spare.get(name.lower(), ())) == 1:
                self._spellings[name] = spare.pop(name.lower())[0]

    def look_for_untagged_rows(self) -> None:
        if self.tag_column and self.exists:
            column = self.column(self.tag_column.name)
            self.is_claiming = not column or bool(self.count(self._lacks(column)))

    def claim(self, tag: Column) -> None:
        """Give this step's tag to the rows that have none."""
        if column := self.column(tag.name):
            mark = f"{self.dialect.quote(column.name)} = {self.dialect.text(self.tag_value)}"
            table = self.dialect.written(self.sql)
            self.session.execute(f"update {table} set {mark} where {self._lacks(column)}")
        else:
            self.session.add_column(self.stored, tag, self.tag_value)
        self.is_claiming = False
        self.refresh()

    def _lacks(self, column: Column) -> str:
        return f"{self.dialect.quote(column.name)} is null"

    def has_values(self, column: Column) -> bool:
        return bool(self.count(f"not ({self._lacks(column)})"))

    @property
    def exists(self) -> bool:
        return bool(self.stored.columns)

    @property
    def sql(self) -> str:
        return self.stored.sql

    def column(self, name: str) -> Column | None:
        return self._by_name.get(self.folded(name))

    def own(self, columns: Iterable[Column]) -> list[Column]:
        """The table's columns for these of the source's."""
        return [self._by_name[self.folded(column.name)] for column in columns]

    def others(self, columns: Iterable[Column]) -> list[Column]:
        """The table's columns that neither these nor the tag fill."""
        filled = self.own([*columns, self.tag_column] if self.tag_column else columns)
        return [column for column in self.stored.columns if column not in filled]

    @property
    def owned(self) -> str:
        """The condition that a row is this step's."""
        if self.tag_column and (column := self.column(self.tag_column.name)):
            tagged = self.dialect.same_text(column, self.tag_value)
            return f"({tagged} or {self._lacks(column)})" if self.is_claiming else tagged
        return ALL_ROWS

    def condition(self, filters: Sequence[RowFilter] = ()) -> str:
        side = Side(self.dialect, lambda name: self._by_name[self.folded(name)])
        return side.condition(filters, self.owned)

    def count(self, condition: str) -> int:
        return int(self.session.fetch(f"select count(*) from {self.sql} where {condition}")[0][0])

    def delete(self, condition: str) -> int:
        table = self.dialect.written(self.sql)
        return self.session.execute(f"delete from {table} where {condition}")

    def insert(self, columns: Sequence[Column], values: str, rows: str) -> int:
        """Insert `select {values} from {rows}` into these columns, with the tag."""
        if self.tag_column:
            columns = [*columns, *self.own([self.tag_column])]
            values += f", {self.dialect.text(self.tag_value)}"
        table, names = self.dialect.written(self.sql), self.dialect.names(columns)
        return self.session.execute(
            f"{self.dialect.insert_into(table, names)} select {values} from {rows}"
        )
