"""Keeping a column's values when `rename` gives it another name in the warehouse."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from freshline.columns import TEXT, Column, common_type
from freshline.load.goal import Goal
from freshline.load.request import Finding
from freshline.source.snapshot import Description
from freshline.warehouse.contract import matching

T = TypeVar("T")


def after_renames(goal: Goal, source: Description) -> Goal:
    """The goal as if the table's columns already had their new names."""
    state, record = goal.state, goal.state.record
    if not (new_names := _new_names(goal, source)):
        return goal
    there = matching(state.columns, new_names.values())
    columns = [
        Column(new_names.get(column.name, column.name), column.type)
        for column in state.columns
        if new_names.get(column.name) not in there
    ]

    def renamed(by_name: Mapping[str, T]) -> dict[str, T]:
        stored = {name: c.name for name, c in matching(state.columns, by_name).items()}
        return {new_names.get(stored.get(n, n), n): value for n, value in by_name.items()}

    if record:
        fields = {name: renamed(getattr(record, name)) for name in ("columns", "natives", "masked")}
        moved = {new: old for new, old in source.renamed.items() if new in new_names.values()}
        record = record.model_copy(update={**fields, "renamed": record.renamed | moved})
    old = {column.name: column for column in state.columns}
    renames = {new: old[name] for name, new in new_names.items()}
    return replace(goal, state=replace(state, columns=columns, record=record), renames=renames)


def _new_names(goal: Goal, source: Description) -> dict[str, str]:
    """By their present names, the table's columns whose source now fills another."""
    state = goal.state
    before = {at_source: name for name, at_source in goal.source_names.items()}
    wanted = matching(state.columns, [column.name for column in source.columns])
    found = {}
    for column, origin in zip(source.columns, source.at_source(source.columns), strict=True):
        name = before.get(origin.name, origin.name)
        old, there = matching(state.columns, [name]).get(name), wanted.get(column.name)
        is_its_own = goal.source_names.get(name, name) == origin.name
        if not old or old in wanted.values() or not is_its_own:
            continue
        if there and goal.table.policy.keeps_rows and _has_own_source(goal, source, there):
            continue
        # Both are there after the source renamed a column, and the new one was accepted.
        if not there or there.type in (TEXT, common_type(old.type, there.type)):
            found[old.name] = column.name
    return found


def _has_own_source(goal: Goal, source: Description, column: Column) -> bool:
    """Whether the source still has the column from which this one was loaded."""
    names = [*(c.name for c in source.at_source(source.columns)), *source.unselected]
    return goal.source_names.get(column.name, column.name) in names


def findings(goal: Goal, source: Description) -> Iterator[Finding]:
    """Against filling a column from another of the source's, while its own is still there."""
    if not goal.table.policy.keeps_rows:
        return
    for column, origin in zip(source.columns, source.at_source(source.columns), strict=True):
        before = goal.source_names.get(column.name, column.name)
        if before != origin.name and _has_own_source(goal, source, column):
            message = (
                f"Column {column.name} was loaded from the source's {before}, and would now be "
                f"loaded from {origin.name}. Its old and new rows would mean different things. "
                "To keep them apart, free the name in one load, and reuse it in the next."
            )
            if column.name in goal.known_types:
                yield Finding(f"refilled {column.name}", message)
