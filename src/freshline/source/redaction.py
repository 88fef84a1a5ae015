"""Keeping the values of masked, excluded and private columns out of messages and the run log."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from freshline.columns import TEXT, Column
from freshline.config.tables import Table
from freshline.errors import FreshlineError, Held
from freshline.reporting import Reporter
from freshline.source.selection import looks_private

# Messages put a value in quotes, or after an equals sign.
_VALUE = re.compile(r"""(?<!\w)b?["'].*(["'](?!\w)|\.\.\.)|(?<= = ).+?(?= occurs)""")
_ROW = re.compile(r"\b(line|row|record) \d")
_COLUMN = re.compile(r"\bcolumn (.{1,60}?) (?:is|has|holds|cannot)\b", re.IGNORECASE)


def redacted(text: str, table: Table, private: Sequence[str] = ()) -> str:
    """The text without the values that it quotes, if those may be a hidden column's."""
    hidden = (*table.mask, *table.exclude, *private)
    names = {*hidden, *map(table.renamed, hidden), *map(table.source_name, hidden)}
    is_named = any(re.search(rf"(?<!\w){re.escape(n)}(?!\w)", text, re.IGNORECASE) for n in names)
    is_private = any(looks_private(Column(name, TEXT)) for name in _COLUMN.findall(text))
    is_of_whole_row = bool(hidden and _ROW.search(text)) and "column " not in _VALUE.sub("", text)
    # A message that begins with a setting's name quotes only names.
    is_hidden = (is_named or is_private or is_of_whole_row) and not text.startswith("`")
    return _VALUE.sub("[a hidden value]", text) if is_hidden else text


@contextlib.contextmanager
def redacted_errors(table: Table, columns: Sequence[str] = ()) -> Iterator[None]:
    """The source's `columns`, where they are known, may have private ones among them."""
    try:
        yield
    except FreshlineError as error:
        # A hold is about rows that are masked already.
        if not isinstance(error, Held):
            private = [name for name in columns if looks_private(Column(name, TEXT))]
            error.message = redacted(error.message, table, private)
            error.args = (error.message,)
        raise


@dataclass(frozen=True)
class RedactingReporter:
    """For a source, which sees the values before they are masked or left out."""

    reporter: Reporter
    table: Table

    def log(self, text: str) -> None:
        self.reporter.log(redacted(text, self.table))

    def warn(self, text: str) -> None:
        self.reporter.warn(redacted(text, self.table))

    def progress(self, rows: int, of: int | None) -> None:
        self.reporter.progress(rows, of)
