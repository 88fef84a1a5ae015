"""Finding which of the source's rows may have changed, by comparing the checksums of ranges."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from freshline.columns import MOMENTS, NUMBERS, Column, Kind
from freshline.databases.dialect import Value
from freshline.errors import RetryableError
from freshline.source import tuning
from freshline.source.filters import Either, RowFilter, Span, Written
from freshline.source.ranges import FromRange, InRanges, RangeNumber, Split
from freshline.source.snapshot import Snapshot
from freshline.source.summary import Summary
from freshline.wording import count

if TYPE_CHECKING:
    from freshline.source.single_pass import SinglePass

_MOST_CANDIDATES = 3
PROBED_ROWS = 100_000
_PROBED_RANGES = 16
# Looking for new rows takes another scan of the source, which pays if it spares this share of it.
_WORTH_A_SCAN, _FEWEST_SPARED = 0.005, 1_000
# Further apart than this, transactions cannot be told by the lower halves of their numbers.
_MOST_TICKS = 2**30


@dataclass(frozen=True)
class Read:
    """Which of the source's rows to read."""

    reason: str
    """What is read and why, for the log."""
    window: Sequence[Span] = ()
    """The rows that the table is to hold: no filter, or one."""
    part: RowFilter | None = None
    """The rows to read within the window, or None for all."""
    nothing: bool = False
    expected: int | None = None
    """How many rows the read will give."""
    summary: Summary | None = None
    """What to store for the next load."""
    single_pass: SinglePass | None = None
    """In place of `summary`: what gives the rows, and makes one as it does."""
    share: float = 1
    """How much of the table the read covers."""
    sample: RowFilter | None = None
    """A few of the rows to read."""
    compared: RowFilter | None = None
    """The part of the table that was looked at, where that is not all of it."""
    unchanged_rows: int = 0
    """How many rows were looked at and need not be read."""

    @property
    def is_whole(self) -> bool:
        return not self.nothing and self.part is None

    @property
    def filters(self) -> list[RowFilter]:
        return [*self.window, *filter(None, [self.part])]


class ChangeFinder:
    def __init__(
        self, source: Snapshot, window: Sequence[Span], columns: Sequence[Column], *, dry_run: bool
    ) -> None:
        """`columns` are those by which both the source and the warehouse can split the rows."""
        self._reads_once = not dry_run and source.session.hashes_as_it_reads(source.relation)
        self._source = source
        self._window = window
        self._candidates = columns

    def everything(self, why: str) -> Read:
        if not self._reads_once:
            return self._everything(why, self._tuned())
        from freshline.source.single_pass import SinglePass

        once = SinglePass(self._source, self._window, _best_first(self._source, self._candidates))
        return Read(f"Reading all rows, because {why}.", self._window, single_pass=once)

    def changes(
        self, stored: Summary | None, lookback_start: Value | None, *, is_mirror: bool
    ) -> Read:
        """Read the ranges whose checksum differs from the stored one.

        A table that `is_mirror` has just the rows of the stored summary, and keeps no others.
        """
        column = next((c for c in self._candidates if stored and c.name == stored.column), None)
        if not stored or (stored.column and not column):
            return self.everything("no checksums were stored")
        if column and lookback_start is None and (probed := self._probed(stored, column)):
            return probed
        current = self._again(stored, column, lookback_start) if column else self._tuned()
        if current.column != stored.column:
            return self._everything("the table has grown, and is split into new ranges", current)
        now, before = current.coarsened(stored.bits), stored.coarsened(current.bits)
        split = Split(column, now.bits) if column else None
        first = split.number_of(lookback_start) if split and lookback_start else None
        looked_at = {n for n in now.ranges if first is None or n is None or n >= first}
        changed = now.differences(before) | (looked_at if now.epoch != before.epoch else set())
        if not changed:
            rows = count(now.rows_in(looked_at))
            reason = f"The source computed the checksums of {rows}, and no range changed."
            return Read(reason, self._window, nothing=True, summary=current, share=0)
        if not split:
            return self._everything("it changed, and has no column to split it by", current)
        expected = now.rows_in(changed)
        read = Read(
            f"{len(changed):,} of {count(len({*now.ranges, *before.ranges}), 'range')} of "
            f"{split.column.name} changed; reading their {count(expected)}.",
            self._window,
            part=InRanges(split, changed),
            expected=expected,
            summary=current,
            share=max(expected / max(1, now.rows), before.rows_in(changed) / max(1, before.rows)),
            compared=None if first is None else FromRange(split, first),
            unchanged_rows=now.rows_in(looked_at - changed),
            sample=InRanges(split, [min(changed, key=lambda number: now.rows_in([number]))]),
        )
        if is_mirror and not read.compared:
            return self._without_old_rows(read, split, now, before) or read
        return read

    def _without_old_rows(
        self, read: Read, split: Split, now: Summary, before: Summary
    ) -> Read | None:
        """Of a range that has only gained rows, read just those. Random keys make many such.

        Row versions suggest which rows are new, and the checksums must confirm it of each range.
        """
        written = Written(before.clock, now.clock)
        if now.epoch != before.epoch or not 0 < written.first < written.end:
            return None
        changed = now.differences(before)
        larger = [n for n in changed if now.rows_in([n]) > before.rows_in([n])]
        least = max(_FEWEST_SPARED, _WORTH_A_SCAN * now.rows)
        if written.end - written.first > _MOST_TICKS or before.rows_in(larger) < least:
            return None
        new = self._source.summarize(split, [*self._window, written], len(now.ranges))
        if not (new and (grown := now.only_grown(before, new))):
            return None
        edited = changed - grown
        expected = now.rows_in(edited) + new.rows_in(grown)
        if new.ranges.keys() - changed:
            # Some old rows pass for new, as they can once transaction ids have come round.
            return None
        return replace(
            read,
            reason=f"{len(changed):,} of {count(len(now.ranges), 'range')} of {split.column.name} "
            f"changed, and {len(grown):,} of them only gained rows; reading {count(expected)}.",
            part=Either(InRanges(split, edited), written),
            expected=expected,
            share=max(expected / now.rows, before.rows_in(edited) / before.rows),
            unchanged_rows=now.rows - expected,
        )

    def span(self, span: Span, stored: Summary | None) -> Read:
        """Read just `span`, and have the next load look at the ranges that it cuts through."""
        reason = f"Reading the requested range of {span.column}."
        read = Read(reason, self._window, part=span, share=0, compared=span)
        column = next((c for c in self._candidates if c.name == span.column), None)
        if not (column and stored and stored.column == column.name):
            return read
        split = Split(column, stored.bits)
        within = self._source.summarize(split, read.filters, tuning.most_ranges(column))
        if not within:
            return read
        low, high = (
            None if end is None else split.number_of(end) for end in (span.start, span.end)
        )
        cut: list[RangeNumber] = [
            number
            for number in stored.ranges
            if number is None
            or ((low is None or number >= low) and (high is None or number <= high))
        ]
        summary = stored.invalidated([*cut, *within.ranges])
        return replace(read, expected=within.rows, summary=summary)

    def _probed(self, stored: Summary, column: Column) -> Read | None:
        """Read everything, if a few ranges show that a pass for the checksums would not pay."""
        is_indexed = self._source.primary_key[:1] == [column] and column.type.kind in NUMBERS
        if not (self._reads_once and is_indexed and stored.rows > PROBED_ROWS):
            return None
        if not (numbers := sorted(number for number in stored.ranges if number is not None)):
            return None
        picked = numbers[:: math.ceil(len(numbers) / _PROBED_RANGES)]
        split = Split(column, stored.bits)
        now = self._source.summarize(split, [*self._window, InRanges(split, picked)], len(picked))
        changed = [n for n, found in now.ranges.items() if found != stored.ranges[n]] if now else []
        if len(changed) * 4 < len(picked) * 3:
            return None
        read = self.everything(f"{len(changed)} of {count(len(picked), 'sampled range')} changed")
        return replace(read, sample=InRanges(split, changed[:1]))

    def _everything(self, why: str, summary: Summary) -> Read:
        reason = f"Reading all {count(summary.rows)}, because {why}."
        return Read(reason, self._window, expected=summary.rows, summary=summary)

    def _tuned(self) -> Summary:
        return tuning.tuned_summary(
            self._source, _best_first(self._source, self._candidates), self._window
        )

    def _again(self, stored: Summary, column: Column, lookback_start: Value | None) -> Summary:
        """A summary split as the stored one is, unless the table has outgrown that."""
        split = Split(column, stored.bits)
        filters: list[RowFilter] = list(self._window)
        older: dict[RangeNumber, tuple[int, int]] = {}
        if lookback_start is not None:
            first = split.number_of(lookback_start)
            filters.append(FromRange(split, first))
            older = {n: found for n, found in stored.ranges.items() if n is not None and n < first}
        most = tuning.most_ranges(column)
        if recent := self._source.summarize(split, filters, most):
            current = replace(recent, tuned_for=stored.tuned_for, ranges={**older, **recent.ranges})
            if len(current.ranges) <= most and not tuning.has_outgrown(current):
                return current
        return self._tuned()


def summary_after(read: Read, source: Snapshot, rows_read: int) -> Summary | None:
    """What to store. Without a snapshot, ranges that changed meanwhile are to be read again."""
    if read.single_pass:
        return read.single_pass.summary()
    before = read.summary
    if source.session.has_snapshots or not before or read.expected is None:
        return before
    if before.column:
        split = Split(next(c for c in source.columns if c.name == before.column), before.bits)
        after = source.summarize(split, read.filters, 2 * tuning.most_ranges(split.column))
    else:
        after = source.summarize_whole(read.filters)
    if after:
        moved = [n for n, found in after.ranges.items() if found != before.ranges.get(n)]
        # The rows of a range that did not move must all have arrived.
        fewest = after.rows - after.rows_in(moved)
        if fewest <= rows_read and (moved or rows_read <= read.expected):
            return before.invalidated(moved)
    raise RetryableError(
        "The source changed too much while it was being read, and it offers no snapshots.",
        remedy="If this repeats, load it at a quieter time, or allow snapshot isolation there.",
    )


def _best_first(source: Snapshot, usable: Sequence[Column]) -> list[Column]:
    """The few columns worth trying. A night's new rows should fall in few of their ranges."""
    key, rising = source.key or source.primary_key, source.session.rising_columns(source.relation)

    def rank(column: Column) -> int | None:
        kind, is_rising = column.type.kind, source.side.column(column.name).name in rising
        is_ordered = kind in MOMENTS or kind is Kind.INTEGER or (kind in NUMBERS and column in key)
        merits = (
            column == source.cursor,
            is_ordered and column in key and is_rising,
            is_ordered and column in key,
            is_ordered and is_rising,
            column in key,
            is_ordered,
        )
        return merits.index(True) if any(merits) else None

    ranks = {column: found for column in usable if (found := rank(column)) is not None}
    return sorted(ranks, key=ranks.__getitem__)[:_MOST_CANDIDATES]
