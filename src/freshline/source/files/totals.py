"""Noticing a row of totals, which would double every sum if it were loaded."""

import bisect
import functools
import itertools
import re
from collections.abc import Mapping, Sequence

import pyarrow.compute as pc

from freshline.columns import DOUBLE
from freshline.config.tables import Table
from freshline.errors import FreshlineError
from freshline.source.files.grid import Row, filled, has_value, is_value, shown
from freshline.source.files.parsers import Parser
from freshline.source.files.profile import Profile

_LABEL = re.compile(
    r"\b((grand |sub-? ?)?totals?( général| general| geral)?|sum|(zwischen)?summe|insgesamt"
    r"|gesamt(summe|ergebnis)?|totaal|totale|totalt|summa|suma|razem|итого|всего|合計|合计)\b",
    re.IGNORECASE,
)
# These mark a total only where the figures also add up. SAP writes stars.
_WEAK_LABEL = re.compile(r" *(all|overall|\*+) *", re.IGNORECASE)
_COMMENT = re.compile(r"# .*|\(\d+ rows?( affected)?\)")
_LAST_ROWS = 20


class Rows:
    """A file's rows by number, put together from its columns."""

    def __init__(self, columns: Sequence[Profile], block_rows: Sequence[int]) -> None:
        self.columns = columns
        self.starts = [0, *itertools.accumulate(block_rows)]
        self.count = self.starts.pop()
        self._block = functools.lru_cache(1)(lambda n: [c.blocks[n][0]().text for c in columns])

    def cells(self, index: int) -> Row:
        block = bisect.bisect(self.starts, index) - 1
        return [text[index - self.starts[block]].as_py() or "" for text in self._block(block)]

    def place(self, index: int) -> str:
        block = bisect.bisect(self.starts, index) - 1
        return self.columns[0].blocks[block][1](index - self.starts[block])


def refuse_totals(table: Table, rows: Rows, sum_rows: Sequence[int]) -> None:
    """`sum_rows` are those that a sheet's formulas show to be totals."""
    # With `where` as well, the user can leave out any row, and so overrule a false alarm.
    if table.footer_rows == 0 or (table.footer_rows and table.where) or rows.count < 2:
        return
    last = {i: rows.cells(i) for i in range(max(1, rows.count - _LAST_ROWS), rows.count)}
    _refuse_comment(rows, last)
    # Notes may follow the totals.
    last_figures = [index for index, row in last.items() if has_value(row)][-1:]
    labelled = [i for i in last_figures if _is_labelled(last[i]) and not table.footer_rows]
    adding_up = (
        index
        for index, summed in sorted(_sums(rows, [*last.values()]).items())
        if _is_total(index, rows.cells(index), summed, index in last_figures)
    )
    if (index := next(itertools.chain(sum_rows, labelled, adding_up), None)) is None:
        return
    below = rows.count - index - 1
    footer = f"footer_rows: {1 + below + (table.footer_rows or 0)}"
    raise FreshlineError(
        f"{rows.place(index)} looks like a row of totals: "
        f"{shown(', '.join(filled(rows.cells(index))))}. Loading it would count everything twice.",
        remedy=f"Set {footer} to leave it out, or footer_rows: 0 to load it."
        if not any(i > index for i in last_figures)
        else "Set footer_rows: 0, and leave out such rows with a condition in where.",
    )


def _refuse_comment(rows: Rows, last: Mapping[int, Row]) -> None:
    """A closing comment may happen to have as many fields as a row."""
    comments = [index for index, row in last.items() if _COMMENT.fullmatch(row[0])]
    if comments == [rows.count - 1] and not has_value(row := last[comments[0]]):
        raise FreshlineError(
            f"{rows.place(rows.count - 1)} looks like a comment: {shown(', '.join(filled(row)))}.",
            remedy="Set footer_rows: 1 to leave it out, or footer_rows: 0 to load it.",
        )


def _is_labelled(row: Row) -> bool:
    """Whether it is a label such as Total and then only figures."""
    label, *figures = filled(row)
    return bool(_LABEL.fullmatch(label.rstrip(": ")) and all(map(is_value, figures)))


def _sums(rows: Rows, last: Sequence[Row]) -> dict[int, set[int]]:
    """The rows with a figure that is the sum of those above it, and its columns."""
    widths = [len(filled(row)) for row in last]
    ends_oddly = min(widths[-5:]) < min(widths[:-5], default=0)
    # Subtotals show in the first block. Adding up the rest would slow every large load.
    is_labelled = any(_LABEL.search(" ".join(row)) for row in last)
    sums: dict[int, set[int]] = {}
    for position, column in enumerate(rows.columns):
        for parser in (each for each in column.alternatives if each.noun == "numbers"):
            is_suspect = is_labelled or (ends_oddly and _may_end_in_total(column, parser))
            blocks = rows.starts if is_suspect else rows.starts[:1]
            total = top = 0.0
            for block, start in enumerate(blocks):
                values = pc.fill_null(column.typed(block, parser, DOUBLE), 0)
                running = pc.cumulative_sum(values, start=total)
                total, top = running[-1].as_py(), top if block else values[0].as_py()
                # The running sum includes the figure itself.
                gap = pc.abs(pc.subtract(running, pc.multiply(values, 2)))
                is_sum = pc.less(pc.multiply(gap, 10**6), pc.abs(values))
                for row in pc.indices_nonzero(is_sum).to_pylist():
                    sums.setdefault(start + row, set()).add(position)
            # Some reports put the totals first.
            if rows.count > 2 and abs(total - 2 * top) * 10**6 < abs(top):
                sums.setdefault(0, set()).add(position)
    return sums


def _may_end_in_total(column: Profile, parser: Parser) -> bool:
    """Not if its first block has no negative figure, and adds up to far more than any last one."""
    count = len(column.blocks)
    if count <= 3:
        return True
    first, *last = (column.typed(block, parser, DOUBLE) for block in (0, count - 2, count - 1))
    least, half = pc.min(first).as_py() or 0, (pc.sum(first).as_py() or 0) / 2
    return least < 0 or any(pc.greater_equal(pc.abs(values), half).true_count for values in last)


def _is_total(index: int, row: Row, summed: set[int], is_last: bool) -> bool:
    """Whether it is more than chance that the figures at `summed` are the sums of their columns."""
    figures = {position for position, cell in enumerate(row) if is_value(cell)}
    # 1, 2, 3 adds up too.
    only_counts = index == 2 and all(row[position] == "3" for position in summed)
    if _LABEL.search(" ".join(row)) or _WEAK_LABEL.fullmatch(row[0]):
        return not (only_counts and 0 in summed)
    if not row[0].strip() and len(figures) == len(filled(row)):
        return index != 1 and not only_counts
    return is_last and index >= 4 and figures <= summed
