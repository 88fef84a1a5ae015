"""Deciding how a warehouse table's columns follow its source's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from freshline.columns import (
    DOUBLE,
    MOMENTS,
    TEXT,
    UNDECIDED,
    Column,
    ColumnType,
    Kind,
    common_type,
)
from freshline.config.modes import MODES
from freshline.databases.dialect import WarehouseDialect
from freshline.load import history, masking, renaming, storage
from freshline.load.facts import Facts
from freshline.load.goal import Goal
from freshline.load.request import Finding
from freshline.warehouse.contract import SchemaChanges, matching
from freshline.wording import listing


@dataclass(frozen=True)
class SchemaPlan:
    changes: SchemaChanges
    notes: Sequence[str] = ()
    """Each change in words."""
    findings: Sequence[Finding] = ()
    gone: Sequence[str] = ()
    """For the record: the columns that are no longer loaded."""
    erased: Sequence[str] = ()
    """Those of them that hold no value after this load."""


def plan_schema(
    goal: Goal, facts: Facts, dialect: WarehouseDialect, *, replacing: bool
) -> SchemaPlan:
    """`replacing`: every row of the table is about to be replaced by the source's."""
    state = goal.state
    tags = [Column(name, dialect.storable(TEXT)) for name in goal.table.tag]
    own = [*history.period_columns(goal, facts.source, dialect), *tags]
    wanted = [*facts.types, *own]
    if facts.types:
        storage.check_names(state.name, wanted, dialect)
        storage.check_cursor(facts.source, facts.types)
    dropped = masking.dropped_while_clear(goal, facts.source)
    wanted = [Column(c.name, dialect.storable(TEXT)) if c.name in dropped else c for c in wanted]
    beside = [column for column in wanted if column.name in dropped]
    if not state.columns:
        return SchemaPlan(SchemaChanges(added=wanted, masked=beside))
    stored = matching(state.columns, [c.name for c in (*facts.source.columns, *own)])
    added = [column for column in wanted if column.name not in stored]
    retyped, notes, objections = _retyped(goal, facts, dialect, replacing=replacing)
    removal = _removed(goal, facts, [c for c in state.columns if c not in stored.values()])
    clear = [c for c in masking.with_clear_values(goal) if c not in removal.changes.dropped]
    retyped += masking.room_for_masks(clear, dialect)
    notes += [f"Masked column {c.name}." for c in masking.newly_masked(goal) if c in clear]
    notes += [f"Renamed column {old.name} to {new}." for new, old in goal.renames.items()]
    findings = [*(Finding(text, text) for text in objections), *removal.findings]
    findings += [*masking.findings(goal, facts.source), *renaming.findings(goal, facts.source)]
    if not _is_redefined(goal):
        findings += masking.renamed_out_of_hiding(goal, facts.source)
    clear += beside
    return SchemaPlan(
        replace(removal.changes, added=added, retyped=retyped, renamed=goal.renames, masked=clear),
        [*(f"Added column {c.name} ({c.type})." for c in added), *notes, *removal.notes],
        # Other entries' rows are at stake too.
        findings if state.rows or state.others else [],
        removal.gone,
        removal.erased,
    )


def _is_redefined(goal: Goal) -> bool:
    """Whether the user has rewritten the table's query, and so chosen its new columns."""
    record = goal.state.record
    return bool(goal.table.sql and record and record.source_digest not in ("", goal.source_digest))


def _removed(goal: Goal, facts: Facts, spare: list[Column]) -> SchemaPlan:
    """What becomes of the table's `spare` columns, which the load does not fill."""
    table, state, record = goal.table, goal.state, goal.state.record
    keeps = table.policy.keeps_rows

    def among(names: Sequence[str]) -> list[Column]:
        return [c for c in spare if c.name.casefold() in map(str.casefold, names)]

    loaded, earlier = among(list(goal.known_types)), among(record.gone if record else [])
    # Columns that someone else added are left alone.
    unwanted = among(goal.stored_names([*facts.source.unselected, *table.exclude]))
    unwanted += [c for c in (*loaded, *earlier) if table.chosen_columns and c not in unwanted]
    unwanted += among(() if keeps else history.former_period(goal))
    vanished = [c for c in loaded if c not in unwanted]
    gone = [c for c in (*earlier, *vanished) if c not in unwanted]
    to_erase = unwanted if keeps else [*unwanted, *gone]
    # One that could not be dropped before has been emptied.
    emptied = among(record.erased if record else [])
    going = [c for c in to_erase if c not in emptied or c.name in facts.filled]
    used = [name for other in state.others.values() for name in other.columns]
    used += [name for o in state.others.values() for name in o.gone if MODES[o.mode].keeps_rows]
    leaving = [*going, *goal.renames.values()]
    shared = [c for c in leaving if c.name.casefold() in map(str.casefold, used)]

    findings = []
    # A SQL table on freshline's own tables loses a column only by someone's decision.
    is_chosen = _is_redefined(goal) or (table.is_derived and goal.source_versions is not None)
    if vanished and (keeps or not is_chosen):
        names, fate = listing(c.name for c in vanished), "The column would be dropped."
        if keeps:
            fate = "The table would keep what was loaded there, and new rows would have NULL."
        new = [c.name for c in facts.types if not matching(state.columns, [c.name])]
        if len(new) == len(vanished) == 1 and new[0] not in facts.source.renamed:
            fate += f" If it is now {new[0]}, add rename: {{{new[0]}: {names}}}"
        findings.append(Finding(f"gone {names}", f"The source no longer has {names}. {fate}"))
    if erased := listing(c.name for c in going if keeps or c in earlier):
        message = (
            f"The load would erase the values of {erased}, even in rows that the source "
            "no longer has."
        )
        findings.append(Finding(f"erase {erased}", message))
    changes = SchemaChanges(dropped=[c for c in leaving if c not in shared], cleared=shared)
    notes = [f"{'Emptied' if c in shared else 'Dropped'} column {c.name}." for c in going]
    # A lost column is remembered while a setting names it, or that would pass for a typo.
    named = goal.stored_names([*table.mask, *table.rename])
    named = [name for name in named if not matching(facts.source.columns, [name])]
    remembered = dict.fromkeys([*(c.name for c in (*gone, *unwanted)), *table.exclude, *named])
    return SchemaPlan(changes, notes, findings, list(remembered), [c.name for c in to_erase])


def _retyped(
    goal: Goal, facts: Facts, dialect: WarehouseDialect, *, replacing: bool
) -> tuple[list[tuple[Column, bool]], list[str], list[str]]:
    """The columns that change their type, those changes in words, and what speaks against them."""
    source, known, redefined = facts.source, goal.known_types, _is_redefined(goal)
    stored = matching(goal.state.columns, [column.name for column in source.columns])
    to_mask, record = masking.with_clear_values(goal), goal.state.record
    unmasked = set(record.masked if record else ()) - set(source.masked)
    retyped, notes, objections = [], [], []
    for column, original in zip(facts.types, source.columns, strict=False):
        if not (there := stored.get(column.name)) or there in to_mask:
            continue
        name, old, new = column.name, there.type, column.type
        if name in known and not (replacing and redefined):
            objections += _objections(original, known[name], dialect)
        as_asked = replacing and (name in source.overrides or name in unmasked or redefined)
        text_cursor = original == source.cursor and old.kind is Kind.TEXT != new.kind
        # Text that holds a seventh digit of the seconds stays text, though the new rows have none.
        text_cursor &= (original.type.scale or 0) <= 6 or original.type.kind not in MOMENTS
        first_values = (
            known.get(name) is UNDECIDED and new != old and there.name not in facts.filled
        )
        if as_asked or text_cursor or first_values:
            becomes = new
        elif holding := _holding_both(old, new, dialect, there.name in facts.beyond_doubles):
            becomes = holding
        else:
            # Only text holds both kinds of number, but a cursor must stay a number.
            related = original == source.cursor or {old.kind, new.kind} <= MOMENTS
            becomes = new if replacing or related else TEXT
            objections.append(
                f"Column {name} is {old} in the warehouse, but the source now needs {new}."
            )
        would_alter = dialect.alters_values(old) and old.native != new.native
        if would_alter and becomes == old:
            becomes = new if new == old else replace(old, native="")
        if becomes != old or would_alter:
            unneeded = replacing or first_values
            both = common_type(old, new)
            # A mask may be longer than the values that take its place.
            is_unfit = both is None or (name in unmasked and both != new)
            discard = unneeded and becomes == new and is_unfit
            retyped.append((Column(there.name, becomes), discard))
            spelled = (old.native.rpartition(":")[2], dialect.declare(becomes))
            before, after = spelled if becomes == old else (old, becomes)
            notes.append(f"Changed column {name} from {before} to {after}.")
    if objections and not replacing:
        objections.append("A row whose key or cursor now differs would be added anew.")
    return retyped, notes, objections


def _objections(column: Column, known: ColumnType, dialect: WarehouseDialect) -> list[str]:
    """Against a change at the source that the warehouse's own type may not show."""
    change = f"Column {column.name} changed from {known} to {column.type} at the source"
    if _is_coarser(column.type, known):
        return [f"{change}, so its loaded values would lose precision."]
    rezoned = {known.kind, column.type.kind} == {Kind.TIMESTAMP, Kind.TIMESTAMPTZ}
    if rezoned and not storage.has_zones(dialect):
        return [f"{change}, so its loaded values would stand for other times."]
    return []


def _holding_both(
    old: ColumnType, new: ColumnType, dialect: WarehouseDialect, is_beyond_doubles: bool
) -> ColumnType | None:
    """A type for a column's old and new values that keeps what the column means."""
    if old == TEXT and new.kind is not Kind.BINARY and dialect.is_plain_text(old):
        return old
    if old.kind is Kind.TEXT is new.kind and not dialect.is_plain_text(old):
        return old if old.native == new.native else TEXT
    if old.kind is Kind.INTEGER and new.kind is Kind.FLOAT:
        return None if is_beyond_doubles else DOUBLE
    common = common_type(old, new)
    if common is None or common == old:
        return common and old
    widened = dialect.storable(common)
    return widened if widened.kind is common.kind else None


def _is_coarser(new: ColumnType, old: ColumnType) -> bool:
    if new.kind is Kind.DATE:
        return old.kind in MOMENTS - {Kind.DATE}
    if new.kind is Kind.FLOAT is old.kind:
        return (new.size or 64) < (old.size or 64)
    if new.kind is Kind.INTEGER:
        return old.kind is Kind.FLOAT or (old.kind is Kind.DECIMAL and bool(old.scale))
    return new.kind is old.kind and (new.scale or 0) < (old.scale or 0) and new.scale is not None
