"""Where the tables of a Power Pivot model get their rows. The model itself is never opened."""

import base64
import io
import re
import zipfile
import zlib
from dataclasses import dataclass

from freshline.workbook.book import Book
from freshline.workbook.package import MAX_IN_MEMORY, Element, Unusable, tag

_WORKSHEET_LINK = "102"
_TEXT_OR_WEB = ("4", "6", "101", "103")
_MASHUP = tuple("DataMashup".encode(code) for code in ("ascii", "utf-16-le"))
_NAME = r'#"(?:[^"]|"")*"|[\w.]+'
_QUERY = re.compile(rf"^shared ({_NAME}) =", re.MULTILINE)
_TEXT_OR_COMMENT = re.compile(r'("(?:[^"]|"")*+")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_SHEET_SOURCE = re.compile(r'Excel\.CurrentWorkbook\(\)(?:\s*\{\s*\[\s*Name\s*=\s*"([^"]*)")?')
_DATABASE = re.compile(r"\w\.Databases?\s*\(|\b(?:Odbc|OleDb|AdoDotNet|Databricks)\.\w+\s*\(")
_FILE_OR_WEB = re.compile(r"\b(?:File|Folder|Web|SharePoint|OData)\.\w+\s*\(")


@dataclass(frozen=True)
class ModelTable:
    name: str
    connection: Element
    sheet_sources: tuple[str, ...] = ()
    """The Excel tables and defined names that feed it. "" may be any of them."""
    reads_database: bool = False
    reads_files: bool = False


def connections(book: Book) -> list[Element]:
    part = book.package.first_related(book.part, "connections")
    return book.package.xml(part).findall(tag("connection")) if part else []


def model_tables(book: Book) -> list[ModelTable]:
    entries = list(book.root.iter("{*}modelTable"))
    by_name = {connection.get("name"): connection for connection in connections(book)}
    queries = _queries(book) if entries else {}
    return [
        _describe(entry.get("name", ""), by_name[entry.get("connection")], queries)
        for entry in entries
        if entry.get("connection") in by_name
    ]


def _describe(name: str, connection: Element, queries: dict[str, str]) -> ModelTable:
    if connection.get("type") == _WORKSHEET_LINK:
        links = tuple(link.get("sourceName", "") for link in connection.iter("{*}rangePr"))
        return ModelTable(name, connection, links)
    # A query's connection is called "Query - Sales", in the author's language.
    query = re.split(r"\s[-\u2013\u2014]\s", connection.get("name", ""), maxsplit=1)[-1]
    direct = any(
        "Microsoft.Mashup" not in link.get("connection", "")
        for link in connection.iter("{*}oledbPr", "{*}dbPr")
    )
    if direct or not queries.keys() & {query, name}:
        from_file = connection.get("type") in _TEXT_OR_WEB
        return ModelTable(name, connection, (), not from_file, from_file)
    code = _with_queries_used(query if query in queries else name, queries)
    return ModelTable(
        name,
        connection,
        tuple(_SHEET_SOURCE.findall(code)),
        bool(_DATABASE.search(code)),
        bool(_FILE_OR_WEB.search(code)),
    )


def _plain(name: str) -> str:
    return name[2:-1].replace('""', '"') if name.startswith('#"') else name


def _with_queries_used(name: str, queries: dict[str, str]) -> str:
    used = [name]
    for query in used:
        words = re.findall(rf'{_NAME}|"(?:[^"]|"")*"|\[[\w ]*\]', queries[query])
        used += (queries.keys() & map(_plain, words)) - set(used)
    return "\n".join(queries[query] for query in used)


def _queries(book: Book) -> dict[str, str]:
    """The code of each Power Query query, without comments."""
    package = book.package
    for found in package.related(book.part, "customXml"):
        if any(mark in package.start_of(found.part) for mark in _MASHUP):
            section = _TEXT_OR_COMMENT.sub(r"\1", _section(package.xml(found.part).text or ""))
            _, *pieces = _QUERY.split(section)
            return dict(zip(map(_plain, pieces[::2]), pieces[1::2], strict=True))
    return {}


def _section(mashup: str) -> str:
    """The mashup is a version, a length, and a zip of that length."""
    try:
        content = base64.b64decode(mashup)
        length = int.from_bytes(content[4:8], "little")
        with (
            zipfile.ZipFile(io.BytesIO(content[8 : 8 + length])) as inner,
            inner.open("Formulas/Section1.m") as section,
        ):
            return section.read(MAX_IN_MEMORY).decode("utf-8-sig")
    except (ValueError, KeyError, zipfile.BadZipFile, zlib.error):
        raise Unusable("is damaged: its Power Query queries cannot be read") from None
