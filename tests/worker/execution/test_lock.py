"""The lock's contract. Flows with no page need no browser, and show it quickest."""

import asyncio
import time

import pytest

from leasewright import Cooldown, Fail, Flow, NeedsReview, NotSubmitted
from tests.support.generation import Generate
from tests.support.stores import drain, kinds, running, until_state
from tests.support.waiting import until_async


@pytest.mark.parametrize("lock", ["create", None])
async def test_the_site_sees_crossed_input_only_without_the_lock(app, client, site, studio, lock):
    second_is_ready, entered = asyncio.Event(), []

    @app.task(name="generate", lock=lock, poll_every=0.05)
    class Overlapping(Generate):
        async def configure(self, page, job):
            await super().configure(page, job)
            if self.prompt == "second":
                await until_async(lambda: entered)
                second_is_ready.set()

        async def enter(self, page):
            await super().enter(page)
            entered.append(self.prompt)
            if self.prompt == "first":
                # Dawdle in the window until the other job is either inside or shut out.
                await second_is_ready.wait()
                await until_async(
                    lambda: len(entered) == 2 or "lock_queued" in kinds(client, other)
                )

    studio("first")
    other = studio("second")
    await drain(app)

    prompts = sorted(submission.prompt for submission in site.submissions)
    assert prompts == (["first", "second"] if lock else ["second", "second"])


async def test_the_next_job_enters_only_once_the_receipt_is_stored(app, each_client):
    client, inside, submitted, problems = each_client, [], [], []

    @app.task(poll_every=0.01)
    class Order(Flow):
        async def enter(self, job):
            problems.extend(inside)
            problems.extend(id for id in submitted if client.jobs.get(id).receipt is None)
            inside.append(job.id)
            await asyncio.sleep(0.01)

        async def submit(self, job):
            assert client.jobs.get(job.id).intent_at is not None
            submitted.append(inside.pop())
            return f"order-{job.id}"

    client.profiles.add("shop", tabs=8)
    ids = client.enqueue_many("Order", [{"profile": "shop"}] * 12)
    await drain(app)

    assert problems == []
    assert sorted(submitted) == ids
    assert [client.jobs.get(id).receipt for id in ids] == [f"order-{id}" for id in ids]


@pytest.mark.parametrize("slow_phase", ["poll", "collect"])
async def test_others_submit_while_a_job_polls_or_collects(app, client, slow_phase):
    waiting, second_submitted = asyncio.Event(), asyncio.Event()

    @app.task(poll_every=0.01, timeout=60, max_attempts=1)
    class Order(Flow):
        first: bool

        async def configure(self):
            if not self.first:
                await waiting.wait()

        async def submit(self):
            if not self.first:
                second_submitted.set()
            return "receipt"

        async def poll(self):
            return await self.linger("poll")

        async def collect(self):
            return await self.linger("collect")

        async def linger(self, phase):
            if self.first and phase == slow_phase:
                waiting.set()
                await second_submitted.wait()
            return True

    client.profiles.add("shop", tabs=2)
    jobs = [client.enqueue("Order", {"first": first}, profile="shop") for first in (True, False)]
    await drain(app)

    assert [client.jobs.get(job.id).state for job in jobs] == ["succeeded"] * 2


@pytest.mark.parametrize(
    ("phase", "trouble", "state", "reason"),
    [
        ("enter", RuntimeError("no button"), "failed", "error"),
        ("enter", Fail("never"), "failed", "gave_up"),
        ("enter", "hang", "failed", "lock_timeout"),
        ("enter", "cancel", "cancelled", None),
        ("submit", RuntimeError("no page"), "in_doubt", "needs_decision"),
        ("submit", Fail("never"), "in_doubt", "needs_decision"),
        ("submit", "hang", "in_doubt", "needs_decision"),
        ("submit", "none", "in_doubt", "needs_decision"),
        ("submit", NotSubmitted("form refused"), "failed", "not_submitted"),
    ],
)
async def test_every_way_out_of_the_window_releases_the_lock(
    app, client, phase, trouble, state, reason
):
    @app.task(max_attempts=1, lock_timeout=0.3 if trouble == "hang" else 60, settle=0.05)
    class Bad(Flow):
        async def enter(self, job):
            await self.go_wrong("enter", job)

        async def submit(self, job):
            await self.go_wrong("submit", job)

        async def go_wrong(self, now, job):
            if now != phase or trouble == "none":
                return
            if trouble == "cancel":
                client.jobs.cancel(job.id)
            if isinstance(trouble, Exception):
                raise trouble
            await asyncio.Event().wait()

    @app.task
    class Good(Flow):
        async def submit(self):
            return "receipt"

    client.profiles.add("shop", tabs=2)
    bad, good = (client.enqueue(task, profile="shop") for task in ("Bad", "Good"))
    await drain(app)

    bad = client.jobs.get(bad.id)
    assert (bad.state, bad.reason) == (state, reason)
    assert bad.error is None or bad.error.boundary == "shared_window"
    assert kinds(client, bad).count("lock_released") == 1
    assert client.jobs.get(good.id).state == "succeeded"


@pytest.mark.parametrize("signal", [NeedsReview("a challenge"), Cooldown(3600)])
async def test_a_signal_inside_submit_takes_effect_and_leaves_doubt(app, client, signal):
    submits = []

    @app.task(settle=0)
    class Order(Flow):
        async def submit(self):
            submits.append(1)
            raise signal

    client.profiles.add("shop")
    job = client.enqueue("Order", profile="shop")
    await drain(app)
    assert not client.profiles.get("shop").ready
    client.profiles.approve("shop")
    client.accounts.resume("shop")
    await drain(app)

    assert client.jobs.get(job.id).state == "in_doubt"
    assert submits == [1]


async def test_queueing_for_a_lock_counts_against_no_timeout(app, client):
    @app.task(timeout=30)
    async def holder(job):
        async with job.lock():
            await until_async(lambda: "lock_queued" in kinds(client, patient))
            await asyncio.sleep(2.5)  # Longer than the other job's timeout.

    @app.task(timeout=2, lock_timeout=2, max_attempts=1)
    async def waiter(job):
        async with job.lock():
            return "in"

    client.profiles.add("shop", tabs=2)
    client.enqueue("holder", profile="shop")
    patient = client.enqueue("waiter", profile="shop")
    await drain(app)

    assert client.jobs.get(patient.id).result == "in"


async def test_locks_are_fair_and_separate_by_name(app, client):
    order, other_ran = [], asyncio.Event()

    @app.task
    async def step(job, n: int, lock: str):
        async with job.lock(lock):
            if lock == "other":
                other_ran.set()
            await other_ran.wait()
            order.append(n)

    client.profiles.add("shop", tabs=6)
    for n, lock in enumerate(["create"] * 5 + ["other"]):
        client.enqueue("step", {"n": n, "lock": lock}, profile="shop")
    await drain(app)

    assert order == [5, 0, 1, 2, 3, 4]


async def test_a_download_inside_a_lock_is_an_error(app, client, site, studio):
    @app.task(max_attempts=1)
    async def greedy(page, job):
        async with job.lock():
            await job.download(f"{site.url}/large?megabytes=1")

    job = client.enqueue("greedy", profile="studio")
    await drain(app)

    assert "inside a lock" in client.jobs.get(job.id).error.message
    assert not any(visit.path == "/large" for visit in site.requests)


async def test_the_tab_is_closed_before_a_failed_job_lets_go(app, client, site, studio):
    tabs, closed_in_time = [], []

    @app.task(name="generate", max_attempts=1, poll_every=0.05)
    class Clumsy(Generate):
        async def enter(self, page):
            closed_in_time.extend(tab.is_closed() for tab in tabs)
            if not tabs:
                tabs.append(page)
                await until_async(lambda: any("lock_queued" in kinds(client, j) for j in jobs))
                raise RuntimeError("lost its way")
            await super().enter(page)

    jobs = [studio("a"), studio("b")]
    await drain(app)

    assert closed_in_time == [True]


async def test_the_settle_deadline_outlives_the_worker(app, client):
    times = {}

    @app.task(settle=3)
    class Order(Flow):
        fails: bool

        async def submit(self):
            times[self.fails] = time.monotonic()
            return None if self.fails else "receipt"

    client.profiles.add("shop")
    async with running(app):
        await until_state(
            client, client.enqueue("Order", {"fails": True}, profile="shop"), "in_doubt"
        )
    client.enqueue("Order", {"fails": False}, profile="shop")
    await drain(app)

    assert times[False] - times[True] >= 2.9


async def test_a_lock_block_that_was_cut_off_is_left_time_to_settle(app, client):
    @app.task(max_attempts=1, lock_timeout=0.1, settle=2)
    async def change(page, job, hang: bool):
        async with job.lock():
            await asyncio.sleep(60 * hang)

    client.profiles.add("shop")
    first, second = (client.enqueue(change, {"hang": hang}, profile="shop") for hang in (1, 0))
    await drain(app)

    def time_of(job, kind):
        return next(each.at for each in client.jobs.events(job.id) if each.kind == kind)

    waited = time_of(second, "lock_acquired") - time_of(first, "lock_released")
    assert waited.total_seconds() > 1.9
