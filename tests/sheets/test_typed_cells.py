"""Dates and numbers in a sheet: read if they can mean one thing, and refused if two."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated

import pytest
from openpyxl import Workbook
from pydantic import BeforeValidator, Field

from leasewright import App, InvalidInput
from tests.support.stores import drain

pytestmark = pytest.mark.quick

app = App()
German = Annotated[date, BeforeValidator(lambda text: datetime.strptime(text, "%d.%m.%Y").date())]


@app.task
async def book(
    day: date | None = None,
    at: datetime | None = None,
    count: int | None = None,
    weight: Annotated[float, Field(gt=1.1)] | None = None,
    price: Decimal | None = None,
    code: str | None = None,
    own: German | None = None,
    prices: list[Decimal] | None = None,
):
    given = (day, at, count, weight, price, code, own, prices and sum(prices))
    return next(str(value) for value in given if value is not None)


@pytest.fixture
def send(client, tmp_path):
    def write_and_send(column, cells, **options):
        with (tmp_path / "rows.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["profile", column], *(["a", cell] for cell in cells)])
        return client.enqueue_file("book", tmp_path / "rows.csv", **options)

    client.profiles.add("a")
    return write_and_send


async def results(client):
    await drain(app)
    return [job.result or job.error.message for job in reversed(client.jobs.list())]


READ = [
    ("day", {"23.11.2026": "2026-11-23", "04.03.2026": "2026-03-04", "2026/03/04": "2026-03-04"}),
    ("day", {"03/04/2026": "2026-03-04", "11/23/2026": "2026-11-23", "5/5/2026": "2026-05-05"}),
    ("day", dict.fromkeys(["4 March 2026", "March 4, 2026", "04-MAR-2026"], "2026-03-04")),
    ("day", dict.fromkeys(["Wed, 4th Mar 2026", "2026年3月4日", " 2026-3-4 "], "2026-03-04")),
    ("day", {"20260304": "2026-03-04", "23/11/2026 00:00": "2026-11-23"}),
    ("at", {"23.11.2026 14:30": "2026-11-23 14:30:00", "1.2.2026 12:05 AM": "2026-02-01 00:05:00"}),
    ("price", {"1,234.50": "1234.50", "1.200": "1.200", "1,200": "1200", "1,23,456": "123456"}),
    ("price", {"12,25": "12.25", "1.200": "1200", "\u22121\u202f234,5": "-1234.5"}),
    ("price", {"1,234.50": "1234.50", "12,25": "12.25", "1'234.5": "1234.5", "0.125": "0.125"}),
    ("weight", {"1.050": "1050.0", "2,5": "2.5"}),
    ("count", {"1.200": "1200", "1.200.000": "1200000", "3,0": "3"}),
    ("code", {"1.200": "1.200", "03/04/2026": "03/04/2026", "007": "007"}),
    ("own", {"04.03.2026": "2026-03-04"}),
]


@pytest.mark.parametrize("checked", [app, None], ids=["with the app", "without"])
async def test_a_column_is_read_as_a_whole(send, client, checked):
    for column, cells in READ:
        send(column, cells, app=checked)
    assert await results(client) == [value for _, cells in READ for value in cells.values()]


@pytest.mark.parametrize(
    ("column", "cells", "said"),
    [
        ("day", ["03/04/2026"], r"2026-04-03 \(day first\) or 2026-03-04 .* --dates day-first or"),
        ("day", ["03/04/2026", "23/11/2026", "11/23/2026"], "--dates"),
        ("day", ["03/04/2026", "23.11.2026"], "--dates"),
        ("day", ["23.11.26"], "may start with its year.*--dates day-first"),
        ("day", ["31.02.2026"], "is not a date"),
        ("price", ["1.200"], r"1.200 \(decimal point\) or 1200 .* or --decimal comma"),
        ("price", ["1,200", "1.5", "2,5"], "--decimal"),
        ("price", ["$12"], "is not a number"),
        ("price", ["1,23,4"], "is not a number"),
        ("count", ["1.000"], "--decimal"),
        ("count", ["12,25"], "is not a whole number"),
        ("weight", ["0,5"], "greater than 1.1"),
    ],
)
def test_a_cell_with_two_meanings_or_none_is_shown(send, client, column, cells, said):
    with pytest.raises(InvalidInput, match=said) as caught:
        send(column, cells, app=app)
    assert "row 2" in str(caught.value)
    assert repr(cells[0]) in str(caught.value)
    assert client.jobs.list() == []


async def test_an_option_settles_it_unless_a_cell_says_otherwise(send, client):
    send("day", ["03/04/2026", "23.11.26"], dates="day-first", app=app)
    send("day", ["03/04/2026"], dates="month-first")
    send("price", ["1.200"], decimal="comma")
    assert await results(client) == ["2026-04-03", "2026-11-23", "2026-03-04", "1200"]
    with pytest.raises(InvalidInput, match=r"'11/23/2026' cannot be read with day first.*--dates"):
        send("day", ["03/04/2026", "11/23/2026"], dates="day-first", app=app)


async def test_without_the_app_the_worker_refuses_and_later_its_offer_does(send, client):
    send("price", ["1.200"], batch="may")
    assert "1200 (decimal comma)" in (await results(client))[0]
    assert client.jobs.list()[0].detail.endswith("--decimal point or --decimal comma.")
    with pytest.raises(InvalidInput, match=r"row 2.*--decimal comma"):
        send("price", ["1.200"])
    assert send("price", ["1.200"], batch="may", decimal="comma")[0].replaced
    assert await results(client) == ["1200"]


def test_all_bad_rows_are_named_at_once(send, client, tmp_path):
    text = "profile,day,count\na,soon,1\na,2026-03-04,2\nnobody,,3\na,never,many\n"
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(InvalidInput) as caught:
        client.enqueue_file("book", tmp_path / "rows.csv", app=app)
    heading, soon, nobody, never, hint = str(caught.value).splitlines()
    assert heading == "3 rows cannot be sent, so none was."
    assert "leasewright profile list" in hint
    assert "row 2" in soon and "row 4" in nobody and "'never'" in never and "'many'" in never


async def test_a_number_that_excel_holds_as_one_needs_no_convention(send, client, tmp_path):
    workbook = Workbook()
    for row in (["price"], [1.234], ["2,5"], ["1.234"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "rows.xlsx")
    client.enqueue_file("book", tmp_path / "rows.xlsx", profile="a", app=app)
    assert await results(client) == ["1.234", "2.5", "1234"]


async def test_text_in_json_lines_is_read_as_a_cell_is(send, client, tmp_path):
    def send_lines(name, values, **options):
        lines = (json.dumps({"args": {name: value}}) for value in values)
        (tmp_path / "rows.jsonl").write_text("\n".join(lines))
        client.enqueue_file("book", tmp_path / "rows.jsonl", profile="a", app=app, **options)

    send_lines("day", ["23/11/2026", "03/04/2026", "4 March 2026"])
    send_lines("price", ["1.200"], decimal="point")
    send_lines("price", ["1.200", "2.50"])
    send_lines("count", ["1.000"], decimal="point")
    send_lines("weight", [1.125])
    send_lines("prices", [["1.200", "2,5"]])
    send_lines("price", ["1.200", "2,5"])
    for text in ("1,200", "1.200"):
        with pytest.raises(InvalidInput, match=r"line 1.*--decimal"):
            send_lines("price", [text])
    assert await results(client) == [
        "2026-11-23",
        "2026-04-03",
        "2026-03-04",
        *("1.200", "1.200", "2.50", "1", "1.125", "1202.5"),
        "1200",
        "2.5",
    ]


def test_a_priority_with_a_thousands_point_is_not_taken_for_one(send, client):
    assert client.jobs.get(send("job.priority", ["4.0"])[0].id).priority == 4
    with pytest.raises(InvalidInput, match=r"must be a whole number.*'1\.000'"):
        send("job.priority", ["1.000"])
