"""The files inside a zip archive."""

import fnmatch
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from freshline.deadline import Deadline
from freshline.errors import FreshlineError, suggest
from freshline.source.files.finding import reading
from freshline.source.files.formats import Format, format_of, safe_name
from freshline.wording import size

MAX_MEMBERS = 10_000
MAX_RATIO = 500
_ALWAYS_ALLOWED = 1 << 30
_HIDDEN = re.compile(r"(^|/)(__MACOSX/|\.(?!\.?/)|~\$|Thumbs\.db$|desktop\.ini$)")
_NOT_DATA = re.compile(r"(?i)(^|/)(readme|licen[cs]e)(\.\w+)?$|\.(pdf|md|html?|docx?|png|jpe?g)$")
_ENCRYPTED = 1


def unpack(
    archive: Path, label: str, member: str | None, folder: Path, deadline: Deadline
) -> dict[Path, str]:
    """Copy into `folder` the files that `member` matches, or all data files. Gives their names."""
    try:
        with reading(archive), zipfile.ZipFile(archive) as opened:
            chosen = _chosen(opened.infolist(), label, member)
            _check_size(sum(about.file_size for about in chosen), archive, label, folder)
            names = {}
            for about in chosen:
                # Never the name itself, which may lead out of the folder.
                path = Path(tempfile.mkdtemp(dir=folder), safe_name(about.filename))
                names[path] = f"{label}/{about.filename}"
                with opened.open(about) as content, path.open("wb") as copy:
                    while piece := content.read(1 << 20):
                        deadline.check()
                        copy.write(piece)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise FreshlineError(
            f"{label} cannot be read as a zip archive: {str(error).rstrip('.')}.",
            remedy="Copy it again, or have it packed with the usual method, Deflate.",
        ) from error
    for path, name in names.items():
        if format_of(path) is Format.ZIP:
            raise FreshlineError(
                f"{name} is an archive within an archive.",
                remedy="Choose other files with `member`, or have it packed only once.",
            )
    return names


def _chosen(
    members: list[zipfile.ZipInfo], label: str, member: str | None
) -> list[zipfile.ZipInfo]:
    for about in members:
        # Windows PowerShell writes backslashes, which zipfile mends only on Windows.
        about.filename = about.filename.replace("\\", "/")
    files = [m for m in members if not m.is_dir() and not _HIDDEN.search(m.filename)]
    if member:
        chosen = [m for m in files if _matches(m.filename, member)]
    else:
        chosen = [m for m in files if not _NOT_DATA.search(m.filename)]
    if not chosen:
        hint = suggest(member or "", (m.filename for m in files[:1000]))
        raise FreshlineError(f"{label} has no {f'file {member}' if member else 'data file'}.{hint}")
    if len(chosen) > MAX_MEMBERS:
        raise FreshlineError(f"{label} has over {MAX_MEMBERS:,} files.", remedy="Split it up.")
    if len({m.filename for m in chosen}) < len(chosen):
        raise FreshlineError(f"{label} has two files of one name.", remedy="Have it packed anew.")
    if any(m.flag_bits & _ENCRYPTED for m in chosen):
        raise FreshlineError(f"{label} has a password.", remedy="Have it packed without one.")
    return sorted(chosen, key=lambda m: m.filename)


def _matches(name: str, member: str) -> bool:
    """By its whole path, or by its name in any folder."""
    spellings = (name.casefold(), PurePosixPath(name).name.casefold())
    return any(
        s == member.casefold() or fnmatch.fnmatchcase(s, member.casefold()) for s in spellings
    )


def _check_size(total: int, archive: Path, label: str, folder: Path) -> None:
    """zipfile gives no more bytes than a member declares."""
    if total > max(_ALWAYS_ALLOWED, MAX_RATIO * archive.stat().st_size):
        raise FreshlineError(
            f"{label} would unpack to {size(total)}, over {MAX_RATIO} times its own size.",
            remedy="If that is right, have the files delivered unpacked.",
        )
    if total > shutil.disk_usage(folder).free:
        raise FreshlineError(
            f"{label} unpacks to {size(total)}, for which {folder.parent} has no room.",
            remedy="Free some space there, or name another folder in the variable TMPDIR.",
        )
