"""Keeps the values of secret arguments out of every part of a workbook that is given back.

Their cells are masked where they stand. But Excel copies a cell's text to other places: the shared
strings, a filter, a link, a pivot table, a formula's saved value. The shared strings are masked
too. If a secret is anywhere else, the workbook is not given back. Nor is it if a secret column's
header is, since a sheet for another month would have secrets that the batch does not know.
"""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from leasewright.model.secrets import MASK
from leasewright.sheets.tables import column_name
from leasewright.sheets.workbooks import Unfit
from leasewright.sheets.workbooks.package import CONTENT_TYPES, Package
from leasewright.sheets.workbooks.xml_stream import (
    Node,
    as_text,
    end_tag,
    like,
    name_of,
    named,
    start_tag,
)

# A shorter one is in any workbook by chance: by itself, or inside a longer text.
_SHORTEST_ALONE = 4
_SHORTEST_INSIDE = 6
# The attributes that a cell's text is copied to.
_WITH_TEXT = {"v", "val", "name", "descr", "display", "tooltip", "location", "prompt", "Target"}
_WITHOUT_CELLS = (CONTENT_TYPES, "xl/styles.xml", "xl/theme/")
_SHOWN, _SECRET = 1, 2
_MOST_STRINGS = 50_000_000


class Secrets:
    def __init__(
        self, package: Package, book: str, headers: Iterable[str], texts: Iterable[str]
    ) -> None:
        self._package, self._strings = package, [*package.related(book, "sharedStrings").values()]
        self._headers = {*map(column_name, headers)}
        self._shared_headers: set[str] = set()
        for part in self._strings:
            with package.stream(part) as root:
                found = (at for at, string in enumerate(root) if self.is_header(string.whole()))
                self._shared_headers.update(map(str, found))
        self._texts = {text.strip() for text in texts} - {"", MASK}
        self._lengths: dict[str, set[int]] = {}
        for text in self._texts:
            if len(text) >= _SHORTEST_INSIDE:
                self._lengths.setdefault(text[:_SHORTEST_INSIDE], set()).add(len(text))
        self._uses = bytearray()
        """For each shared string, the kinds of cell that have it."""

    def see(self, cell: Element, *, secret: bool) -> None:
        """For a cell of the batch's own columns."""
        if cell.get("t") == "s" and (text := "".join(cell.itertext()).strip()):
            if not 0 <= (index := int(text)) < _MOST_STRINGS:
                raise Unfit("a part of it is damaged")
            self._uses += bytes(max(index + 1 - len(self._uses), 0))
            self._uses[index] |= _SECRET if secret else _SHOWN

    def check(self, element: Element) -> None:
        """For anything that is copied as it is."""
        if self._texts and any(map(self._is_in, _texts(element))):
            raise Unfit("the value of a secret argument also stands outside its column")
        if any(map(self.is_header, named(element, "c"))):
            raise Unfit("it has another column for a secret argument, outside the batch's rows")

    def is_header(self, cell: Element) -> bool:
        text = "".join(cell.itertext()).strip()
        if cell.get("t") == "s":
            return text in self._shared_headers
        return column_name(text) in self._headers

    def check_all(self, node: Node) -> None:
        for child in node:
            self.check(child.whole())
        self.check(node.element)

    def keep_out(self, sheet: str) -> None:
        """Deal with all but the sheet, whose cells have been seen."""
        package, strings = self._package, self._strings
        for part in strings:
            package.rewrite(part, self._masked_strings)
        package.drop("", "thumbnail")
        for part in package.parts.keys() - {sheet, *strings}:
            if part.endswith((".xml", ".rels")) and not part.startswith(_WITHOUT_CELLS):
                with package.stream(part) as root:
                    for child in root:
                        self.check_all(child)

    def _masked_strings(self, root: Node) -> Iterator[str]:
        """One that another column of the batch has stays, as it would in any other export."""
        yield start_tag(root.element)
        for index, node in enumerate(root):
            string, uses = node.whole(), sum(self._uses[index : index + 1])
            if uses == _SECRET or (not uses and any(map(self._is_in, _texts(string)))):
                string[:] = [like(string, "t")]
                string[0].text = MASK
            yield as_text(string)
        yield end_tag(root.element)

    def _is_in(self, text: str) -> bool:
        if len(text) >= _SHORTEST_ALONE and text.strip() in self._texts:
            return True
        return any(
            text[at : at + length] in self._texts
            for at in range(len(text) - _SHORTEST_INSIDE + 1)
            for length in self._lengths.get(text[at : at + _SHORTEST_INSIDE], ())
        )


def _texts(element: Element) -> Iterator[str]:
    if element.get("t") == "s" and name_of(element) == "c":
        return  # It only has the number of a shared string.
    yield from (text for name, text in element.items() if name in _WITH_TEXT)
    # Together, since text in several fonts is stored in pieces.
    if name_of(element) in ("si", "is", "text", "p") or not len(element):
        yield "".join(element.itertext())
    for child in element:
        yield from _texts(child)
