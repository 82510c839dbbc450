"""Writes workbooks: with XlsxWriter, and from raw XML where no library would write the file."""

import io
import re
import struct
import zipfile
import zlib
from contextlib import contextmanager

import xlsxwriter

from leasewright.sheets.tables import read_table

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_PARTS = {
    "[Content_Types].xml": [
        f'<Types xmlns="{_PACKAGE}/content-types">',
        f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>',
        f'<Override PartName="/xl/sharedStrings.xml" ContentType="{_TYPE}.sharedStrings+xml"/>',
        "</Types>",
    ],
    "_rels/.rels": [
        f'<Relationships xmlns="{_PACKAGE}/relationships">',
        f'<Relationship Id="r" Type="{_RELATION}/officeDocument" Target="xl/workbook.xml"/>',
        "</Relationships>",
    ],
    "xl/workbook.xml": [
        f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATION}">',
        '<sheets><sheet name="Jobs" sheetId="1" r:id="r"/></sheets></workbook>',
    ],
    "xl/_rels/workbook.xml.rels": [
        f'<Relationships xmlns="{_PACKAGE}/relationships">',
        f'<Relationship Id="r" Type="{_RELATION}/worksheet" Target="sheet.xml"/>',
        "</Relationships>",
    ],
}
_STRICT = {
    rb"schemas.openxmlformats.org/(spreadsheetml|drawingml)/2006/": rb"purl.oclc.org/ooxml/\1/",
    rb"schemas.openxmlformats.org/officeDocument/2006/": rb"purl.oclc.org/ooxml/officeDocument/",
}


def text_cell(text):
    return f'<c t="inlineStr"><is><t>{text}</t></is></c>'


def write_workbook(path, rows, *, strings=(), size="A1", parts=None):
    """The header is `prompt`. `rows`, `strings` and each of the other `parts` are pieces of XML."""
    sheet = [
        f'<worksheet xmlns="{_MAIN}"><dimension ref="{size}"/><sheetData>',
        f"<row>{text_cell('prompt')}</row>",
        *rows,
        "</sheetData></worksheet>",
    ]
    shared = [f'<sst xmlns="{_MAIN}">', *strings, "</sst>"]
    every = _PARTS | {"xl/sheet.xml": sheet, "xl/sharedStrings.xml": shared} | (parts or {})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in every.items():
            with archive.open(name, "w") as part:
                for piece in pieces:
                    part.write(piece.encode())
    return path


@contextmanager
def written(path, rows=(), **options):
    """Gives the XlsxWriter sheet, whose `style` makes a format."""
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet("Orders")
        sheet.book, sheet.style = book, lambda **each: book.add_format(each)
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        yield sheet


def over(sheet, cell, data, **options):
    sheet.insert_image(cell, "any.png", {"image_data": io.BytesIO(data), **options})


def inside(sheet, cell, data):
    sheet.embed_image(cell, "any.png", {"image_data": io.BytesIO(data)})


def rewrite(path, changes, add=None):
    """Replaces each pattern wherever the workbook's XML has it, which it must somewhere."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for old, new in changes.items():
        holders = [name for name in parts if "media" not in name and re.search(old, parts[name])]
        assert holders, old
        parts |= {name: re.sub(old, new, parts[name]) for name in holders}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (parts | (add or {})).items():
            archive.writestr(name, data)
    return path


def as_strict(path):
    return rewrite(path, _STRICT | {b"<workbook ": b'<workbook conformance="strict" '})


def shown(path, **options):
    """By its number, the cells of each row that are read."""
    return {row.number: [*row.cells.values()] for row in read_table(path, **options)}


def png(shade, width=16, height=16):
    def chunk(kind, data):
        check = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", check)

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + bytes([shade]) * width) * height))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")
