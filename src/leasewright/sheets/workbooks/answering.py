"""Writes a copy of a workbook with answers beside its rows, and keeps its other parts in step."""

import itertools
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import IO
from xml.etree.ElementTree import Element
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

from leasewright.errors import InvalidInput
from leasewright.sheets.tables.workbook import Area, letters
from leasewright.sheets.tables.writing import excel_text
from leasewright.sheets.workbooks import Unfit
from leasewright.sheets.workbooks.package import CONTENT_TYPES, Package
from leasewright.sheets.workbooks.secrets import Secrets
from leasewright.sheets.workbooks.survey import Placement, Survey
from leasewright.sheets.workbooks.worksheet import Answers, Worksheet, widen
from leasewright.sheets.workbooks.xml_stream import like, named

_PLAIN = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
_WITH_MACROS = "application/vnd.ms-excel.sheet.macroEnabled.main+xml"
_SIGNATURES = ("vbaProjectSignature", "vbaProjectSignatureAgile", "vbaProjectSignatureV3")
_FILTERED = re.compile(r"(.*!)([$A-Z\d]+:[$A-Z\d]+)")
_LONGEST_TABLE_HEADER = 255


def write_answered(
    package: Package,
    to: IO[bytes],
    placement: Placement,
    headers: Sequence[str],
    answers: Answers,
    *,
    secrets: Iterable[str],
    macros: bool,
) -> None:
    """`secrets` are the texts of the secret cells."""
    try:
        (book,) = package.related("", "officeDocument").values()
        position, sheet = _find_sheet(package, book, placement.title)
        hidden = (
            Secrets(package, book, placement.secret.values(), secrets) if placement.secret else None
        )
        tables = {part: package.read(part) for part in package.related(sheet, "table").values()}
        with package.stream(sheet) as root:
            survey = Survey(root, placement, tables, hidden)
        columns = dict(zip(survey.place(headers), headers, strict=True))
        if hidden:
            hidden.keep_out(sheet)
        if survey.table:
            columns |= _extend_table(package.edit(survey.table), placement, columns)
        _update_book(package.edit(book), position, placement, max(columns))
        if survey.loses_formulas:
            # It lists the cells that have formulas, and Excel makes it anew if there is none.
            package.drop(book, "calcChain")
        _set_kind(package, book, macros=macros)
        package.rewrite(sheet, Worksheet(survey, columns, answers).rewritten)
        package.copy(to)
    except InvalidInput:
        raise
    except (BadZipFile, zlib.error, ExpatError, LookupError, RuntimeError, ValueError) as error:
        raise Unfit("a part of it is damaged") from error


def _find_sheet(package: Package, book: str, title: str) -> tuple[int, str]:
    parts = package.related(book, "worksheet")
    for position, sheet in enumerate(named(package.edit(book), "sheet")):
        if title in (name := sheet.attrib["name"], _unescaped(name)):
            (id,) = (text for key, text in sheet.items() if key.endswith(":id"))
            return position, parts[id]
    raise LookupError(title)


def _unescaped(text: str) -> str:
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text)


def _extend_table(table: Element, placement: Placement, headers: dict[int, str]) -> dict[int, str]:
    """Returns the headers in the table, which Excel wants distinct and equal to their cells."""
    cells, (listed,) = Area.parse(table.attrib["ref"]), named(table, "tableColumns")
    names = [_unescaped(column.attrib["name"]) for column in listed]
    inside = {at: names[at - cells.left] for at in headers if at in cells.columns}
    added = sorted(headers.keys() - placement.answered.keys())
    # Something else may stand right beside it, and a query's table has only the query's columns.
    if added[:1] != [cells.right + 1] or table.get("tableType", "worksheet") != "worksheet":
        return inside
    taken = {name.casefold() for name in names}
    ids = itertools.count(max(int(column.attrib["id"]) for column in listed) + 1)
    for at in added:
        stem = headers[at][: _LONGEST_TABLE_HEADER - 5]
        choices = itertools.chain([stem], (f"{stem}.{copy}" for copy in itertools.count(2)))
        inside[at] = name = next(each for each in choices if each.casefold() not in taken)
        taken.add(name.casefold())
        spelled = excel_text(name, cells.top, at, ()).replace("\n", "_x000a_")
        listed.append(like(listed, "tableColumn", id=str(next(ids)), name=spelled))
    listed.set("count", str(len(listed)))
    widen(table, cells.top, added[-1])
    return inside


def _update_book(book: Element, position: int, placement: Placement, right: int) -> None:
    for name in named(book, "definedName"):
        # LibreOffice takes a filter's range from here.
        own = name.get("name") == "_xlnm._FilterDatabase" and name.get("localSheetId")
        if own == str(position) and (found := _FILTERED.fullmatch(name.text or "")):
            cells = Area.parse(found[2])
            if cells.top == placement.rows.start and cells.right < right:
                first = f"${letters(cells.left)}${cells.top}"
                name.text = f"{found[1]}{first}:${letters(right)}${cells.bottom}"
    # Formulas may count the old answers. Excel works out anew what an older version has saved,
    # whereas with fullCalcOnLoad they would pass for never calculated when the file is sent again.
    for settings in named(book, "calcPr") if placement.answered else ():
        settings.set("calcId", "0")


def _set_kind(package: Package, book: str, *, macros: bool) -> None:
    """Excel opens no file whose ending and content disagree on macros."""
    if not macros:
        if package.related(book, "xlMacrosheet") or package.related(book, "xlIntlMacrosheet"):
            raise Unfit("it has sheets of macros, which need a name that ends in .xlsm")
        for project in package.related(book, "vbaProject").values():
            for signature in _SIGNATURES:
                package.drop(project, signature)
        package.drop(book, "vbaProject")
    types, kind = package.edit(CONTENT_TYPES), _WITH_MACROS if macros else _PLAIN
    for each in types:
        if each.get("ContentType", "").endswith(".main+xml"):
            each.set("ContentType", kind)
