"""Real PNG and PDF files of a fake dashboard's rows, from which a test can read the rows again."""

import json
import re
import struct
import zlib

_HEIGHT = 240


def png_of(rows, width=784):
    """A bar for the last number of each row."""
    numbers = [[v for v in row.values() if isinstance(v, int | float)] or [1] for row in rows[:24]]
    bars = [abs(each[-1]) for each in numbers]
    slot = width // max(len(bars), 1)
    lines = []
    for y in range(_HEIGHT, 0, -1):
        line = b"".join(
            bytes([y <= 220 * bar / (max(bars) or 1)]) * (slot - 12) + bytes(12) for bar in bars
        )
        lines.append(b"\0" + line.ljust(width, b"\0"))
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, _HEIGHT, 8, 3, 0, 0, 0),
        b"PLTE": bytes.fromhex("ffffff4e79a7"),
        b"tEXt": b"Comment\0" + _label(rows),
        b"IDAT": zlib.compress(b"".join(lines)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )


def pdf_of(rows):
    """One blank page."""
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]>>",
    ]
    content = b"%PDF-1.4\n%" + _label(rows) + b"\n"
    index = b"xref\n0 4\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += b"%010d 00000 n \n" % len(content)
        content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return (
        content + index + b"trailer<</Size 4/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(content)
    )


def rows_in(file):
    return json.loads(re.search(rb"rows=(.*?)=rows", file)[1])


def _label(rows):
    return b"rows=" + json.dumps(rows, default=str).encode() + b"=rows"
