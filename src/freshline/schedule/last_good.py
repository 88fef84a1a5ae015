"""A copy of the last good configuration, for a worker that starts while the file is broken.

A secret that is written out in the file is not copied. Its line is kept as a digest, and is found
again in the broken file.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from freshline.config import Config, parse_config
from freshline.errors import ConfigError
from freshline.folders import OWN_FOLDER, make_folder, replace_file
from freshline.secrets import redact


class Kept(NamedTuple):
    config: Config
    content: bytes
    saved_at: float


def keep(path: Path, content: bytes, saved_at: float) -> None:
    """A folder that cannot be written is no reason to stop."""
    with contextlib.suppress(OSError):
        lines = [
            line if redact(line) == line else {"digest": _digest(line)} for line in _lines(content)
        ]
        copy = _copy_of(path)
        draft = make_folder(copy.parent) / f"{copy.name}.{os.getpid()}"
        draft.write_text(json.dumps({"saved_at": saved_at, "lines": lines}))
        replace_file(copy, draft)


def recall(path: Path, present: bytes, *, unless_same: bool = False) -> Kept | None:
    """What was kept, if it is still valid. `present` is the file as it now stands."""
    secret = {_digest(line): line for line in _lines(present)}
    try:
        kept = json.loads(_copy_of(path).read_text())
        lines = [
            line if isinstance(line, str) else secret[line["digest"]] for line in kept["lines"]
        ]
        if unless_same and lines == _lines(present):
            return None
        content = "\n".join(lines).encode(errors="surrogateescape")
        return Kept(parse_config(content, path), content, kept["saved_at"])
    except (OSError, ValueError, KeyError, ConfigError):
        return None


def was_kept(path: Path) -> bool:
    return _copy_of(path).exists()


def _copy_of(path: Path) -> Path:
    return path.parent / OWN_FOLDER / "last-good" / f"{path.name}.json"


def _lines(content: bytes) -> list[str]:
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = (
        content.decode("utf-16", "replace") if is_wide else content.decode(errors="surrogateescape")
    )
    return text.replace("\r\n", "\n").split("\n")


def _digest(line: str) -> str:
    return hashlib.sha256(line.encode(errors="surrogateescape")).hexdigest()
