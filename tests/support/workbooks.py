"""Writes the workbooks that tests read."""

import io
import re
import struct
import zipfile
import zlib
from contextlib import contextmanager

import xlsxwriter

from leasewright.sheets.tables import read_table

_STRICT = {
    rb"schemas.openxmlformats.org/(spreadsheetml|drawingml)/2006/": rb"purl.oclc.org/ooxml/\1/",
    rb"schemas.openxmlformats.org/officeDocument/2006/": rb"purl.oclc.org/ooxml/officeDocument/",
}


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
