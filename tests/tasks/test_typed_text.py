"""Text that pydantic would take for something else, in every type and by every way in."""

import csv
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import IntEnum
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, create_model
from pydantic_core import to_jsonable_python

from leasewright import App, Flow, InvalidInput
from leasewright.cli import main
from leasewright.model.work import new_job
from leasewright.sheets.sending.conventions import Conventions
from leasewright.tasks.app import registry_of
from leasewright.tasks.arguments import Arguments
from leasewright.tasks.offered import app_for
from tests.support.stores import drain, running, until_state

DAY = datetime(2026, 3, 31)
Stripped = BeforeValidator(str.strip)
Serial = Annotated[datetime, BeforeValidator(lambda n: datetime(1899, 12, 30) + timedelta(int(n)))]
German = Annotated[float, BeforeValidator(lambda text: text.replace(".", "").replace(",", "."))]


class Size(IntEnum):
    ONE = 1
    MANY = 1000

    @classmethod
    def _missing_(cls, name):
        return cls.__members__.get(name)


class Stop(BaseModel):
    at: datetime = Field(alias="When")
    name: str = ""
    then: "Stop | None" = None


@dataclass
class Slot:
    at: datetime


def arguments_of(annotation):
    return Arguments("book", create_model("book", x=(annotation, ...)))


def from_cell(annotation, cell, *others):
    """As a worker gets the first cell of a column."""
    conventions = Conventions(None, None)
    texts, *_ = [conventions.see("x", each) for each in (cell, *others)]
    facts = {"from_table": True, "unsettled": {"x": texts} if texts else None}
    job = conventions.settle(new_job("book", {"x": cell}, facts, tag="any"))
    return arguments_of(annotation).validate({"x": cell}, from_table=True, notation=job.notation).x


def from_program(annotation, value):
    return arguments_of(annotation).validate({"x": value}).x


@pytest.mark.parametrize("way", [from_cell, from_program])
@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (datetime, "20260331", DAY),
        (datetime, "31 March 2026 2 PM", DAY.replace(hour=14)),
        (datetime, "31.03.2026 1:30:05.25", datetime(2026, 3, 31, 1, 30, 5, 250_000)),
        (datetime, "1774915200", DAY.replace(tzinfo=UTC)),
        (date, "20260331", DAY.date()),
        (time, "1:30", time(1, 30)),
        (time, "12:30 a.m.", time(0, 30)),
        (timedelta, "1:30:00", timedelta(minutes=90)),
        (timedelta, "1h 30m", timedelta(minutes=90)),
        (timedelta, "90 mins", timedelta(minutes=90)),
        (timedelta, "1,5 Hours", timedelta(minutes=90)),
        (timedelta, "2 days, 0:00:01", timedelta(2, 1)),
        (int, "1 200", 1200),
        (int, "1_000", 1000),
        (int, "١٢", 12),
        (float, "1e-05", 0.00001),
        (float, "inf", float("inf")),
        (bool, " Yes ", True),
        (datetime | None, "20260331", DAY),
        (datetime | int, "46112", 46112),
        (datetime | int, "31.03.2026", DAY),
        (datetime | str, "46112", "46112"),
        (bool | int, "1", 1),
        (int | float, "12,25", 12.25),
        (int | Literal["auto"], "auto", "auto"),
        (list[int] | int, "[1,200]", [1, 200]),
        (Size, "MANY", Size.MANY),
        (Annotated[datetime, AfterValidator(datetime.date)], "20260331", DAY.date()),
        (Annotated[datetime, Stripped], " 20260331", DAY),
        (Annotated[int, Field(strict=True)], "1 200", 1200),
        (Serial, "46112", DAY),
        (German, "1,200", 1.2),
        (list[datetime], '["20260331", 20260331]', [DAY, DAY]),
        (tuple[str, date], '["20260331", "20260331"]', ("20260331", DAY.date())),
        (dict[datetime, float], '{"20260331": "2,5"}', {DAY: 2.5}),
        (Stop, '{"When": "20260331", "name": "2,5"}', Stop(When=DAY, name="2,5")),
        (Slot, '{"at": "20260331"}', Slot(DAY)),
    ],
)
def test_text_with_one_meaning_is_read(way, annotation, text, value):
    read = way(annotation, text)
    assert (type(read), read) == (type(value), value)


@pytest.mark.parametrize("way", [from_cell, from_program])
@pytest.mark.parametrize(
    ("annotation", "text", "said"),
    [
        *((datetime, text, "is a number, and not a date") for text in ("46112", "31.03", "2026")),
        *((datetime, text, "not a date") for text in ("2026033114", "202603311430", "31032026")),
        (date, "0", "not a date"),
        (date, "86400", "not a date"),
        (date, "03/04/2026", "2026-04-03.* or 2026-03-04"),
        (time, "0.5", "valid time|not a time of day"),
        (timedelta, "1:30", "could be hours or minutes. Write 1h 30m or 1m 30s"),
        (timedelta, "01:30", "could be hours or minutes"),
        *((timedelta, text, "not a length") for text in ("90", "P1M", "-1 day, 23:00:00")),
        (timedelta, "10ms", "valid timedelta|not a length"),
        (int, "1.000", "could be|more than one meaning"),
        (int, "1_2", "not a number"),
        (int, "10²", "valid integer|not a number"),
        (float, "nan", "not a number"),
        (float, "1e999", "more digits"),
        (float, "12345678901234567891", "more digits"),
        (Decimal, "1__2", "not a number"),
        (bool, "2", "valid boolean|not yes or no"),
        (Literal[1, 1000], "1.000", "1000"),
        (Literal[1, 1000], "many", "should be 1 or 1000"),
        (Size, "1.000", "could be|more than one meaning"),
        (datetime | None, "46112", "not a date"),
        (date | datetime, "46112", "not a date"),
        (datetime | Literal["now"], "46112", "not a date"),
        (Annotated[datetime | str, Field(union_mode="left_to_right")], "46112", "not a date"),
        (datetime | Annotated[int, Field(lt=10)], "46112", "not among the numbers"),
        (Annotated[datetime, Stripped], "46112 ", "not a date"),
        (Annotated[datetime, AfterValidator(datetime.date)], "46112", "not a date"),
        (list[datetime], '["2026-03-31", 46112]', r"x\.1: '46112' is a number"),
        (set[timedelta] | None, '["01:30"]', "hours or minutes"),
        (Stop, '{"When": "2026-03-31", "then": {"When": "31.03"}}', r"x\.then\.When: '31\.03'"),
    ],
)
def test_other_text_is_refused_with_the_reason(way, annotation, text, said):
    with pytest.raises(InvalidInput, match=said):
        way(annotation, text)


@pytest.mark.parametrize(
    ("annotation", "cell"),
    [
        (int | float, "1.200"),
        (bool | float, "1.200"),
        (float | date, "1.200"),
        (list[float] | float, "1.200"),
        (Annotated[float, Stripped], "1.200"),
        (list[Decimal], '["1.200"]'),
    ],
)
def test_the_decimal_mark_is_settled_in_any_type(annotation, cell):
    with pytest.raises(InvalidInput, match=r"--decimal point.*--decimal comma"):
        from_cell(annotation, cell)
    assert from_cell(annotation, cell, cell.replace("1.200", "2,5")) in (1200, [1200])


def test_a_short_year_needs_a_century_that_all_agree_on():
    def read(cell):
        notation = json.dumps({"x": "day-first"})
        return arguments_of(date).validate({"x": cell}, notation=notation).x

    assert [read("1.2.29").year, read("1.2.69").year] == [2029, 1969]
    with pytest.raises(InvalidInput, match="could be in 1965 or 2065"):
        read("1.2.65")


def test_a_mistyped_argument_outside_a_file_is_not_shown():
    with pytest.raises(InvalidInput, match="valid integer") as caught:
        from_program(int, "hunter2")
    assert "hunter2" not in str(caught.value)


TYPED = {
    datetime: st.datetimes(timezones=st.none() | st.just(UTC)),
    date: st.dates(),
    time: st.times(timezones=st.none() | st.just(UTC)),
    timedelta: st.timedeltas(timedelta(-99_999), timedelta(99_999)),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False) | st.decimals(1, 9, places=3),
    float: st.floats(allow_nan=False, allow_infinity=False),
    int: st.integers(),
}


@pytest.mark.parametrize("annotation", TYPED)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_what_a_program_sends_arrives_unchanged(annotation, data):
    value = data.draw(TYPED[annotation])
    sent = to_jsonable_python(value)
    assert from_program(annotation, sent) == from_program(annotation, str(sent)) == value


@pytest.mark.parametrize("seconds", [0, -86_400, 946_684_800, 2_026_033_114.5])
def test_a_programs_number_is_a_unix_time(seconds):
    assert from_program(datetime, seconds).timestamp() == seconds


app = App()


@app.task
async def book(at: datetime | None = None, stay: timedelta | None = None, price: Decimal = 0):
    return str(at or stay or price)


def as_csv(folder, cell):
    with (folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["at"], [cell]])
    return folder / "rows.csv"


def as_workbook(folder, cell):
    workbook = Workbook()
    workbook.active.append(["at"])
    workbook.active.append([json.loads(cell)])
    workbook.save(folder / "rows.xlsx")
    return folder / "rows.xlsx"


def as_json_text(folder, cell):
    (folder / "rows.jsonl").write_text(json.dumps({"args": {"at": cell}}))
    return folder / "rows.jsonl"


def as_json_number(folder, cell):
    return as_json_text(folder, json.loads(cell))


async def test_no_way_in_runs_a_day_in_1970(client, tmp_path):
    def send(write, cell, **options):
        if write is None:
            return client.enqueue("book", {"at": cell}, profile="a", **options)
        return client.enqueue_file("book", write(tmp_path, cell), profile="a", **options)

    client.profiles.add("a")
    ways = (as_csv, as_workbook, as_json_text, as_json_number, None)
    for write in ways:
        send(write, "20260331", app=app)
        for cell in ("46112", "31.03"):
            with pytest.raises(InvalidInput, match=f"'{cell}' is a number, and not a date"):
                send(write, cell, app=app)
            send(write, cell)
    await drain(app)

    ends = [job.result or job.error.message for job in reversed(client.jobs.list())]
    assert ends[::3] == ["2026-03-31 00:00:00"] * len(ways)
    assert all("'46112' is a number" in end for end in ends[1::3])
    assert all("'31.03' is a number" in end for end in ends[2::3])


async def test_an_argument_on_the_command_line_is_read_too(client):
    client.profiles.add("a")
    for argument in ("at=20260331", "stay=1h 30m", "price=1.200", "at=46112", "price=1,200"):
        assert main(["enqueue", "book", "--profile", "a", "--arg", argument]) == 0
    await drain(app)

    *read, serial, comma = reversed(client.jobs.list())
    assert [job.result for job in read] == ["2026-03-31 00:00:00", "1:30:00", "1.200"]
    assert "'46112' is a number" in serial.error.message
    assert "Write 1200 or 1.2." in comma.error.message


@pytest.mark.parametrize(
    ("name", "cell", "said"),
    [("at", "46112", "not a date"), ("stay", "01:30", "hours or"), ("price", "1.200", "--decimal")],
)
def test_a_server_without_the_code_refuses_as_the_worker_would(client, tmp_path, name, cell, said):
    client.profiles.add("a")
    (tmp_path / "rows.csv").write_text(f"profile,{name}\na,{cell}\n")
    offered = app_for(registry_of(app).find("book").record())
    with pytest.raises(InvalidInput, match=said):
        client.enqueue_file("book", tmp_path / "rows.csv", app=offered)


async def test_a_job_that_is_paid_for_is_not_lost_to_doubt_about_its_cell(client):
    def app_taking(annotation, ready):
        @(app := App()).task(name="stay", poll_every=0.05)
        class Stay(Flow):
            length: annotation

            async def submit(self):
                return "receipt"

            async def poll(self):
                return ready

            async def collect(self):
                return str(self.length)

        return app

    client.profiles.add("a")
    job = client.enqueue("stay", {"length": "01:30"}, profile="a")
    async with running(app_taking(str, ready=False)):
        await until_state(client, job, "waiting")
    await drain(app_taking(timedelta, ready=True))
    assert client.jobs.get(job.id).result == "1:30:00"


def test_json_lines_get_no_advice_about_columns(client, tmp_path):
    client.profiles.add("a")
    (tmp_path / "rows.jsonl").write_text('{"args": {"at": "31.03.2026", "remark": "soon"}}')
    with pytest.raises(InvalidInput, match=r"unknown argument remark \(it takes: [^)]*\)\.$"):
        client.enqueue_file("book", tmp_path / "rows.jsonl", profile="a", app=app)
