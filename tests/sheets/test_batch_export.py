"""The sheet and the files that a batch gives back."""

import csv
import io
import json
from datetime import date, datetime, time

import openpyxl
import pytest

from leasewright import Conflict, InvalidInput
from tests.support.orders import outcomes

pytestmark = pytest.mark.quick

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)

HEADER = [" No ", "prompt", "Note", "Note", "", "result", "名前"]
BODY = [
    ["007", "fox", "two\n- lines; +more", "-1,234.5", "x", "03/04/2026", "ثعلب 🦊"],
    ["0080", "bad one", ' spaced "out" ', "", "", "1e3", "_x000A_\x07"],
]
ADDED = ["job.id", "job.state", "job.detail", "job.receipt", "result.painted", "job.files"]


def as_text(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


def cells_of(path):
    return [[cell or "" for cell in row] for row in openpyxl.load_workbook(path).active.values]


@pytest.mark.parametrize("separator", ";\t")
async def test_a_csv_comes_back_as_it_was_with_the_answers(orders, separator):
    orders.send(as_text([["March"], [], HEADER, BODY[0], [], BODY[1]], separator), keep_extra=True)
    await orders.run()
    header, done, failed = orders.exported(separator)
    assert header == HEADER + ADDED
    assert done == [*BODY[0], "1", "succeeded", "", "r-fox", "fox", "4/picture.txt"]
    assert failed[:9] == [*BODY[1], "2", "failed"]
    assert orders.export().read_bytes().startswith(b"\xef\xbb\xbf")

    first, second = map(json.loads, orders.export("done.jsonl").read_text().splitlines())
    assert [*first.values()][:7] == BODY[0]
    assert [*first][2:5] == ["Note", "Note (column 4)", "(column 5)"]
    assert (first["job.id"], first["job.files"], second["result.painted"]) == (
        1,
        ["4/picture.txt"],
        None,
    )
    assert cells_of(orders.export("done.xlsx"))[:2] == [header, [*BODY[0], 1, *done[8:]]]


@on_sqlite
async def test_a_workbook_comes_back_with_its_types_and_formats(orders):
    book = openpyxl.Workbook()
    book.active.title = "Orders"
    typed = [7, "fox", datetime(2026, 3, 4), time(9, 30), 1.5, True, "#N/A", "007", "unnamed"]
    for row in (["No", "prompt", "Due", "At", "Price", "Rush", "Lookup", "Code"], typed):
        book.active.append(row)
    formats = {"A2": "0000", "C2": "dd.mm.yyyy", "E2": "#,##0.00"}
    for address, number_format in formats.items():
        book.active[address].number_format = number_format
    book.save(orders.folder / "orders.xlsx")
    orders.send(None, "orders.xlsx", keep_extra=True, key_column="No")

    sheet = openpyxl.load_workbook(orders.export("done.xlsx"))["Orders"]
    assert [cell.value for cell in sheet[2]][:10] == [*typed, 1]
    assert {address: sheet[address].number_format for address in formats} == formats
    assert orders.exported()[1][:3] == ["0007", "fox", str(date(2026, 3, 4))]
    assert outcomes(orders.send(None, "done.xlsx", sheet="Orders")) == [1]


@on_sqlite
@pytest.mark.parametrize("name", ["done.csv", "done.xlsx"])
async def test_text_stays_text_and_an_export_can_be_mended_and_sent_again(orders, name):
    prompts = ["=1+1", "'=quoted", "@home", "+49 30", "a\x07_x000A_\nb", "bad owl"]
    orders.send(as_text([["prompt", "=Note"], *([each, "-x"] for each in prompts)]), keep="=Note")
    await orders.run()
    path = orders.export(name)
    if name == "done.csv":
        seen = [cell for row in orders.exported() for cell in row]
        assert not [cell for cell in seen if cell.startswith(tuple("=+-@"))]
        path.write_text(path.read_text().replace('"bad owl"', '"owl"') + "cat,\n")
    else:
        book = openpyxl.load_workbook(path)
        assert {cell.data_type for row in book.active for cell in row} == {"s", "n"}
        assert book.active["A2"].value == "=1+1"
        book.active["A7"], book.active["A8"] = "owl", "cat"
        book.save(path)

    with pytest.raises(Conflict, match="no row of batch marhc"):
        orders.send(None, name, batch="marhc", keep="=Note")
    assert outcomes(orders.send(None, name)) == [1, 2, 3, 4, 5, "replaced", "new"]
    await orders.run()
    lines = [*map(json.loads, orders.export("done.jsonl").read_text().splitlines())]
    assert [*lines[0]] == ["prompt", "=Note", *ADDED]
    assert [line["prompt"] for line in lines] == [*prompts[:-1], "owl", "cat"]
    assert [line["result.painted"] for line in lines] == [line["prompt"] for line in lines]


@on_sqlite
async def test_rows_that_name_an_argument_in_several_ways_share_its_column(orders):
    orders.send("Scene text\nfox", map={"Scene text": "prompt"})
    orders.client.enqueue("paint", {"prompt": "owl"}, profile="a", batch="march")
    orders.send("arg.prompt\ncat")
    await orders.run()
    assert orders.column("Scene text") == ["fox", "owl", "cat"]
    assert outcomes(orders.send(None, orders.export().name)) == [1, 2, 3]
    fetched = orders.client.batches.fetch("march", orders.folder, name="{Scene text}{suffix}")
    assert [file.path.name for file in fetched] == ["fox.txt", "owl.txt", "cat.txt"]


async def test_a_row_shows_how_its_whole_chain_ended(orders):
    orders.send("prompt,size\nfox,2\nfragile,2\nowl,3")
    await orders.run()
    assert orders.column("job.id") == ["1", "2", "3"]
    assert orders.column("job.state") == ["succeeded", "failed", "succeeded"]
    assert orders.column("job.detail")[1] == "Job 5 failed in run: it broke"
    assert orders.column("result.painted") == ["fox", "fragile", "owl"]
    assert orders.column("result.frame") == ["4", "", "[6, 7]"]
    assert orders.column("job.files")[0] == "2/picture.txt\n2/framed.txt"


@on_sqlite
def test_an_export_that_cannot_be_whole_leaves_the_old_file(orders):
    orders.send("prompt\n" + "x" * 40_000)
    (orders.folder / "done.xlsx").write_text("old")
    with pytest.raises(InvalidInput, match=r"Row 2, column 1 .* Export to \.csv"):
        orders.export("done.xlsx")
    assert (orders.folder / "done.xlsx").read_text() == "old"
    with pytest.raises(InvalidInput, match="must end in"):
        orders.export("done.ods")


def tree(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


async def test_files_are_named_after_their_rows_and_never_overwrite_or_escape(orders):
    rows = [
        ["No", "prompt"],
        ["A", "bad"],
        ["A", "fox"],
        ["A", "owl"],
        ["../..", "cat"],
        ["", "ant"],
    ]
    orders.send(as_text(rows), keep="No")
    await orders.run()
    out, fetch = orders.folder / "out", orders.client.batches.fetch
    assert [file.new for file in fetch("march", out, name="{no}/{name}")] == [True] * 4
    first = {"A/picture.txt": "fox", "A/picture (2).txt": "owl", ".._/picture.txt": "cat"}
    assert tree(out) == first | {"_/picture.txt": "ant"}

    path = orders.export()
    path.write_text(path.read_text().replace('"bad"', '"bee"'))
    orders.send(None, path.name)
    await orders.run()
    again = fetch("march", out, name="{no}/{name}")
    assert [(file.row, file.new) for file in again][:2] == [(2, True), (3, False)]
    assert sorted(tree(out).values()) == ["ant", "bee", "cat", "fox", "owl"]
    assert first.items() <= tree(out).items()
    assert not any(file.new for file in fetch("march", out, name="{no}/{name}"))
    assert fetch("march", out, name="{row}-{id}-{prompt}{suffix}")[1].path == out / "3-2-fox.txt"


@on_sqlite
async def test_a_pattern_or_a_link_cannot_lead_out_of_the_folder(orders):
    orders.send("prompt\nfox")
    await orders.run()
    out = orders.folder / "out"
    for pattern in (
        "../{name}",
        "/tmp/{name}",
        "{row}/",
        "",
        "{name",
        "{Order no}",
        "{name.x}",
        "{}",
    ):
        with pytest.raises(InvalidInput):
            orders.client.batches.fetch("march", out, name=pattern)
    out.mkdir()
    (out / "2").symlink_to(orders.folder)
    with pytest.raises(InvalidInput, match="link out of the folder"):
        orders.client.batches.fetch("march", out)
    assert not list(orders.folder.rglob("picture.txt"))
