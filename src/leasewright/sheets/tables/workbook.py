"""Opens a workbook's parts, and stops before a small file unpacks to fill the memory.

XML is read as a stream, by local names alone, so Strict Open XML needs no code of its own.
"""

import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement
from xml.parsers import expat
from zipfile import ZipFile

from leasewright.errors import InvalidInput

MAX_UNPACKED_BYTES = 1024**3
MAX_HELD_BYTES = 512 * 1024**2
MAX_ROW_BYTES = 16 * 1024**2
LAST_ROW, COLUMNS = 1_048_576, 16_384

_CHUNK_BYTES = 64 * 1024
_ELEMENT_BYTES = 90
_ATTRIBUTE_BYTES = 60
# The parser keeps every open element and every name that it has seen.
_DEEPEST, _MOST_NAMES = 200, 10_000
_AREA = re.compile(r"([A-Za-z]{0,3})(\d{0,7})(?::([A-Za-z]{0,3})(\d{0,7}))?")


class Area(NamedTuple):
    """A block of cells with its edges. Rows count from 1, as a sheet's do, and columns from 0."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def parse(cls, reference: str) -> "Area":
        """Such as `B2`, `$B$2:$D$9`, or whole rows or columns."""
        if not (found := _AREA.fullmatch(reference.replace("$", "").strip())):
            raise ValueError(f"{reference[:20]} is no block of cells.")
        left, top, right, bottom = found.groups()
        right, bottom = (left, top) if right is None else (right, bottom)
        last = column_index(right) if right else COLUMNS - 1
        return cls(int(top or 1), column_index(left or "A"), int(bottom or LAST_ROW), last)

    def __str__(self) -> str:
        return f"{letters(self.left)}{self.top}:{letters(self.right)}{self.bottom}"

    @property
    def columns(self) -> range:
        return range(self.left, self.right + 1)

    def meets(self, rows: range) -> bool:
        return self.top < rows.stop and self.bottom >= rows.start

    def has(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right


class Link(NamedTuple):
    kind: str
    """The last word of the relationship's type, in lower case."""
    part: str


class Tab(NamedTuple):
    title: str
    part: str
    visible: bool


class Workbook(ZipFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path
        self._held = 0
        self._names = {name.replace("\\", "/").lower(): name for name in self.namelist()}

    @cached_property
    def main(self) -> str:
        return self.linked("", "officedocument")[0]

    def tabs(self) -> list[Tab]:
        """The sheets that hold cells, in their order."""
        links = self.links(self.main)
        return [
            Tab(each.attrib["name"], link.part, each.get("state", "visible") == "visible")
            for each in self.elements(self.main, ["sheet"])
            if (link := links.get(link_id(each))) and link.kind == "worksheet"
        ]

    def links(self, part: str) -> dict[str, Link]:
        """By their ids, the part's relationships with other parts of this file."""
        folder, name = posixpath.split(part)
        found = {}
        if listing := self._names.get(posixpath.join(folder, "_rels", f"{name}.rels").lower()):
            for each in self.elements(listing, ["Relationship"]):
                path = posixpath.join("/", folder, unquote(each.get("Target", "")))
                target = self._names.get(posixpath.normpath(path).lstrip("/").lower())
                if target and each.get("TargetMode") != "External":
                    kind = each.attrib["Type"].rpartition("/")[2].lower()
                    found[each.attrib["Id"]] = Link(kind, target)
        return found

    def linked(self, part: str, kind: str) -> list[str]:
        return [link.part for link in self.links(part).values() if link.kind == kind]

    def shared(self, kind: str, names: Collection[str]) -> Iterator[Element]:
        """Elements of a part that serves all sheets, such as the styles, if there is one."""
        # Some writers leave the link out, and count on the usual name.
        usual = self._names.get(f"xl/{kind}.xml")
        for part in self.linked(self.main, kind) or filter(None, [usual]):
            yield from self.elements(part, names)

    def elements(
        self, part: str, names: Collection[str], bare: Collection[str] = ()
    ) -> Iterator[Element]:
        """The elements that have those names. The `bare` ones come without their contents.

        All but rows and shared texts count as held in memory from then on.
        """
        parser = expat.ParserCreate()
        parser.buffer_text = True
        tree = _Tree(parser, names, bare)
        parser.StartDoctypeDeclHandler = _refuse_doctype
        with self.open(part) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                parser.Parse(chunk)
                if tree.depth > _DEEPEST or len(parser.intern) > _MOST_NAMES:
                    raise ValueError("No spreadsheet program writes such XML.")
                unfinished_tag = stream.tell() - parser.CurrentByteIndex
                if max(tree.size if tree.open else 0, unfinished_tag) > MAX_ROW_BYTES:
                    row = tree.open[0].get("r", "")[:10] if tree.open else ""
                    raise InvalidInput(
                        f"{self.path}: {f'row {row}' if row else 'a cell'} is larger than "
                        f"{MAX_ROW_BYTES >> 20} MiB. Pass long text as a file argument."
                    )
                yield from self._finished(tree)
            parser.Parse(b"", True)
            yield from self._finished(tree)

    def _finished(self, tree: "_Tree") -> Iterator[Element]:
        finished, tree.finished = tree.finished, []
        for element, size in finished:
            if element.tag not in ("row", "si"):
                self.hold(size)
            yield element

    def hold(self, size: int) -> None:
        self._held += size
        if self._held > MAX_HELD_BYTES:
            raise InvalidInput(
                f"{self.path} would take more than {MAX_HELD_BYTES >> 20} MiB of memory to read. "
                "Split it, or save the sheet as CSV UTF-8."
            )


class _Tree:
    """Builds the wanted elements, and counts about what each costs."""

    def __init__(
        self, parser: expat.XMLParserType, names: Collection[str], bare: Collection[str]
    ) -> None:
        self._parser, self._names, self._bare = parser, names, bare
        self._heeded = {*names, *bare}
        self.open: list[Element] = []
        self.finished: list[tuple[Element, int]] = []
        self.size = self._started = 0
        self._ended: list[str] = []
        self._look()

    @property
    def depth(self) -> int:
        self._started -= len(self._ended)
        self._ended.clear()
        return self._started + len(self.open)

    def _look(self) -> None:
        """Between wanted elements, the parser calls as little Python as it can."""
        parser = self._parser
        parser.StartElementHandler, parser.EndElementHandler = self._pass, self._ended.append
        parser.CharacterDataHandler = None

    def _pass(self, name: str, attributes: dict[str, str]) -> None:
        self._started += 1
        if ":" in name:
            name = name.rpartition(":")[2]
        if name not in self._heeded:
            return
        size = _ELEMENT_BYTES + _ATTRIBUTE_BYTES * len(attributes)
        size += sum(map(len, attributes.values()))
        if name not in self._names:
            self.finished.append((Element(name, attributes), size))
            return
        self._started -= 1
        self.open, self.size, parser = [Element(name, attributes)], size, self._parser
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if ":" in name:
            name = name.rpartition(":")[2]
        self.open.append(SubElement(self.open[-1], name, attributes))
        self.size += _ELEMENT_BYTES
        if attributes:
            for value in attributes.values():
                self.size += _ATTRIBUTE_BYTES + len(value)

    def _text(self, text: str) -> None:
        element = self.open[-1]
        element.text = (element.text or "") + text
        self.size += len(text) if text.isascii() else 2 * len(text)

    def _end(self, name: str) -> None:
        element = self.open.pop()
        if not self.open:
            self.finished.append((element, self.size))
            self._look()


def _refuse_doctype(*declaration: object) -> None:
    raise ValueError("A document type could define entities, and no workbook has one.")


def column_index(name: str) -> int:
    number = 0
    for letter in name.upper():
        number = 26 * number + ord(letter) - 64
    if not 0 < number <= COLUMNS:
        raise ValueError("A sheet has no such column.")
    return number - 1


@cache
def letters(column: int) -> str:
    return (letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def row_number(row: Element, before: int) -> int:
    return int(float(row.get("r", before + 1)))


def is_set(element: Element, attribute: str, default: bool = False) -> bool:
    value = element.get(attribute)
    return default if value is None else value.lower() in ("1", "true")


def link_id(element: Element, attribute: str = "id") -> str:
    """The value of `r:id` or the like, whatever its prefix is."""
    return next((value for name, value in element.items() if name.endswith(f":{attribute}")), "")


@contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    try:
        with Workbook(path) as book:
            if sum(part.file_size for part in book.infolist()) > MAX_UNPACKED_BYTES:
                raise InvalidInput(
                    f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Split it."
                )
            yield book
    except InvalidInput:
        raise
    except PermissionError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except MemoryError:
        raise InvalidInput(
            f"The memory ran out while reading {path}. Split it, or save the sheet as CSV UTF-8."
        ) from None
    except Exception as error:  # Damage shows as an error of zip, of XML, or of any value in it.
        raise InvalidInput(
            f"{path} is damaged, has a password or is not an Excel workbook. "
            "Save it again as .xlsx or CSV UTF-8."
        ) from error
