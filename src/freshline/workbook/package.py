"""A workbook as a zip of parts: reading it within limits, and writing a changed copy."""

import contextlib
import posixpath
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

from lxml import etree

from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.faultpoints import fault_point
from freshline.wording import size

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONSHIP_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
CONTENT_TYPES = "[Content_Types].xml"

MAX_PARTS = 20_000
MAX_UNPACKED = 8 * 2**30
MAX_IN_MEMORY = 64 * 2**20
"""The most XML that is held at once: a part other than cells and strings, or one row."""
# Real sheets pack to a thirtieth at best, and the fastest deflate cannot pass 230 to 1.
MAX_RATIO = 250
CHUNK = 2**20

_OLE_SIGNATURE = bytes.fromhex("d0cf11e0a1b11ae1")
_DOCTYPES = tuple("<!DOCTYPE".encode(code) for code in ("ascii", "utf-16-le"))
_RESAVE = "Open it in Excel and save it as an .xlsx or .xlsm file."

Element = Any


class Unusable(FreshlineError):
    """The file cannot be patched. `why` completes "The workbook ..."."""

    def __init__(self, why: str, remedy: str = _RESAVE) -> None:
        super().__init__(f"The workbook {why}.", remedy=remedy)


class Relationship(NamedTuple):
    id: str
    kind: str
    """The last word of its type, such as `worksheet`."""
    part: str


def parser(target: object = None) -> Any:
    return etree.XMLParser(resolve_entities=False, no_network=True, target=target)


def parse(content: bytes, part: str) -> Element:
    try:
        root = etree.fromstring(content, parser())
    except etree.XMLSyntaxError as error:
        raise Unusable(f"has XML that cannot be read in {part}: {error.msg}") from None
    if root.getroottree().docinfo.doctype:
        raise _declares_entities(part)
    return root


def serialize(root: Element) -> bytes:
    content: bytes = etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True)
    return content


def tag(name: str) -> str:
    return f"{{{MAIN}}}{name}"


def is_set(element: Element, attribute: str) -> bool:
    return element is not None and element.get(attribute) in ("1", "true")


def remove(element: Element) -> None:
    element.getparent().remove(element)


def place_after(parent: Element, names: Iterable[str]) -> int:
    """Where a new child goes, since Excel insists on their order."""
    earlier = {tag(name) for name in names}
    return max((index + 1 for index, other in enumerate(parent) if other.tag in earlier), default=0)


def child(parent: Element, name: str, after: Iterable[str]) -> Element:
    """The child of that name; if there is none, a new one behind those named in `after`."""
    found = parent.find(tag(name))
    if found is None:
        parent.insert(place_after(parent, after), found := parent.makeelement(tag(name)))
    return found


def relationships_part(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def _declares_entities(part: str) -> Unusable:
    return Unusable(f"has a document type declaration in {part}, as XML bombs do")


class Package:
    """An open workbook file. Trees from `xml` may be edited; `save` writes those that were."""

    def __init__(self, path: Path, deadline: Deadline) -> None:
        self.deadline = deadline
        with path.open("rb") as file:
            if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:
                raise Unusable(
                    "is encrypted, or in the old .xls format",
                    "Save it in Excel as an .xlsx or .xlsm file with no password to open it.",
                )
        try:
            self._zip = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise Unusable("is not an .xlsx or .xlsm file, or is damaged") from None
        self.parts = {info.filename: info for info in self._zip.infolist()}
        self._spelled = {name.lower(): name for name in self.parts}
        self._trees: dict[str, tuple[Element, int]] = {}
        self._streams: dict[str, tuple[Iterable[bytes], int]] = {}
        self.removed: set[str] = set()
        try:
            self._check_limits(path.stat().st_size)
        except BaseException:
            self._zip.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._zip.close()
        # Cells are cut out with no parser, so a bad number or byte shows only when it is used.
        if type(error) in (ValueError, UnicodeDecodeError):
            raise Unusable(f"is damaged: {error}") from error

    def _check_limits(self, packed: int) -> None:
        if len(self._zip.infolist()) > MAX_PARTS:
            raise Unusable(f"has more than {MAX_PARTS:,} parts")
        if len(self._spelled) < len(self._zip.infolist()):
            raise Unusable("is damaged: it has two parts of one name")
        unpacked = sum(info.file_size for info in self.parts.values())
        if unpacked > min(MAX_UNPACKED, max(16 * CHUNK, packed * MAX_RATIO)):
            raise Unusable(
                f"would unpack from {size(packed)} to {size(unpacked)}, as zip bombs do. "
                f"The limits are {MAX_RATIO} to 1 and {size(MAX_UNPACKED)}"
            )
        for name, info in self.parts.items():
            if info.flag_bits & 1 or info.compress_type > zipfile.ZIP_DEFLATED:
                raise Unusable("is encrypted, or packed in a way that Excel does not read")
            if name.endswith((".xml", ".rels")):
                start = self.start_of(name)
                if any(doctype in start for doctype in _DOCTYPES):
                    raise _declares_entities(name)

    def start_of(self, part: str) -> bytes:
        with self._reading(part) as stream:
            return bytes(stream.read(4096))

    @contextlib.contextmanager
    def _reading(self, part: str) -> Iterator[Any]:
        try:
            with self._zip.open(self.parts[part]) as stream:
                yield stream
        except (KeyError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
            raise Unusable(f"is damaged: its part {part} is missing or unreadable") from None

    def chunks(self, part: str) -> Iterator[bytes]:
        with self._reading(part) as stream:
            while chunk := stream.read(CHUNK):
                self.deadline.check()
                yield chunk

    def xml(self, part: str) -> Element:
        if part not in self._trees:
            if part in self.parts and self.parts[part].file_size > MAX_IN_MEMORY:
                raise Unusable(f"has more than {size(MAX_IN_MEMORY)} of XML in {part}")
            root = parse(b"".join(self.chunks(part)), part)
            self._trees[part] = root, hash(serialize(root))
        return self._trees[part][0]

    def related(self, part: str, kind: str | None = None) -> list[Relationship]:
        """The parts of this file that a part refers to. The file itself is the part ""."""
        listing = self._spelled.get(relationships_part(part).lower())
        found = []
        for entry in self.xml(listing).iter("{*}Relationship") if listing else ():
            target = posixpath.join("/", posixpath.dirname(part), unquote(entry.get("Target", "")))
            name = self._spelled.get(posixpath.normpath(target).lstrip("/").lower())
            its_kind = entry.get("Type", "").rpartition("/")[2]
            if name and entry.get("TargetMode") != "External" and kind in (None, its_kind):
                found.append(Relationship(entry.get("Id"), its_kind, name))
        return found

    def first_related(self, part: str, kind: str) -> str | None:
        return next((found.part for found in self.related(part, kind)), None)

    def unrelate(self, part: str, ids: set[str]) -> None:
        for entry in list(self.xml(self._spelled[relationships_part(part).lower()])):
            if entry.get("Id") in ids:
                remove(entry)

    def delete(self, owner: str, kind: str) -> None:
        """Remove a part's related parts of one kind, with every mention of them."""
        for found in self.related(owner, kind):
            self.removed.add(found.part)
            self.unrelate(owner, {found.id})
            for entry in list(self.xml(CONTENT_TYPES)):
                if entry.get("PartName", "").lower() == f"/{found.part}".lower():
                    remove(entry)

    def replace(self, part: str, content: Iterable[bytes], most_bytes: int) -> None:
        """Have `save` write a part from `content`. They are written in the order of the calls."""
        self._streams[part] = content, most_bytes

    def save(self, path: Path) -> set[str]:
        """Write the changed copy. Returns the parts that were rewritten."""
        rewritten = set(self._streams)
        copied = [name for name in self.parts if name not in rewritten | self.removed]
        # Rows are much alike, so the fastest level packs them nearly as well as the default.
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
            for name in (*copied, *self._streams):
                content, most_bytes = self._streams.get(name) or (
                    self.chunks(name),
                    self.parts[name].file_size,
                )
                if name in self._trees:
                    root, before = self._trees[name]
                    if hash(edited := serialize(root)) != before:
                        content = [edited]
                        rewritten.add(name)
                with copy.open(name, "w", force_zip64=most_bytes > zipfile.ZIP64_LIMIT) as stream:
                    for chunk in content:
                        self.deadline.check()
                        stream.write(chunk)
                        fault_point("workbook.writing")
        return rewritten


def split_before(chunks: Iterable[bytes], opening: bytes, part: str) -> Iterator[bytes]:
    """The same bytes, cut only where `opening` begins."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        if (cut := pending.rfind(opening)) > 0:
            yield pending[:cut]
            pending = pending[cut:]
        refuse_if_long(pending, part)
    yield pending


def refuse_if_long(xml: bytes, part: str) -> None:
    if len(xml) > MAX_IN_MEMORY:
        raise Unusable(f"has more than {size(MAX_IN_MEMORY)} of XML in one piece in {part}")
