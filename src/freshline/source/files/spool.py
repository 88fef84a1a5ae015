"""Parsed cells kept on disk, so that a file is parsed once and memory stays flat."""

import tempfile
import threading
from typing import Self

import pyarrow as pa

from freshline.errors import FreshlineError
from freshline.source.files.grid import Cells

_IN_MEMORY = 8 << 20


class Spool:
    def __init__(self) -> None:
        # The system removes it however the process ends.
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._entries: list[tuple[int, int, pa.Schema]] = []
        self._end = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, columns: list[Cells]) -> int:
        """Keep some rows. Returns the number by which to get them back."""
        arrays = [cells.text for cells in columns]
        arrays += [cells.stored for cells in columns if cells.stored is not None]
        batch = pa.record_batch(arrays, names=[""] * len(arrays))
        data = batch.serialize()
        schema = self._entries[-1][2] if self._entries else batch.schema
        try:
            self._file.write(data)
        except OSError as error:
            raise FreshlineError(
                f"The folder for temporary files, {tempfile.gettempdir()}, cannot take the "
                f"parsed rows: {error.strerror}.",
                remedy="Free some space there, or name another folder in the variable TMPDIR.",
            ) from error
        # One schema object serves all the blocks of a file.
        self._entries.append(
            (self._end, data.size, schema if schema == batch.schema else batch.schema)
        )
        self._end += data.size
        return len(self._entries) - 1

    def get(self, number: int) -> list[Cells]:
        start, length, schema = self._entries[number]
        data = pa.allocate_buffer(length)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(data)
        arrays = pa.ipc.read_record_batch(data, schema).columns
        texts = [array for array in arrays if array.type == pa.string()]
        stored = arrays[len(texts) :] or [None] * len(texts)
        return [Cells(*pair) for pair in zip(texts, stored, strict=True)]
