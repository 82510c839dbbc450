"""Reads XML piece by piece and writes it again, with its prefixes and namespaces as they were.

Excel calls a file damaged if a prefix that `mc:Ignorable` names has been renamed or dropped, which
the usual writers do. So here a prefix is just a part of a name.
"""

import re
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_CHUNK_BYTES = 64 * 1024
_SPECIAL = re.compile(r'[&<>"\r\n\t]')
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


class _Source:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.ended = stream, False
        builder, self._parser = TreeBuilder(), expat.ParserCreate()
        self.document = builder.start("document", {})
        self._parser.buffer_text = True
        self._parser.StartElementHandler = builder.start
        self._parser.EndElementHandler = builder.end
        self._parser.CharacterDataHandler = builder.data
        self._parser.StartDoctypeDeclHandler = _refuse_doctype

    def read_on(self) -> None:
        chunk = self._stream.read(_CHUNK_BYTES)
        self.ended = not chunk
        self._parser.Parse(chunk, self.ended)


def _refuse_doctype(*_: object) -> None:
    raise expat.ExpatError("A workbook's parts have no document type.")


class Node:
    """An element whose start has been read. Take it whole, or go through its children once."""

    def __init__(self, source: _Source, element: Element, parent: "Node | None") -> None:
        self._source, self.element, self._parent = source, element, parent
        self.name = name_of(element)

    def _is_complete(self) -> bool:
        if self._parent is None:
            return self._source.ended
        # Its elder siblings are gone, so any other began after its end.
        return len(self._parent.element) > 1 or self._parent._is_complete()

    def whole(self) -> Element:
        while not self._is_complete():
            self._source.read_on()
        return self.element

    def __iter__(self) -> Iterator["Node"]:
        while len(self.element) or not self._is_complete():
            if not len(self.element):
                self._source.read_on()
                continue
            yield (child := Node(self._source, self.element[0], self))
            child.whole()
            del self.element[0]

    def copied(self) -> Iterator[str]:
        """Its text, a child at a time."""
        yield start_tag(self.element)
        for child in self:
            yield as_text(child.whole())
        yield _escaped(self.element.text or "", _IN_TEXT) + end_tag(self.element)


def root_of(stream: IO[bytes]) -> Node:
    source = _Source(stream)
    return next(iter(Node(source, source.document, None)))


def name_of(element: Element) -> str:
    return element.tag.rpartition(":")[2]


def named(element: Element, name: str) -> list[Element]:
    """All of that name in it, at any depth."""
    return [each for each in element.iter() if name_of(each) == name]


def like(other: Element, name: str, /, **attributes: str) -> Element:
    """A new element in the other's namespace."""
    return Element(other.tag.removesuffix(name_of(other)) + name, attributes)


def start_tag(element: Element) -> str:
    pairs = [f' {name}="{_escaped(text, _IN_ATTRIBUTE)}"' for name, text in element.items()]
    return f"<{element.tag}{''.join(pairs)}>"


def end_tag(element: Element) -> str:
    return f"</{element.tag}>"


def as_text(element: Element) -> str:
    """No part of a workbook mixes text with elements, so what stands between those is left out."""
    if len(element):
        return f"{start_tag(element)}{''.join(map(as_text, element))}</{element.tag}>"
    if element.text:
        return f"{start_tag(element)}{_escaped(element.text, _IN_TEXT)}</{element.tag}>"
    return f"{start_tag(element)[:-1]}/>"


def _escaped(text: str, table: dict[int, str]) -> str:
    return text.translate(table) if _SPECIAL.search(text) else text
