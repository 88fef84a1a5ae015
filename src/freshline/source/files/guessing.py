"""Loading a long file while it is still being checked, in the types that its first rows suggest.

That saves a fifth of a load's time. Nothing is published unless the whole file then gives the very
same types and readings. If it does not, the load starts again without a guess.
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from freshline.columns import Column, ColumnType
from freshline.errors import FreshlineError, RetryableError, StartAgain, Stopped
from freshline.source.files.inferred import InferredFile, InferredFiles
from freshline.source.files.version import Version

LEAST_BYTES = 16 * 2**20
HEAD_BLOCKS = 5
_guessed_wrongly: set[str] = set()


def is_worth_a_guess(version: Version) -> bool:
    return version.size > LEAST_BYTES and version.digest not in _guessed_wrongly


class Guess(NamedTuple):
    columns: list[Column]
    confirmation: contextlib.AbstractContextManager[None]
    """At its end it checks the rest of the file, and raises `StartAgain` if the guess was wrong."""


def guess(
    files: InferredFiles,
    file: InferredFile,
    known: Mapping[str, ColumnType],
    hints: dict[str, str],
    digest: str,
) -> Guess | None:
    """The columns by the first blocks. None if later rows have to decide, as between two dates."""
    for _ in itertools.islice(file.unread, HEAD_BLOCKS):
        pass
    try:
        columns = files.finish(dict(hints))
    except FreshlineError:
        return None
    # Some warehouses cannot take back a change of columns.
    if known and dict(known) != {column.name: column.type for column in columns}:
        return None
    return Guess(columns, _confirmed(files, file, columns, hints, digest))


@contextlib.contextmanager
def _confirmed(
    files: InferredFiles,
    file: InferredFile,
    guessed: list[Column],
    hints: dict[str, str],
    digest: str,
) -> Iterator[None]:
    parsers = dict(file.parsers)

    def confirm() -> None:
        try:
            file.read_to_end()
            # As text, since a column without values equals one of text.
            is_right = repr(files.finish(hints)) == repr(guessed) and file.parsers == parsers
        except Stopped:
            raise
        except FreshlineError:
            is_right = False
        if not (is_right and file.is_complete):
            _guessed_wrongly.add(digest)
            raise StartAgain("Later rows are not typed like the first.")

    with files.streaming(file):
        try:
            yield
        except (Stopped, RetryableError):
            raise
        except Exception:
            # With the right types, the load might have met no such fault.
            confirm()
            raise
        confirm()
