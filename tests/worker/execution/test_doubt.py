"""A submission is never repeated on a guess. The site's records are the judge."""

import asyncio

import pytest

from leasewright import Conflict, Flow, NotSubmitted
from tests.support.generation import Generate
from tests.support.stores import drain, kinds, running, until_state
from tests.support.waiting import until_async


@pytest.mark.parametrize(("send_once", "submissions"), [(None, 1), ("**/submit", 1), (False, 2)])
async def test_a_dropped_connection_submits_twice_only_with_the_guard_off(
    app, client, site, studio, send_once, submissions
):
    @app.task(name="generate", send_once=send_once, settle=0.1, poll_every=0.05)
    class Dropped(Generate):
        async def submit(self, page):
            await page.click("text=Generate")
            await page.wait_for_url(lambda url: not url.endswith("/submit"))
            assert "/renders/" in page.url
            return page.url

    site.drop_submission()
    job = studio("a fox")
    await drain(app)

    assert len(site.submissions) == submissions
    assert client.jobs.get(job.id).state == "succeeded"


@pytest.mark.parametrize("settle", [6, 0])
async def test_a_request_that_lands_late_repeats_the_next_input_only_without_settle(
    app, client, site, studio, settle
):
    late, slow_failed = site.hold_submission(), asyncio.Event()

    @app.task(name="generate", settle=settle, poll_every=0.05, max_attempts=1)
    class Late(Generate):
        async def enter(self, page):
            await super().enter(page)
            if self.prompt == "next" and not settle:
                late.release()
                await until_async(lambda: site.submissions)

        async def submit(self, page):
            if self.prompt == "next":
                return await super().submit(page)
            await page.click("text=Generate", no_wait_after=True)
            await late.wait_async()
            studio("next")
            slow_failed.set()
            raise TimeoutError

    slow = studio("slow")
    draining = asyncio.create_task(drain(app))
    if settle:
        await slow_failed.wait()
        await until_state(client, slow, "in_doubt")
        late.release()
    await draining

    prompts = [submission.prompt for submission in site.submissions]
    assert prompts == (["slow", "next"] if settle else ["next", "next"])
    assert client.jobs.get(slow.id).state == ("succeeded" if settle else "failed")


def order_that_loses_its_answer(app, submits, **options):
    @app.task(name="order", settle=0, poll_every=0.01, **options)
    class Order(Flow):
        async def submit(self, job):
            submits.append(job.workspace)
            if len(submits) == 1:
                raise ConnectionError("no answer")
            return "second"

        async def collect(self, receipt):
            return receipt

    return Order


async def test_cancel_and_retry_do_not_clear_a_doubt(app, each_client):
    client, submits = each_client, []
    order_that_loses_its_answer(app, submits)
    client.profiles.add("shop")
    job = client.enqueue("order", profile="shop")
    await drain(app)
    assert "may have been submitted" in client.jobs.cancel(job.id).detail
    client.jobs.retry(job.id)
    await drain(app)

    assert client.jobs.wait(job.id, timeout=5).state == "in_doubt"
    assert len(submits) == 1


@pytest.mark.parametrize(
    ("decision", "result", "count"),
    [({"receipt": "first"}, "first", 1), ({"not_submitted": True}, "second", 2)],
)
async def test_a_person_resolves_a_doubt(app, client, decision, result, count):
    submits = []
    order_that_loses_its_answer(app, submits)
    client.profiles.add("shop")
    job = client.enqueue("order", profile="shop")
    await drain(app)
    client.jobs.resolve(job.id, **decision)
    await drain(app)

    assert client.jobs.get(job.id).result == result
    assert submits == [job.workspace] * count
    with pytest.raises(Conflict, match="not in doubt"):
        client.jobs.resolve(job.id, not_submitted=True)


@pytest.mark.parametrize(
    ("answer", "state", "count"),
    [
        ("found", "succeeded", 1),
        (NotSubmitted(), "succeeded", 2),
        (None, "in_doubt", 1),
        (False, "in_doubt", 1),
        (RuntimeError("history is down"), "in_doubt", 1),
    ],
)
async def test_only_not_submitted_from_recover_starts_again(app, client, answer, state, count):
    submits = []

    @app.task(settle=0)
    class Recovering(order_that_loses_its_answer(app, submits)):
        async def recover(self):
            if isinstance(answer, Exception):
                raise answer
            return answer

    client.profiles.add("shop")
    job = client.enqueue("Recovering", profile="shop")
    await drain(app)

    assert (client.jobs.get(job.id).state, len(submits)) == (state, count)


async def test_a_submitted_job_stays_on_its_profile(app, client):
    seen = []

    @app.task(poll_every=0.01)
    class Order(Flow):
        async def submit(self, job):
            client.profiles.pause(job.profile)
            seen.append(job.profile)
            return "receipt"

        async def poll(self, job):
            seen.append(job.profile)
            return True

    for name in "ab":
        client.profiles.add(name, tags=["pool"])
    job = client.enqueue("Order", tag="pool")
    await drain(app)
    assert (client.jobs.get(job.id).reason, len(seen)) == ("paused", 1)
    client.profiles.resume(seen[0])
    await drain(app)

    assert seen == [seen[0]] * 2


@pytest.mark.parametrize("action", ["cancel", "stop"])
async def test_a_started_submit_finishes(app, client, action):
    started, answer, submits = asyncio.Event(), asyncio.Event(), []

    @app.task(poll_every=0.01)
    class Order(Flow):
        async def submit(self):
            submits.append(1)
            started.set()
            await answer.wait()
            return "receipt"

        async def poll(self):
            return True

    client.profiles.add("shop")
    job = client.enqueue("Order", profile="shop")
    async with running(app) as worker:
        await started.wait()
        if action == "cancel":
            client.jobs.cancel(job.id)
            attempt = worker._scheduler.runners["shop"].attempts[job.id]
            await until_async(lambda: attempt.run.interruption)
        else:
            worker.stop()
            await until_async(lambda: client.workers()[0].stopping)
        answer.set()
        ended = await until_state(client, job, "cancelled" if action == "cancel" else "waiting")
    assert ended.receipt == "receipt"
    if action == "cancel":
        client.jobs.retry(job.id)
    await drain(app)

    assert (client.jobs.get(job.id).state, submits) == ("succeeded", [1])


@pytest.mark.parametrize("change", ["pause", "cancel", "settings"])
async def test_the_gate_is_checked_again_at_the_intent(app, client, change):
    steps = []

    @app.task
    class Order(Flow):
        async def enter(self, job):
            steps.append("enter")
            if len(steps) == 1:
                {
                    "pause": lambda: client.profiles.pause("shop"),
                    "cancel": lambda: client.jobs.cancel(job.id),
                    "settings": lambda: client.profiles.set("shop", locale="de"),
                }[change]()

        async def submit(self):
            steps.append("submit")
            return "receipt"

    client.profiles.add("shop")
    job = client.enqueue("Order", profile="shop")
    await drain(app)

    restarted = change == "settings"
    assert steps == (["enter", "enter", "submit"] if restarted else ["enter"])
    assert client.jobs.get(job.id).attempts == restarted


async def test_a_poll_timeout_keeps_the_receipt_and_errors_spend_no_attempt(app, client):
    submits, ready = [], []

    @app.task(poll_every=0.01, poll_timeout=1, max_attempts=1)
    class Order(Flow):
        async def submit(self):
            submits.append(1)
            return {"id": 7}

        async def poll(self, receipt):
            return ready[0] and receipt == {"id": 7}

    client.profiles.add("shop")
    job = client.enqueue("Order", profile="shop")
    await drain(app)
    failed = client.jobs.get(job.id)
    assert (failed.reason, failed.error.boundary) == ("poll_timeout", "after_receipt")
    assert "IndexError" in failed.error.message
    ready.append(True)
    client.jobs.retry(job.id)
    await drain(app)

    assert (client.jobs.get(job.id).state, submits) == ("succeeded", [1])
    assert kinds(client, job).count("intent") == 1


async def test_a_failed_collect_is_retried_without_submitting_again(app, client):
    submits = []

    @app.task(max_attempts=3)
    class Order(Flow):
        async def submit(self):
            submits.append(1)
            return "receipt"

        async def collect(self, job):
            raise RuntimeError(f"attempt {job.attempt}")

    client.profiles.add("shop")
    job = client.enqueue("Order", profile="shop")
    await drain(app)

    job = client.jobs.get(job.id)
    assert (job.state, job.phase, job.attempts, submits) == ("failed", "collect", 3, [1])
    assert job.error.message == "RuntimeError: attempt 3"
