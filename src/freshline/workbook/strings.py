"""Blanking the shared strings that no cell uses any more.

The others keep their numbers, so the sheets that use them need not change.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from freshline.workbook.package import Package, Unusable, split_before

_USE = re.compile(rb"""t\s*=\s*["']s["'][^<>]*+>\s*+<(?:[\w.-]+:)?v\b[^>]*+>\s*+(\d+)""")
_TABLE = re.compile(rb"<((?:[\w.-]+:)?)sst\b[^>]*>")


class StringUses:
    def __init__(self, package: Package, part: str) -> None:
        self._package = package
        self._part = part
        # No entry is shorter than <si/>.
        self._used = bytearray(package.parts[part].file_size // 5)
        self._count = 0

    def note(self, rows: bytes) -> bytes:
        """Note the strings that these whole rows use, and hand them back."""
        if b'"s"' in rows or b"'s'" in rows:
            numbers = _USE.findall(rows)
            self._count += len(numbers)
            for number in map(int, set(numbers)):
                if number >= len(self._used):
                    raise Unusable("is damaged: a cell uses a text that is not there")
                self._used[number] = 1
        return rows

    def scrubbed(self) -> Iterator[bytes]:
        """The part's new content. Read it only after every sheet was noted."""
        source = self._package.chunks(self._part)
        head = next(source, b"")
        if not (table := _TABLE.search(head)):
            raise Unusable(f"is damaged: {self._part} is not a list of texts in UTF-8")
        prefix = table[1]
        yield re.sub(rb' count="\d+"', b' count="%d"' % self._count, head[: table.end()])
        entry = re.compile(
            rb"<%ssi\b[^<>/]*+(?:/>|>.*?(?:</%ssi>|\Z))" % (prefix, prefix), re.DOTALL
        )
        blank = b"<%ssi><%st></%st></%ssi>" % ((prefix,) * 4)
        used = iter(self._used)
        rest: Iterable[bytes] = itertools.chain([head[table.end() :]], source)
        for piece in split_before(rest, b"<%ssi" % prefix, self._part):
            yield entry.sub(lambda match: match[0] if next(used) else blank, piece)
