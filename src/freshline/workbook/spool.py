"""A query's rows, set aside on disk, since a sheet's first lines depend on how many there are."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from freshline.deadline import Deadline

_BATCH_CELLS = 50_000
_BATCH_BYTES = 2 * 2**20


class Spool:
    def __init__(self, reader: Any, path: Path, most_rows: int, deadline: Deadline) -> None:
        """Read all of `reader`, or stop just past `most_rows`."""
        self.schema = reader.schema
        self.rows = 0
        self._path = path
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, self.schema) as writer:
            for batch in reader:
                deadline.check()
                self.rows += len(batch)
                if self.rows > most_rows:
                    break
                by_size = _BATCH_BYTES * len(batch) // max(batch.nbytes, 1)
                step = max(1, min(by_size, _BATCH_CELLS // len(self.schema)))
                for start in range(0, len(batch), step):
                    writer.write_batch(batch.slice(start, step))
        self.bytes = path.stat().st_size

    def batches(self) -> Iterator[Any]:
        """The rows again, in batches that are small and never empty."""
        with pa.OSFile(str(self._path)) as file:
            yield from pa.ipc.open_stream(file)
