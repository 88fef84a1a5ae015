"""What a load sets out to do, as far as that is known before its source is opened."""

import functools
import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo

from freshline.columns import NUMBERS, UNDECIDED, Column, ColumnType, parse_type
from freshline.config import Config
from freshline.config.files import FileSettings
from freshline.config.monitor import Monitor
from freshline.config.references import folded, steps_by_target
from freshline.config.tables import Table
from freshline.databases.dialect import Value
from freshline.load.request import Finding, LoadRequest
from freshline.load.timeline import Timeline
from freshline.names import TableName
from freshline.source.contract import LastLoad
from freshline.source.cursors import parse_cursor
from freshline.source.snapshot import Description
from freshline.warehouse.contract import TableState, matching
from freshline.wording import count

_DEFINING = {*FileSettings.model_fields, "columns", "exclude", "include", "mode", "keep"} - {"file"}
_DEFINING |= {"mask", "rename"}


@dataclass(frozen=True)
class Goal:
    table: Table
    state: TableState
    request: LoadRequest
    zone: tzinfo
    source_identity: str
    source_versions: Mapping[str, str] | None = None
    has_checksums: bool = False
    tags: Collection[str] = ()
    """The tags of the configuration's entries, as `TableState.others` spells them."""
    mask_key: str = ""
    """The id of the key, if the table has a `mask`."""
    mask_secret: bytes = field(default=b"", repr=False)
    wrong_key: Finding | None = None
    monitor: Monitor = field(default_factory=Monitor)
    renames: Mapping[str, Column] = field(default_factory=dict)
    """The table's columns that get these new names, which `state` already shows."""
    referenced: Mapping[str, TableName] = field(default_factory=dict)
    """The tables that its `relationships` checks name."""
    loaded_later: Collection[TableName] = ()
    """Those of them that refer back to it, and so cannot be made to come first."""
    masks_upstream: Collection[str] = ()
    """The masked columns of the tables that a SQL table is made from."""

    @property
    def new_masks_upstream(self) -> list[str]:
        """The old rows may hold the clear values of these, so no copy of the rows is kept."""
        record = self.state.record
        return [
            name for name in self.masks_upstream if record and name not in record.masks_upstream
        ]

    def present_name(self, column: Column) -> str:
        """What the warehouse calls one of `state.columns` until the load is staged."""
        return self.renames.get(column.name, column).name

    @property
    def source_names(self) -> Mapping[str, str]:
        """The source's names at the last load, for the columns that have another here."""
        return self.state.record.renamed if self.state.record else {}

    def stored_names(self, names: Collection[str]) -> list[str]:
        """What the table may call the columns that a setting names, now or until now."""
        wanted = {n.casefold() for name in names for n in (name, self.table.source_name(name))}
        origins = {name: name for name in self.known_types} | dict(self.source_names)
        earlier = [new for new, old in origins.items() if old.casefold() in wanted]
        return list(dict.fromkeys([*map(self.table.renamed, names), *earlier]))

    @functools.cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.table, self.request.now, self.zone)

    @property
    def is_range(self) -> bool:
        """Whether only the rows between `--from` and `--to` are to be loaded."""
        # A version cannot be closed for want of a row that may have moved out of the range.
        return self._asks_for_range and not self.table.policy.keeps_versions

    @property
    def _asks_for_range(self) -> bool:
        return self.request.start is not None or self.request.end is not None

    @property
    def is_forced(self) -> bool:
        """Whether this is a full load."""
        is_due = self.request.full or self.timeline.is_full_due(self.state.record)
        return (is_due or self._asks_for_range) and not self.is_range

    @property
    def keeps_rows(self) -> bool:
        """Whether this load leaves the rows that are gone from the source in the table."""
        mode = self.table.policy
        return mode.is_permanent or (mode.keeps_rows and not (self.is_forced or self.is_range))

    @property
    def accumulates(self) -> bool:
        """Whether a row that the source does not give is left just as it is."""
        return self.keeps_rows and self.table.policy.accumulates

    @property
    def cutoff(self) -> str | None:
        start = self.timeline.window_start
        return start.isoformat() if start else None

    @property
    def may_expire(self) -> bool:
        """Whether the table may have rows from before its window."""
        record = self.state.record
        has_moved = not record or record.cutoff != self.cutoff or self.why_reread()
        return bool(self.table.keep and self.state.rows and has_moved)

    @property
    def source_digest(self) -> str:
        """Of where the rows come from, and of what identifies a row."""
        table = self.table
        key, cursor = (
            list(map(table.renamed, table.key)),
            table.cursor and table.renamed(table.cursor),
        )
        return _digest([self.source_identity, table.where, key, cursor])

    @functools.cached_property
    def definition(self) -> str:
        """A digest of the settings that decide which rows are read and how they are matched."""
        # Only what is set, so that a release that adds a setting does not change every digest.
        settings = self.table.model_dump(mode="json", include=_DEFINING, exclude_defaults=True)
        if self.table.is_derived:
            # It decides on which day a moment falls.
            settings["timezone"] = str(self.zone)
        if self.mask_key:
            settings["mask_key"] = self.mask_key
        if plugin := self.table.plugin:
            # Even if the plug-in leaves some of them out of its identity.
            settings[plugin.name] = plugin.spelled
        return _digest([self.source_digest, settings])

    @functools.cached_property
    def known_types(self) -> dict[str, ColumnType]:
        """The source's columns at the last load."""
        return _parsed(self.state.record.columns if self.state.record else {})

    def known_columns(self, names: Collection[str]) -> list[Column]:
        """Those of them that a setting names."""
        known = [Column(*each) for each in self.known_types.items()]
        return list(matching(known, self.stored_names(names)).values())

    def why_reread(self, source: Description | None = None) -> str:
        """Why the last load cannot be built on, if it cannot."""
        record = self.state.record
        if not record or not record.definition:
            return "this is the first full load"
        if not self.state.is_intact:
            return "the table has been changed since the last load"
        if record.is_undone and not self.has_checksums:
            return "a load was undone"
        if record.definition != self.definition:
            return "the table's settings changed"
        if source and declared_types(source) != record.columns:
            return "the source's columns changed"
        if len(matching(self.state.columns, record.columns)) < len(record.columns):
            return "a column was dropped from the table"
        return ""

    @property
    def tampering(self) -> str:
        """A warning, if someone else changed the table."""
        state, record = self.state, self.state.record
        # There is no signature after another entry has changed the table's columns.
        if (
            not record
            or state.is_intact
            or (not record.signature and state.rows == record.all_rows)
        ):
            return ""
        found = f"the last load left {count(record.rows)}, and it now has {state.live_rows:,}"
        if not state.columns:
            found = "it was dropped"
        elif state.rejected != record.rejected:
            found = (
                f"{state.name.rejected} had {count(record.rejected)}, and has {state.rejected:,}"
            )
        elif state.rows == record.all_rows:
            found = "rows or columns were edited or replaced"
        return (
            f"The table was changed outside freshline: {found}. "
            "It is being compared with the source in full."
        )

    @property
    def _trusts_last_load(self) -> bool:
        return not (self.is_forced or self.is_range or self.why_reread())

    @property
    def is_up_to_date(self) -> bool:
        """Whether the files, or the tables that a query reads, are those of the last load."""
        record, versions = self.state.record, self.source_versions
        if not (record and versions and self._trusts_last_load) or self.table.ready:
            return False
        excluded = matching(self.state.columns, self.stored_names(self.table.exclude)).values()
        has_to_erase = any(column.name not in record.erased for column in excluded)
        if record.cutoff != self.cutoff or has_to_erase:
            return False
        if self.accumulates and not self.table.is_derived:
            return versions.items() <= record.inputs.items()
        return versions == record.inputs

    @property
    def last_load(self) -> LastLoad:
        record, table = self.state.record, self.table
        types = {**self.known_types, **_parsed(record.masked if record else {})}
        # A `rename` may name another of the source's columns than the one that was loaded.
        at_source = {**self.source_names, **{new: old for old, new in table.rename.items()}}
        stored = [column.name for column in self.state.columns]
        # A load of a range leaves no inputs.
        is_whole = bool(record and record.inputs) and not table.keep
        return LastLoad(
            {at_source.get(name, name): types[name] for name in self.known_types},
            [*stored, *(old for new, old in self.source_names.items() if new in stored)],
            record.gone if record else (),
            record.memory if record else {},
            keeps_rows=self.accumulates,
            is_trusted=self._trusts_last_load,
            is_mirror=self._trusts_last_load and is_whole and not table.policy.keeps_rows,
            is_partial=self.is_range,
            since=self._since,
        )

    @property
    def _since(self) -> Value | None:
        record, name = self.state.record, self.table.cursor
        if not (record and record.newest and name and self.accumulates and self._trusts_last_load):
            return None
        cursor = next(iter(self.known_columns([name])), None)
        if not cursor or (self.table.lookback and cursor.type.kind in NUMBERS):
            return None
        start = self.timeline.lookback_start(cursor, record)
        return start or parse_cursor(record.newest, cursor.type)


def with_references(goal: Goal, config: Config) -> Goal:
    name = goal.request.table
    if not (referenced := config.referenced(name)):
        return goal
    filling = steps_by_target(config)
    steps = {table: filling.get(folded(config, table), []) for table in referenced.values()}
    later = [table for table, own in steps.items() if set(own) - set(config.needs[name])]
    return replace(goal, referenced=referenced, loaded_later=later)


def declared_types(source: Description) -> dict[str, str]:
    return {column.name: spelled_type(column) for column in source.columns}


def spelled_type(column: Column) -> str:
    return "" if column.type is UNDECIDED else str(column.type)


def _parsed(types: Mapping[str, str]) -> dict[str, ColumnType]:
    return {name: parse_type(text) if text else UNDECIDED for name, text in types.items()}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
