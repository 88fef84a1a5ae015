"""Waiting for the program that writes a file, since half a CSV file looks like a whole one."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from freshline.deadline import Deadline
from freshline.errors import Waiting

REST_SECONDS = 5.0
_WATCHES = 6
# A share's clock may be behind ours, and a Windows domain allows five minutes of that.
_RECENT_SECONDS = 360
_SHARED_FILE_SYSTEM = re.compile(r" - (nfs|cifs|smb|9p|fuse|virtiofs|vboxsf|ceph|afs|lustre|gpfs)")


def wait_for_writers(paths: Sequence[Path], deadline: Deadline) -> None:
    """Raises `Waiting` if a file is open for writing, or keeps changing."""
    unsure = [path for path in paths if not check_closed(path)]
    watched = [path for path in unsure if _age(path) < _RECENT_SECONDS]

    def stamps() -> dict[str, object]:
        return {str(path): stamp(path) for path in watched}

    wait_until_still(stamps(), stamps, deadline)


def wait_until_still(
    watched: Mapping[str, object], stamps: Callable[[], Mapping[str, object]], deadline: Deadline
) -> None:
    """Wait until each file has kept its stamp for a while, as has any that appears meanwhile."""
    before = dict(watched)
    for _ in range(_WATCHES):
        if not watched:
            return
        deadline.sleep(REST_SECONDS)
        now = stamps()
        watched = {name: mark for name, mark in now.items() if before.get(name) != mark}
        before = dict(now)
    if watched:
        raise _unfinished(next(iter(watched)), "keeps changing")


def check_closed(path: Path) -> bool:
    """Raises `Waiting` if the file is open for writing. False if the system cannot tell."""
    has_writer = _has_writer(path)
    if has_writer:
        raise _unfinished(path, "is open for writing in another program")
    return has_writer is not None


def stamp(path: Path) -> tuple[int, ...]:
    """What a write to the file changes."""
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _age(path: Path) -> float:
    # A copy may keep its original's time of modification.
    return time.time() - max(stamp(path)[:2]) / 1e9


def _unfinished(path: Path | str, how: str) -> Waiting:
    return Waiting(
        f"{path} {how}, so it may be incomplete.",
        remedy="It is loaded by the first run after that program has finished and closed it.",
    )


if sys.platform == "linux":
    import fcntl

    def _has_writer(path: Path) -> bool | None:
        """The kernel grants a read lease only on a file that nobody has open for writing."""
        with path.open("rb") as file:
            try:
                if _is_on_share(file.fileno()):
                    return None
                # A writer that arrives during the lease sends us a signal. The default one
                # would end this process, while SIGURG is ignored.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            except BlockingIOError:
                return True
            except OSError:
                # Leases are for the file's owner and for root.
                return None
        return False

    def _is_on_share(descriptor: int) -> bool:
        about = Path(f"/proc/self/fdinfo/{descriptor}").read_text()
        mount = about.partition("mnt_id:")[2].split()[:1]
        mounts = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
        return any(_SHARED_FILE_SYSTEM.search(m) for m in mounts if m.split()[:1] == mount)

elif sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import DWORD, HANDLE

    _GENERIC_READ, _SHARE_READ_AND_DELETE, _OPEN_EXISTING = 0x80000000, 5, 3
    _SHARING_VIOLATION = 32

    def _has_writer(path: Path) -> bool | None:
        """Windows refuses to open a file without sharing it for writing, if it has a writer."""
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateFileW.restype = HANDLE
        handle = kernel.CreateFileW(
            str(path), DWORD(_GENERIC_READ), _SHARE_READ_AND_DELETE, None, _OPEN_EXISTING, 0, None
        )
        if handle == HANDLE(-1).value:
            return True if ctypes.get_last_error() == _SHARING_VIOLATION else None
        kernel.CloseHandle(HANDLE(handle))
        # A share may have writers that its server does not report. A mapped drive resolves to one.
        drive = path.drive if path.drive.startswith("\\\\") else path.resolve().drive
        return None if drive.startswith("\\\\") else False

else:

    def _has_writer(path: Path) -> bool | None:
        return None
