"""Rows from files."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from freshline.errors import FreshlineError, RetryableError, Stopped
from freshline.source.contract import LastLoad, Source, SourceContext
from freshline.source.files.finding import find_files
from freshline.source.files.inventory import Inventory
from freshline.source.files.version import Version

if TYPE_CHECKING:
    from freshline.source.snapshot import Snapshot


class FileSource(Source):
    keeps_times = True
    """Whether a file that is moved surely keeps its time."""

    def __init__(self, context: SourceContext) -> None:
        super().__init__(context)
        self._files = self._find()
        self.versions = {name: version.digest for name, version in self._files.items()}

    def _find(self) -> dict[str, Version]:
        """By the names under which they are remembered."""
        table, files = self.context.table, {}
        assert isinstance(table.file, Path)
        self.identity = self.description = self._name(table.file)
        for path, label in find_files(table, self.context.deadline).items():
            self.context.deadline.check()
            files[self._name(path)] = Version(path, label)
        return files

    def _memory(self) -> dict[str, object]:
        """What else to remember for the next load."""
        return {}

    def _name(self, path: Path) -> str:
        folder = self.context.folder
        return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()

    @contextlib.contextmanager
    def open(self, last: LastLoad) -> Iterator[Snapshot]:
        # A run that finds the files unchanged never pays for this import.
        from freshline.source.files.snapshot import file_snapshot

        has_moved = last.memory.get("place", self.identity) != self.identity
        loaded = last.memory.get("files", {})
        inventory = Inventory(
            self._files,
            loaded,
            keeps_rows=last.keeps_rows,
            has_moved=has_moved,
            keeps_times=self.keeps_times,
        )
        try:
            with file_snapshot(inventory, self.context, last) as snapshot:
                files = inventory.after_load(is_partial=last.is_partial)
                memory = {**snapshot.memory, "place": self.identity, "files": files}
                yield replace(snapshot, memory=memory | self._memory())
        except FreshlineError as error:
            # A file that is still being written looks damaged, or short.
            if not isinstance(error, Stopped):
                self._refuse_if_changed()
            raise
        self._refuse_if_changed()

    def _refuse_if_changed(self) -> None:
        for name, version in self._files.items():
            if not version.is_current():
                raise self._changed(name)

    def _changed(self, name: str) -> RetryableError:
        return RetryableError(
            f"{name} changed while it was being read.",
            remedy="Have it written under another name and renamed when it is complete.",
        )
