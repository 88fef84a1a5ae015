"""A text file as blocks of UTF-8, whatever it was saved as."""

import codecs
import gzip
import itertools
import re
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path

from freshline.errors import FreshlineError
from freshline.source.files import encodings
from freshline.source.files.encodings import WESTERN, Guess
from freshline.source.files.finding import reading
from freshline.source.files.grid import shown

BLOCK_BYTES = 3 << 20
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ASCII = bytes(range(128))
# UTF-16 and UTF-32 have a mark, or zero bytes in their first letters or their first line end.
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|.{,3}\0|[^\n]*+((?<=\0)\n|\n\0)")
_ESCAPED = re.compile(rb"\x1b\$")
# A search is several times as fast if the pattern begins with one class of bytes.
_UTF8_LETTER = re.compile(
    rb"[\xc2-\xef](?:(?<=[\xc2-\xc5\xce\xd0\xd1])|(?<=[\xe0-\xef])[\x80-\x9f\xa1-\xbf])[\x80-\xbf]"
)


class TextFile:
    def __init__(self, path: Path, label: str, gzipped: bool, encoding: str | None) -> None:
        self._path = path
        self._label = label
        self._gzipped = gzipped
        self._named = self.encoding = encoding
        """None for as long as the file has been ASCII."""
        self._judged_bytes = _ASCII
        self._words: list[bytes] = []

    def blocks(self) -> Generator[bytes]:
        decoder = None
        for number, block in enumerate(self._raw_blocks()):
            # A mark overrules the setting, which may be meant for the other files of a glob.
            is_marked = not number and block.startswith(_MARKS)
            # UTF-16 and ISO-2022-JP may have only ASCII bytes.
            is_disguised = not number and (_WIDE.match(block) or _ESCAPED.search(block))
            if is_marked or (not self.encoding and (is_disguised or not block.isascii())):
                self.encoding = self._detect(block, number)
            if self.encoding:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                block = self._transcode(decoder, block, number)
            yield block if number else block.removeprefix(codecs.BOM_UTF8)

    def _raw_blocks(self) -> Iterator[bytes]:
        """The last one is empty."""
        with reading(self._path), (gzip.open if self._gzipped else open)(self._path, "rb") as file:
            try:
                while block := file.read(BLOCK_BYTES):
                    # Whole lines, so that detection never sees half a character.
                    yield block + file.readline(BLOCK_BYTES)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise FreshlineError(
                    f"{self._label} is a damaged or incomplete gzip file: {error}.",
                    remedy="Export or copy it again.",
                ) from error
        yield b""

    def _detect(self, block: bytes, number: int) -> str:
        text = block.decode(errors="ignore")
        stray_bytes = len(block.decode(errors="surrogateescape")) - len(text)
        accented = len(text) - len(text.encode("ascii", "ignore"))
        is_wide = not number and _WIDE.match(block)
        # A few stray bytes do not make it another encoding. Decoding will name their line.
        if (accented > stray_bytes and not is_wide) or block.startswith(codecs.BOM_UTF8):
            return "utf-8"
        if stray_bytes and not is_wide:
            return WESTERN
        guess = encodings.guess_from_start(block)
        if not guess.is_trusted:
            raise self._question(guess, block, number, max(0, block.find(b"\x1b$")))
        return guess.encoding

    def _check_western(self, block: bytes, number: int) -> None:
        """The first accents may be Western ones, so each block with new ones is judged too."""
        if new := bytes(set(block.translate(None, self._judged_bytes))):
            self._judged_bytes += new
            words = [w for w in encodings.accented_words(block) if not _UTF8_LETTER.search(w)]
            self._words = list(dict.fromkeys([*words, *self._words]))
            guess = encodings.guess_from_words(self._words)
            if not guess.is_trusted:
                odd = next(itertools.filterfalse(encodings.is_ordinary, words), b"".join(words[:1]))
                raise self._question(guess, block, number, block.find(odd))

    def _question(self, guess: Guess, block: bytes, number: int, position: int) -> FreshlineError:
        start = max(block.rfind(end, 0, position) for end in b"\r\n") + 1
        example = block[start : position + 200].splitlines()[0].decode(guess.encoding, "replace")
        return FreshlineError(
            f"{self._label} is not in Unicode, and its encoding is not certain. As "
            f"{guess.encoding}, line {self._line(number, block[:start]):,} reads {shown(example)}.",
            remedy=f"If that is right, set encoding: {guess.encoding}. "
            "Otherwise name another encoding, or save the file as UTF-8.",
        )

    def _transcode(self, decoder: codecs.IncrementalDecoder, block: bytes, number: int) -> bytes:
        is_guess = self.encoding == WESTERN and not self._named
        if is_guess:
            self._check_western(block, number)
        if is_guess and (letter := _UTF8_LETTER.search(block)):
            before, fault = block[: letter.start()], f"is in UTF-8, and other lines in {WESTERN}"
        else:
            try:
                was_whole = not decoder.getstate()[0]
                text = decoder.decode(block, final=not block)
                # Encoding costs several times as much as the check.
                is_as_wanted = self.encoding == "utf-8" and was_whole and not decoder.getstate()[0]
                return block if is_as_wanted else text.encode()
            except UnicodeError as error:
                before = block[: getattr(error, "start", 0)]
                fault = f"is not valid {self.encoding}"
        raise FreshlineError(
            f"{self._label}, line {self._line(number, before):,} {fault}.",
            remedy="Save all of the file as UTF-8, or name its encoding, as in encoding: cp1250",
        )

    def _line(self, number: int, before: bytes) -> int:
        """The line that follows some bytes of a block."""
        earlier = itertools.islice(self._raw_blocks(), number)
        return 1 + sum(map(count_lines, earlier)) + count_lines(before)


def count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")
