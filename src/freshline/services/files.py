"""Files that are handed to people: mails in an outbox, and saved exports."""

import contextlib
import re
import uuid
from pathlib import Path

from freshline.errors import FreshlineError


def safe_name(name: str) -> str:
    """`name` as the stem of a file that every system accepts."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]+', "_", name)[:80].strip(". ") or "export"


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that no reader ever sees a part of it."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise FreshlineError(
            f"{path} cannot be written: {error.strerror}.",
            remedy="Check the folder's permissions, and that no program has the file open.",
        ) from error
