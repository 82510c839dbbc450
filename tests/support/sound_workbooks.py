"""The faults for which Excel offers to repair a workbook. LibreOffice passes over most of them."""

import posixpath
import re
import zipfile
from xml.etree import ElementTree

from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

_ORDER = ("sheetPr", "dimension", "sheetViews", "sheetFormatPr", "cols", "sheetData", "autoFilter")


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def change_parts(path, change):
    """`change` is given the parts by name, and changes them in place."""
    change(parts := parts_of(path))
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return path


def assert_sound(path):
    parts = parts_of(path)
    xml = {n: ElementTree.fromstring(parts[n]) for n in parts if n.endswith((".xml", ".rels"))}
    for each in xml["[Content_Types].xml"].iterfind("{*}Override"):
        assert each.get("PartName")[1:] in parts
    shared = xml.get("xl/sharedStrings.xml", ())
    strings, formulas = ["".join(each.itertext()) for each in shared], set()
    for name, root in xml.items():
        for prefix in " ".join(v for k, v in root.items() if k.endswith("}Ignorable")).split():
            assert f"xmlns:{prefix}=".encode() in parts[name]
        linked = _linked(xml, name)
        assert all(target in parts for target in linked)
        if root.tag.endswith("}worksheet"):
            texts = _check_sheet(root, strings, formulas)
            for table in (xml[each] for each in linked if "/tables/" in each):
                _check_table(table, texts)
    assert all(target in parts for target in _linked(xml, ""))
    assert {cell.get("r") for cell in xml.get("xl/calcChain.xml", ())} <= formulas


def _linked(xml, part):
    folder, name = posixpath.split(part)
    links = xml.get(posixpath.join(folder, "_rels", f"{name}.rels"), ())
    inside = (link.get("Target") for link in links if link.get("TargetMode") != "External")
    return [posixpath.normpath(posixpath.join("/", folder, each))[1:] for each in inside]


def _check_sheet(sheet, strings, formulas):
    order = [_ORDER.index(name) for each in sheet if (name := each.tag.split("}")[1]) in _ORDER]
    assert order == sorted(set(order))
    spans = [(int(col.get("min")), int(col.get("max"))) for col in sheet.iterfind("{*}cols/*")]
    spanned = [column for low, high in spans for column in range(low, high + 1)]
    assert spanned == sorted(set(spanned))
    texts, last = {}, (0, 0)
    for row in sheet.find("{*}sheetData"):
        number = int(row.get("r", last[0] + 1))
        assert number > last[0]
        last = number, 0
        for cell in row:
            place = coordinate_to_tuple(cell.get("r")) if cell.get("r") else (number, last[1] + 1)
            assert place > last and place[0] == number
            assert place[1] <= int(row.get("spans", "1:16384").split(":")[1])
            last, value = place, cell.findtext("{*}v")
            texts[place] = strings[int(value)] if cell.get("t") == "s" else "".join(cell.itertext())
            if cell.find("{*}f") is not None:
                formulas.add(cell.get("r"))
    for size in sheet.iterfind("{*}dimension"):
        _, _, right, bottom = range_boundaries(size.get("ref"))
        assert all(row <= bottom and column <= right for row, column in texts)
    return texts


def _check_table(table, texts):
    left, top, right, _ = range_boundaries(table.get("ref"))
    columns = table.find("{*}tableColumns")
    names = [_plain(column.get("name")) for column in columns]
    assert names == [_plain(texts[top, column]) for column in range(left, right + 1)]
    assert len({*map(str.casefold, names)}) == len(names) == int(columns.get("count"))
    assert len({column.get("id") for column in columns}) == len(names)
    for each in table.iterfind("{*}autoFilter"):
        assert range_boundaries(each.get("ref"))[:3] == (left, top, right)


def _plain(text):
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text)
