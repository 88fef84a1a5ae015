"""Rows from files on a server. Each is copied here if it is needed, and read as a local one."""

from __future__ import annotations

import contextlib
import hashlib
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from freshline.config.storage import RemoteUrl
from freshline.errors import RetryableError, Waiting
from freshline.folders import downloads_of, make_folder, temporary_folder
from freshline.services.storage import Entry, open_store
from freshline.source.contract import LastLoad, SourceContext
from freshline.source.files.finding import reading
from freshline.source.files.formats import safe_name
from freshline.source.files.source import FileSource
from freshline.source.files.version import Version, digest_of
from freshline.source.files.writers import wait_until_still

if TYPE_CHECKING:
    from freshline.source.snapshot import Snapshot


class _Seen(NamedTuple):
    """What is remembered of a file, so that it need not be downloaded again."""

    tag: str
    digest: str
    size: int
    saved_at: int


class _Copy(Version):
    """A remote file, which is downloaded no sooner than its `path` is asked for."""

    def __init__(self, entry: Entry, label: str, fetch: Callable[[list[_Copy]], None]) -> None:
        self.entry, self.label, self._fetch = entry, label, fetch
        self.local: Path | None = None
        self.digest, self.size, self.saved_at = "", 0, int(entry.modified * 1e9)

    @property
    def path(self) -> Path:
        self._fetch([self])
        assert self.local
        return self.local

    def is_current(self) -> bool:
        """The copy was whole when it was made, and nothing changes it."""
        return True


class RemoteFileSource(FileSource):
    keeps_times = False

    def __init__(self, context: SourceContext) -> None:
        assert isinstance(context.table.file, RemoteUrl)
        self._url = url = context.table.file
        self._store = open_store(url, context.services, context.deadline)
        self._folder = temporary_folder()
        self._lock = threading.Lock()
        self._place = _digest(url.identity)
        self._kept = downloads_of(context.folder, context.name)
        self._may_use_kept = True
        self._copies: list[_Copy] = []
        try:
            super().__init__(context)
        except BaseException:
            self.close()
            raise
        self.identity, self.description = self._place, str(url)
        # With the tag, so that a file that was only saved again has its new tag remembered.
        self.versions = {c.entry.path: _digest(f"{c.digest} {c.entry.tag}") for c in self._copies}

    def close(self) -> None:
        self._store.close()
        self._folder.cleanup()

    def _find(self) -> dict[str, Version]:
        memory, url, store = self.context.memory, self._url, self._store
        remembered = memory.get("seen", {}) if memory.get("place") == self._place else {}
        seen = {path: _Seen(*about) for path, about in remembered.items()}
        store.known_tags = {path: about.tag for path, about in seen.items()}
        entries = self._settled_entries()
        if not entries:
            raise Waiting(
                f"No file matches {url}." if "*" in url.path else f"The file {url} is not there.",
                remedy="It is loaded by the first run after it arrives.",
            )
        root, changed = store.root_of(url.path), []
        for entry in entries:
            label = entry.path[len(root) :].lstrip("/") or url.name
            self._copies.append(copy := _Copy(entry, label, self._fetch))
            if (about := seen.get(entry.path)) and about.tag == entry.tag:
                _, copy.digest, copy.size, copy.saved_at = about
            else:
                changed.append(copy)
        self._fetch(changed)
        return {copy.entry.path: copy for copy in self._copies}

    def _settled_entries(self) -> list[Entry]:
        """Half a CSV file looks like a whole one, so a new file is watched until it rests.

        Its age says nothing, since the server's clock or time zone may be far from ours.
        """
        store = self._store
        entries: list[Entry] = []

        def unseen() -> dict[str, object]:
            entries[:] = store.find(self._url.path)
            return {
                self._url.at(e.path): e
                for e in entries
                if store.shows_unfinished_files and e.tag != store.known_tags.get(e.path)
            }

        wait_until_still(unseen(), unseen, self.context.deadline)
        return entries

    def _fetch(self, copies: Sequence[_Copy]) -> None:
        with self._lock:
            unlike = []
            for copy in (copy for copy in copies if not copy.local):
                path = Path(tempfile.mkdtemp(dir=self._folder.name), safe_name(copy.label))
                remembered = copy.digest
                with reading(path):
                    if not self._take_kept(copy, path):
                        self._download(copy.entry, path)
                        copy.size = path.stat().st_size
                        copy.digest = digest_of(path, copy.size)
                copy.local = path
                unlike += [copy.entry] * (copy.digest != remembered)
            self._refuse_unless_same(unlike)

    def _download(self, entry: Entry, path: Path) -> None:
        self._store.download(entry.path, path)
        if entry.size not in (None, arrived := path.stat().st_size):
            raise RetryableError(
                f"{self._url.at(entry.path)} changed, or was cut short, while it was being read: "
                f"{arrived:,} bytes arrived, and not {entry.size:,}.",
                remedy="Have it written under another name and renamed when it is complete.",
            )

    def _refuse_unless_same(self, entries: Sequence[Entry]) -> None:
        store = self._store
        entries = [entry for entry in entries if entry.tag or entry.size is not None]
        store.known_tags = {**store.known_tags, **{entry.path: entry.tag for entry in entries}}
        now = {entry.path: entry for entry in store.find(self._url.path)} if entries else {}
        for entry in entries:
            later = now.get(entry.path)
            if not later or later.tag != entry.tag or (not entry.tag and later != entry):
                raise self._changed(self._url.at(entry.path))

    @contextlib.contextmanager
    def open(self, last: LastLoad) -> Iterator[Snapshot]:
        if not last.is_trusted:
            # So --full finds a change that left the file's size and time alone.
            self._may_use_kept = False
        if not (last.is_trusted and (last.keeps_rows or last.is_mirror)):
            self._fetch(self._copies)
        with super().open(last) as snapshot:
            self._keep(snapshot)
            yield snapshot

    def _memory(self) -> dict[str, object]:
        seen = {
            c.entry.path: _Seen(c.entry.tag, c.digest, c.size, c.saved_at)
            for c in self._copies
            if c.entry.tag
        }
        return {"seen": seen}

    def _kept_path(self, copy: _Copy) -> Path:
        return self._kept / _digest(f"{self._place} {copy.entry.path} {copy.entry.tag}")

    def _take_kept(self, copy: _Copy, path: Path) -> bool:
        if not (self._may_use_kept and copy.digest):
            return False
        with contextlib.suppress(OSError):
            shutil.copyfile(self._kept_path(copy), path)
            return digest_of(path, path.stat().st_size) == copy.digest
        return False

    def _keep(self, snapshot: Snapshot) -> None:
        """Keep the files that later loads will read again, unless they hold what is not loaded."""
        table = self.context.table
        is_mirrored = len(self._copies) > 1 and not table.policy.keeps_rows
        is_sifted = snapshot.unselected or snapshot.private or table.mask or table.where
        is_worth_it = (is_mirrored or table.ready or table.keep) and not is_sifted
        wanted = {self._kept_path(c): c.local for c in self._copies if c.entry.tag and is_worth_it}
        # Without them, the files are only downloaded again.
        with contextlib.suppress(OSError):
            for path in self._kept.glob("*"):
                if path not in wanted or not self._may_use_kept:
                    path.unlink()
            for path, local in wanted.items():
                if local and not path.exists():
                    make_folder(self._kept.parent)
                    shutil.copyfile(local, make_folder(self._kept) / path.name)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
