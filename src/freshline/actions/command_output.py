"""What a command prints, as lines of the log with secrets masked."""

import collections
import contextlib
import locale
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from freshline import secrets
from freshline.errors import FreshlineError
from freshline.folders import temporary_folder
from freshline.reporting import Reporter
from freshline.wording import count, size

FIRST_LINES = 200
LAST_LINES = 200
MAX_LINE_BYTES = 2**16
MAX_OUTPUT_BYTES = 2**30
_LINES_IN_MESSAGE = 5

_CONSOLE = locale.getencoding()
_ENCODINGS = {"utf-8", "utf-16-le", "utf-16-be", "cp1252", "cp850", _CONSOLE}
if sys.platform == "win32":
    import ctypes

    if _code_page := ctypes.windll.kernel32.GetConsoleOutputCP():
        _CONSOLE = f"cp{_code_page}"
    _ENCODINGS |= {"oem", _CONSOLE}
# The programs of one script each print in their own encoding, so each line is judged by itself.
# In UTF-16, the byte of a line feed is also half of other characters.
_UTF_16_START = rb"\xff\xfe|[^\n]\0"
_LINE = re.compile(rb"(?:%b)(?:..)*?\n\0|[^\n]*(?:\n\0?|\Z)" % _UTF_16_START, re.DOTALL)


@contextlib.contextmanager
def output_file() -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """A file and not a pipe, which a program that the command leaves running would hold."""
    with temporary_folder() as folder:
        path = Path(folder, "output")
        with path.open("ab") as sink, path.open("rb") as source:
            # Where that is allowed, so that not even a kill leaves unmasked output behind.
            shutil.rmtree(folder, ignore_errors=True)
            yield sink, source


class Output:
    """Logs a program's first lines as they come, and its last lines at the end."""

    def __init__(self, source: IO[bytes], reporter: Reporter) -> None:
        self._source = source
        self._reporter = reporter
        self._redact = secrets.redactor(os.environ)
        self._masks = _encoded_secrets(self._redact)
        self._lines = 0
        self._partial = b""
        self._last: collections.deque[bytes] = collections.deque(maxlen=LAST_LINES)

    @property
    def ending(self) -> list[str]:
        lines = [text for line in self._last if (text := self._text(line))]
        return [line[:300] for line in lines[-_LINES_IN_MESSAGE:]]

    def read(self) -> None:
        written = self._read_written()
        if written > MAX_OUTPUT_BYTES:
            raise FreshlineError(
                f"The command was stopped after it printed over {size(MAX_OUTPUT_BYTES)}.",
                remedy="Have it write to a file instead.",
            )

    def finish(self) -> None:
        self._read_written()
        if self._partial:
            self._add([self._partial])
        unlogged = max(0, self._lines - FIRST_LINES)
        if unlogged > LAST_LINES:
            self._reporter.log(f"[{count(unlogged - LAST_LINES, 'line')} left out]")
        for line in list(self._last)[max(0, len(self._last) - unlogged) :]:
            self._reporter.log(self._text(line))

    def _read_written(self) -> int:
        written = os.fstat(self._source.fileno()).st_size
        while self._source.tell() < written and (piece := self._source.read(MAX_LINE_BYTES)):
            printed = self._partial + piece
            for secret, mask in self._masks:
                printed = printed.replace(secret, mask)
            lines, rest = _split(printed)
            self._partial = rest[: MAX_LINE_BYTES + 1]
            self._add(lines)
        return written

    def _add(self, lines: list[bytes]) -> None:
        for line in lines[: max(0, FIRST_LINES - self._lines)]:
            self._reporter.log(self._text(line))
        self._lines += len(lines)
        self._last.extend(lines[-LAST_LINES:])

    def _text(self, line: bytes) -> str:
        if len(line) > MAX_LINE_BYTES:
            # Left out whole, since a cut could leave half of a secret unmasked.
            return f"[a line of over {size(MAX_LINE_BYTES)} left out]"
        return self._redact(_decoded(line).lstrip("\ufeff").replace("\0", "")).rstrip()


def _split(printed: bytes) -> tuple[list[bytes], bytes]:
    """The whole lines, and the start of the next."""
    if b"\0" not in printed:
        *lines, rest = printed.split(b"\n")
        return lines, rest
    lines = _LINE.findall(printed)[:-1]
    return lines, b"" if printed.endswith((b"\n", b"\n\0")) else lines.pop()


def _decoded(line: bytes) -> str:
    if re.match(_UTF_16_START, line) or line.endswith(b"\n\0"):
        return line.decode("utf-16-le", "replace")
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode(_CONSOLE, "backslashreplace")


def _encoded_secrets(redact: Callable[[str], str]) -> list[tuple[bytes, bytes]]:
    """Each secret and its mask in each encoding, longest first.

    These are masked before decoding, since a secret that is decoded wrongly is still legible.
    One of several lines is known by each of them.
    """
    inherited = [*os.environ.values()]
    inherited += [part for value in inherited for part in re.split(r"[:@;=&\s]", value)]
    masks: dict[bytes, bytes] = {}
    for word in {*secrets.known().patterns, *inherited}:
        # A short secret, or one that spells a name, is left to be judged by the text around it.
        edge = "_" if word.isascii() else ""
        if "\n" not in word and redact(edge + word + edge) == edge + secrets.MASK + edge:
            # A program prints ? for a character that its code page lacks.
            masks |= {word.encode(e, "replace"): secrets.MASK.encode(e) for e in _ENCODINGS}
    return sorted(masks.items(), key=lambda pair: -len(pair[0]))
