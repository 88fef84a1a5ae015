"""Files that cannot be patched."""

import random

import pytest

from freshline.errors import FreshlineError
from freshline.workbook import package
from tests.workbook.books import SHEET, TABLE, edit, parts, plain_book, refresh, sales, write_parts

LAUGHS = '<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;&a;&a;&a;&a;&a;">]>'


def adding(part, content):
    return lambda path: write_parts(path, parts(path) | {part: content})


def editing(*arguments):
    return lambda path: edit(path, *arguments)


def as_xlsb(path):
    adding("xl/workbook.bin", b"\x83\x01")(path)
    edit(path, "_rels/.rels", "workbook.xml", "workbook.bin")


CASES = {
    "encrypted, or in the old .xls": lambda p: p.write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") * 9),
    "not an .xlsx or .xlsm file, or is damaged": lambda p: p.write_bytes(p.read_bytes()[:900]),
    r"not an .xlsx or .xlsm file\.": lambda p: write_parts(p, {"content.xml": "<a/>"}),
    "binary .xlsb": as_xlsb,
    "Strict Open XML": editing("xl/workbook.xml", package.MAIN, "http://purl.oclc.org/ooxml/main"),
    "digitally signed": adding("_xmlsignatures/sig1.xml", "<a/>"),
    "as zip bombs do": adding("xl/media/zeros", bytes(40 * 2**20)),
    "declaration in xl/sharedStrings": editing("xl/sharedStrings.xml", "<sst", f"{LAUGHS}<sst"),
    "declaration in xl/tables": editing(TABLE, "<table ", f"{' ' * 5000}{LAUGHS}<table "),
    "cannot be read in xl/tables": editing(
        TABLE, "</table>", "<a>" * 999 + "</a>" * 999 + "</table>"
    ),
    "is not a sheet in UTF-8": adding(
        SHEET, "<worksheet><sheetData/></worksheet>".encode("utf-16")
    ),
    "'nowhere' is not a range": editing(TABLE, 'ref="B2:C5"', 'ref="nowhere"'),
    "is damaged": editing(SHEET, '<c r="C3" s="', '<c r="C3" s="x'),
}


@pytest.mark.parametrize("cause", CASES)
def test_the_cause_is_named(path, cause):
    CASES[cause](plain_book(path))
    with pytest.raises(FreshlineError, match=cause):
        refresh(path, Sales=sales(1))


def test_an_endless_row_is_refused(path, monkeypatch):
    monkeypatch.setattr(package, "MAX_IN_MEMORY", 50_000)
    monkeypatch.setattr(package, "CHUNK", 10_000)
    edit(plain_book(path), SHEET, '<c r="C4"', " " * 90_000 + '<c r="C4"')
    with pytest.raises(FreshlineError, match="of XML in one piece"):
        refresh(path, Sales=sales(1))


def test_very_many_empty_rows_are_not_one_piece(path, monkeypatch):
    monkeypatch.setattr(package, "MAX_IN_MEMORY", 50_000)
    monkeypatch.setattr(package, "CHUNK", 10_000)
    hidden = "".join(f'<row r="{row}" hidden="1"/>' for row in range(10, 5010))
    edit(plain_book(path), SHEET, "</sheetData>", f"{hidden}</sheetData>")
    refresh(path, Sales=sales(1))
    assert parts(path)[SHEET].count(b"hidden") == 5000


@pytest.mark.parametrize("opening", ['<c r="E9">', '<c r="E9"', "<c>", "<a>", '<c r="E9"><f '])
def test_endless_nesting_is_refused(path, opening):
    row = f'<row r="9"><c r="A9">{opening * 100_000}</row>'
    edit(plain_book(path), SHEET, "</sheetData>", f"{row}</sheetData>")
    with pytest.raises(FreshlineError):
        refresh(path, Sales=sales(1))


def test_random_damage_is_refused_or_harmless(path):
    chance, intact, refused = random.Random(1), parts(plain_book(path, totals=True)), 0
    for _ in range(300):
        part = chance.choice([SHEET, SHEET, TABLE, "xl/workbook.xml", "xl/sharedStrings.xml"])
        content = bytearray(intact[part])
        content[chance.randrange(len(content))] = chance.choice(b'<>"/ 0A\xff')
        write_parts(path, intact | {part: bytes(content)})
        try:
            refresh(path, Sales=sales(5))
        except FreshlineError:
            refused += 1
    assert 100 < refused < 300
