"""Which formulas' saved results new rows make wrong.

Excel recalculates on opening, but Protected View, previews and LibreOffice show what is saved.
So those results are removed, and sheets that have none of them are left alone.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from freshline.workbook.book import Book, Table
from freshline.workbook.survey import Columns, Input, Survey, inputs_of


class Staleness:
    def __init__(self, book: Book, surveys: Iterable[Survey], refilled: Sequence[Table]) -> None:
        self._columns: dict[str, set[int]] = defaultdict(set)
        # INDIRECT may read anything.
        self._names = {"indirect"}
        for table in refilled:
            self._columns[table.sheet.key].update(table.area.columns)
        waiting: list[tuple[Input, Iterable[Input]]] = [
            (Columns(survey.sheet.key, column, column), read)
            for survey in surveys
            for column, read in survey.inputs.items()
        ]
        for table in book.tables:
            columns = Columns(table.sheet.key, table.area.left, table.area.right)
            waiting.append((table.name.lower(), [columns]))
        for name in book.names:
            waiting.append((name.get("name", "").lower(), inputs_of(name.text or "", "")))
        while True:
            book.package.deadline.check()
            still = []
            for result, read in waiting:
                if not self.reaches(read):
                    still.append((result, read))
                elif isinstance(result, str):
                    self._names.add(result)
                else:
                    self._columns[result.sheet].add(result.left)
            if len(still) == len(waiting):
                break
            waiting = still

    def columns(self, sheet: str) -> set[int]:
        return self._columns.get(sheet, set())

    def reaches(self, inputs: Iterable[Input]) -> bool:
        """Whether any of these inputs may have changed."""
        return any(self._changed(read) for read in inputs)

    def _changed(self, read: Input) -> bool:
        if isinstance(read, str):
            return read in self._names
        if not read.sheet or ":" in read.sheet:
            return True  # A span of sheets, or whichever sheet uses a name.
        return any(read.left <= column <= read.right for column in self.columns(read.sheet))
