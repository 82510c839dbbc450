import csv
import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leasewright.errors import InvalidInput
from leasewright.sheets.tables import read_table, write_csv
from leasewright.sheets.tables.header import column_key

pytestmark = pytest.mark.quick

KNOWN = ("profile", "account", "key")
CHOICES = {"profile": ["shop"], "account": ["team"]}
HEADER = ["profile", "prompt", "code"]
BODY = [
    ["shop", 'a fox, red; "sly"\nat dawn', "007"],
    ["店", "ثعلب, лиса 🦊", "1.50"],
    ["shop", "", "1e3"],
]
EXPECTED = [dict(zip(HEADER, row, strict=True)) for row in BODY]


def as_text(rows=(HEADER, *BODY), separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def cells(table):
    return [row.cells for row in table]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "jobs.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def save(formats=(), **sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
            for address in formats:
                sheet[address].number_format = formats[address]
        book.save(tmp_path / "jobs.xlsx")
        return tmp_path / "jobs.xlsx"

    return save


def rewrite_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet2.xml"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data.replace(old, new))


@pytest.mark.parametrize("known", [KNOWN, ()])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "top",
    [
        "",
        "\ufeff",
        "\n\n",
        "sep={0}\n",
        "\ufeffsep={0}\nSpring batch\n",
        "Spring batch\n",
        "Spring batch{0}{0}\n{0}{0}\n",
        "Jobs\n\n",
        "春の注文\n",
        "Orders, March\n",
        "Orders; March, 2026\n",
        '"Spring" batch\nExported: 2026-03-01\n\n',
    ],
)
def test_what_stands_above_the_header_changes_nothing(read, top, separator, known):
    text = top.format(separator) + as_text(separator=separator)
    assert cells(read(text, known=known)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        as_text().replace("\n", "\r\n"),
        as_text().replace("\n", "\r"),
        as_text().rstrip("\n"),
        as_text([HEADER, [], BODY[0], ["", " ", ""], *BODY[1:], [], []]),
        as_text([[*row, "", ""] for row in (HEADER, *BODY)]),
        as_text([["", *row] for row in (HEADER, *BODY)]),
        as_text([HEADER, *([*row, ""] for row in BODY)]),
        "Jobs\n" + as_text(),
        "Spring orders, all shops, March\n" + as_text(),
        "Account,Acme\n\n" + as_text(),
    ],
)
def test_untidy_files_give_the_rows_of_a_clean_one(read, text):
    assert cells(read(text, known=KNOWN)) == EXPECTED


@pytest.mark.parametrize("known", [KNOWN, ("prompt", "key"), ()])
@pytest.mark.parametrize("top", ["", "My prompts for March\n", "Spring batch\n\n"])
@pytest.mark.parametrize(
    "values", [["fox, red", "cat, black"], ["a; b; c", "fox", "d,e"], ["fox", "cat", "key"]]
)
def test_one_column_keeps_its_separators_and_every_row(read, top, values, known):
    table = read(top + "\n".join(["prompt", *values, '"two\nlines, ""quoted"""']), known=known)
    assert [row.cells["prompt"] for row in table] == [*values, 'two\nlines, "quoted"']


def test_a_value_that_is_also_a_known_name_is_not_the_header(read):
    table = read("prompt,size\nfox,big\nkey,small\n", known=KNOWN)
    assert [row.cells["prompt"] for row in table] == ["fox", "key"]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("top", ["", "Spring batch\n\n"])
@pytest.mark.parametrize(
    "rows",
    [
        [["Scene text", "Angle"], ["a fox", "profile"], ["an owl", "front"]],
        [["Scene text", "Angle"], ["a fox", "front"], ["an owl", "profile"], ["a cat", ""]],
        [["Scene text", "Angle"], ["a fox", "front"], [], ["an owl", "profile"], ["a cat", "top"]],
        [["Scene text", "Angle"], ["fox", "profile"]],
        [["Full name", "Page"], ["Ada Lee", "Home"], ["Bo Ray", "Profile"], ["Cy", "Account"]],
        [["prompt", "angle"], ["a fox", "profile"], ["an owl", "front"]],
        [["id", "from", "to"], ["1", "profile", "account"], ["2", "home", "cart"]],
        [["場面", "角度"], ["狐", "profile"], ["猫", "front"]],
        [["Order no", "Style"], ["7", "portrait, profile, sepia"], ["8", "wide"]],
    ],
)
def test_data_that_holds_the_word_profile_is_not_the_header(read, rows, top, separator):
    table = read(top + as_text(rows, separator), known=KNOWN, choices=CHOICES)
    assert [list(table.headers), *([*row.values()] for row in cells(table))] == [
        *filter(None, rows)
    ]


def test_the_values_under_it_tell_a_profile_column_from_data(read):
    text = "Sent by,Ann Lee\nprofile,prompt\n{},fox\n"
    assert cells(read(text.format("Shop"), choices=CHOICES)) == [
        {"profile": "Shop", "prompt": "fox"}
    ]
    with pytest.raises(InvalidInput, match=r"cannot tell whether row 1 .* is the header"):
        read(text.format("shpo"), choices=CHOICES)


@pytest.mark.parametrize("top", ["Spring batch", "Jobs", "Spring orders, all shops, March"])
@pytest.mark.parametrize("profile", ["shpo", ""])
def test_a_column_of_unknown_profiles_does_not_make_a_title_the_header(read, top, profile):
    table = read(f"{top}\n" + as_text([HEADER, [profile, "fox", "7"]]), choices=CHOICES)
    assert list(table.headers) == HEADER


def test_headers_match_without_case_or_stray_spaces(read):
    table = read(' Profile\u00a0, PROMPT \nshop, "a, b"\nlab\n')
    assert table.headers == ("Profile", "PROMPT")
    assert (table.find("prompt "), table.find("size")) == ("PROMPT", None)
    assert column_key(" Größe") == column_key("GRÖSSE")
    assert cells(table) == [{"Profile": "shop", "PROMPT": "a, b"}, {"Profile": "lab", "PROMPT": ""}]


def test_rows_are_numbered_as_in_a_spreadsheet_and_in_an_editor(read):
    table = read("Spring batch\n\n" + as_text())
    rows = list(table)
    assert [(row.number, row.line) for row in rows] == [(4, 4), (5, 6), (6, 7)]
    assert table.place(rows[0]).endswith("jobs.csv, row 4")
    assert table.place(rows[1], "CODE").endswith("row 5 (line 6), column 3 ('code')")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (",,\n\n", "is empty"),
        ("a,b, A\n1,2,3\n", r"row 1, column 3 \('A'\): column 1 has the same header"),
        ("a,b\n1,2\n1,2,3\n", "row 3, column 3: there is a value"),
        ("a,b\nx,y,z\nx,y,z\n", "row 2, column 3: there is a value"),
        ("a,,c\n1,2,3\n", "row 2, column 2: there is a value"),
        ('a,b\n1,2\n"x,y","open\n3,4\n', r"row 3, column 2 \('b'\): a quoted value is not closed"),
        ('a,b\n"x" y,2\n', r"row 2, column 1 \('a'\): a quoted value"),
        ("a,b;c\n1,2;3\n", "both ',' and ';' could separate"),
        ("Jobs\nprompt,size\nfox,big\n", "cannot tell whether row 1 .* is the header"),
        ("prompt\nkey\nfox\n", "cannot tell whether row 1 .* is the header"),
        ("```csv\na,b\n1,2\n```\n", "Markdown code block"),
        ("a,b,c\nx,y,1\nx,y,2\nTotal,,3\n\n", "row 4 looks like a total"),
        ("fox,1\ncat,2\n", "row 1 should be the header"),
        ("\x1b[2J,\x1b[2J\n", r"'\\x1b\[2J'"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place_and_cause(read, text, message):
    with pytest.raises(InvalidInput, match=message):
        list(read(text, known=KNOWN))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_is_named_as_the_cause(read, encoding):
    data = "prompt\ncafé\n".encode(encoding)
    with pytest.raises(InvalidInput, match=r"UTF-8 encoding.*--encoding"):
        list(read(data))
    assert cells(read(data, encoding=encoding)) == [{"prompt": "café"}]


def test_unusable_paths_and_options_are_refused(read, tmp_path):
    for name in ("old.xls", "fake.xlsx"):
        (tmp_path / name).write_text("a,b\n")
    for name, message in [
        ("gone.csv", "no such file"),
        (".", "not a regular file"),
        ("old.xls", r"save it as \.xlsx"),
        ("fake.xlsx", "not an Excel workbook"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            read_table(tmp_path / name)
    with pytest.raises(InvalidInput, match="not a text encoding"):
        read("a\n", encoding="hex")
    with pytest.raises(InvalidInput, match="has no sheet"):
        read("a\n", sheet="Jobs")


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("table.MAX_ROWS", "more than 2 rows"),
        ("table.MAX_COLUMNS", "the limit is 2"),
        ("text.MAX_ROW_CHARS", "line 1 is longer"),
        ("excel.MAX_ROW_CHARS", "'Jobs', row 1 is longer"),
        ("workbook.MAX_UNPACKED_BYTES", "unpacks to more"),
        ("workbook.MAX_HELD_BYTES", "of memory to read"),
    ],
)
def test_limits_are_enforced(read, workbook, monkeypatch, limit, message):
    monkeypatch.setattr(f"leasewright.sheets.tables.{limit}", 2)
    excel = limit.startswith(("excel", "workbook"))
    with pytest.raises(InvalidInput, match=message):
        list(read_table(workbook(Jobs=[HEADER])) if excel else read(as_text()))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    headers=st.sampled_from([["prompt"], ["prompt", "size"], HEADER]),
    values=st.lists(st.text('ab7 ,;\t"\n狐', min_size=1).filter(str.strip), min_size=3),
    separator=st.sampled_from(",;\t"),
)
def test_any_text_survives_a_clean_file(tmp_path_factory, headers, values, separator):
    rows = list(zip(*[iter(values)] * len(headers), strict=False))
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(as_text([headers, *rows], separator), encoding="utf-8")
    assert [tuple(row.cells.values()) for row in read_table(path, known=["prompt"])] == rows


def test_a_workbook_gives_the_rows_of_a_clean_file(workbook):
    table = read_table(workbook(Jobs=[["Spring batch"], [], HEADER, BODY[0], [], *BODY[1:]]))
    assert cells(table) == EXPECTED
    assert [row.number for row in table] == [4, 6, 7]


def test_excel_values_become_the_text_that_was_meant(workbook):
    cases = [
        (7, "007"),
        (21341234, "02134-1234"),
        (3.0, "3"),
        (0.1 + 0.2, "0.3"),
        (1e-7, "0.0000001"),
        (1e20, "100000000000000000000"),
        (True, "TRUE"),
        (date(2026, 3, 1), "2026-03-01"),
        (datetime(2026, 3, 1, 9, 30), "2026-03-01T09:30:00"),
        (time(9, 30), "09:30:00"),
        (timedelta(hours=26), "PT93600S"),
    ]
    rows = [["value"], *([value] for value, _ in cases)]
    path = workbook({"A2": "000", "A3": r"00000\-0000"}, Jobs=rows)
    assert [row.cells["value"] for row in read_table(path)] == [text for _, text in cases]


@pytest.mark.parametrize(("value", "message"), [("=1+1", "no saved value"), ("#N/A", "#N/A")])
def test_cells_without_a_value_are_errors(workbook, value, message):
    with pytest.raises(InvalidInput, match=rf"'Jobs', row 2, column 2 \('b'\): .*{message}"):
        list(read_table(workbook(Jobs=[["a", "b"], [1, value]])))


@pytest.mark.parametrize(("kind", "saved"), [("n", "2"), ("str", "")])
def test_a_formula_gives_its_saved_value(workbook, kind, saved):
    path = workbook(Jobs=[["a", "b"], [1, "=X"]])
    with zipfile.ZipFile(path) as archive:
        sheet = archive.read("xl/worksheets/sheet2.xml")
    cell = sheet[sheet.index(b'<c r="B2"') : sheet.rindex(b"</c>")]
    rewrite_sheet(path, cell, f'<c r="B2" t="{kind}"><f>X</f><v>{saved}</v>'.encode())
    assert cells(read_table(path)) == [{"a": "1", "b": saved}]


def test_a_wrong_stored_size_loses_no_rows(workbook):
    path = workbook(Jobs=[HEADER, *BODY])
    rewrite_sheet(path, b'ref="A1:C4"', b'ref="A1:A1"')
    assert cells(read_table(path)) == EXPECTED


def test_one_of_several_sheets_is_never_a_guess(workbook):
    path = workbook(Notes=[["Ask first"]], Jobs=[HEADER, *BODY])
    with pytest.raises(InvalidInput, match=r"'Notes', 'Jobs'.*--sheet"):
        read_table(path)
    with pytest.raises(InvalidInput, match="no sheet 'May'"):
        read_table(path, sheet="May")
    assert cells(read_table(path, sheet="jobs")) == cells(read_table(path, known=KNOWN)) == EXPECTED


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", "a\n=1", 'a;"=1']
)
def test_no_written_cell_starts_a_formula_under_any_separator(text, separator):
    stream = io.StringIO(newline="")
    write_csv(stream, [text, text], [[text, text]])
    stream.seek(0)
    seen = [cell for row in csv.reader(stream, delimiter=separator) for cell in row]
    assert seen
    assert not [cell for cell in seen if cell.lstrip().startswith(tuple("=+-@"))]


def test_harmless_cells_are_written_as_they_are(read):
    stream = io.StringIO(newline="")
    write_csv(stream, HEADER, [*BODY, [-5, None, "a-b=c"]])
    last = {"profile": "-5", "prompt": "", "code": "a-b=c"}
    assert cells(read(stream.getvalue())) == [*EXPECTED, last]
