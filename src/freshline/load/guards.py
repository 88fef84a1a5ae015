"""The guards that hold a load until someone accepts it."""

from freshline.load.request import CheckResult, LoadHeld, LoadRequest
from freshline.load.standing import Standing
from freshline.source.filters import ALL_ROWS
from freshline.wording import count

_FEWEST_ROWS_TO_SHRINK = 20


class Guards:
    def __init__(self, standing: Standing, request: LoadRequest, origin: str) -> None:
        """`origin` is the digest of where this load's rows come from."""
        self._standing = standing
        self._request = request
        self._origin = origin
        self._accepted: set[str] = set()
        self.rows_read = 0

    def hold(self, cause: str, checks: tuple[CheckResult, ...] = ()) -> None:
        if not self._request.accept:
            rows = self._standing.rows
            raise LoadHeld(cause, rows_read=self.rows_read, rows_total=rows, checks=checks)
        if cause not in self._accepted:
            self._accepted.add(cause)
            self._request.reporter.log(f"Accepted: {cause}")

    def ownership(self, *, replacing: bool) -> None:
        """Hold a load that would take over rows that it has no claim to."""
        standing, target = self._standing, self._standing.target
        if not standing.rows:
            return
        mode, rows = standing.table.mode, count(standing.rows)
        sharing = list(standing.other_feeds.values()) if target.owned == ALL_ROWS else []
        records = [record for record in (standing.record, *sharing) if record]
        if mode != "archive" and any(record.mode == "archive" for record in records):
            self.hold(
                f"{target.name} is an archive of {rows}. In mode {mode} it can lose "
                "those that the source no longer has."
            )
        if target.tag_column and not target.column(target.tag_column.name):
            self.hold(
                f"{target.name} has {rows} and no column {target.tag_column.name}. "
                f"They would all be marked as '{target.tag_value}'."
            )
        elif sharing:
            self.hold(f"{target.name} is fed by tagged entries, and this one has no `tag`.")
        elif replacing and not standing.record:
            self.hold(
                f"{target.name} already exists with {rows}, and freshline did not create it. "
                "The load would replace them."
            )

    def overwriting(self, changed: int) -> None:
        """Rows that match by key may be other rows altogether if the source or key is new."""
        standing = self._standing
        same_origin = standing.record and standing.record.origin == self._origin
        if changed and standing.table.mode == "archive" and not same_origin:
            self.hold(
                f"The archive's source, key or cursor is new, and {count(changed)} that it holds "
                "would be overwritten by rows with the same key and cursor but other values."
            )

    def shrinking(self, rows_after: int, aged_out: int = 0) -> None:
        standing = self._standing
        before = standing.rows
        if standing.record and not standing.intact:
            # What is left of a table that someone emptied says nothing of how large it should be.
            before = max(before, standing.record.rows) if not standing.table.keep else before
        if before and not rows_after:
            self.hold(f"The source is empty; the last good load had {count(before)}.")
            return
        before -= aged_out
        lost = (before - rows_after) / max(1, before)
        if before >= _FEWEST_ROWS_TO_SHRINK and lost > standing.table.max_shrink:
            within = " in the same window" if aged_out else ""
            self.hold(
                f"The source has {count(rows_after)}; the last good load had "
                f"{before:,}{within} (-{lost:.0%})."
            )
