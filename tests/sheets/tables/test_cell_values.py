"""What one cell of a workbook gives, and what release 1.1 read there."""

from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from leasewright.errors import InvalidInput
from leasewright.sheets.tables import former_text, read_table
from tests.support.workbooks import as_strict, rewrite, shown, written

pytestmark = pytest.mark.quick

# The value, its format, the text that it gives, and the text of release 1.1 if that was another.
CASES = [
    (0.15, "0%", "0.15", None),
    (0.12345, "0.0%", "0.123", "0.12345"),
    (1234.5, '#,##0.00\\ "€"', "1234.5", None),
    (23.7881, "[$CHF-807] #,##0.00", "23.79", "23.7881"),
    (-2.675, "#,##0.00;[Red](#,##0.00)", "-2.68", "-2.675"),
    (19.999, 44, "20", "19.999"),
    (0, 44, "0", None),
    ("open", 44, "open", None),
    (0, '_("CHF"* #,##0_);_("CHF"* \\(#,##0\\);_("CHF"* "-"_);_(@_)', "0", None),
    (-0.001, "0.00", "0", "-0.001"),
    (99.5, "0", "100", "99.5"),
    (2.5, '0.0" kg"', "2.5", None),
    (12, '"R$"0', "12", None),
    (1234567, "#\\ ###\\ ##0", "1234567", None),
    (4006381333931, "0.00E+00", "4006381333931", None),
    (1.25, "# ?/?", "1.25", None),
    (52.520008, "General", "52.520008", None),
    (7, "000", "007", None),
    (12345, "000", "12345", None),
    (42, '"INV-"0000', "INV-0042", "42"),
    (42, '"No. "0', "No. 42", "42"),
    (612345678, '"0"0', "0612345678", "612345678"),
    (42, '"INV-"General', "INV-42", "42"),
    (5551234567, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(555) 123-4567", "5551234567"),
    (1234567, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "123-4567", "1234567"),
    (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78", "612345678"),
    (1, '"Yes";;"No"', "Yes", "1"),
    (0, '"Yes";;"No"', "No", "0"),
    (0, "0;\\-0;;@", "0", None),
    ("ann", '@"@example.com"', "ann@example.com", "ann"),
    ("soon", "m/d/yy;@", "soon", None),
    ("007", "@", "007", None),
    (True, "General", "TRUE", None),
    (date(2026, 3, 31), "mmm\\-yy", "2026-03-31", None),
    (date(2026, 3, 31), '[$-411]ggge"年"m"月"d"日"', "2026-03-31", None),
    (datetime(2026, 3, 31, 14, 30), "dd.mm.yyyy hh:mm", "2026-03-31T14:30:00", None),
    (time(14, 30), "h:mm AM/PM", "14:30:00", None),
    (timedelta(hours=26), "[h]:mm", "PT93600S", None),
    ("a_x0041_b\nc", "General", "a_x0041_b\nc", None),
]
TEXTS = [text for _, _, text, _ in CASES]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "orders.xlsx"


def write_cases(path, **options):
    with written(path, [["value"]], **options) as sheet:
        for number, (value, code, _, _) in enumerate(CASES, 1):
            sheet.write(number, 0, value, sheet.style(num_format=code))
    return path


def column(path):
    return [row.cells["value"] for row in read_table(path)]


def test_a_format_applies_where_it_changes_the_meaning(path):
    cells = column(write_cases(path))
    assert cells == TEXTS
    assert [*map(former_text, cells)] == [former or text for _, _, text, former in CASES]


def test_the_parts_of_a_date_format_are_never_put_before_a_text(path):
    with written(path, [["value"]]) as sheet:
        sheet.write("A2", "soon", sheet.style(num_format="yy/mm/dd@"))
    assert column(path) == ["soon"]


def test_dates_from_1904_and_texts_in_place_give_the_same(path):
    assert column(write_cases(path, date_1904=True, constant_memory=True)) == TEXTS


def test_strict_open_xml_gives_the_same(path):
    assert column(as_strict(write_cases(path))) == TEXTS


def test_a_prefix_on_every_element_changes_nothing(path):
    main = b'="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    tags = rb"<(/?)(worksheet|sheetData|row|c|v|sst|si|t)\b"
    rewrite(write_cases(path), {b"xmlns" + main: b"xmlns:x" + main, tags: rb"<\1x:\2"})
    assert column(path) == TEXTS


def test_libreoffice_saves_the_same_values_and_calculates_the_formulas(path, libreoffice):
    book = openpyxl.Workbook()
    for row in [["value"], ["=1-1"], ['=""&""'], ['=HYPERLINK("http://shop.test","Shop")']]:
        book.active.append(row)
    book.save(path.with_stem("formulas"))
    cases, formulas = libreoffice.convert(write_cases(path), path.with_stem("formulas"))
    assert column(cases) == TEXTS
    assert column(formulas) == ["0", "Shop"]


@pytest.mark.parametrize("options", ["{}", "{bookSST: true, cellDates: true}"])
def test_what_sheetjs_writes(path, sheetjs, options):
    script = f"""
        const book = XLSX.utils.book_new();
        const rows = [["value", "sum"], ["a\\r\\nb\\u001b", {{f: "1+1"}}],
            [{{t: "n", v: 7, z: "000"}}], [true]];
        XLSX.utils.book_append_sheet(book, XLSX.utils.aoa_to_sheet(rows), "Orders");
        XLSX.writeFile(book, path, {options});"""
    rows = list(read_table(sheetjs.run(script, path), unread=lambda *_: [1]))
    assert [row.cells["value"] for row in rows] == ["a\nb\x1b", "007", "TRUE"]
    assert former_text(rows[0].cells["value"]) == "a_x000d_\nb_x001b_"
    assert "no saved value" in rows[0].whole[1].problem


def test_every_escape_is_read_once(path):
    with written(path, [["value"], ["TEXT"]]):
        pass
    escapes = b"_x00e9__xD83E__xDD8A_ _xd83e_ _x005f_x0041_"
    assert column(rewrite(path, {b"TEXT": escapes})) == ["é🦊 \ufffd _x0041_"]


def test_built_in_east_asian_and_thai_formats_are_dates_and_times(path):
    days = [*range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 81, "aaaa", "bbbb"]
    clocks = [32, 33, 34, 35, 55, 56, 75, 76]
    with written(path, [["value"]]) as sheet:
        for number, code in enumerate(days + clocks, 1):
            value = 46349 if number <= len(days) else 0.5
            sheet.write(number, 0, value, sheet.style(num_format=code))
    cells = column(path)
    assert cells == ["2026-11-23"] * len(days) + ["12:00:00"] * len(clocks)
    assert [*map(former_text, cells)] == ["46349"] * len(days) + ["0.5"] * len(clocks)


@pytest.mark.parametrize(
    ("stored", "code", "text"),
    [
        ("2026-03-31", 14, "2026-03-31"),
        ("2026-03-31T00:00:00.000Z", 14, "2026-03-31"),
        ("2026-03-31T14:29:59.99999979045242400", 22, "2026-03-31T14:30:00"),
        ("14:29:59.9999999999968050", 20, "14:30:00"),
        ("PT26H0M0.0000000001S", 46, "PT93600S"),
    ],
)
def test_dates_that_are_stored_as_iso_text(path, stored, code, text):
    with written(path, [["value"]]) as sheet:
        sheet.write("A2", 5, sheet.style(num_format=code))
    assert column(rewrite(path, {b"><v>5</v>": f' t="d"><v>{stored}</v>'.encode()})) == [text]


def test_links_runs_readings_boxes_and_notes_give_what_the_cell_shows(path):
    with written(path, [["value"]]) as sheet:
        sheet.write_url("A2", "http://shop.test/17", string="Order 17")
        sheet.write_rich_string("A3", "a ", sheet.style(bold=True), "red", " fox")
        sheet.write("A4", "東京")
        sheet.insert_checkbox("A5", False)
        sheet.write_string("A6", "=1+1", sheet.style(quote_prefix=True))
        sheet.write_comment("A6", "Ask Ann")
        sheet.write_formula("A7", "=2*3", None, 6)
    reading = '東京</t><rPh sb="0" eb="2"><t>トウキョウ</t></rPh>'
    rewrite(path, {"東京</t>".encode(): reading.encode()})
    assert column(path) == ["Order 17", "a red fox", "東京", "FALSE", "=1+1", "6"]


def by_hand(sheet):
    sheet.book.set_calc_mode("manual")
    sheet.write_formula("B2", "=2*3", None, 5)


UNCLEAR = {
    "never calculated": lambda sheet: sheet.write("B2", "=2*3"),
    "never calculated, and": lambda sheet: sheet.write_array_formula("A2:B2", "{=C2:D2}"),
    "only on request": by_hand,
    "thousands": lambda sheet: sheet.write("B2", 12345, sheet.style(num_format='#,##0,"k"')),
    "hides the value": lambda sheet: sheet.write("B2", 5, sheet.style(num_format=";;;")),
    "format hides": lambda sheet: sheet.write("B2", "red", sheet.style(num_format=";;;")),
    "'20260331' is no date": lambda sheet: sheet.write("B2", 20260331, sheet.style(num_format=14)),
    "struck through": lambda sheet: sheet.write("B2", 5, sheet.style(font_strikeout=True)),
    "is struck": lambda sheet: sheet.write_rich_string(
        "B2", "red ", sheet.style(font_strikeout=True), "blue"
    ),
}


@pytest.mark.parametrize("cause", UNCLEAR)
def test_a_cell_that_could_mean_two_things_is_refused_unless_it_is_only_kept(path, cause):
    with written(path, [["note", "value", "prompt"], ["", "", "a fox"]]) as sheet:
        UNCLEAR[cause](sheet)
    refusal = rf"row 2, column 2 \('value'\): .*{cause}"
    with pytest.raises(InvalidInput, match=refusal):
        shown(path, unread=lambda *_: [0])
    assert shown(path, unread=lambda *_: [0, 1]) == {2: ["a fox"]}
    with pytest.raises(InvalidInput, match=refusal):
        shown(path, unread=lambda *_: [0, 1], named=["Value"])


def test_one_error_names_every_row_with_such_a_cell(orders, path):
    with written(path, [["prompt", "size"], ["fox", "=1+1"], ["owl", 2], ["bee", "=1+2"]]):
        pass
    with pytest.raises(InvalidInput, match="2 rows cannot be sent") as refusal:
        orders.send(None, path.name)
    assert [source[-5:] for source in refusal.value.rows] == ["row 2", "row 4"]
    assert orders.client.jobs.list() == []


def test_a_zero_that_was_calculated_is_a_zero(path):
    with written(path, [["value"], ["=1-1"], ["=1-1"], [0]]):
        pass
    shared = {
        b'("A2"><f)>': rb'\1 t="shared" ref="A2:A3" si="0">',
        b'("A3"><f)>1-1</f>': rb'\1 t="shared" si="0"/>',
    }
    with pytest.raises(InvalidInput, match=r"row 3.*never calculated"):
        column(rewrite(path, shared | {b'(A3" si="0">1-1</f><v>)0': rb"\g<1>1"}))
    assert column(rewrite(path, {b' fullCalcOnLoad="1"': b""})) == ["1", "0", "0"]


def test_an_array_formula_without_values_is_refused_in_all_its_cells(path):
    book = openpyxl.Workbook()
    book.active.append(["note", "value"])
    book.active["A2"] = openpyxl.worksheet.formula.ArrayFormula("A2:B2", "=C2:D2")
    book.save(path)
    with pytest.raises(InvalidInput, match=r"column 2 .*no saved value"):
        shown(path, unread=lambda *_: [0])
