"""Who may use a file, and the project's `.freshline` folder, which holds rows and exports."""

import contextlib
import functools
import hashlib
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from freshline.errors import FreshlineError

T = TypeVar("T")

OWN_FOLDER = ".freshline"
DOWNLOADS = f"{OWN_FOLDER}/downloads"
SHARING_VIOLATIONS = (32, 33)
"""Windows' errors for a file that another program has open, or has locked a part of."""
_HELD_SECONDS = 2 if sys.platform == "win32" else 0


def when_free(use_file: Callable[[], T]) -> T:
    """Call `use_file`, and again for a moment if it is denied.

    Windows denies access while another program, such as a virus scanner, has the file open.
    """
    give_up = time.monotonic() + _HELD_SECONDS
    while True:
        try:
            return use_file()
        except PermissionError:
            if time.monotonic() >= give_up:
                raise
        time.sleep(0.05)


@contextlib.contextmanager
def draft_of(path: Path, content: bytes) -> Iterator[Path]:
    """A complete file beside `path` and with its permissions, to be renamed over it."""
    if exists := path.exists():
        # Renaming over a file needs no right to write it, but a read-only file is meant to stay.
        when_free(lambda: path.open("r+b").close())
    handle, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            if exists:
                copy_permissions(path, draft)
            file.write(content)
            file.flush()
            os.fsync(handle)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def replace_file(path: Path, draft: Path, check: Callable[[], None] = lambda: None) -> None:
    """Rename `draft` over `path`. `check` comes before each try, and raises to keep `path`."""

    def replace() -> None:
        check()
        draft.replace(path)

    when_free(replace)


def temporary_folder(inside: Path | None = None) -> tempfile.TemporaryDirectory[str]:
    """Work that is done must not fail because a virus scanner still has a file of it open."""
    return tempfile.TemporaryDirectory(prefix="freshline-", dir=inside, ignore_cleanup_errors=True)


def make_folder(path: Path) -> Path:
    """Create a folder. If it is `.freshline` or directly in it, close that to other users."""
    own = next((each for each in (path, path.parent) if each.name == OWN_FOLDER), None)
    if own:
        own.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only the owner can change this, and some shares keep no permissions.
        with contextlib.suppress(OSError):
            _close_own_folder(own)
    path.mkdir(parents=True, exist_ok=True)
    return path


def downloads_of(project: Path, table: str) -> Path:
    """Where the copies of a table's remote files are kept."""
    return project / DOWNLOADS / hashlib.sha256(table.encode()).hexdigest()[:32]


def keep_out_of_git(secret: Path) -> None:
    ignore = secret.with_name(".gitignore")
    if not ignore.exists():
        ignore.write_text(f"{secret.name}\n{OWN_FOLDER}/\n*.duckdb\n", encoding="utf-8")
    elif secret.name.encode() not in ignore.read_bytes().splitlines():
        with ignore.open("a", encoding="utf-8") as file:
            file.write(f"\n{secret.name}\n")


if sys.platform == "win32":
    import ctypes
    from ctypes import byref
    from ctypes.wintypes import BOOL, DWORD, HANDLE, LPVOID, LPWSTR

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _security = ctypes.WinDLL("advapi32", use_last_error=True)
    _ACCESS_LIST, _NOT_INHERITED = 4, 0x80000000
    _FILE_OBJECT = _TOKEN_USER = _SDDL_VERSION = 1
    _OWN_TOKEN = HANDLE(-4)
    _GENERIC_READ, _SHARE_ALL, _OPEN_EXISTING = 0x80000000, 7, 3
    _NOT_SUPPORTED = (1, 50)

    def close_to_others(path: Path) -> None:
        """Admit only this account, the owner, the system and the administrators."""
        inherit = "OICI" if path.is_dir() else ""
        grants = "".join(f"(A;{inherit};FA;;;{who})" for who in (_account(), "OW", "SY", "BA"))
        rights, entries = LPVOID(), LPVOID()
        parse = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
        _require(parse(f"D:P{grants}", _SDDL_VERSION, byref(rights), None))
        _security.GetSecurityDescriptorDacl(rights, byref(BOOL()), byref(entries), byref(BOOL()))
        # Unlike SetFileSecurity, this also reaches what is already in a folder.
        error = _security.SetNamedSecurityInfoW(
            str(path), _FILE_OBJECT, DWORD(_ACCESS_LIST | _NOT_INHERITED), None, None, entries, None
        )
        _kernel.LocalFree(rights)
        if error and error not in _NOT_SUPPORTED:
            raise OSError(None, ctypes.FormatError(error).rstrip("."), str(path), error)

    # Once is enough, since it visits every file.
    _close_own_folder = functools.cache(close_to_others)

    @functools.cache
    def _account() -> str:
        """This process's account by its id. USERNAME is no account's name in a service."""
        user, text = ctypes.create_string_buffer(256), LPWSTR()
        _require(
            _security.GetTokenInformation(_OWN_TOKEN, _TOKEN_USER, user, len(user), byref(DWORD()))
        )
        _require(_security.ConvertSidToStringSidW(LPVOID.from_buffer(user), byref(text)))
        return str(text.value)

    def _require(succeeded: int) -> None:
        if not succeeded:
            raise ctypes.WinError(ctypes.get_last_error())

    def copy_permissions(original: Path, copy: Path) -> None:
        size = DWORD()
        _security.GetFileSecurityW(str(original), _ACCESS_LIST, None, 0, byref(size))
        rights = ctypes.create_string_buffer(size.value)
        # Some file systems have no access lists.
        if _security.GetFileSecurityW(str(original), _ACCESS_LIST, rights, size, byref(size)):
            _security.SetFileSecurityW(str(copy), _ACCESS_LIST, rights)

    def is_held(path: Path) -> bool:
        """Whether another program keeps a file from being read. `open` says only "denied"."""
        _kernel.CreateFileW.restype = HANDLE
        handle = _kernel.CreateFileW(
            str(path), DWORD(_GENERIC_READ), _SHARE_ALL, None, _OPEN_EXISTING, 0, None
        )
        if handle == HANDLE(-1).value:
            return ctypes.get_last_error() in SHARING_VIOLATIONS
        _kernel.CloseHandle(HANDLE(handle))
        return False

else:

    def close_to_others(path: Path) -> None:
        if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            path.chmod(0o700 if path.is_dir() else 0o600)

    _close_own_folder = close_to_others

    def copy_permissions(original: Path, copy: Path) -> None:
        """Call it before writing the copy, since it also sets the times."""
        status = original.stat()
        # Only root may give a file away, and a share may have no owners or modes at all.
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(copy, owner, group)
        with contextlib.suppress(PermissionError):
            shutil.copystat(original, copy)

    def is_held(path: Path) -> bool:
        return False


@contextlib.contextmanager
def needing_temporary_space() -> Iterator[None]:
    """Around the writing of rows to a temporary file."""
    try:
        yield
    except OSError as error:
        raise FreshlineError(
            f"The folder for temporary files, {tempfile.gettempdir()}, cannot take the "
            f"parsed rows: {error.strerror}.",
            remedy="Free some space there, or name another folder in the variable TMPDIR.",
        ) from error
