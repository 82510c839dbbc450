"""Finds the pictures of a sheet, and the cell that each is in or lies over."""

import hashlib
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import product
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

from leasewright.sheets.tables.grid import Grid, Merges
from leasewright.sheets.tables.workbook import Tab, Workbook, is_set, link_id

Place = tuple[int, int]
"""A row and a column."""

_SUFFIXES = {b"\x89PNG": ".png", b"\xff\xd8": ".jpg", b"GIF8": ".gif", b"RIFF": ".webp"}
_ANCHORS = ("twoCellAnchor", "oneCellAnchor", "absoluteAnchor")
# In EMU: three pixels, and how many rows or columns a picture is followed over.
_NEAR, _FARTHEST = 28_575, 1_000
_LEAST_CROP = 0.01

_LINKED = "the workbook has only a link to its picture. Insert the picture itself, or name a file."
_CROPPED = (
    "its picture is cropped, and the file would have what was cut off. Delete the cropped areas "
    "(Compress Pictures), or name a file."
)
_GROUPED = "its picture is part of a group. Ungroup it, and put it inside its cell."
_BETWEEN = "a picture lies across this cell and the next one. Move it inside one of them."
_SQUEEZED = "its picture was folded away with the row. Show the row, and save the file."


class Picture:
    """A picture in a workbook, which can be read as long as the table's rows are being read."""

    def __init__(self, book: Workbook, part: str | None, problem: str | None = None) -> None:
        self._book, self._part = book, part or ""
        self.problem = problem if part else _LINKED

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        with self._book.open(self._part) as stream:
            while chunk := stream.read(1024**2):
                digest.update(chunk)
        return digest.hexdigest()

    @cached_property
    def name(self) -> str:
        """It follows from the bytes alone, as programs number and name the parts as they like."""
        with self._book.open(self._part) as stream:
            start = stream.read(4)
        stored = re.sub(r"[^.a-z]", "", PurePosixPath(self._part).suffix.lower())[:5]
        suffix = _SUFFIXES.get(start) or _SUFFIXES.get(start[:2], stored)
        return f"picture-{self.digest[:16]}{suffix}"

    def save(self, folder: Path) -> Path:
        if not (path := folder / self.name).exists():
            with self._book.open(self._part) as stream, path.open("wb") as file:
                shutil.copyfileobj(stream, file)
        return path


class CellPictures:
    """The pictures that are a cell's value: Excel's "Place in Cell", and DISPIMG of WPS."""

    def __init__(self, book: Workbook) -> None:
        self._book = book
        self._picture = cache(lambda part: Picture(book, part))

    def find(self, cell: Element) -> Picture | None:
        if named := re.search(r'DISPIMG\("([^"]*)"', cell.findtext("f", "")):
            return self._picture(self._of_wps.get(named[1]))
        part = self._of_excel.get(cell.get("vm", ""))
        return self._picture(part) if part else None

    @cached_property
    def _of_wps(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for part in self._book.linked(self._book.main, "cellimage"):
            parts = _parts(self._book, part)
            for each in self._book.elements(part, ["pic"]):
                if (image := _image(each, parts)) is not None:
                    found |= {about.get("name", ""): image for about in each.iter("cNvPr")}
        return found

    @cached_property
    def _of_excel(self) -> dict[str, str]:
        """A cell's `vm` leads to metadata, that to a rich value, and that to a relationship."""
        book, images = self._book, []
        for part in book.linked(book.main, "richvaluerel"):
            parts = _parts(book, part)
            images += [parts.get(link_id(each)) for each in book.elements(part, ["rel"])]
        keys = [[key.get("n") for key in s] for s in book.shared("rdrichvaluestructure", ["s"])]
        values = [
            dict(zip(keys[int(each.attrib["s"])], each.findall("v"), strict=False))
            for each in book.shared("rdrichvalue", ["rv"])
        ]
        names = ["metadataTypes", "futureMetadata", "valueMetadata"]
        lists = {each.get("name", each.tag): each for each in book.shared("sheetmetadata", names)}
        kinds = [each.get("name") for each in lists.get("metadataTypes", ())]
        found = {}
        for number, block in enumerate(lists.get("valueMetadata", ()), 1):
            for record in block.iter("rc"):
                if kinds[int(record.attrib["t"]) - 1] == "XLRICHVALUE":
                    rich = next(lists["XLRICHVALUE"][int(record.attrib["v"])].iter("rvb"))
                    local = values[int(rich.attrib["i"])].get("_rvRel:LocalImageIdentifier")
                    if local is not None and (image := images[int(local.text or "")]):
                        found[str(number)] = image
        return found


def pictures_over(book: Workbook, tab: Tab, grid: Grid) -> dict[int, dict[int, list[Picture]]]:
    """The pictures that float over the sheet, by row and column. A merge counts as one cell."""
    placed = [*_floating(book, tab, grid)]
    merges, corners = Merges(grid), {}
    for place in sorted({place for places, _, _ in placed for place in places}):
        around = (area for area in merges.at(place[0]) if area.has(*place))
        corners[place] = next(((area.top, area.left) for area in around), place)
    picture = cache(lambda part, problem: Picture(book, part, problem))
    found: dict[int, dict[int, list[Picture]]] = {}
    for places, part, problem in placed:
        cells = {corners[place] for place in places}
        for row, column in cells:
            each = picture(part, _BETWEEN if len(cells) > 1 else problem)
            found.setdefault(row, defaultdict(list))[column].append(each)
    return found


def controls_over(grid: Grid) -> set[Place]:
    """The cells under check boxes and other form controls."""
    anchors = (anchor for control in grid.controls for anchor in control.iter("anchor"))
    return {place for anchor in anchors for place in _places(anchor, grid)}


def _floating(
    book: Workbook, tab: Tab, grid: Grid
) -> Iterator[tuple[list[Place], str | None, str | None]]:
    for drawing in book.linked(tab.part, "drawing"):
        parts = _parts(book, drawing)
        # Several pictures in one cell then keep their order, whichever program saves the file.
        for anchor in sorted(book.elements(drawing, _ANCHORS), key=_start):
            for each in anchor.iter("pic"):
                if any(is_set(about, "hidden") for about in each.iter("cNvPr")):
                    continue
                problem = _GROUPED if anchor.find("grpSp") is not None else None
                if any(map(_is_cropped, each.iter("srcRect"))):
                    problem = _CROPPED
                row, down = _corner(anchor, "from", "row")
                if anchor.find("to") is None or _corner(anchor, "to", "row") != (row, down):
                    yield _places(anchor, grid), _image(each, parts), problem
                    continue
                # It has no height, and may be anchored at the first row after the hidden ones.
                row += not grid.height(row + 1)
                if not grid.height(row):
                    column = _corner(anchor, "from", "col")[0]
                    yield [(row, column)], _image(each, parts), _SQUEEZED


def _parts(book: Workbook, part: str) -> dict[str, str]:
    return {id: link.part for id, link in book.links(part).items()}


def _image(picture: Element, parts: dict[str, str]) -> str | None:
    return next((parts.get(link_id(each, "embed")) for each in picture.iter("blip")), None)


def _is_cropped(edges: Element) -> bool:
    # In thousandths of a percent, or in Strict Open XML with a percent sign.
    cuts = [edges.get(edge, "0") for edge in "ltrb"]
    return any(float(cut.rstrip("%")) / (100 if "%" in cut else 1e5) > _LEAST_CROP for cut in cuts)


def _start(anchor: Element) -> tuple[tuple[int, float], ...]:
    return _corner(anchor, "from", "row"), _corner(anchor, "from", "col")


def _corner(anchor: Element, corner: str, axis: str) -> tuple[int, float]:
    """The row or column of a corner, from 0, and how far into it the corner is."""
    if (position := anchor.find("pos")) is not None:
        return 0, float(position.get("y" if axis == "row" else "x", 0))
    index, offset = (anchor.findtext(f"{corner}/{name}") or 0 for name in (axis, f"{axis}Off"))
    return int(index), float(offset)


def _places(anchor: Element, grid: Grid) -> list[Place]:
    """The cell that the anchored thing belongs to, or all those that it might."""
    rows = _along(anchor, "row", lambda index: grid.height(index + 1))
    return [*product((row + 1 for row in rows), _along(anchor, "col", grid.width))]


def _along(anchor: Element, axis: str, size: Callable[[int], float]) -> list[int]:
    index, offset = _corner(anchor, "from", axis)
    if (extent := anchor.find("ext")) is not None:
        length = float(extent.get("cy" if axis == "row" else "cx", 0))
    else:
        last, end = _corner(anchor, "to", axis)
        length = sum(map(size, range(index, min(last, index + _FARTHEST)))) + end - offset
    for _ in range(_FARTHEST):
        if offset <= _NEAR or offset < size(index):
            break
        index, offset = index + 1, offset - size(index)
    # A program puts a picture at its cell's corner, however large it is. A hand is less exact.
    room = size(index) - offset
    if offset <= _NEAR or room >= length * 2 / 3:
        return [index]
    after = next((at for at in range(index + 1, index + _FARTHEST) if size(at)), index + 1)
    if min(length - room, size(after)) >= length * 2 / 3:
        return [after]
    if offset <= size(index) / 3:
        return [index]
    return [after] if room <= min(size(index), length) / 3 else [index, after]
