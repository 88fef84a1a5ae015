"""Settings of a table."""

import calendar
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    WithJsonSchema,
    model_validator,
)

from freshline.columns import ColumnType, decimal, parse_type
from freshline.config.deferred import deferred
from freshline.config.files import FileSettings
from freshline.config.modes import MODES, Mode
from freshline.config.monitor import Monitor
from freshline.config.pluggable import Pluggable
from freshline.config.sql_files import WithSql
from freshline.config.values import Duration, Misplaced, OneOrMore, weekday_number
from freshline.registry import SOURCES
from freshline.wording import listing

if TYPE_CHECKING:
    from freshline.config.checks import Check

    ModeName = str
else:
    Check = deferred("checks", "Check")
    ModeName = Literal[tuple(MODES)]

NOT_FOR_SQL_TABLES = (
    "where",
    "columns",
    "exclude",
    "include",
    "ready",
    "lookback",
    "source_keeps",
)


@dataclass(frozen=True)
class FullRule:
    """When a table is read in full: `daily`, `weekly on sun` or `monthly on 1`."""

    period: str
    day: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        words = text.lower().split()
        match words:
            case ["daily"]:
                return cls("daily")
            case ["weekly", "on", name] if (number := weekday_number(name)) is not None:
                return cls("weekly", number)
            case ["monthly", "on", day] if day.isdecimal() and 1 <= int(day) <= 31:
                return cls("monthly", int(day))
        raise ValueError(f"'{text}' is not a rule. Write daily, weekly on sun or monthly on 1.")

    def last_due(self, today: date) -> date:
        """The latest day up to today on which it fell. A short month's last day is its 31st."""
        if self.period == "daily":
            return today
        if self.period == "weekly":
            return today - timedelta(days=(today.weekday() - self.day) % 7)
        due = self._in_month_of(today)
        return due if due <= today else self._in_month_of(today - timedelta(days=today.day))

    def _in_month_of(self, day: date) -> date:
        return day.replace(day=min(self.day, calendar.monthrange(day.year, day.month)[1]))


def _checked_rule(text: str) -> str:
    FullRule.parse(text)
    return text


def _checked_type(text: str) -> str:
    if parse_type(text) == decimal(None, None):
        raise ValueError("Give a decimal its digits, in quotes inside { }: 'decimal(12,2)'.")
    return text


def _parse_share(value: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(%?)", str(value))
    share = float(match[1]) / (100 if match[2] else 1) if match else -1
    if not 0 <= share <= 1:
        raise ValueError(f"'{value}' is not a percentage. Write it like 30% or 0.3.")
    return share


TypeName = Annotated[str, AfterValidator(_checked_type)]
Share = Annotated[
    float, BeforeValidator(_parse_share), WithJsonSchema({"type": ["string", "number"]})
]


class Ready(WithSql):
    """What the source must hold before the table is loaded."""

    newest_within: Duration | None = Field(
        None, description="The newest cursor value is at most this old."
    )
    sql: str | None = Field(None, description="A source query that is true once the data is in.")

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.newest_within or self.sql):
            raise ValueError("ready needs newest_within or sql.")
        return self


class Table(WithSql, FileSettings, Pluggable):
    """A warehouse table and where its rows come from."""

    group = SOURCES
    _pattern: str | None = PrivateAttr(None)

    from_: str | None = Field(
        None,
        alias="from",
        description="`source.table` or `source.schema.table`; with `sql`, just the source. "
        "A `*`, here and in the entry's name, stands for every matching table.",
    )
    except_: OneOrMore[str] = Field(
        (), alias="except", description="Tables that a `*` leaves out. They may have a `*` too."
    )
    sql: str | None = Field(
        None, description="A query on the source or, without `from`, on the warehouse."
    )
    to: str | None = Field(None, description="The warehouse table, as `name` or `schema.name`.")
    where: str | None = Field(None, description="A condition on the source's rows.")
    columns: list[str | dict[str, TypeName]] | dict[str, TypeName] = Field(
        default_factory=dict,
        description="A list chooses columns; `name: type`, alone or in that list, sets a type.",
    )
    exclude: OneOrMore[str] = Field((), description="Columns to leave out, and to erase if loaded.")
    include: OneOrMore[str] = Field(
        (), description="Columns to load although their names mark them as private."
    )
    mask: OneOrMore[str] = Field((), description="Columns whose values become a keyed hash.")
    rename: dict[str, Annotated[str, Field(min_length=1)]] = Field(
        default_factory=dict, description="`{name at the source: name in the warehouse}`."
    )
    mode: ModeName = Field("full", description="What the table holds.")
    key: OneOrMore[str] = Field((), description="The column or columns that identify a row.")
    cursor: str | None = Field(None, description="A date, timestamp or number column.")
    keep: Duration | None = Field(None, description="How far back a `window` reaches.")
    lookback: Duration | None = Field(
        None, description="Compare only this far back from the newest row loaded."
    )
    source_keeps: Duration | None = Field(
        None, description="How long the source of an `archive` keeps its rows."
    )
    track: OneOrMore[str] = Field(
        (), description="The columns whose changes begin a version in a `history`. By default, all."
    )
    full: Annotated[str, AfterValidator(_checked_rule)] | None = Field(
        None, description="When to force a full load: `daily`, `weekly on sun`, `monthly on 1`."
    )
    tag: dict[str, str] = Field(
        default_factory=dict,
        max_length=1,
        description="`{column: value}` that marks this entry's rows in a table that several feed.",
    )
    ready: Ready | None = Field(None, description="Wait until the source has the day's data.")
    checks: tuple[Check, ...] = Field((), description="Tests of the new rows.")
    max_rejected: Share = Field(
        0.05, description="Hold a load that leaves over this share of the rows in quarantine."
    )
    monitor: Monitor | None = Field(None, description="Overrides the top-level `monitor`.")
    max_shrink: Share = Field(0.3, description="Hold a load that loses over this share of rows.")
    allow_empty: bool = Field(False, description="The table may shrink by any share, or be empty.")
    max_overwrite: Share = Field(
        0.3, description="Hold a load that overwrites or repeats over this share of kept rows."
    )
    needs: OneOrMore[str] = Field((), description="Steps that must have succeeded first.")
    timeout: Duration | None = Field(None, description="Overrides the top-level `timeout`.")

    @property
    def policy(self) -> Mode:
        return MODES[self.mode]

    @property
    def quarantines(self) -> bool:
        return any(check.level == "quarantine" for check in self.checks)

    @property
    def source(self) -> str | None:
        """The name of the database source, if the rows come from one."""
        return self.from_.partition(".")[0] if self.from_ else None

    @property
    def source_table(self) -> str:
        """What `from` names after the source."""
        return (self.from_ or "").partition(".")[2]

    @property
    def is_derived(self) -> bool:
        """Whether the table is defined by SQL in the warehouse."""
        return bool(self.sql) and not self.from_

    @property
    def pattern(self) -> str | None:
        """The name of the entry with a `*` that this table comes from."""
        return self._pattern

    def of_pattern(self, name: str, settings: Mapping[str, Any]) -> Self:
        table = self.model_copy(update=settings)
        table._pattern = name
        return table

    @property
    def hides_columns(self) -> bool:
        return bool(self.mask or self.exclude or self.chosen_columns)

    @property
    def chosen_columns(self) -> list[str]:
        """The columns to load, or none for all."""
        if isinstance(self.columns, dict):
            return []
        return [n for item in self.columns for n in ([item] if isinstance(item, str) else item)]

    @property
    def column_types(self) -> dict[str, ColumnType]:
        items = [self.columns] if isinstance(self.columns, dict) else self.columns
        typed = (item for item in items if isinstance(item, dict))
        return {name: parse_type(text) for item in typed for name, text in item.items()}

    def renamed(self, column: str) -> str:
        """The warehouse's name for one of the source's columns."""
        alike = (new for old, new in self.rename.items() if old.casefold() == column.casefold())
        return self.rename.get(column) or next(alike, column)

    def source_name(self, column: str) -> str:
        """The source's name for a column that a setting calls by either. The last `rename` wins."""
        new = self.renamed(column)
        return next((old for old in reversed(self.rename) if self.rename[old] == new), column)

    @model_validator(mode="after")
    def _cursor_is_clear(self) -> Self:
        masked = {self.renamed(name).casefold() for name in self.mask}
        if self.cursor and self.renamed(self.cursor).casefold() in masked:
            raise Misplaced(f"{self.cursor} is the cursor, so it cannot be masked.", "mask")
        return self

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and (self.from_ or self.sql):
            raise Misplaced("A table with file cannot also have from or sql.", "file")
        if (plugin := self.plugin) and (self.file or self.from_ or self.sql):
            raise Misplaced(
                f"A table with {plugin.name} cannot also have from, file or sql.", plugin.name
            )
        if not (self.file or self.from_ or self.sql or plugin):
            others = "".join(f"{name}, " for name in self.plugin_names())
            raise ValueError(f"A table needs from, {others}file or sql.")
        if self.from_ and self.sql and "." in self.from_:
            raise Misplaced(f"With sql, name only the source: from: {self.source}", "from")
        if self.from_ and not self.sql and "." not in self.from_:
            raise Misplaced(f"Name the table too, as in {self.from_}.orders, or add sql.", "from")
        if self.is_derived:
            for setting in NOT_FOR_SQL_TABLES:
                if getattr(self, setting):
                    raise Misplaced(f"{setting} needs a table with from or file.", setting)
        return self

    @model_validator(mode="after")
    def _fits_mode(self) -> Self:
        for setting in self.policy.requires:
            if not getattr(self, setting):
                raise Misplaced(f"Mode {self.mode} needs {setting}.", "mode")
        for setting in sorted({name for mode in MODES.values() for name in mode.allows}):
            if getattr(self, setting) and setting not in self.policy.allows:
                modes = listing(name for name, mode in MODES.items() if setting in mode.allows)
                raise Misplaced(f"{setting} belongs to mode {modes}, not {self.mode}.", setting)
        if self.ready and self.ready.newest_within and not self.cursor:
            raise Misplaced("newest_within needs the table's cursor.", "ready")
        return self
