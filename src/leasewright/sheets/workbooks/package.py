"""A workbook as a zip of parts that name each other, and a copy of it with some of them changed."""

import posixpath
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from leasewright.sheets.workbooks.xml_stream import DECLARATION, Node, as_text, root_of

CONTENT_TYPES = "[content_types].xml"
_PACKED_ALREADY = (".png", ".jpg", ".jpeg", ".gif")


class Package:
    """Parts are known by their names in lower case, since case does not count in them."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self.parts = {each.filename.lower(): each for each in archive.infolist()}
        self._edited: dict[str, Element] = {}
        self._streamed: dict[str, Callable[[Node], Iterable[str]]] = {}

    @contextmanager
    def stream(self, part: str) -> Iterator[Node]:
        with self._archive.open(self.parts[part]) as file:
            yield root_of(file)

    def read(self, part: str) -> Element:
        with self.stream(part) as root:
            return root.whole()

    def edit(self, part: str) -> Element:
        """A small part. What is changed in it is changed in the copy."""
        if part not in self._edited:
            self._edited[part] = self.read(part)
        return self._edited[part]

    def rewrite(self, part: str, change: Callable[[Node], Iterable[str]]) -> None:
        """For a part of any size. It is changed as it is copied."""
        self._streamed[part] = change

    def related(self, part: str, kind: str) -> dict[str, str]:
        """The parts of that kind which this one names, by their ids. "" is the package itself."""
        if (links := _links_of(part)) not in self.parts:
            return {}
        with self.stream(links) as root:
            each = (link.element for link in root)
            found = {link.attrib["Id"]: _target(part, link) for link in each if _is(link, kind)}
        return {id: target for id, target in found.items() if target in self.parts}

    def drop(self, part: str, kind: str) -> None:
        """Leave out the parts of that kind which this one names, with every mention of them."""
        for target in self.related(part, kind).values():
            links, types = self.edit(_links_of(part)), self.edit(CONTENT_TYPES)
            links[:] = [link for link in links if not _is(link, kind)]
            types[:] = [each for each in types if each.get("PartName", "").lower()[1:] != target]
            del self.parts[target]
            self.parts.pop(_links_of(target), None)

    def copy(self, to: IO[bytes]) -> None:
        with ZipFile(to, "w") as copy:
            for part, entry in self.parts.items():
                new = ZipInfo(entry.filename, entry.date_time)
                new.compress_type = ZIP_STORED if part.endswith(_PACKED_ALREADY) else ZIP_DEFLATED
                # Excel is wary of Zip64, so it is only for a part that may well need it.
                with copy.open(new, "w", force_zip64=entry.file_size > 2**29) as file:
                    if part in self._streamed:
                        with self.stream(part) as root:
                            _write(file, self._streamed[part](root))
                    elif part in self._edited:
                        _write(file, [as_text(self._edited[part])])
                    else:
                        with self._archive.open(entry) as original:
                            shutil.copyfileobj(original, file)


def _write(file: IO[bytes], pieces: Iterable[str]) -> None:
    with TextIOWrapper(file, encoding="utf-8", newline="") as text:
        text.write(DECLARATION)
        text.writelines(pieces)


def _links_of(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def _is(link: Element, kind: str) -> bool:
    # Only the end is the same in Strict Open XML.
    return link.get("Type", "").endswith(f"/{kind}")


def _target(part: str, link: Element) -> str:
    path = posixpath.join("/", posixpath.dirname(part), unquote(link.attrib["Target"]))
    return posixpath.normpath(path).lstrip("/").lower()
