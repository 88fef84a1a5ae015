"""The guards that hold a load until someone accepts it."""

import re

from freshline.load.request import CheckResult, LoadHeld, LoadRequest
from freshline.load.standing import Standing
from freshline.source.snapshot import Snapshot
from freshline.wording import count, listing

_FEWEST_ROWS_TO_SHRINK = 20


class Guards:
    def __init__(self, standing: Standing, request: LoadRequest, origin: str) -> None:
        """`origin` is the digest of where this load's rows come from."""
        self._standing = standing
        self._request = request
        self._origin = origin
        self._accepted: set[str] = set()
        self.rows_read = 0
        self.returning: list[str] = []
        """Columns that the source had lost and now has again, perhaps without their values."""

    def hold(self, cause: str, checks: tuple[CheckResult, ...] = ()) -> None:
        if not self._request.accept:
            rows = self._standing.rows
            raise LoadHeld(cause, rows_read=self.rows_read, rows_total=rows, checks=checks)
        if cause not in self._accepted:
            self._accepted.add(cause)
            self._request.reporter.log(f"Accepted: {cause}")

    def _hold_loss(self, cause: str, percent: int | None = None) -> None:
        """`percent` is None where nothing is left."""
        if (seen := self._request.seen) and cause not in seen:
            shown = re.search(r"\(-(\d+)%\)", seen)
            if percent is None or not shown or percent > int(shown[1]):
                raise LoadHeld(cause, rows_read=self.rows_read, rows_total=self._standing.rows)
        self.hold(cause)

    def ownership(self, *, replacing: bool) -> None:
        """Hold a load that would take over rows that it has no claim to."""
        standing, target = self._standing, self._standing.target
        if not standing.rows:
            return
        mode, rows = standing.table.mode, count(standing.rows)
        taken_over = [
            record
            for feed, record in standing.other_feeds.items()
            if not target.tag_column or (target.is_claiming and not feed.tag)
        ]
        records = [record for record in (standing.record, *taken_over) if record]
        if mode != "archive" and any(record.mode == "archive" for record in records):
            self.hold(
                f"{target.name} is an archive of {rows}. In mode {mode} it can lose "
                "those that the source no longer has."
            )
        if target.tag_column and target.is_claiming:
            self.hold(
                f"{target.name} has {rows} with no {target.tag_column.name}. "
                f"They would all be marked as '{target.tag_value}'."
            )
        elif taken_over:
            self.hold(f"{target.name} is fed by tagged entries, and this one has no `tag`.")
        elif replacing and not standing.record:
            self.hold(
                f"{target.name} already exists with {rows}, and freshline did not create it. "
                "The load would replace them."
            )

    def overwriting(self, changed: int, *, by_key: bool) -> None:
        """Hold a load that keeps rows, if what looks like an edit may be something else."""
        standing, record = self._standing, self._standing.record
        is_archive, rows = standing.table.mode == "archive", count(changed)
        if not changed:
            return
        if by_key and not record:
            self.hold(
                f"freshline did not create {standing.target.name}, and {rows} that it holds "
                "would be overwritten by rows with the same key but other values."
            )
        elif by_key and is_archive and record and record.origin != self._origin:
            self.hold(
                f"The archive's source, filter, key or cursor is new, and {rows} that it holds "
                "would be overwritten by rows with the same key and cursor but other values."
            )
        elif is_archive and self.returning:
            self.hold(
                f"The source has {listing(self.returning)} again, and its values would overwrite "
                f"those archived in {rows}. To keep these, add it to `exclude`."
            )

    def shrinking(self, rows_after: int, aged_out: int = 0) -> None:
        standing = self._standing
        before = standing.rows
        if standing.record and not standing.intact and not standing.table.keep:
            # What someone else left in the table says nothing of how large it should be.
            before = standing.record.rows
        if before and before == aged_out and not rows_after:
            self._hold_loss(
                f"The source has no row within `keep`, and all {count(before)} have aged out."
            )
        elif before and not rows_after:
            self._hold_loss(f"The source is empty; the last good load had {count(before)}.")
        else:
            self._compare(before - aged_out, rows_after, " in the same window" * bool(aged_out))

    def shrinking_in_part(self, before: int, after: int, source: Snapshot) -> None:
        """For a load that looks at part of the table, whose total would hide a bad source."""
        if not after and source.is_empty():
            self._hold_loss(
                f"The source is empty; the last good load had {count(self._standing.rows)}."
            )
        else:
            self._compare(before, after, " in the part compared")

    def _compare(self, before: int, after: int, where: str) -> None:
        lost = (before - after) / max(1, before)
        if before >= _FEWEST_ROWS_TO_SHRINK and lost > self._standing.table.max_shrink:
            self._hold_loss(
                f"The source has {count(after)}; the last good load had "
                f"{before:,}{where} (-{round(lost * 100)}%).",
                round(lost * 100),
            )
