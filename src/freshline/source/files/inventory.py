"""How a table's files relate to those that it was loaded from before."""

import itertools
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from freshline.source.files.finding import reading
from freshline.source.files.formats import Format, format_of, suffix_of
from freshline.source.files.version import Version, digest_of

# A removed file is remembered so that it adds nothing if it comes back.
_MOST_REMOVED = 2_000
# Another name's file is taken for the start of this one only if chance cannot explain that.
_TELLING_LINES = 5
_MOST_TRIED = 20
_LONGEST_LINE = 2**16


class Status(Enum):
    LOADED = auto()
    """As it was loaded, under this name or another."""
    NEW = auto()
    GROWN = auto()
    """It begins with all that was loaded from it."""
    REWRITTEN = auto()


class Entry(NamedTuple):
    """What is remembered of a loaded file. A size and a time of 0 are not known."""

    digest: str
    size: int = 0
    saved_at: int = 0
    open_line: str = ""
    """The length and checksum of a last line that had no line end, and so may have been cut."""
    is_outdated: bool = False
    """Whether a later file, which may have corrected this one, is gone."""


@dataclass(frozen=True)
class File:
    name: str
    version: Version
    status: Status
    loaded_bytes: int = 0
    """Where in this file the last load ended, if it has grown or that was inside a line."""

    @property
    def was_cut_short(self) -> bool:
        """Whether the last load ended inside what is now a line."""
        if not self.loaded_bytes:
            return False
        with reading(self.version.path), self.version.path.open("rb") as file:
            file.seek(self.loaded_bytes - 1)
            return not set(file.read(2)) & set(b"\r\n")


class Inventory:
    def __init__(
        self,
        versions: Mapping[str, Version],
        loaded: Mapping[str, Any],
        *,
        keeps_rows: bool,
        has_moved: bool = False,
        keeps_times: bool = True,
    ) -> None:
        """`loaded` is in the order of loading. With `has_moved`, `file` names another place.

        Unless the place `keeps_times`, a file that is moved to another folder may get a new one.
        """
        self._keeps_rows, self._has_moved, self._keeps_times = keeps_rows, has_moved, keeps_times
        self._entries = entries = {name: Entry(*entry) for name, entry in loaded.items()}
        self._now_at = {
            name: name
            for name, entry in entries.items()
            if name in versions and versions[name].digest == entry.digest
        }
        """The earlier files that are here unchanged, and their present names."""
        self._missing = {name: e for name, e in entries.items() if name not in self._now_at}
        self._follow_renames(versions)
        unchanged = set(self._now_at.values())
        self.files = [
            File(name, version, Status.LOADED)
            if name in unchanged
            else self._changed(name, version)
            for name, version in versions.items()
        ]

    def _follow_renames(self, versions: Mapping[str, Version]) -> None:
        """Moving a file keeps its time. Equal bytes at another time are another delivery."""
        times_count = not self._has_moved
        names: dict[tuple[str, int | str], str] = {
            (e.digest, e.saved_at * times_count): name for name, e in self._missing.items()
        }
        if not self._keeps_times:
            names |= {(e.digest, Path(name).name): name for name, e in self._missing.items()}
        for name, version in versions.items():
            for mark in (version.saved_at, 0, Path(name).name):
                earlier = names.get((version.digest, mark), "")
                if self._now_at.get(name) != name and earlier in self._missing:
                    self._now_at[earlier] = name
                    del self._missing[earlier]
                    break

    def _changed(self, name: str, version: Version) -> File:
        others = itertools.islice(reversed(self._missing), _MOST_TRIED)
        for earlier in dict.fromkeys([name, *others]) if self._keeps_rows else ():
            entry = self._missing.get(earlier)
            if entry and _begins_with(version, entry, is_same_name=earlier == name):
                del self._missing[earlier]
                return File(name, version, Status.GROWN, entry.size)
        if entry := self._missing.get(name):
            cut_at = _end_of_line(version, entry.open_line) if self._keeps_rows else 0
            return File(name, version, Status.REWRITTEN, cut_at)
        # In a wholly new place, there is no telling which files have been loaded.
        is_unknown = self._has_moved and not self._now_at
        return File(name, version, Status.REWRITTEN if is_unknown else Status.NEW)

    def additions(self) -> list[File]:
        """The new files, provided that all earlier ones are here as they were, names and all."""
        is_as_it_was = all(self._now_at.get(name) == name for name in self._entries)
        new = [file for file in self.files if file.status is Status.NEW]
        # Some formats cannot be mixed, which shows only when they are read together.
        suffixes = {suffix_of(Path(name)) for name in self._entries}
        return new if is_as_it_was and all(suffix_of(Path(f.name)) in suffixes for f in new) else []

    def in_order_of_arrival(self) -> list[File]:
        """Loaded files as they were loaded, and then the others as they were saved."""
        by_name = {file.name: file for file in self.files}
        others = (file for file in self.files if file.status is not Status.LOADED)
        return [
            *(by_name[self._now_at[name]] for name in self._entries if name in self._now_at),
            *sorted(others, key=lambda file: file.version.saved_at),
        ]

    def outdated(self) -> set[str]:
        """The loaded files after which another was loaded that is no longer here as it was."""
        found, has_lost = set(), False
        for name, entry in reversed(self._entries.items()):
            has_lost |= name in self._missing
            if name in self._now_at and (has_lost or entry.is_outdated):
                found.add(self._now_at[name])
        return found

    def after_load(self, *, is_partial: bool) -> dict[str, Entry]:
        """`loaded` for the next load."""
        present = {file.name for file in self.files}
        removed = [name for name in self._missing if name not in present and self._keeps_rows]
        kept, outdated = set(removed[-_MOST_REMOVED:]), self.outdated()
        entries = {}
        for name, entry in self._entries.items():
            if now := self._now_at.get(name):
                entries[now] = entry._replace(is_outdated=now in outdated)
            elif name in kept:
                entries[name] = entry
        for file in self.in_order_of_arrival():
            if file.name not in entries:
                entries[file.name] = self._entry(file, is_partial=is_partial)
        return entries

    def _entry(self, file: File, *, is_partial: bool) -> Entry:
        version = file.version
        if is_partial:
            # After a range of a file's rows, the rest must be found by comparing.
            return Entry("", open_line=self._entries.get(file.name, Entry("")).open_line)
        return Entry(version.digest, version.size, version.saved_at, _open_line(version))


def _begins_with(version: Version, entry: Entry, *, is_same_name: bool) -> bool:
    if not 0 < entry.size < version.size:
        return False
    with reading(version.path), version.path.open("rb") as file:
        head = file.read(min(entry.size + 1, _LONGEST_LINE))
    is_telling = len(set(head[: entry.size].splitlines())) > _TELLING_LINES
    is_cut = entry.open_line and head[entry.size :] not in b"\r\n"
    return bool(is_same_name or is_telling or is_cut) and (
        digest_of(version.path, entry.size) == entry.digest
    )


def _open_line(version: Version) -> str:
    if format_of(version.path) is not Format.TEXT:
        return ""
    with reading(version.path), version.path.open("rb") as file:
        file.seek(max(0, version.size - _LONGEST_LINE))
        line = file.read(_LONGEST_LINE).rpartition(b"\n")[2]
    return f"{len(line)} {zlib.crc32(line)}" if line.strip(b"\0\r") else ""


def _end_of_line(version: Version, open_line: str) -> int:
    """Where the open line ends, if it is now only the start of a longer one. Otherwise 0."""
    if not open_line:
        return 0
    length, checksum = map(int, open_line.split())
    found = offset = 0
    with reading(version.path), version.path.open("rb") as file:
        for line in file:
            if zlib.crc32(line[:length]) == checksum:
                if not line[length:].strip(b"\0\r\n"):
                    return 0
                found = offset + length
            offset += len(line)
    return found
