"""Files that are handed to people: mails in an outbox, saved exports and workbooks."""

import contextlib
import re
import uuid
import zlib
from pathlib import Path

from freshline.errors import FreshlineError
from freshline.folders import copy_permissions, replace_file

_LONGEST_STEM = 80
# To Windows these are devices, whatever ending follows.
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$)")


def safe_name(name: str) -> str:
    """`name` as the stem of a file that every system accepts."""
    stem = re.sub(r'[\x00-\x1f<>:"/\\|?*]+', "_", name).strip(". ") or "export"
    if len(stem) > _LONGEST_STEM:
        # Long names tend to differ at their end, in a date or a filter's value.
        stem = f"{stem[: _LONGEST_STEM - 9]}~{zlib.crc32(name.encode()):08x}"
    return f"_{stem}" if _DEVICE.match(stem) else stem


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that no reader ever sees a part of it. Its permissions stay."""
    # Replacing a link would leave the file that everyone else opens as it was.
    path = path.resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                copy_permissions(path, partial)
            file.write(content)
        replace_file(path, partial)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise FreshlineError(
            f"{path} cannot be written: {error.strerror}.",
            remedy="Check the folder's permissions, and that no program has the file open.",
        ) from error
