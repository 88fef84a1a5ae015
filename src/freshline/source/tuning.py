"""Choosing the column and the width that split a table into useful ranges."""

from collections.abc import Sequence
from dataclasses import replace

from freshline.columns import Column, Kind
from freshline.source.filters import RowFilter
from freshline.source.ranges import Split, ordinary_positions
from freshline.source.snapshot import Snapshot
from freshline.source.summary import Summary

_ORDERED_RANGES = 8192
# New rows with random keys land all over, so those ranges must be much smaller.
_SCATTERED_RANGES = 65_536
_FEWEST_ROWS_A_RANGE = 8
_MOST_REFINEMENTS = 3


def _is_scattered(column: Column) -> bool:
    return column.type.kind in (Kind.UUID, Kind.TEXT)


def wanted_ranges(column: Column) -> int:
    return _SCATTERED_RANGES if _is_scattered(column) else _ORDERED_RANGES


def most_ranges(column: Column) -> int:
    """More ranges than this are too many to fetch and store."""
    return 4 * wanted_ranges(column)


def has_outgrown(summary: Summary) -> bool:
    """Whether the table is now so much larger that its split should be chosen again."""
    return summary.rows > 4 * max(summary.tuned_for, 64)


def tuned_summary(
    source: Snapshot,
    candidates: Sequence[Column],
    filters: Sequence[RowFilter],
    made: Sequence[Summary] = (),
) -> Summary:
    """A summary by the first of the candidate columns that spreads the rows well.

    `made` are rough summaries by the first few candidates, where a read has given them.
    """
    tried: list[Summary] = []
    for place, column in enumerate(candidates):
        rough = made[place] if made[place:] else _rough(source, column, filters)
        tried.append(_refined(rough, source, column, filters))
        if tried[-1].rows_an_edit <= max(tried[-1].rows // 512, 256):
            break
    if not tried:
        return replace(made[0], tuned_for=made[0].rows) if made else source.summarize_whole(filters)
    best = min(tried, key=lambda summary: summary.rows_an_edit)
    return replace(best, tuned_for=best.rows)


def _first_split(source: Snapshot, column: Column, filters: Sequence[RowFilter]) -> Split:
    """As many ranges as are wanted, if the values are evenly spread."""
    low, high = ordinary_positions(column.type.kind)
    if column.type.kind is not Kind.TEXT:
        low, high = source.extent(column, filters)
    return Split(column, (max(0, high - low - 1) // wanted_ranges(column)).bit_length())


def _rough(source: Snapshot, column: Column, filters: Sequence[RowFilter]) -> Summary:
    summary = source.summarize(_first_split(source, column, filters), filters, most_ranges(column))
    assert summary, "the width was chosen to give no more ranges than wanted"
    return summary


def _refined(
    summary: Summary, source: Snapshot, column: Column, filters: Sequence[RowFilter]
) -> Summary:
    wanted = wanted_ranges(column)
    # A few outliers can stretch the extent until most rows share a range.
    for _ in range(_MOST_REFINEMENTS):
        typical = summary.typical_rows
        crowding = typical // max(summary.rows // wanted, _FEWEST_ROWS_A_RANGE)
        number = next((n for n, (rows, _) in summary.ranges.items() if rows == typical), None)
        if crowding < 16 or number is None or not summary.bits or column.type.kind is Kind.TEXT:
            break
        low, high = source.extent(
            column, [*filters, Split(column, summary.bits).span(number, number)]
        )
        split = Split(column, ((high - low - 1) // crowding).bit_length())
        if high - low == 1 or not (finer := source.summarize(split, filters, most_ranges(column))):
            break
        summary = finer
    while len(summary.ranges) > 256 and summary.typical_rows < _FEWEST_ROWS_A_RANGE:
        summary = summary.coarsened(summary.bits + 1)
    return summary
