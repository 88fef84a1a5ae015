"""What a file holds, by its first bytes and its name."""

import contextlib
import re
import zlib
from enum import Enum
from pathlib import Path

from freshline.source.files.finding import reading


class Format(Enum):
    EMPTY = "an empty file"
    TEXT = "a text file"
    GZIP = "a gzipped text file"
    WORKBOOK = "a workbook"
    PARQUET = "a Parquet file"
    JSON = "a JSON file"
    ZIP = "a zip archive"


_SIGNATURES = {
    b"PAR1": Format.PARQUET,
    b"PK\x03\x04": Format.WORKBOOK,
    b"\xd0\xcf\x11\xe0": Format.WORKBOOK,
}
_GZIP = b"\x1f\x8b"
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*\]\s*$|(\[\s*)?\{\s*"(\\.|[^"\\])*"\s*:)')
_TEXT_SUFFIXES = (".csv", ".tsv")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
# Not .xls: many systems export tab-separated text under that name.
_SUFFIXES = {
    ".parquet": Format.PARQUET,
    ".xlsx": Format.WORKBOOK,
    ".xlsm": Format.WORKBOOK,
    ".xlsb": Format.WORKBOOK,
    ".ods": Format.WORKBOOK,
}


def safe_name(name: str) -> str:
    """A name for a copy of the file that suits any system, and keeps the telling suffixes."""
    return "copy" + re.search(r"(\.\w{1,10})?(\.gz)?$", name, re.ASCII | re.I)[0]  # type: ignore[index]


def format_of(path: Path) -> Format:
    """What the file holds, by its first bytes."""
    with reading(path), path.open("rb") as file:
        start = file.read(1024)
    if not start:
        return Format.EMPTY
    if _is_archive(path, start):
        return Format.ZIP
    if _is_json(path, start):
        return Format.JSON
    if start.startswith(_GZIP):
        return Format.GZIP
    for signature, kind in _SIGNATURES.items():
        # A header may begin with the letters PAR1; in Parquet no letter or separator follows.
        if start.startswith(signature) and not re.match(rb"PAR1[ -~\t\r\n]", start):
            return kind
    return _SUFFIXES.get(path.suffix.lower(), Format.TEXT)


def _is_archive(path: Path, start: bytes) -> bool:
    """Most workbooks are zip archives too."""
    if path.suffix.lower() == ".zip":
        return True
    if not start.startswith(b"PK\x03\x04") or path.suffix.lower() in _SUFFIXES:
        return False
    import zipfile

    with reading(path), contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())
    return False


def _is_json(path: Path, start: bytes) -> bool:
    if (suffix := suffix_of(path)) in (".json", *JSON_LINES_SUFFIXES, *_TEXT_SUFFIXES):
        return suffix not in _TEXT_SUFFIXES
    with contextlib.suppress(zlib.error):
        start = zlib.decompressobj(31).decompress(start, 1024)
    return bool(_JSON_START.match(start))


def suffix_of(path: Path) -> str:
    """In lower case, and without a last .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return file.read(2) == _GZIP
