"""What a load will do. `plan` prints this value and `run` carries it out. It needs no I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from freshline.columns import Column, ColumnType, Kind
from freshline.config.modes import Identity
from freshline.databases.dialect import WarehouseDialect
from freshline.load import guards, history
from freshline.load.facts import MOSTLY, Facts
from freshline.load.goal import Goal
from freshline.load.request import Finding
from freshline.load.schema import SchemaPlan, plan_schema
from freshline.load.timeline import describe_gap
from freshline.source.changes import Read
from freshline.source.snapshot import Description
from freshline.warehouse.contract import Write, matching
from freshline.wording import count, listing

# Smaller tables are always compared row by row, which costs little and tells exactly what changed.
LARGE_TABLE_ROWS = 100_000
# These all give a value just as it was stored.
_PLAIN_TEXT = re.compile(r"(?<=:)(n?varchar|character varying|(n|tiny|medium|long)?text)$")


@dataclass(frozen=True)
class Plan:
    goal: Goal
    facts: Facts
    read: Read
    write: Write
    schema: SchemaPlan
    findings: Sequence[Finding]
    """The reasons to hold the load that are known before any row is read."""
    notes: Sequence[str]
    warnings: Sequence[str]


def plan_load(goal: Goal, facts: Facts, dialect: WarehouseDialect) -> Plan:
    table, source, read = goal.table, facts.source, facts.changed
    may_rewrite = _may_rewrite(goal, read)
    # A history is never rewritten, but testing its rows for thousands of ranges costs too.
    reads_all = may_rewrite or (table.policy.keeps_versions and _is_mostly_changed(goal, read))
    if reads_all and read.summary and not read.is_whole:
        rows = read.summary.rows
        reason = f"Reading all {count(rows)}, because {read.share:.0%} of them may have changed."
        read = replace(read, reason=reason, part=None, expected=rows)
    replacing = read.is_whole and not goal.keeps_rows and not table.tag
    schema = plan_schema(goal, facts, dialect, replacing=replacing)
    kept_columns = matching(goal.state.columns, schema.gone)
    loaded = _loaded_before(goal, source)
    comparable = [c for c, name in loaded.items() if not _is_respelled(goal, c.type, name)]
    discards = replacing and any(discard for _, discard in schema.changes.retyped)
    write = Write(
        table.policy.identity,
        schema.changes,
        keeps_rows=goal.keeps_rows,
        expires=goal.may_expire,
        loaded=list(loaded),
        comparable=comparable,
        # A rewrite would empty the columns that the source no longer has.
        may_rewrite=may_rewrite and not (table.policy.keeps_rows and kept_columns),
        counts_losses=table.policy.keeps_rows,
        is_undoable=table.policy.keeps_rows and not (discards or goal.new_masks_upstream),
        versioning=history.plan_versions(goal, source, comparable, dialect),
    )
    findings = [*guards.ownership(goal), *schema.findings, *guards.of_files(goal, source)]
    if (rows_after := _rows_after(goal, read)) is not None:
        findings += guards.shrinking(goal, rows_after, facts.expired)
    notes = [*source.notes, read.reason, *(facts.type_notes if read.is_whole else ())]
    return Plan(goal, facts, read, write, schema, findings, notes, _warnings(goal, facts))


def _may_rewrite(goal: Goal, read: Read) -> bool:
    """Whether replacing all rows would be faster than finding those that differ."""
    # A guard must know exactly which rows a load would take from a table that kept them.
    is_by_cursor = goal.table.policy.identity is Identity.KEY_AND_CURSOR
    if goal.keeps_rows or is_by_cursor or guards.needs_consent_to_remove(goal):
        return False
    return _is_mostly_changed(goal, read)


def _is_mostly_changed(goal: Goal, read: Read) -> bool:
    is_bounded = goal.table.lookback and not read.is_whole
    return goal.state.rows > LARGE_TABLE_ROWS and read.share >= MOSTLY and not is_bounded


def _rows_after(goal: Goal, read: Read) -> int | None:
    """How many rows the table will have, where the source has already told."""
    if goal.keeps_rows or read.compared or goal.table.policy.identity is not Identity.KEY:
        return None
    return read.summary.rows if read.summary else read.expected


def _loaded_before(goal: Goal, source: Description) -> dict[Column, str]:
    """The source's columns that the table's rows were loaded with, and what they were called."""
    stored = matching(goal.state.columns, [column.name for column in source.columns])
    # A table that freshline has not loaded is taken as it stands.
    names = goal.known_types or stored
    last_names = {column.name: name for name, column in matching(goal.state.columns, names).items()}
    return {
        column: last_names[stored[column.name].name]
        for column in source.columns
        if column.name in stored and stored[column.name].name in last_names
        # A row is the same one whichever file brings it.
        if column.name != goal.table.renamed(goal.table.file_column or "")
    }


def _is_respelled(goal: Goal, now: ColumnType, last_name: str) -> bool:
    """Whether the same values may now arrive as other text, say without their padding."""
    record, before = goal.state.record, goal.known_types.get(last_name)
    if not (record and before and now.kind is Kind.TEXT):
        return False
    natives = (now.native, record.natives.get(last_name, ""))
    families = {_PLAIN_TEXT.sub("text", native.partition("(")[0]) for native in natives if native}
    return before.kind is not Kind.TEXT or len(families) > 1


def _warnings(goal: Goal, facts: Facts) -> list[str]:
    warnings, record = [], goal.state.record
    if private := facts.source.private:
        warnings.append(
            f"{listing(private)} {'is' if len(private) == 1 else 'are'} left out, because such a "
            "name marks private data. List it under `include` to load it, or under `exclude` to "
            "end this warning."
        )
    known_gaps = [gap.after for gap in record.gaps] if record else []
    if facts.gap and facts.gap.after not in known_gaps:
        warnings.append(describe_gap(facts.gap))
    return warnings
