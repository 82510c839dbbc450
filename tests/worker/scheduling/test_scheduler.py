"""Limits on what runs at once, and whose turn it is."""

import asyncio
import itertools
import time
from collections import Counter

import pytest

from leasewright import App, Flow
from leasewright.worker.delays import poll_delay
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until_async


def step_task(app, record):
    @app.task
    async def step(job, label: str = ""):
        record.append(label or job.profile.name)
        await asyncio.sleep(0.01)

    return step


async def test_tabs_concurrency_and_accounts_bound_what_runs(app, each_client):
    client, now, snapshots = each_client, Counter(), []

    @app.task
    async def work(job, fill_tabs: bool = False):
        now[job.profile.name] += 1
        snapshots.append(+now)
        await until_async(lambda: any(seen.total() == 5 for seen in snapshots))
        if fill_tabs:
            await until_async(lambda: any(seen["b"] >= 3 for seen in snapshots))
        await asyncio.sleep(0.005)
        now[job.profile.name] -= 1

    client.profiles.add_many(
        [{"name": name, "tabs": 3, "account": name[0]} for name in ("a1", "a2", "b", "c")]
    )
    client.enqueue_many("work", [{"profile": name} for name in ("a1", "a2", "b", "c")] * 12)
    await drain(app, concurrency=5)
    # Five jobs over three accounts need not fill any profile's tabs.
    client.enqueue_many("work", [{"profile": "b", "args": {"fill_tabs": True}}] * 6)
    await drain(app, concurrency=5)

    assert len(snapshots) == 54
    assert max(seen.total() for seen in snapshots) == 5
    assert max(max(seen.values()) for seen in snapshots) == 3
    assert not any(seen["a1"] and seen["a2"] for seen in snapshots)


async def test_browsers_bounds_the_open_browsers(app, client):
    @app.task
    async def visit(request):
        pass

    client.profiles.add_many([{"name": name} for name in "abc"])
    client.enqueue_many("visit", [{"profile": name} for name in "abc"] * 2)
    await drain(app, browsers=1)

    kinds = [e.kind for e in client.events(limit=1000) if e.kind.startswith("browser_")]
    assert kinds == ["browser_started", "browser_closed"] * 3


@pytest.mark.parametrize("account", [None, "shared"])
async def test_every_busy_profile_gets_a_turn(app, client, account):
    record = []
    step = step_task(app, record)
    client.profiles.add_many([{"name": name, "account": account} for name in "abc"])
    client.enqueue_many(step, [{"profile": name} for name in "abc" for _ in range(3000)])
    async with running(app, concurrency=1, turn=0.2):
        await until_async(lambda: len(list(itertools.groupby(record))) >= 6)

    turns = [name for name, _ in itertools.groupby(record)]
    assert sorted(turns[:3]) == sorted(turns[3:6]) == list("abc")


async def test_a_high_priority_job_overtakes_a_warm_profile(app, client):
    record = []
    step = step_task(app, record)
    client.profiles.add_many([{"name": name} for name in ("busy", "other", "urgent")])
    client.enqueue_many(step, [{"profile": "busy"}] * 20_000 + [{"profile": "other"}])
    async with running(app, concurrency=1, turn=3600):
        await until_async(lambda: record)
        await until_state(client, client.enqueue(step, profile="urgent", priority=1), "succeeded")

    assert client.profiles.get("busy").backlog > 0


async def test_priority_does_not_starve_a_profile_for_ever(app, client):
    step = step_task(app, [])
    client.profiles.add_many([{"name": name} for name in ("loud", "quiet")])
    client.enqueue_many(step, [{"profile": "loud", "priority": 9}] * 20_000)
    quiet = client.enqueue(step, profile="quiet")
    async with running(app, concurrency=1, turn=0.1):
        await until_state(client, quiet, "succeeded")

    assert client.profiles.get("loud").backlog > 0


async def test_jobs_for_a_tag_spread_over_its_profiles(app, each_client):
    together = asyncio.Barrier(4)

    @app.task(timeout=60, max_attempts=1)
    async def meet(job):
        await together.wait()
        return job.profile

    each_client.profiles.add_many([{"name": name, "tags": ["pool"]} for name in "abcdef"])
    ids = each_client.enqueue_many(meet, [{"tag": "pool"}] * 4)
    await drain(app)

    assert len({job.result for job in each_client.jobs.wait_all(ids, 0)} - {None}) == 4


async def test_an_idle_holder_gives_way_to_a_worker_with_other_tasks(app, client, monkeypatch):
    monkeypatch.setattr("leasewright.worker.delays.LINGER", 3600)
    other = App()
    step = step_task(app, [])

    @other.task
    async def special():
        pass

    client.profiles.add("shop")
    async with running(app), running(other):
        for task in (step, special, step):
            await until_state(client, client.enqueue(task, profile="shop"), "succeeded")


async def test_no_lease_is_held_when_no_poll_is_near(app, client, monkeypatch):
    monkeypatch.setattr("leasewright.worker.delays.LINGER", 0.1)

    @app.task(poll_every=600)
    class Render(Flow):
        async def submit(self):
            return "receipt"

        async def poll(self):
            return False

    client.profiles.add("shop")
    jobs = [client.enqueue(Render, profile="shop") for _ in range(3)]
    async with running(app):
        waiting = [await until_state(client, job, "waiting") for job in jobs]
        await until_async(lambda: client.accounts.get("shop").holder is None)

    assert all("its next poll" in job.detail for job in waiting)


def test_slow_polls_of_one_profile_fall_together(app):
    @app.task(poll_every=600)
    class Render(Flow):
        async def submit(self):
            pass

    options = app._registry.tasks["Render"].options
    delays = {now: poll_delay(options, "shop", now, now) for now in range(10_000, 10_600, 7)}

    assert len({round(now + delay, 3) for now, delay in delays.items()}) <= 2
    assert all(300 <= delay <= 900 for delay in delays.values())


async def test_max_pending_holds_back_flows_but_not_polls_or_plain_tasks(app, each_client):
    client, on_site, ready = each_client, [], set()
    step = step_task(app, [])

    @app.task(poll_every=0.05)
    class Render(Flow):
        async def submit(self, job):
            on_site.append(job.id)
            assert len(on_site) - len(ready) <= 2
            return job.id

        async def poll(self, receipt):
            return receipt in ready

    client.profiles.add("shop", tabs=4)
    client.accounts.set("shop", max_pending=2)
    jobs = [client.enqueue(Render, profile="shop") for _ in range(4)]
    async with running(app):
        await until_async(lambda: len(on_site) == 2)
        await until_state(client, client.enqueue(step, profile="shop"), "succeeded")
        held_back = client.jobs.get(jobs[2].id)
        assert (held_back.attempts, "max_pending of 2" in held_back.detail) == (0, True)
        for job in jobs:
            await until_async(lambda job=job: job.id in on_site)
            ready.add(job.id)
            await until_state(client, job, "succeeded")


async def test_a_gap_holds_between_submissions_across_workers(app, each_client):
    client, times = each_client, []

    @app.task
    class Post(Flow):
        async def submit(self):
            times.append(time.monotonic())
            return "receipt"

    client.profiles.add("shop", tabs=4)
    client.accounts.set("shop", gap=0.7)
    for count in (2, 1):
        client.enqueue_many(Post, [{"profile": "shop"}] * count)
        await drain(app)

    assert len(times) == 3
    assert all(later - earlier >= 0.69 for earlier, later in itertools.pairwise(times))


async def test_a_job_over_the_rate_holds_nothing_and_says_why(app, each_client):
    client, record = each_client, []
    step = step_task(app, record)

    @app.task(paced=False)
    async def peek():
        pass

    client.profiles.add("shop")
    client.accounts.set("shop", rate="2/h")
    jobs = [client.enqueue(step, profile="shop") for _ in range(3)]
    for _ in range(2):
        async with running(app):
            await until_state(
                client, client.enqueue(peek, profile="shop", priority=-1), "succeeded"
            )

    last = client.jobs.get(jobs[2].id)
    assert (len(record), last.state, last.attempts) == (2, "queued", 0)
    assert "the pace of account shop" in last.detail
    client.accounts.set("shop", rate=None)
    await drain(app)
    assert len(record) == 3
