"""Dates, times and lengths of time in the form for a job, and the words for a bad value."""

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import pytest
from playwright.sync_api import expect
from pydantic import AwareDatetime, BeforeValidator, HttpUrl, NaiveDatetime

from leasewright import App
from leasewright.errors import InvalidInput
from tests.web.control_room import control_room, drain, press

app = App()


@app.task
async def book(
    day: date,
    arrival: datetime | None = None,
    deadline: AwareDatetime | None = None,
    alarm: time | None = None,
    stay: timedelta = timedelta(minutes=90),
):
    return [*map(str, (day, arrival, deadline, alarm, stay))]


@app.task
async def other(
    arrival: datetime | None = None,
    either: date | datetime | None = None,
    local: NaiveDatetime | None = None,
    days: list[date] | None = None,
    price: Decimal | None = None,
    order: UUID | None = None,
    link: HttpUrl | None = None,
    own: Annotated[
        date | None, BeforeValidator(lambda text: date(*map(int, text.split("|"))))
    ] = None,
): ...


@pytest.fixture
def shop(client):
    client.profiles.add("shop")
    drain(app)
    return client


@pytest.fixture
def page(browser, shop):
    with control_room(browser, shop, timezone_id="Europe/Berlin") as page:
        yield page


def field(page, label):
    return page.get_by_label(label, exact=True)


def zone(page, label):
    return field(page, label).locator("..").get_by_label("Time zone")


def send(page, id):
    press(page, "Enqueue")
    page.wait_for_url(f"**/jobs/{id}")


def test_each_kind_has_its_control_and_its_zone(page, shop):
    page.goto("/new-job?task=other")
    field(page, "own").fill("2026|3|31")
    expect(field(page, "either")).to_have_accessible_description(re.compile("a date such as"))
    field(page, "arrival").fill("2026-03-31T14:30")
    zone(page, "arrival").select_option("UTC")
    page.get_by_role("link", name="book").click()
    kinds = {"day": "date", "arrival": "datetime-local", "alarm": "time"}
    for label, kind in kinds.items():
        expect(field(page, label)).to_have_attribute("type", kind)
    expect(zone(page, "deadline").locator(":checked")).to_have_text("Europe/Berlin (this device)")
    expect(page.get_by_text("such as 90s, 1h 30m or 1:30:00. Default: 1h 30m")).to_be_visible()
    typed = {"day": "2026-03-31", "deadline": "2026-07-01T09:00:05", "alarm": "06:15", "stay": "2d"}
    for label, text in (typed | {"Not before": "2020-01-01T10:00"}).items():
        field(page, label).fill(text)
    send(page, 1)
    drain(app)
    job = shop.jobs.get(1)
    assert job.run_at == datetime(2020, 1, 1, 9, tzinfo=UTC)
    assert job.result == [
        "2026-03-31",
        "2026-03-31 14:30:00+00:00",
        "2026-07-01 09:00:05+02:00",
        "06:15:00",
        "2 days, 0:00:00",
    ]


def test_an_edit_keeps_seconds_and_offsets(page, shop):
    args = {"day": "31 March 2026", "arrival": "2026-03-31T14:30:15+05:45", "alarm": "06:15:00"}
    args |= {"deadline": "2026-03-31T14:30:15.123456Z", "stay": "PT1H30M5S"}
    start = datetime(2100, 1, 1, 9, 0, 7, 250_000, tzinfo=UTC)
    shop.enqueue("book", args, profile="shop", run_at=start)

    def edit():
        shop.jobs.cancel(1)
        page.goto("/new-job?copy_of=1")

    edit()
    shown = args | {"arrival": "2026-03-31T14:30:15", "alarm": "06:15", "stay": "1h 30m 5s"}
    for label, text in (shown | {"Not before": "2100-01-01T09:00:07"}).items():
        expect(field(page, label)).to_have_value(text)
    send(page, 1)
    assert (shop.jobs.get(1).args, shop.jobs.get(1).run_at) == (args, start)

    edit()
    field(page, "arrival").fill("2026-04-01T14:30:15")
    field(page, "Not before").fill("")
    send(page, 1)
    assert shop.jobs.get(1).args == args | {"arrival": "2026-04-01T14:30:15+05:45"}
    assert shop.jobs.get(1).run_at is None

    edit()
    zone(page, "arrival").select_option("No time zone")
    send(page, 1)
    assert shop.jobs.get(1).args["arrival"] == "2026-04-01T14:30:15"


def test_a_bad_value_is_named_with_an_example(page, shop):
    page.goto("/new-job?task=book")
    field(page, "day").press("3")
    press(page, "Enqueue")
    alert = page.get_by_role("alert")
    expect(alert).to_have_text("day: fill in every part, as in 31 March 2026.")
    field(page, "day").fill("2026-03-31")
    for label, text, words in (
        ("stay", "a while", "stay: this is not a length of time such as 90s, 1h 30m or 1:30:00."),
        ("Not before", "2026-03-29T02:30", "Not before: the clocks skip 02:30 on that day."),
        ("After", "the first", "After: this is not a whole number such as 12."),
    ):
        field(page, label).fill(text)
        press(page, "Enqueue")
        expect(alert).to_contain_text(words)
        field(page, label).fill("")
    assert shop.jobs.list() == []


@pytest.mark.quick
@pytest.mark.parametrize(
    ("task", "name", "text", "words"),
    [
        ("book", "day", "next week", "day: this is not a date such as 2026-03-31"),
        ("book", "day", "2026-02-30", "day: this is not a date such as 2026-03-31"),
        ("book", "day", "2026-03-31 14:30", "day: this is not a date alone"),
        ("book", "arrival", "soon", "arrival: this is not a date and time such as"),
        ("book", "deadline", "2026-03-31 14:30", "deadline: this is not a time with its time zone"),
        ("book", "alarm", "25:00", "alarm: this is not a time of day such as 14:30"),
        ("other", "local", "2026-03-31T14:30Z", "local: this is not a time with no time zone"),
        ("other", "either", "soon", "either: this is not a date such as"),
        ("other", "days", '["soon"]', "days.0: this is not a date such as"),
        ("other", "days", "soon", "days: this is not a valid list, such as"),
        ("other", "price", "cheap", "price: this is not a number such as"),
        ("other", "order", "xyz", "order: this is not a UUID such as"),
        ("other", "link", "example", "link: this is not an address such as"),
    ],
)
def test_no_parser_speaks_to_a_person(client, task, name, text, words):
    with pytest.raises(InvalidInput, match=re.escape(words)):
        client.enqueue(task, {name: text}, tag="any", app=app)
