"""Parsed cells kept on disk, so that a file is parsed once and memory stays flat."""

import itertools
import tempfile
import threading
from collections.abc import Callable, Iterator

import pyarrow as pa

from freshline.errors import RetryableError
from freshline.folders import needing_temporary_space
from freshline.source.files.grid import Cells

_IN_MEMORY = 8 << 20
_TEXT = pa.schema({"text": pa.string()})
_TEXT_AND_STORED = pa.schema({"text": pa.string(), "stored": pa.bool_()})


class Spool:
    def __init__(self) -> None:
        # The system removes it however the process ends.
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()

    def close(self) -> None:
        self._file.close()

    def add(self, cells: Cells) -> Callable[[], Cells]:
        """Keep some cells. Returns a function that gives them back."""
        schema = _TEXT if cells.stored is None else _TEXT_AND_STORED
        data = pa.record_batch([cells.text, cells.stored][: len(schema)], schema=schema).serialize()
        kept = self.keep(data)
        return lambda: Cells(*pa.ipc.read_record_batch(kept(), schema).columns)

    def keep(self, data: pa.Buffer) -> Callable[[], pa.Buffer]:
        with needing_temporary_space():
            start, size = self._file.seek(0, 2), self._file.write(data)
        return lambda: self._read(start, size)

    def _read(self, start: int, size: int) -> pa.Buffer:
        data = pa.allocate_buffer(size)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(data)
        return data


class Replay:
    """Stands in for a spool where cells are seldom wanted once the next few have come.

    Only the newest are kept. If older ones are wanted, `again` parses the file once more.
    """

    def __init__(self, spool: Spool, again: Iterator[Cells], newest: int) -> None:
        """`again` gives the same cells as `add` is given, in the same order."""
        self._spool, self._again, self._most = spool, again, newest
        self._numbers = itertools.count()
        self._newest: dict[int, Cells] = {}
        self._replayed: list[Callable[[], Cells]] = []
        self._lock = threading.Lock()

    def add(self, cells: Cells) -> Callable[[], Cells]:
        number = next(self._numbers)
        self._newest[number] = cells
        self._newest.pop(number - self._most, None)
        return lambda: self._load(number)

    def _load(self, number: int) -> Cells:
        if (cells := self._newest.get(number)) is not None:
            return cells
        with self._lock:
            missing = itertools.islice(self._again, max(0, number + 1 - len(self._replayed)))
            self._replayed += map(self._spool.add, missing)
        if number >= len(self._replayed):
            raise RetryableError("A file changed while it was being read.")
        return self._replayed[number]()
