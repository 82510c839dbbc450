"""Which rows and columns a sheet gives."""

import tracemalloc

import openpyxl
import pytest

from leasewright.errors import InvalidInput
from leasewright.sheets.tables import former_text, read_table
from tests.support.orders import outcomes
from tests.support.workbooks import as_strict, inside, over, png, rewrite, shown, written

pytestmark = pytest.mark.quick

KNOWN = ["prompt", "size", "profile", "job.id"]
ROWS = [["prompt", "size"], ["a fox", 1], ["an owl", 2], ["a bee", 3]]
ALL = {2: ["a fox", "1"], 3: ["an owl", "2"], 4: ["a bee", "3"]}
SEEN = {2: ALL[2], 4: ALL[4]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "orders.xlsx"


def filtered(sheet):
    sheet.autofilter("A1:B4")
    sheet.filter_column_list(1, [1, 3])
    sheet.set_row(2, options={"hidden": True})


def folded(sheet):
    sheet.set_row(2, options={"level": 1, "hidden": True})
    sheet.set_row(3, options={"collapsed": True})


def hidden_by_default(sheet):
    sheet.set_default_row(hide_unused_rows=True)
    sheet.set_row(2, 0)


def assert_row_3_is_hidden(path):
    with pytest.raises(InvalidInput, match=r"row 3 is hidden.*--hidden-rows skip.*rows send"):
        shown(path)
    assert shown(path, hidden_rows="skip") == SEEN
    assert shown(path, hidden_rows="send") == ALL


@pytest.mark.parametrize(
    "hide", [filtered, folded, hidden_by_default, lambda sheet: sheet.set_row(2, 0.1)]
)
def test_hidden_rows_are_refused_until_told(path, hide):
    with written(path, ROWS) as sheet:
        hide(sheet)
    assert_row_3_is_hidden(path)
    assert_row_3_is_hidden(as_strict(path))


def test_rows_that_take_a_default_height_of_nothing_are_hidden(path):
    with written(path, ROWS) as sheet:
        for row in (0, 1, 3):
            sheet.set_row(row, 20)
    default = {b'defaultRowHeight="15"': b'defaultRowHeight="0" zeroHeight="1"'}
    assert_row_3_is_hidden(rewrite(path, default))


def test_hidden_titles_and_empty_rows_need_no_option(path):
    with written(path, [["Spring orders"], [], *ROWS]) as sheet:
        for row in (0, 1, 9):
            sheet.set_row(row, options={"hidden": True})
    assert [*shown(path).values()] == [*ALL.values()]
    with pytest.raises(InvalidInput, match="skip or send, not 'yes'"):
        shown(path, hidden_rows="yes")


def test_the_refusal_counts_the_hidden_rows(path):
    with written(path, [["prompt"], *[["a fox"]] * 9]) as sheet:
        for row in range(2, 9):
            sheet.set_row(row, options={"hidden": True})
    with pytest.raises(InvalidInput, match="rows 3, 4, 5, 6, 7 and 2 more are hidden"):
        shown(path)


def test_a_filtered_sheet_makes_jobs_of_what_it_shows(orders, path):
    with written(path, ROWS) as sheet:
        filtered(sheet)
    with pytest.raises(InvalidInput, match="--hidden-rows"):
        orders.send(None, path.name)
    assert orders.client.jobs.list() == []
    orders.send(None, path.name, hidden_rows="skip")
    jobs = orders.client.jobs.list()
    assert {job.row: job.args["prompt"] for job in jobs} == {2: "a fox", 4: "a bee"}


def test_profiles_from_hidden_rows_need_the_option_too(client, path):
    with written(path, [["name"], ["one"], ["two"]]) as sheet:
        sheet.set_row(2, options={"hidden": True})
    with pytest.raises(InvalidInput, match="--hidden-rows"):
        client.profiles.add_from_file(path)
    assert [each.name for each in client.profiles.add_from_file(path, hidden_rows="skip")] == [
        "one"
    ]


def test_a_hidden_column_is_refused_until_it_is_named_or_kept(path):
    with written(path, [[*ROWS[0], "unused"], *ROWS[1:]]) as sheet:
        sheet.set_column("B:C", None, None, {"hidden": True})
    with pytest.raises(InvalidInput, match=r"it is hidden.*--map 'size=size'.*--keep 'size'"):
        shown(path, unread=lambda *_: [])
    assert shown(path, named=["Size"])[2] == ["a fox", "1", ""]
    assert shown(path, unread=lambda *_: [1])[2] == ["a fox", ""]


def test_a_batch_keeps_reading_a_column_that_was_hidden_since(orders, path):
    with written(path, ROWS) as sheet:
        sheet.set_column("B:B", None, None, {"hidden": True})
    with pytest.raises(InvalidInput, match="it is hidden"):
        orders.send(None, path.name)
    assert outcomes(orders.send(None, path.name, map={"size": "size"})) == ["new"] * 3
    assert outcomes(orders.send(None, path.name)) == [1, 2, 3]
    assert orders.client.jobs.get(3).args["size"] == "3"


def write_merged(path):
    with written(path, [[], ["profile", "prompt", "", "size"]]) as sheet:
        sheet.merge_range("A1:D1", "Spring orders")
        sheet.merge_range("B2:C2", "prompt")
        sheet.merge_range("A3:A6", "shop")
        sheet.merge_range("B3:C3", "a fox")
        sheet.write("B4", "an owl")
        sheet.merge_range("B5:C6", "a tall bee")
        sheet.merge_range("D4:D6", 7, sheet.style(num_format="000"))
        sheet.write("B7", "an ant")
    return path


MERGED = {
    3: ["shop", "a fox", ""],
    4: ["shop", "an owl", "007"],
    5: ["shop", "a tall bee", "007"],
    7: ["", "an ant", ""],
}


def test_a_cell_merged_down_reaches_each_row_and_a_tall_row_is_one(path):
    rows = shown(write_merged(path), known=KNOWN)
    assert rows == MERGED
    assert [*map(former_text, rows[5])] == ["", "a tall bee", ""]
    assert [*map(former_text, rows[3])] == rows[3]


def test_a_merge_shows_its_value_though_its_first_row_is_hidden_and_never_what_it_covers(path):
    with written(path, ROWS) as sheet:
        sheet.merge_range("B2:B4", 9)
        sheet.write("B3", "covered")
        sheet.set_row(1, options={"hidden": True})
    rows = shown(path, hidden_rows="skip")
    assert rows == {3: ["an owl", "9"], 4: ["a bee", "9"]}
    assert former_text(rows[3][1]) == "covered"


def test_merged_rows_run_on_the_profile_that_they_show(orders, path):
    orders.client.profiles.add("shop")
    orders.send(None, write_merged(path).name)
    routes = {job.row: job.profile for job in orders.client.jobs.list()}
    assert routes == {**dict.fromkeys([3, 4, 5], "shop"), 7: "a"}


@pytest.mark.parametrize("kept", [[], [0], [1]])
def test_a_cell_merged_across_columns_is_refused(path, kept):
    with written(path, ROWS) as sheet:
        sheet.merge_range("A5:B5", "April")
    with pytest.raises(InvalidInput, match=r"row 5, .*merged across columns"):
        shown(path, unread=lambda *_: kept)


@pytest.mark.parametrize("known", [[], ["prompt"], ["width", "height"]])
def test_a_header_of_two_rows_is_no_job(path, known):
    with written(path, [[], ["", "width", "height"], ["a fox", 3, 4]]) as sheet:
        sheet.merge_range("A1:A2", "prompt")
        sheet.merge_range("B1:C1", "Size")
    table = read_table(path, known=known)
    assert (table.header_row, table.headers) == (2, ("prompt", "width", "height"))
    assert shown(path, known=known) == {3: ["a fox", "3", "4"]}


def test_a_header_that_is_merged_into_a_row_is_refused(path):
    with written(path, ROWS) as sheet:
        sheet.merge_range("B1:B2", "size")
    with pytest.raises(InvalidInput, match="row 1 is merged with row 2"):
        shown(path, known=KNOWN)


def add_table(sheet, top=0, left=0, rows=ROWS, **options):
    columns = [{"header": name} for name in rows[0]]
    bottom = top + len(rows) - 1 + options.get("total_row", 0)
    options |= {"columns": columns, "data": rows[1:]}
    sheet.add_table(top, left, bottom, left + len(columns) - 1, options)


def write_table_with_notes(path):
    with written(path) as sheet:
        add_table(sheet, left=1, total_row=True)
        sheet.write_row("B5", ["Summe", 6])
        sheet.write_row("B7", ["Checked by", "Ann"])
        sheet.write_column("D3", ["call first"])
        sheet.write_column("F1", ["Legend", "1 is small"])
        sheet.write_column("H1", ["size", 1, 2, 3, 4, 5, 6])
    return path


@pytest.mark.parametrize("known", [[], KNOWN])
def test_notes_and_totals_around_a_defined_table_are_no_rows(path, known):
    assert shown(write_table_with_notes(path), known=known) == ALL
    assert shown(as_strict(path), known=known) == ALL


def test_columns_that_adjoin_a_table_are_read_and_so_are_answers_further_right(path):
    with written(path) as sheet:
        add_table(sheet)
        sheet.write_column("C1", ["profile", "shop"])
        sheet.write("E2", "a note")
        sheet.write_row("F1", ["job.id", "result"])
        sheet.write_row("F2", [17, "done"])
    first = next(iter(read_table(path, known=KNOWN, unread=lambda *_: [5, 6])))
    assert first.whole == ["a fox", "1", "shop", "", "", "17", "done"]
    with pytest.raises(InvalidInput, match=r"'job.id'.*stands apart from the table"):
        shown(path, known=KNOWN)


@pytest.mark.parametrize(
    ("rows", "under", "is_note"),
    [
        (ROWS, ["Prices include tax"], True),
        (ROWS, ["an ant", 4], False),
        ([*ROWS[:3], ["a bee", ""]], ["an ant"], False),
    ],
)
def test_a_row_right_under_a_table_is_never_dropped_unsaid(path, rows, under, is_note):
    with written(path) as sheet:
        add_table(sheet, rows=rows)
        sheet.write_row("A5", under)
    if is_note:
        assert shown(path) == ALL
    else:
        with pytest.raises(InvalidInput, match="row 5 is right under the table 'Table1'"):
            shown(path)


def test_one_of_several_tables_is_never_a_guess(path):
    with written(path) as sheet:
        add_table(sheet, name="March")
        add_table(sheet, top=70, rows=[["prompt", "size"], ["an ant", 4]], name="April")
    with pytest.raises(InvalidInput, match=r"tables 'March', 'April'. Choose one with --sheet"):
        shown(path, known=KNOWN)
    assert shown(path, sheet="march") == ALL
    table = read_table(path, sheet="april")
    assert (table.title, table.chosen) == ("Orders", "April")
    assert shown(path, prefer_sheet=table.chosen) == {72: ["an ant", "4"]}


@pytest.mark.parametrize("rows_are_a_table", [True, False])
def test_a_table_of_choices_beside_the_rows_is_left_alone(path, rows_are_a_table):
    with written(path, ROWS) as sheet:
        if rows_are_a_table:
            add_table(sheet)
        add_table(sheet, left=3, rows=[["Colours"], *[["red"]] * 6])
    assert shown(path, known=KNOWN) == ALL


def test_a_table_under_rows_that_have_their_own_header_is_refused(path):
    with written(path, ROWS) as sheet:
        add_table(sheet, top=6, rows=[["Colours"], ["red"]])
    with pytest.raises(InvalidInput, match="whether the header is row 1, or that of the table"):
        shown(path, known=KNOWN)


def test_a_row_that_adds_up_the_others_is_no_job(path):
    with written(path, ROWS) as sheet:
        sheet.write("A5", "Summe")
        sheet.write_formula("B5", "=SUM(B2:B4)", None, 6)
    with pytest.raises(InvalidInput, match="row 5 is a total"):
        shown(path)


def test_libreoffice_keeps_hidden_rows_merges_and_tables(path, libreoffice):
    with written(path, ROWS) as sheet:
        filtered(sheet)
    others = write_merged(path.with_stem("merged")), write_table_with_notes(path.with_stem("table"))
    hidden, merged, table = libreoffice.convert(path, *others)
    assert_row_3_is_hidden(hidden)
    assert shown(merged, known=KNOWN) == MERGED
    assert shown(table, known=KNOWN) == ALL


def write_two_row_header(path):
    with written(path, [[], ["", "size", "photo"], ["a fox", 1], ["an owl", 1]]) as sheet:
        sheet.merge_range("A1:A2", "prompt")
        sheet.merge_range("B1:C1", "Details")
        over(sheet, "C3", png(1))
        inside(sheet, "C4", png(2))
    return path


@pytest.mark.parametrize("write", [write_merged, write_table_with_notes, write_two_row_header])
def test_an_export_has_the_same_rows_as_the_sheet(orders, path, write):
    orders.client.profiles.add("shop")
    files = ["photo"] if write is write_two_row_header else []
    sent = orders.send(None, as_strict(write(path)).name, file_columns=files)
    again = orders.send(None, orders.export("done.xlsx").name)
    assert outcomes(again) == [row.id for row in sent]
    numbers = [[row.source.split()[-1] for row in each] for each in (sent, again)]
    assert numbers[0] == numbers[1]


def test_sheetjs_hides_and_merges(path, sheetjs):
    script = """
        const sheet = XLSX.utils.aoa_to_sheet([["prompt", "size"], ["x", 1], ["y"], ["z", 2]]);
        sheet["!rows"] = [{}, {}, {}, {hidden: true}];
        sheet["!merges"] = [XLSX.utils.decode_range("B2:B3")];
        XLSX.writeFile({SheetNames: ["Orders"], Sheets: {Orders: sheet}}, path);"""
    assert shown(sheetjs.run(script, path), hidden_rows="skip") == {2: ["x", "1"], 3: ["y", "1"]}


def test_a_preferred_sheet_is_read_if_it_shows(path):
    book = openpyxl.Workbook()
    for title in ("March", "April"):
        book.create_sheet(title).append(["prompt"])
    book.save(path)
    assert read_table(path, prefer_sheet="April").title == "April"
    assert read_table(path, prefer_sheet="April", sheet="March").title == "March"
    with pytest.raises(InvalidInput, match="Choose one with --sheet"):
        read_table(path, prefer_sheet="May")
    book["April"].sheet_state = "hidden"
    book.save(path)
    assert read_table(path, prefer_sheet="April").title == "March"


def test_a_workbook_that_is_saved_while_it_is_read_is_refused(path):
    with written(path, ROWS):
        pass
    table = read_table(path)
    with written(path, ROWS) as sheet:
        filtered(sheet)
    with pytest.raises(InvalidInput, match="was saved while it was read"):
        list(table)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"<worksheet ", b'<!DOCTYPE w [<!ENTITY a "b">]><worksheet ', "is damaged"),
        (b"</worksheet>", b"", "is damaged"),
        (b'<row r="3"', b'<row r="2"', "is damaged"),
        (b"<sheetData>", b"<a>" * 50_000 + b"</a>" * 50_000 + b"<sheetData>", "is damaged"),
        (b'<c r="A3"', b"<a/>" * 250_000 + b'<c r="A3"', "row 3 is larger than 16 MiB"),
    ],
    ids=["entities", "cut off", "repeated row", "deep", "large row"],
)
def test_xml_that_no_program_writes_is_refused(path, old, new, message):
    with written(path, ROWS):
        pass
    with pytest.raises(InvalidInput, match=message):
        shown(rewrite(path, {old: new}))


def test_memory_does_not_grow_with_the_rows(path):
    def peak(count):
        with written(path, [["prompt"], *[["a fox"]] * count]):
            pass
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_table(path)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(9_000) < 1.2 * peak(3_000)
