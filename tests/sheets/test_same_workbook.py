"""A batch gives back the workbook that it was sent, with the answers beside their rows."""

import io
import re
from xml.etree.ElementTree import canonicalize

import openpyxl
import pytest
import xlsxwriter
from pydantic import SecretStr

from leasewright import App, InvalidInput
from tests.support.orders import outcomes
from tests.support.sound_workbooks import assert_sound, change_parts, parts_of
from tests.support.stores import drain
from tests.support.workbooks import as_strict, png

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
pytestmark = pytest.mark.filterwarnings("ignore:.* extension is not supported")

ADDED = ["job.id", "job.state", "job.detail", "job.receipt", "result.painted", "job.files"]
SHEET = "xl/worksheets/sheet1.xml"


def make(orders, rows, dress=None, name="orders.xlsx"):
    """The second sheet tells the user's workbook from a plain table."""
    with xlsxwriter.Workbook(orders.folder / name) as book:
        sheet, other = book.add_worksheet("Orders"), book.add_worksheet("Prices")
        other.write_row(0, 0, ["credits", 2])
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        if dress:
            dress(book, sheet)
    return orders.folder / name


def export(orders, name="done.xlsx"):
    assert_sound(path := orders.export(name))
    return openpyxl.load_workbook(path)


def columns(book, *names, header=1):
    top, *rows = book.worksheets[0].iter_rows(min_row=header, values_only=True)
    assert all(top.count(name) == 1 for name in names)
    return [tuple(row[top.index(name)] for name in names) for row in rows]


def is_own(book):
    return "Prices" in book.sheetnames


def dress_richly(book, sheet):
    bold, fill = book.add_format({"bold": True}), book.add_format({"bg_color": "yellow"})
    sheet.merge_range("A1:F1", "March & <April>", bold)
    sheet.write_row("A3", ["No", "prompt", "Link"], bold)
    sheet.write("B4", "fox", fill)
    sheet.write_formula("B6", '="o"&"wl"', None, "owl")
    sheet.write_url("C4", "https://example.com/?a=1&b=2", string="brief")
    sheet.write_comment("B4", "Ann's favourite")
    sheet.write_blank("D4", None, book.add_format({"num_format": "dd.mm.yyyy"}))
    sheet.set_column("B:B", 40)
    sheet.set_column("D:XFD", None, None, {"hidden": True})
    sheet.data_validation("B4:B7", {"validate": "list", "source": ["fox", "owl", "bad"]})
    sheet.conditional_format("A4:A7", {"type": "data_bar", "data_bar_2010": True})
    sheet.autofilter("A3:C7")
    sheet.freeze_panes(3, 0)
    sheet.set_header("&CMarch")
    sheet.insert_image("C6", "logo.png", {"image_data": io.BytesIO(png(0))})
    chart = book.add_chart({"type": "bar"})
    chart.add_series({"values": "=Orders!$A$4:$A$7"})
    book.get_worksheet_by_name("Prices").insert_chart("D2", chart)


RICH = [[], [], [], [1], [], [2], [3, "bad"]]


async def test_a_workbook_comes_back_whole_with_each_answer_in_its_row(orders):
    path = make(orders, RICH, dress_richly)
    orders.send(None, path.name, keep_extra=True)
    before = parts_of(path)
    path.unlink()
    await orders.run()

    book = export(orders)
    sheet, after = book["Orders"], parts_of(orders.folder / "done.xlsx")
    assert after.keys() == before.keys()
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {SHEET, "xl/workbook.xml"}
    assert [cell.value for cell in sheet[3]] == ["No", "prompt", "Link", *ADDED]
    assert columns(book, "No", "job.id", "job.state", "job.files", header=3) == [
        (1, 1, "succeeded", "4/picture.txt"),
        (None, None, None, None),
        (2, 2, "succeeded", "6/picture.txt"),
        (3, 3, "failed", None),
    ]
    assert (sheet["A1"].value, sheet["B6"].value) == ("March & <April>", '="o"&"wl"')
    assert (sheet["B4"].fill.fgColor.rgb, sheet["I3"].font.b) == ("FFFFFF00", True)
    assert sheet["C4"].hyperlink.target == "https://example.com/?a=1&b=2"
    assert round(sheet.column_dimensions["B"].width) == 41
    assert [sheet.column_dimensions[each].hidden for each in "DIJ"] == [False, False, True]
    assert sheet.auto_filter.ref == "A3:I7"
    assert b"Orders!$A$3:$I$7" in after["xl/workbook.xml"]
    rest = [canonicalize(each[SHEET]).partition("<mergeCells")[2] for each in (before, after)]
    assert rest[0] == rest[1] != ""
    assert outcomes(orders.send(None, "done.xlsx")) == [1, 2, 3]


def with_prefixes(parts):
    text = re.sub(rb"<(/?)(?=[a-zA-Z]+[ />])", rb"<\1x:", parts[SHEET])
    parts[SHEET] = text.replace(b'xmlns="', b'xmlns:x="')


def without_addresses(parts):
    parts[SHEET] = re.sub(rb' r="[A-Z]?\d+"', b"", parts[SHEET])


def as_utf16(parts):
    parts[SHEET] = parts[SHEET].decode().replace("UTF-8", "UTF-16").encode("utf-16")


@on_sqlite
async def test_the_workbooks_of_any_program_come_back_and_open(orders, libreoffice, sheetjs):
    rows, folder = [["No", "prompt"], [1, "fox"], [2, "bad"]], orders.folder
    changes = with_prefixes, without_addresses, as_utf16
    paths = [change_parts(make(orders, rows, name=f"{c.__name__}.xlsx"), c) for c in changes]
    paths.append(as_strict(make(orders, rows, name="strict.xlsx")))
    openpyxl.load_workbook(make(orders, rows)).save(folder / "openpyxl.xlsx")
    script = f"""const book = XLSX.utils.book_new();
        XLSX.utils.book_append_sheet(book, XLSX.utils.aoa_to_sheet({rows}), "Orders");
        XLSX.utils.book_append_sheet(book, XLSX.utils.aoa_to_sheet([[2]]), "Prices");
        XLSX.writeFile(book, path);"""
    paths += [folder / "openpyxl.xlsx", sheetjs.run(script, folder / "sheetjs.xlsx")]
    paths += libreoffice.convert(make(orders, RICH, dress_richly, "rich.xlsx"))
    paths.append(make(orders, RICH, dress_richly, "xlsxwriter.xlsx"))
    paths.append(make(orders, rows, as_table("A1:B3", rows[0]), "table.xlsx"))
    paths.append(make(orders, rows, with_macros(folder), "macros.xlsm"))
    for path in paths:
        orders.send(None, path, batch=path.stem, keep_extra=True)
    await orders.run()
    (folder / "out").mkdir()
    exports = [folder / "out" / f"{path.stem}.xlsx" for path in paths]
    for path in exports:
        orders.client.batches.export(path.stem, path)
        assert_sound(path)
        assert not any(row.new or row.replaced for row in orders.send(None, path, batch=path.stem))

    for path in libreoffice.convert(*exports):
        book, is_rich = openpyxl.load_workbook(path), path.stem in ("rich", "xlsxwriter")
        found = columns(book, "prompt", "job.state", "result.painted", header=1 + 2 * is_rich)
        assert (found[0], found[-1]) == (("fox", "succeeded", "fox"), ("bad", "failed", None))
        assert is_own(book), path
        assert (
            len(re.findall("xl/media/image|xl/charts/chart", str([*parts_of(path)]))) == 2 * is_rich
        )


def as_table(cells, headers, **options):
    described = {"columns": [{"header": header} for header in headers], **options}
    return lambda _, sheet: sheet.add_table(cells, described)


def with_macros(folder):
    (folder / "project.bin").write_bytes(b"the macros")
    return lambda book, _: book.add_vba_project(folder / "project.bin")


@on_sqlite
def test_macros_stay_only_under_a_name_that_allows_them(orders):
    make(orders, [["prompt"], ["fox"]], with_macros(orders.folder), "orders.xlsm")
    orders.send(None, "orders.xlsm")
    for name, kept in (("done.xlsm", True), ("done.xlsx", False)):
        assert is_own(export(orders, name))
        parts = parts_of(orders.folder / name)
        assert (parts.get("xl/vbaProject.bin") == b"the macros") is kept
        assert (b"macroEnabled.main" in parts["[Content_Types].xml"]) is kept
    orders.send("prompt\nowl")
    with pytest.raises(InvalidInput, match=r"the row of job 2 .* ends in \.xlsx"):
        orders.export("done.xlsm")


@on_sqlite
async def test_a_table_takes_the_answers_in_so_that_they_sort_with_its_rows(orders):
    rows = [["prompt", "Result"], ["fox", "mine"], ["bad", "mine"], [], [], ["A note"]]
    make(orders, rows, as_table("A1:B4", rows[0], total_row=True))
    orders.send(None, "orders.xlsx", keep="Result")
    (table,) = export(orders)["Orders"].tables.values()
    assert (table.ref, table.autoFilter.ref) == ("A1:H4", "A1:H3")
    assert table.column_names == ["prompt", "Result", *ADDED[:4], "result.2", "job.files"]

    orders.send(None, "done.xlsx")
    await orders.run()
    book = export(orders, "again.xlsx")
    assert book["Orders"].tables["Table1"].ref == "A1:I4"
    assert columns(book, "Result", "job.state", "result.painted") == [
        ("mine", "succeeded", "fox"),
        ("mine", "failed", None),
        *[(None, None, None)] * 3,
    ]
    assert book["Orders"]["A6"].value == "A note"


@on_sqlite
@pytest.mark.parametrize("own_table", [False, True])
def test_what_stands_beside_the_rows_is_kept_and_the_ids_are_still_read(orders, own_table):
    def dress(book, sheet):
        as_table("D1:E3", ["Kind", "Rate"])(book, sheet)
        if own_table:
            as_table("A1:A3", ["prompt"])(book, sheet)

    make(orders, [["prompt"], ["fox", "", "", "oil", 3], ["owl"]], dress)
    orders.send(None, "orders.xlsx")
    book = export(orders)
    assert columns(book, "Rate", "job.id") == [(3, 1), (None, 2)]
    book["Orders"]["A3"] = "cat"
    book.save(orders.folder / "done.xlsx")
    assert outcomes(orders.send(None, "done.xlsx")) == [1, "replaced"]


@on_sqlite
@pytest.mark.parametrize("deleted", [[], ["job.detail", "job.files"], [*ADDED[:4], "job.files"]])
async def test_a_corrected_export_has_its_old_answers_replaced(orders, deleted):
    make(orders, [["No", "prompt"], [1, "fox"], [2, "bad"]])
    orders.send(None, "orders.xlsx", key_column="No", keep_extra=True)
    await orders.run()
    sheet = (book := export(orders))["Orders"]
    old = [[cell.value for cell in row] for row in sheet]
    old[2][1] = "owl"
    sheet.delete_rows(1, 3)
    for row, checked in zip([old[0], old[2], old[1]], ["Checked", "no", "yes"], strict=True):
        sheet.append([c for c, name in zip(row, old[0], strict=True) if name not in deleted])
        sheet.cell(sheet.max_row, len(row) - len(deleted) + 1, checked)
    sheet.append([3, "cat"])
    book.save(orders.folder / "done.xlsx")
    assert outcomes(orders.send(None, "done.xlsx")) == ["replaced", 1, "new"]
    await orders.run()

    book = export(orders, "again.xlsx")
    assert is_own(book) and book["Orders"].max_column == 3 + len(ADDED)
    assert columns(book, "Checked", *ADDED) == [
        ("no", 2, "succeeded", None, "r-owl", "owl", "3/picture.txt"),
        ("yes", 1, "succeeded", None, "r-fox", "fox", "2/picture.txt"),
        (None, 3, "succeeded", None, "r-cat", "cat", "4/picture.txt"),
    ]


@on_sqlite
async def test_a_result_takes_the_column_that_was_empty_before_the_run(orders):
    make(orders, [["prompt"], ["fox"], ["fox"]])
    orders.send(None, "orders.xlsx")
    orders.send(None, orders.export("done.xlsx"))
    await orders.run()
    book = export(orders, "again.xlsx")
    assert [cell.value for cell in book["Orders"][1]] == ["prompt", *ADDED]
    assert columns(book, "job.files") == [("2/picture.txt",), ("3/picture.txt",)]


def hiding(*numbers):
    return lambda _, sheet: [sheet.set_row(n - 1, options={"hidden": True}) for n in numbers]


@on_sqlite
@pytest.mark.parametrize("key", [None, "No"])
def test_rows_that_are_filtered_in_turns_all_get_their_answers(orders, key):
    rows = [["No", "prompt", "By"], [1, "fox", "Ann"], [2, "owl", "Bo"], [3, "fox", "Cy"]]

    def turn(*hidden):
        make(orders, rows, hiding(*hidden))
        orders.send(None, "orders.xlsx", keep_extra=True, key_column=key, hidden_rows="skip")
        return is_own(book := export(orders)), columns(book, "No", "job.id")

    assert turn(2, 4) == (True, [(1, None), (2, 1), (3, None)])
    assert turn(2, 3) == (True, [(1, None), (2, 1), (3, 2)])
    rows[2][2] = "Di"
    assert turn(2, 3)[0] is bool(key)
    # Job 1 paints an owl, so it cannot stand beside this.
    rows[2][1] = "cat"
    assert turn(2, 3) == (False, [(2, 1), (3, 2)])


@on_sqlite
def test_a_workbook_that_lacks_a_row_or_its_correction_gives_a_plain_table(orders, caplog):
    def given():
        return is_own(book := export(orders)), columns(book, "prompt", "job.id")

    def send(*rows):
        orders.send(None, make(orders, [["No", "prompt"], *rows]), key_column="No")

    send([1, "fox"], [2, "owl"])
    orders.send(None, orders.export("done.csv"))
    assert given() == (True, [("fox", 1), ("owl", 2)]) and not caplog.text
    orders.send("No,prompt\n2,cat")
    assert given() == (False, [("fox", 1), ("cat", 2)])
    assert "does not have the row of job 2 as that was last sent" in caplog.text
    send([2, "cat"], [1, "fox"])
    assert given() == (True, [("cat", 2), ("fox", 1)])
    send([2, "cat"])
    assert given() == (False, [("cat", 2), ("fox", 1)])
    send([1, "fox"], [2, "cat"])
    orders.client.enqueue("paint", {"prompt": "ant"}, profile="a", batch="march")
    assert given() == (False, [("fox", 1), ("cat", 2), ("ant", 3)])


@on_sqlite
def test_rows_of_pictures_alone_and_under_a_tall_header_get_their_answers(orders):
    def dress(_, sheet):
        sheet.merge_range("A1:A2", "photo")
        sheet.merge_range("B1:B2", "Note")
        for row in (3, 4):
            sheet.insert_image(f"A{row}", "a.png", {"image_data": io.BytesIO(png(row))})

    make(orders, [], dress)
    orders.send(None, "orders.xlsx", file_columns="photo", keep="Note", args={"prompt": "fox"})
    assert columns(export(orders), "job.id", header=2) == [(1,), (2,)]
    assert outcomes(orders.send(None, "done.xlsx")) == [1, 2]


@on_sqlite
async def test_what_a_site_says_stays_text(orders):
    app = App()
    said = {"=A1": "=1+1", "b\n<c>": " 007 ", "d": "a\x07_x000A_\r&]]>", "e": 10**17, "f": 1.5}

    @app.task
    async def paint(prompt: str):
        return said if prompt == "fox" else {"d": "x" * 40_000}

    make(orders, [["prompt"], ["fox"]], as_table("A1:A2", ["prompt"]))
    orders.send(None, "orders.xlsx", app=app)
    await drain(app)
    cells = export(orders)["Orders"][2][5:10]
    assert [cell.data_type for cell in cells] == [*"ssssn"]
    spelled = "a_x0007__x005F_x000A__x000D_&]]>"
    assert [cell.value for cell in cells] == ["=1+1", " 007 ", spelled, str(10**17), 1.5]

    before = (orders.folder / "done.xlsx").read_bytes()
    orders.send(None, make(orders, [["prompt"], ["fox"], ["long"]]), app=app)
    await drain(app)
    with pytest.raises(InvalidInput, match=r"Row 3, column 8 \('result.d'\) has 40,000"):
        orders.export("done.xlsx")
    assert (orders.folder / "done.xlsx").read_bytes() == before


def secret_app():
    app = App()

    @app.task
    async def paint(prompt: str, password: SecretStr):
        return len(password.get_secret_value())

    return app


def has(path, text):
    return any(text.encode() in part for part in parts_of(path).values())


def with_calc_chain(parts):
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/calcChain"
    parts["xl/calcChain.xml"] = f'<calcChain xmlns="{main}"><c r="B3" i="1"/></calcChain>'
    for name, added in (
        ("[Content_Types].xml", '<Override PartName="/xl/calcChain.xml" ContentType="text/xml"/>'),
        (
            "xl/_rels/workbook.xml.rels",
            f'<Relationship Id="c" Type="{kind}" Target="calcChain.xml"/>',
        ),
    ):
        parts[name] = parts[name].replace(b"</", f"{added}</".encode())


@on_sqlite
@pytest.mark.parametrize("declared", ["at the send", "later"])
async def test_secrets_are_masked_in_the_workbook_and_never_stored_in_clear(orders, declared):
    def dress(book, sheet):
        sheet.write_formula("B3", '="hunter"&3', None, "hunter3")
        book.get_worksheet_by_name("Prices").write("A2", "Ann's is hunter2.")
        hiding(5)(book, sheet)

    rows = [["prompt", "password"], ["fox", "hunter2"], ["owl"], ["cat", "fox"], ["ant", "hunter4"]]
    app, path = secret_app(), change_parts(make(orders, rows, dress), with_calc_chain)
    known = app if declared == "at the send" else None
    orders.send(None, path, app=known, sheet="Orders", hidden_rows="skip")
    blobs = orders.client._connection.backend().blobs.location
    (blob,) = orders.folder.joinpath(blobs).glob("*/*")
    assert not re.search(b"hunter|sharedStrings", blob.read_bytes())
    await drain(app)

    book = export(orders)
    assert is_own(book) and not has(orders.folder / "done.xlsx", "hunter")
    assert columns(book, "prompt", "password", "result") == [
        ("fox", "***", 7),
        ("owl", "***", 7),
        ("cat", "***", 3),
        ("ant", "***", None),
    ]
    assert outcomes(orders.send(None, "done.xlsx", app=app)) == [1, 2, 3]
    assert is_own(export(orders, "again.xlsx"))


@on_sqlite
@pytest.mark.parametrize(
    "copy",
    [
        lambda _, sheet: sheet.write_url("B2", "mailto:p@ssword", string="p@ssword"),
        lambda _, sheet: sheet.write_comment("A2", "Try p@ssword."),
        lambda _, sheet: (sheet.autofilter("A1:B2"), sheet.filter_column_list("B", ["p@ssword"])),
        lambda book, _: book.worksheets()[1].write_formula("A2", "=Orders!B2", None, "p@ssword"),
        lambda book, _: book.add_worksheet("April").write_column("C3", ["Password", "p@ssed"]),
    ],
    ids=["link", "comment", "filter", "formula", "another month"],
)
def test_a_workbook_with_a_secret_that_cannot_be_masked_is_not_given_back(orders, copy):
    make(orders, [["prompt", "password"], ["fox", "p@ssword"]], copy)
    orders.send(None, "orders.xlsx", app=secret_app(), sheet="Orders")
    assert columns(export(orders), "password", "job.id") == [("***", 1)]
    assert not has(orders.folder / "done.xlsx", "p@ss")
