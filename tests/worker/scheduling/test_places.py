"""An account's places under `max_pending` stand idle for as short a time as can be."""

import asyncio
from collections import defaultdict
from itertools import pairwise

import pytest

from leasewright import Fail, Flow
from leasewright.store.db import schema
from leasewright.store.runs import renders
from leasewright.worker.execution import places
from tests.support.stores import running, until_state
from tests.support.waiting import until_async


class Site:
    """It has one render in progress for each account, and a test says when each ends."""

    def __init__(self, app, client, **options):
        self.client, self.db = client, client._connection.backend().db
        self.seen, self.ready, self.in_progress = [], set(), defaultdict(set)
        self.may_collect = asyncio.Event()
        self.may_collect.set()
        self.may_submit = asyncio.Semaphore(1000)
        site = self

        @app.task(name="render", **options)
        class Render(Flow):
            async def configure(self, job):
                site.seen.append(("configure", job.id))

            async def submit(self, job):
                await site.may_submit.acquire()
                site.in_progress[job.profile.name].add(job.id)
                site.seen.append(("submit", job.id))
                site.most = max(site.most, len(site.in_progress[job.profile.name] - site.ready))
                return job.id

            async def poll(self, receipt):
                site.seen.append(("poll", receipt))
                if -receipt in site.ready:
                    raise Fail("moderated")
                return receipt in site.ready

            async def collect(self, receipt):
                site.seen.append(("collect", receipt))
                await site.may_collect.wait()

        self.most = 0

    def add_account(self, name, **settings):
        self.client.profiles.add(name, tabs=4, **settings)
        self.client.accounts.set(name, max_pending=1)

    def has_taken(self, seconds):
        span = {"not_before": seconds - 0.1, "not_after": seconds}
        self.db.write(lambda tx: tx.put(schema.renders, task="render", ended_at=0, job=0, **span))

    def send(self, count, **options):
        options = options or {"profile": "a"}
        return [self.client.enqueue("render", **options) for _ in range(count)]

    async def sees(self, phase, job):
        await until_async(lambda: (phase, job.id) in self.seen)

    async def has_waiting(self, job):
        def says_so():
            return any("ready to enter" in str(e.data) for e in self.client.jobs.events(job.id))

        await until_async(says_so)

    @property
    def spans(self):
        return self.db.read(renders.history, "render").spans


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("leasewright.worker.delays._FIRST_POLL", 0.1)
    monkeypatch.setattr("leasewright.worker.poll_times._CLOSEST", 0.05)


@pytest.fixture
def site(app, client):
    made = Site(app, client)
    made.add_account("a", tags=["all"])
    made.has_taken(10)
    return made


@pytest.mark.parametrize("options", [{}, {"poll_every": 0.05}, {"keep_page": True}], ids=str)
async def test_a_place_is_free_while_its_result_is_collected(app, client, options):
    site = Site(app, client, **options)
    site.add_account("a")
    site.may_collect.clear()
    first, second = site.send(2)
    async with running(app):
        await site.sees("poll", first)
        site.ready.add(first.id)
        await site.sees("submit", second)
        assert client.jobs.get(first.id).state == "running"
        site.ready.add(second.id)
        site.may_collect.set()
        await until_state(client, second, "succeeded")
    assert site.most == 1
    assert len(site.spans) == (0 if "poll_every" in options else 2)


async def test_the_next_job_is_ready_to_enter_and_the_site_never_has_one_too_many(app, site):
    jobs = site.send(3)
    async with running(app):
        for job, following in pairwise(jobs):
            await site.has_waiting(following)
            assert ("submit", following.id) not in site.seen
            site.ready.add(job.id)
            await site.sees("submit", following)
    assert site.most == 1
    assert [id for phase, id in site.seen if phase == "configure"] == [job.id for job in jobs]


async def test_a_render_that_the_site_gives_up_is_learned_from_and_frees_its_place(app, site):
    first, second = site.send(2)
    async with running(app):
        await site.has_waiting(second)
        site.ready |= {first.id, -first.id}
        await site.sees("submit", second)
    assert len(site.spans) == 2


async def test_a_job_that_gets_no_place_goes_to_another_account_and_spends_nothing(
    app, site, client, monkeypatch
):
    monkeypatch.setattr(places, "_LOOK_EVERY", 0.05)
    site.add_account("b", tags=["all"])
    client.profiles.pause("b")
    first, second = site.send(2, tag="all")
    async with running(app) as worker:
        await site.has_waiting(second)
        monkeypatch.setattr(worker._scheduler, "has_time_to_spare", lambda: False)
        assert (await until_state(client, second, "queued")).attempts == 0
        client.profiles.resume("b")
        await site.sees("submit", second)
    assert site.in_progress == {"a": {first.id}, "b": {second.id}}


async def test_a_job_waits_only_so_long_with_its_form_filled_in(app, site, client, monkeypatch):
    monkeypatch.setattr(places, "LONGEST_WAIT", 0.01)
    monkeypatch.setattr(places, "_LOOK_EVERY", 0.05)
    _, second = site.send(2)
    async with running(app):
        await until_async(lambda: "requeued" in [e.kind for e in client.jobs.events(second.id)])
    assert ("submit", second.id) not in site.seen


async def test_a_job_that_waits_for_a_place_gives_way_to_other_work(app, site, client):
    _, second = site.send(2)
    site.add_account("b")
    async with running(app, concurrency=1):
        await until_async(lambda: site.seen)
        (other,) = site.send(1, profile="b")
        await site.sees("submit", other)
    assert ("submit", second.id) not in site.seen


async def test_a_later_job_of_higher_priority_gets_the_place(app, site):
    first, second = site.send(2)
    async with running(app):
        await site.has_waiting(second)
        (urgent,) = site.send(1, profile="a", priority=5)
        site.ready.add(first.id)
        await site.sees("submit", urgent)
    assert ("submit", second.id) not in site.seen


async def test_a_worker_that_stops_puts_back_a_job_that_waits_for_a_place(app, site, client):
    _, second = site.send(2)
    async with running(app):
        await site.has_waiting(second)
    job = client.jobs.get(second.id)
    assert (job.state, job.attempts) == ("queued", 0)


async def test_a_profile_is_kept_for_a_result_that_is_near(app, site, client, monkeypatch):
    monkeypatch.setattr("leasewright.worker.delays.LINGER", 0.001)
    (job,) = site.send(1)
    async with running(app):
        await until_async(lambda: site.seen.count(("poll", job.id)) >= 4)
    assert len({each.token for each in client.jobs.events(job.id) if each.kind == "claimed"}) == 1


async def test_another_worker_polls_by_what_the_first_has_learned(app, client):
    site = Site(app, client)
    client.profiles.add("a", tabs=4)
    site.has_taken(600)

    def skips_polls():
        rows = site.db.read(lambda tx: tx.all(schema.jobs.select()))
        asleep = [
            (row.not_ready_for, row.wake_at - row.submitted_at) for row in rows if row.wake_at
        ]
        return any(asks > 4 * asked + 0.5 for asked, asks in asleep)

    jobs = site.send(12)
    async with running(app):
        await site.sees("submit", jobs[-1])
        await until_async(skips_polls)
        # The site has become quick, and one job's early poll tells all the others.
        site.ready |= {job.id for job in jobs}
        for job in jobs:
            await until_state(client, job, "succeeded")


async def test_a_due_poll_goes_ahead_of_jobs_that_would_only_queue_for_the_lock(app, client):
    site = Site(app, client, poll_every=0.01, halt_after=None)
    client.profiles.add("a", tabs=5)
    first, *_, sixth, last = jobs = site.send(7)
    site.ready |= {job.id for job in jobs}
    site.may_submit = asyncio.Semaphore(1)

    def is_due():
        job = client.jobs.get(first.id)
        return job.receipt and job.next_at is None

    async with running(app):
        # One job now holds the lock, and four queue for it.
        await site.sees("configure", sixth)
        await until_async(is_due)
        site.may_submit.release()
        await site.sees("configure", last)
        for _ in jobs:
            site.may_submit.release()
        await until_state(client, first, "succeeded")
    assert site.seen.index(("collect", first.id)) < site.seen.index(("configure", last.id))
