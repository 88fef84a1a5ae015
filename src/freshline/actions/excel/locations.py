"""Where a workbook is kept: a path or share, or SharePoint."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Protocol

from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError, Waiting
from freshline.faultpoints import fault_point
from freshline.folders import SHARING_VIOLATIONS, copy_permissions, is_held, replace_file

if TYPE_CHECKING:
    from freshline.services.sharepoint import Drive

_PARTIAL = ".freshline-partial"


class MaybeSaved(RetryableError):
    """The file was sent, but no answer says whether it arrived."""


class Location(Protocol):
    """A version is a text that changes with the content; None means that there is no file."""

    name: str
    address: str

    def version(self) -> str | None: ...

    def fetch(self, to: Path) -> str | None:
        """Copy the file, and give the version of that copy."""

    def require_closed(self) -> None:
        """Raise `Waiting` if someone is known to have the file open."""

    def store(self, file: Path, replacing: str | None) -> str:
        """Put `file` there at one stroke, unless the version there is not `replacing`."""


class SharePointLocation:
    def __init__(self, drive: Drive, path: str, deadline: Deadline) -> None:
        self._drive = drive
        self._deadline = deadline
        self.address = path.strip("/")
        self.name = PurePosixPath(path).name

    def version(self) -> str | None:
        item = self._drive.item(self.address, self._deadline)
        return item.content_tag if item else None

    def fetch(self, to: Path) -> str | None:
        item = self._drive.download(self.address, to, self._deadline)
        return item.content_tag if item else None

    def require_closed(self) -> None:
        """SharePoint tells only those who try to write."""

    def store(self, file: Path, replacing: str | None) -> str:
        from freshline.services.http import Unanswered

        try:
            return self._drive.upload(self.address, file, replacing, self._deadline).content_tag
        except Unanswered as error:
            raise MaybeSaved(f"{error.message} {self.name} may or may not be saved.") from None


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class DiskLocation:
    def __init__(self, path: Path) -> None:
        # Replacing a link would leave the file that everyone else opens as it was.
        self._path = path.resolve()
        self.address = str(self._path)
        self.name = path.name

    def version(self) -> str | None:
        with self._explained("read"), contextlib.suppress(FileNotFoundError):
            return digest(self._path)
        return None

    def fetch(self, to: Path) -> str | None:
        with self._explained("read"), contextlib.suppress(FileNotFoundError):
            shutil.copyfile(self._path, to)
            return digest(to)
        return None

    def require_closed(self) -> None:
        name = self._path.name
        for marker, program in ((f"~${name}", "Excel"), (f".~lock.{name}#", "LibreOffice")):
            if os.path.lexists(self._path.with_name(marker)):
                raise Waiting(
                    f"{self.name} is open in {program}.",
                    remedy="Close it, and run again. If no one has it open, delete the "
                    f"hidden file {marker} beside it.",
                )

    def store(self, file: Path, replacing: str | None) -> str:
        path = self._path
        partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_PARTIAL}")
        with self._explained("written"):
            path.parent.mkdir(parents=True, exist_ok=True)
            for left_by_a_kill in path.parent.glob(f".{glob.escape(path.name)}.*{_PARTIAL}"):
                left_by_a_kill.unlink(missing_ok=True)
            try:
                with file.open("rb") as content, partial.open("xb") as copy:
                    with contextlib.suppress(FileNotFoundError):
                        copy_permissions(path, partial)
                    shutil.copyfileobj(content, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
                fault_point("workbook.before_replace")
                replace_file(path, partial, lambda: self._require_untouched(replacing))
            finally:
                partial.unlink(missing_ok=True)
        fault_point("workbook.after_replace")
        return digest(file)

    def _require_untouched(self, version: str | None) -> None:
        self.require_closed()
        if self.version() != version:
            raise RetryableError(f"Someone changed {self.name} while it was being refreshed.")

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, PermissionError):
                # On Windows, Excel may keep others even from reading, and `open` does not say why.
                self.require_closed()
            # Windows reports replacing an open file as a plain denial of access.
            code = getattr(error, "winerror", None)
            denied = code == 5 and error.filename2 and os.access(self._path, os.W_OK)
            if code in SHARING_VIOLATIONS or denied or is_held(self._path):
                raise Waiting(
                    f"{self.name} is open in another program, or may not be replaced.",
                    remedy="Close it, and run again.",
                ) from None
            raise FreshlineError(
                f"{self._path} cannot be {verb}: {error.strerror}.",
                remedy="Check the path, the free space, and this account's rights in that folder.",
            ) from error
