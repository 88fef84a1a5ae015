"""What else a `Target` may do: for `relationships`, `lookback`, quarantine, diff and undo."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from freshline.errors import FreshlineError

if TYPE_CHECKING:
    from decimal import Decimal

    from freshline.columns import Column
    from freshline.databases.session import StoredTable
    from freshline.names import TableName
    from freshline.source.changes import Read
    from freshline.source.contract import SourceContext
    from freshline.source.snapshot import Snapshot
    from freshline.warehouse.contract import Staged
    from freshline.warehouse.diffs import Diff
    from freshline.warehouse.quarantine import Rule


class OptionalAbilities:
    """Without one, a load goes on unless its settings ask for it."""

    def locate(self, name: TableName) -> StoredTable:
        """Any table of the warehouse. This one is as it would be."""
        raise self._lacks("look at other tables during a load")

    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        """Fill a private table that ends with the load, and give its name as SQL."""
        raise self._lacks("make temporary tables")

    def sift(self, rules: Sequence[Rule], staged: Staged) -> tuple[Staged, int]:
        """Leave just the failing rows in quarantine.

        Gives what the load then does to the table, and how many rows are rejected.
        """
        if rules:
            raise self._lacks("set rows aside in the same commit as a load")
        return staged, 0

    def rejected_rows(self, reason: str, columns: Sequence[Column]) -> str:
        """A query for the rows that a rule has rejected."""
        raise self._lacks("set rows aside")

    def may_lose_rows(self, source: Snapshot, read: Read, context: SourceContext) -> bool:
        """Whether the part to be read may lack a row that the table has in that part."""
        return True

    def count_undone(self, staged: Staged) -> int:
        """How many of the rows that an undo took back would return."""
        return 0

    def describe(self, diff: Diff, staged: Staged) -> Diff:
        """Add what the rows can tell to a load's counts."""
        return diff

    def sums(self, names: Sequence[str]) -> dict[str, Decimal]:
        """The totals of those of these columns that hold numbers."""
        return {}

    def _lacks(self, ability: str) -> FreshlineError:
        return FreshlineError(f"This kind of warehouse cannot {ability}.")
