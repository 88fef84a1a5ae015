"""Which files a table names."""

import contextlib
import glob
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from freshline.config.tables import Table
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError, Waiting
from freshline.source.files.writers import wait_for_writers

_SYSTEM_FOLDERS = {"lost+found", "$RECYCLE.BIN", "System Volume Information"}
_LONGEST_PLAIN_PATH = 259
_EXTENDED = "\\\\?\\"


def find_files(table: Table, deadline: Deadline | None = None) -> dict[Path, str]:
    """The table's files in order of name. Raises `Waiting` for none, or for an unfinished one.

    Each has a label for messages and `file_column`: its path from where the wildcards begin.
    """
    assert isinstance(table.file, Path)
    folders = table.file.parents
    with reading(table.file):
        labels = {
            _reachable(path): path.relative_to(next(filter(path.is_relative_to, folders)))
            for path in _paths(table.file)
        }
        wait_for_writers(list(labels), deadline or Deadline())
    return {path: label.as_posix() for path, label in labels.items()}


def _paths(file: Path) -> list[Path]:
    if stat.S_ISREG(_mode(file)):
        return [file]
    if stat.S_ISDIR(_mode(file)):
        raise FreshlineError(
            f"{file} is a folder.",
            remedy=f"Name a file, or several with a glob such as {file.name}/*.csv",
        )
    # Folders that exist are taken literally, whatever characters their names hold.
    root = next((folder for folder in file.parents if stat.S_ISDIR(_mode(folder))), None)
    if root is None:
        raise Waiting(
            f"The drive or share of {file} cannot be reached.",
            remedy="It is loaded by the first run after that is back. Scheduled tasks and services "
            r"have no mapped drives, so name the share itself, as in \\server\share\file.csv",
        )
    pattern = str(file.relative_to(root))
    is_glob = re.search(r"[*?]", pattern)
    for spelling in dict.fromkeys([pattern, pattern.replace("[", "[[]")]):
        if is_glob:
            _check_folders(root, spelling)
        named = _glob(root, in_any_case(spelling))
        if found := [p for p in named if _reachable(p).is_file() and not p.name.startswith("~$")]:
            return found
    raise Waiting(
        f"No file matches {file}." if is_glob else f"The file {file} is not there.",
        remedy="It is loaded by the first run after it arrives.",
    )


def _mode(path: Path) -> int:
    """0 for what is not there. A share that is down has many errors, which `Path.is_dir` raises."""
    try:
        return _reachable(path).stat().st_mode
    except PermissionError:
        raise
    except OSError:
        return 0


def _glob(root: Path, pattern: str) -> list[Path]:
    # Unlike Path.glob, this leaves out hidden files, such as LibreOffice's locks.
    names = glob.glob(pattern, root_dir=_extended(root), recursive=True)  # noqa: PTH207
    return sorted({root / name for name in names})


def _check_folders(root: Path, pattern: str) -> None:
    """A glob passes over a folder that it cannot list, as if that had no files."""
    above = (f"{parent}{os.sep}" for parent in Path(pattern).parents if parent.name)
    for folder in (root, *(found for parent in above for found in _glob(root, parent))):
        try:
            if _SYSTEM_FOLDERS.isdisjoint(folder.relative_to(root).parts):
                os.scandir(_extended(folder)).close()
        except OSError as error:
            raise RetryableError(
                f"The folder {folder} cannot be listed, so files may be missing: {error.strerror}.",
                remedy="Let this account read it, or narrow the glob to leave it out.",
            ) from error


def _reachable(path: Path) -> Path:
    return _extended(path) if len(str(path)) > _LONGEST_PLAIN_PATH else path


def _extended(path: Path) -> Path:
    """The form in which Windows finds a long path, whatever the system's settings."""
    if sys.platform != "win32" or str(path).startswith(_EXTENDED):
        return path
    # In this form Windows takes .. for a name, and `resolve` would follow links.
    full = os.path.abspath(path)  # noqa: PTH100
    return Path(_EXTENDED + (f"UNC{full[1:]}" if full.startswith("\\\\") else full))


def in_any_case(pattern: str) -> str:
    """A glob whose suffix matches in any letter case."""
    return re.sub(
        r"\.[A-Za-z.]+$",
        lambda suffix: "".join(f"[{c.lower()}{c.upper()}]" for c in suffix[0]),
        pattern,
    )


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report the system's errors. A file that is locked or being replaced is tried again."""
    try:
        yield
    except OSError as error:
        raise RetryableError(
            f"{error.filename or path} cannot be read: {error.strerror or error}.",
            remedy="Check that this account may read it and that no program holds it locked.",
        ) from error
