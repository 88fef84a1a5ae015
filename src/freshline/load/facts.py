"""Asking the source and the table for all that a plan is made from. No table is changed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from freshline.columns import MOMENTS, NUMBERS, UNDECIDED, Column, Kind
from freshline.databases.dialect import WarehouseDialect
from freshline.load.goal import Goal
from freshline.load.storage import stored_types
from freshline.load.timeline import stored_cursor
from freshline.source.changes import ChangeFinder, Read
from freshline.source.contract import SourceContext
from freshline.source.filters import Span
from freshline.source.ranges import SPLITTABLE
from freshline.source.snapshot import Description, Snapshot
from freshline.source.summary import Summary
from freshline.warehouse.contract import Target, matching
from freshline.warehouse.records import Gap

# Reading this share of the rows costs about as much as reading them all.
MOSTLY = 0.3


@dataclass(frozen=True)
class Facts:
    source: Description
    changed: Read
    """The rows that may differ from the table's."""
    types: Sequence[Column] = ()
    """The source's columns in the warehouse's types; none if nothing is to be read."""
    type_notes: Sequence[str] = ()
    stored_summary: Summary | None = None
    filled: Collection[str] = ()
    """Of the table's columns that the load may alter, those that hold values."""
    beyond_doubles: Collection[str] = ()
    """Those of its integer columns that hold a number that a double cannot."""
    expired: int = 0
    """How many of its rows are now before the window."""
    gap: Gap | None = None
    is_source_empty: bool = False
    """It is asked only where a part is compared, since the table's size then does not show it."""
    recent_rows: tuple[int, int] | None = None
    """Where `lookback` is set aside: the rows of its part in the table, and at the source."""


def gather_facts(
    goal: Goal,
    source: Snapshot,
    target: Target | None,
    dialect: WarehouseDialect,
    context: SourceContext | None,
) -> Facts:
    """There is no `target` before the warehouse exists.

    With no `context` it is a dry run, which moves no row and counts those to read.
    """
    dry_run, recent_rows = not context, None
    goal.timeline.check_cursor(source)
    goal.timeline.wait_unless_ready(source.arrivals.whole or source)
    stored = target.summary() if target and goal.has_checksums else None
    stored = stored and stored.decrypted(goal.mask_secret)
    window = goal.timeline.window(source)
    finder = ChangeFinder(source, window, _split_columns(goal, source, dialect), dry_run=dry_run)
    if goal.is_range:
        span = goal.timeline.requested_span(source, goal.request.start, goal.request.end)
        read = finder.span(span, None if goal.why_reread(source) else stored)
    elif goal.has_checksums:
        read = _by_checksums(goal, source, finder, stored)
        if target and read.compared and not goal.table.policy.keeps_rows:
            read, recent_rows = _without_lookback(source, finder, read, stored, target, context)
    else:
        read = _without_checksums(goal, source, window, dry_run=dry_run)
    facts = facts_of_rows(goal, source, read, target, dialect)
    return replace(facts, stored_summary=stored, recent_rows=recent_rows)


def facts_of_rows(
    goal: Goal, source: Snapshot, read: Read, target: Target | None, dialect: WarehouseDialect
) -> Facts:
    """The facts, once it is known which rows may differ."""
    may_be_empty = bool(read.compared) and not (read.expected or read.unchanged_rows)
    facts = Facts(source, read, is_source_empty=may_be_empty and source.is_empty())
    if not read.nothing or source.arrivals.is_all:
        # The plan may choose to read the rest too.
        filters = read.filters if read.share < MOSTLY else read.window
        once = read.single_pass
        narrow = partial(once.narrow, reporter=goal.request.reporter) if once else None
        types, notes = stored_types(source, dialect, filters, narrow)
        facts = replace(facts, types=types, type_notes=notes)
    return _with_the_tables(facts, goal, source, target) if target and goal.state.columns else facts


def _why_all(goal: Goal, source: Snapshot) -> str:
    if goal.is_forced and not goal.why_reread(source):
        is_due = not goal.request.full and goal.timeline.is_full_due(goal.state.record)
        return f"it is due {goal.table.full}" if is_due else "a full load was asked for"
    return goal.why_reread(source)


def _by_checksums(
    goal: Goal, source: Snapshot, finder: ChangeFinder, stored: Summary | None
) -> Read:
    if why := _why_all(goal, source):
        return finder.everything(why)
    record, cursor = goal.state.record, source.cursor
    start = goal.timeline.lookback_start(cursor, record) if cursor and record else None
    return finder.changes(stored, start, is_mirror=not goal.table.policy.keeps_rows)


def _without_lookback(
    source: Snapshot,
    finder: ChangeFinder,
    read: Read,
    stored: Summary | None,
    target: Target,
    context: SourceContext | None,
) -> tuple[Read, tuple[int, int] | None]:
    """A row that has moved back out of the part compared would pass for one that was deleted.

    So a mirror that may lose a row compares all. Gives the read, and `Facts.recent_rows`.
    """
    assert read.compared
    assert read.summary
    before = target.count([*read.window, read.compared])
    after = (read.expected or 0) + read.unchanged_rows
    has_gained_older = source.count(read.window) - after > target.count(read.window) - before
    if has_gained_older or (context and target.may_lose_rows(source, read, context)):
        whole = finder.changes(stored, None, is_mirror=True)
        if not (whole.summary and whole.summary.ranges.items() <= read.summary.ranges.items()):
            return whole, (before, after)
    return read, None


def _without_checksums(goal: Goal, source: Snapshot, window: list[Span], *, dry_run: bool) -> Read:
    if source.arrivals.is_all:
        return Read("Reading only the rows that the files have gained.", window, nothing=True)
    record, versions = goal.state.record, goal.source_versions
    has_changed = versions and record and versions != record.inputs
    why = _why_all(goal, source) or (
        "its inputs changed" if has_changed else "there is no other way to tell what changed"
    )
    expected = source.count(window) if dry_run else None
    if source.since is not None:
        return Read(f"Reading the rows from {source.since} onwards.", window, expected=expected)
    return Read(f"Reading every row, because {why}.", window, expected=expected)


def _split_columns(goal: Goal, source: Snapshot, dialect: WarehouseDialect) -> list[Column]:
    """Those for which the source and the warehouse will agree on which range a value is in."""
    stored = matching(goal.state.columns, [column.name for column in source.columns])

    # A history must meet all of a key's rows together, even one that moves while it is read.
    is_in_one_range = source.is_unique() and source.session.has_snapshots

    def agrees(column: Column) -> bool:
        kind = column.type.kind
        if kind not in SPLITTABLE or column.name in source.masked:
            return False
        if not source.session.dialect.position(column):
            return False
        if goal.table.policy.keeps_versions and not (is_in_one_range or column in source.key):
            return False
        if column == source.cursor:
            # The schema makes sure of a cursor.
            return True
        if "cursor" in goal.table.policy.requires or column.name in source.overrides:
            return False
        there = stored.get(column.name) or Column(column.name, dialect.storable(column.type))
        if kind is Kind.TEXT:
            return there.type.kind is kind and bool(dialect.position(there))
        if kind is Kind.UUID:
            return there.type.kind in (Kind.UUID, Kind.TEXT)
        return there.type.kind in (NUMBERS if kind in NUMBERS else MOMENTS)

    return list(filter(agrees, source.columns))


def _with_the_tables(facts: Facts, goal: Goal, source: Snapshot, target: Target) -> Facts:
    """Add what only the table's rows can tell. Most loads need ask for none of it."""
    state, known = goal.state, goal.known_types
    stored = matching(state.columns, [column.name for column in source.columns])
    last = {column.name: known[name] for name, column in matching(state.columns, known).items()}
    pairs = [(stored[c.name], c.type) for c in facts.types if c.name in stored]

    def has(column: Column, *spans: Span, all_tags: bool = True) -> bool:
        name = goal.present_name(column)
        asked = [replace(span, column=name) for span in spans] or [Span(name)]
        return any(target.has_value(span, all_tags=all_tags) for span in asked)

    # Those whose first values have come, those that come back, and those that may be erased.
    first = [old for old, new in pairs if last.get(old.name) is UNDECIDED and new != old.type]
    back = [old for old, _ in pairs if known and old.name not in last]
    gone = state.record.gone if state.record else ()
    unloaded = [c for c in state.columns if c.name in gone and c not in stored.values()]
    filled = [c.name for c in first if has(c)]
    filled += [c.name for c in (*back, *unloaded) if has(c, all_tags=False)]
    beyond_doubles = [
        old.name
        for old, new in pairs
        if (old.type.kind, new.kind) == (Kind.INTEGER, Kind.FLOAT)
        and has(old, Span(old.name, end=-(2**53)), Span(old.name, start=2**53 + 1))
    ]
    return replace(
        facts,
        filled=filled,
        beyond_doubles=beyond_doubles,
        expired=_expired(goal, source, target, facts.changed),
        gap=_gap(goal, source, target),
    )


def _expired(goal: Goal, source: Snapshot, target: Target, read: Read) -> int:
    cursor = source.cursor and stored_cursor(goal.state.columns, source.cursor)
    if not (cursor and read.window and goal.may_expire):
        return 0
    return target.count([Span(goal.present_name(cursor), end=read.window[0].start)])


def _gap(goal: Goal, source: Snapshot, target: Target) -> Gap | None:
    state, cursor = goal.state, source.cursor
    if not (goal.table.policy.watches_for_gaps and state.rows and source.is_current and cursor):
        return None
    if state.record and not goal.why_reread(source):
        return goal.timeline.find_gap(source, state.record.newest)
    present = Column(goal.present_name(cursor), cursor.type)
    return goal.timeline.find_gap(source, goal.timeline.newest_loaded(target, present))
