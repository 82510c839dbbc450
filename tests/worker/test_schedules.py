import itertools
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import update

from leasewright import InvalidInput, Schedule
from leasewright.store.schema import schedules
from leasewright.tasks.schedule import ticks
from tests.support.stores import drain, running
from tests.support.waiting import until_async

BERLIN = ZoneInfo("Europe/Berlin")


async def test_each_tick_makes_one_job_per_profile_with_three_workers(app, each_client):
    @app.task(schedule=Schedule("* * * * * *", tag="shops", args={"n": 1}))
    async def stock(n: int):
        return n

    client = each_client
    client.profiles.add_many([{"name": "a", "tags": "shops"}, {"name": "b", "tags": "shops"}])
    client.profiles.add("untagged")
    async with running(app), running(app), running(app):
        await until_async(lambda: len(client.jobs.list(state="succeeded")) >= 6)

    jobs = client.jobs.list(limit=1000)
    times = sorted({job.run_at.timestamp() for job in jobs})
    assert sorted((job.run_at.timestamp(), job.profile) for job in jobs) == [
        (time, name) for time in times for name in "ab"
    ]
    assert {later - earlier for earlier, later in itertools.pairwise(times)} == {1}


@pytest.mark.parametrize("catch_up", [0, 1, 3])
async def test_after_downtime_the_latest_missed_ticks_run_once(app, client, catch_up):
    far_from_now = f"0 {(datetime.now(BERLIN).hour + 12) % 24} * * *"

    @app.task(schedule=Schedule(far_from_now, timezone=BERLIN.key, profile="a", catch_up=catch_up))
    async def report():
        pass

    client.profiles.add("a")
    await drain(app)
    assert client.jobs.list() == []
    week_ago = update(schedules).values(last_tick=schedules.c.last_tick - 7 * 86400)
    client._connection.db.write(lambda tx: tx.run(week_ago))
    await drain(app)
    await drain(app)

    assert [job.state for job in client.jobs.list()] == ["succeeded"] * catch_up


def fired(cron, day):
    """The local times of the ticks that a worker would fire, looking every minute for two days."""
    schedule = Schedule(cron, timezone=BERLIN.key, profile="a")
    last = start = datetime.fromisoformat(day).replace(tzinfo=BERLIN).timestamp()
    times = []
    for minute in range(1, 46 * 60):
        found = ticks(schedule, last, start + minute * 60)
        last = found.last
        times += [datetime.fromtimestamp(tick, BERLIN).strftime("%d %H:%M%z") for tick in found.due]
    return times


def test_a_daily_time_that_the_clocks_skip_runs_once():
    assert fired("30 2 * * *", "2027-03-28") == ["28 03:00+0200", "29 02:30+0200"]


def test_a_daily_time_that_the_clocks_repeat_runs_once():
    assert fired("30 2 * * *", "2026-10-25") == ["25 02:30+0200", "26 02:30+0100"]


def test_an_hourly_schedule_runs_in_both_repeated_hours():
    assert fired("0 * * * *", "2026-10-25")[1:3] == ["25 02:00+0200", "25 02:00+0100"]


@pytest.mark.parametrize(
    ("cron", "options", "complaint"),
    [
        ("every day", {"profile": "a"}, "not a cron expression"),
        ("0 0 30 2 *", {"profile": "a"}, "not a cron expression"),
        ("0 0 * * *", {"profile": "a", "timezone": "Mars/Base"}, "not a time zone"),
        ("0 0 * * *", {}, "either profile= or tag="),
        ("0 0 * * *", {"profile": "a", "args": {"m": 1}}, "unknown argument m"),
    ],
)
def test_a_bad_schedule_is_refused_at_registration(app, cron, options, complaint):
    async def report():
        pass

    with pytest.raises(InvalidInput, match=complaint):
        app.task(schedule=Schedule(cron, **options))(report)
