"""What a source of rows must do, and what more it may."""

from __future__ import annotations

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from freshline.columns import Column, ColumnType, parse_type
from freshline.errors import FreshlineError
from freshline.registry import SOURCES

if TYPE_CHECKING:
    from freshline.config.tables import Table
    from freshline.config.urls import DatabaseUrl
    from freshline.databases.dialect import Value
    from freshline.databases.session import CatalogueEntry
    from freshline.deadline import Deadline
    from freshline.reporting import Reporter
    from freshline.source.snapshot import Snapshot


@dataclass(frozen=True)
class SourceContext:
    table: Table
    folder: Path
    """The project's folder."""
    deadline: Deadline
    reporter: Reporter
    url: DatabaseUrl | None = None
    """Of the source that the table's `from` names, with the job's login if it has one."""
    mask_key: bytes = field(default=b"", repr=False)
    name: str = ""
    """The table's."""
    services: Mapping[str, Any] = field(default_factory=dict, repr=False)
    memory: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """As in `LastLoad`, for a source that needs it to find its `versions`."""

    @property
    def kind(self) -> str:
        """The name of the source's entry point."""
        if self.url:
            return self.url.engine
        if self.table.plugin:
            return self.table.plugin.name
        return "file" if isinstance(self.table.file, Path) else "remote_file"


@dataclass(frozen=True)
class LastLoad:
    """What a source is told of the table that it is read into."""

    types: Mapping[str, ColumnType] = field(default_factory=dict)
    """The source's columns as they were, before `mask` and `rename`."""
    stored: Sequence[str] = ()
    """The names of the table's columns."""
    gone: Sequence[str] = ()
    """The names of those that were loaded once, and no longer are."""
    memory: Mapping[str, Any] = field(default_factory=dict)
    """What the source asked to have kept, as `Snapshot.memory`."""
    keeps_rows: bool = False
    """Whether rows that the source does not give this time stay in the table."""
    is_trusted: bool = False
    """Whether what was loaded before is sure to be in the table, and so need not be given again."""
    is_mirror: bool = False
    """Whether the table has all that the source gave last time, and no other rows."""
    is_partial: bool = False
    """Whether only a range of the rows is to be loaded."""
    since: Value | None = None
    """If older rows need not be given: the table's newest cursor value, less any `lookback`."""


class Source(ABC):
    """Where one table's rows come from. Most sources are a `BatchSource`."""

    versions: dict[str, str] | None = None
    """The versions of all that the rows depend on. While they stay the same, nothing is read."""
    has_checksums = False
    """Whether asking for the checksums of ranges is cheaper than reading the rows."""
    runs_sql = False
    """Whether a table's `sql` may be sent to it."""

    def __init__(self, context: SourceContext) -> None:
        self.context = context

    @property
    def settings(self) -> Any:
        """What the table says under the plug-in's name, as an instance of its `Settings`."""
        plugin = self.context.table.plugin
        return plugin and plugin.settings

    @functools.cached_property
    def identity(self) -> str:
        """Changes when the rows come from somewhere else. Only its digest is kept."""
        table, url = self.context.table, self.context.url
        if not url:
            return f"{self.context.kind} {table.plugin and table.plugin.spelled}"
        return f"{url.engine}://{url}{url.public_options} {table.source_table}"

    @functools.cached_property
    def description(self) -> str:
        """What `plan` says that the rows come from."""
        return self.context.table.from_ or self.context.kind

    @classmethod
    def catalogue(cls, url: DatabaseUrl, deadline: Deadline) -> list[CatalogueEntry]:
        """The tables that `from` can name, for a source that is named by a URL."""
        raise FreshlineError(f"A {url.engine}:// source cannot list its tables.")

    @classmethod
    def column_names(
        cls, url: DatabaseUrl, tables: Sequence[CatalogueEntry], deadline: Deadline
    ) -> set[str]:
        """Those of some tables of one schema. Override it if `catalogue` leaves the columns out."""
        return {column.name for table in tables for column in table.columns}

    @abstractmethod
    def open(self, last: LastLoad) -> contextlib.AbstractContextManager[Snapshot]:
        """The rows as they stand at one instant."""

    def close(self) -> None:  # noqa: B027
        """Release what `__init__` took. It is called whether or not `open` was."""


class IncrementalSource(Source):
    """A source that can be asked for its newer rows alone, in the modes that keep the older."""

    takes_since = False
    """Whether it leaves out the rows whose cursor is before `since`."""
    since: Value | None = None
    """From `LastLoad`, while the rows are read. None asks for all rows."""

    @abstractmethod
    def snapshot(self, last: LastLoad) -> contextlib.AbstractContextManager[Snapshot]:
        """As `open`, for the rows from `since` onwards."""

    @contextlib.contextmanager
    def open(self, last: LastLoad) -> Iterator[Snapshot]:
        self.since = last.since if self.takes_since and last.keeps_rows else None
        with self.snapshot(replace(last, since=self.since)) as snapshot:
            names = {column.name for column in snapshot.at_source(snapshot.columns)}
            if self.since is None or names <= last.types.keys():
                yield replace(snapshot, since=self.since)
                return
        # The older rows may have values in the new column too.
        with self.open(replace(last, since=None)) as snapshot:
            yield snapshot


class BatchSource(IncrementalSource):
    """A source that only gives rows. It gets every mode, guard and check from freshline."""

    def columns(self) -> Mapping[str, str | ColumnType] | None:
        """The columns in order, each with its type. None leaves them to be found in the rows."""
        return None

    @abstractmethod
    def batches(self) -> Iterable[Any]:
        """The rows, as dicts, lists of dicts, Arrow batches or data frames."""

    @contextlib.contextmanager
    def snapshot(self, last: LastLoad) -> Iterator[Snapshot]:
        from freshline.source.batches import batch_snapshot, spooled
        from freshline.source.inferring import inferred

        context = self.context
        with contextlib.ExitStack() as exits:
            with SOURCES.blamed(context.kind):
                if (declared := self.columns()) is None:
                    columns, batches = exits.enter_context(inferred(self.batches(), context, last))
                else:
                    columns = [
                        Column(name, parse_type(given) if isinstance(given, str) else given)
                        for name, given in declared.items()
                    ]
                    batches = exits.enter_context(spooled(columns, self.batches(), context, last))
            yield exits.enter_context(batch_snapshot(columns, batches, context, last))
