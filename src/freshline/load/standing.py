"""How a table stands in the warehouse before its load: what of its bookkeeping still holds."""

import hashlib
import json
from collections.abc import Mapping

from freshline.columns import UNDECIDED, ColumnType, parse_type
from freshline.config import Config
from freshline.config.files import FileSettings
from freshline.config.tables import Table
from freshline.databases.session import WarehouseSession
from freshline.source.snapshot import Origin, Snapshot
from freshline.source.summary import Summary
from freshline.warehouse.bookkeeping import Bookkeeping, Feed
from freshline.warehouse.target import Target

_DEFINING = {*FileSettings.model_fields, "where", "columns", "exclude", "mode", "keep"} - {"file"}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def origin_digest(table: Table, origin: Origin) -> str:
    return _digest([origin.identity, table.key, table.cursor])


def definition_digest(table: Table, origin: Origin) -> str:
    # Only what is set, so that a release that adds a setting does not change every digest.
    settings = table.model_dump(mode="json", include=_DEFINING, exclude_defaults=True)
    return _digest([origin_digest(table, origin), settings])


def declared_types(source: Snapshot) -> dict[str, str]:
    return {c.name: "" if c.type is UNDECIDED else str(c.type) for c in source.columns}


class Standing:
    def __init__(
        self, config: Config, step: str, session: WarehouseSession, *, prepared: bool = True
    ) -> None:
        self.table = config.tables[step]
        self.target = Target(session, config.target(step), self.table.tag)
        self.books = Bookkeeping(session)
        self.feed = Feed.of(config, step, session)
        has_books = prepared or self.books.exists()
        self.other_feeds = self.books.records(self.feed.table_name) if has_books else {}
        self.record = self.other_feeds.pop(self.feed, None)
        self.rows, self.intact = 0, False
        """`intact`: the rows are just as the last load left them."""
        if self.target.exists:
            seal = self.record.seal if self.record else ""
            self.rows, sealed = session.inspect(self.target.stored, self.target.owned, seal)
            self.intact = bool(self.record and sealed and self.rows == self.record.rows)

    @property
    def known_types(self) -> Mapping[str, ColumnType]:
        columns = self.record.columns if self.record else {}
        return {name: parse_type(text) if text else UNDECIDED for name, text in columns.items()}

    def stored_summary(self) -> Summary | None:
        text = self.books.summary(self.feed) if self.record else ""
        return Summary.from_json(text) if text else None

    def doubt(self, origin: Origin, source: Snapshot | None = None) -> str:
        """Why the last load cannot be built on, if it cannot."""
        if not self.record or not self.record.definition:
            return "this is the first full load"
        if not self.intact:
            return "the table was changed outside freshline"
        if self.record.definition != definition_digest(self.table, origin):
            return "the table's settings changed"
        if source and declared_types(source) != self.record.columns:
            return "the source's columns changed"
        if not all(map(self.target.column, self.record.columns)):
            return "a column was dropped from the table"
        return ""
