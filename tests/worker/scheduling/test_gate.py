"""Work that cannot run safely waits, says why, and resumes by itself."""

import pytest

from leasewright import Cooldown, NeedsReview
from tests.support.proxy import ForwardProxy
from tests.support.records import in_full
from tests.support.stores import drain, running, until_state


def browsers_started(client):
    return sum(event.kind == "browser_started" for event in client.events(limit=10_000))


async def test_blocked_jobs_start_no_browser_and_resume_by_themselves(app, client):
    @app.task
    async def visit(page):
        return "ran"

    @app.task
    async def free():
        return "ran"

    for name in ("paused", "held", "review", "german"):
        client.profiles.add(name, region="DE")
    client.profiles.pause("paused")
    client.accounts.pause("held")
    client.profiles.review("review")
    blocked = [client.enqueue("visit", profile=name) for name in ("paused", "held", "review")]
    blocked.append(client.enqueue("visit", profile="german", region="us", priority=9))
    blocked.append(client.enqueue("visit", tag="later"))
    neighbour = client.enqueue("free", profile="german", region="de")
    await drain(app)

    jobs = [client.jobs.get(job.id) for job in blocked]
    reasons = ["paused", "paused", "needs_review", "region_mismatch", "no_profile"]
    assert [(job.state, job.reason, job.attempts) for job in jobs] == [
        ("blocked", reason, 0) for reason in reasons
    ]
    assert "needs region US, and profile german is in DE" in jobs[3].detail
    assert client.jobs.get(neighbour.id).state == "succeeded"
    assert browsers_started(client) == 0

    async with running(app):
        client.profiles.resume("paused")
        client.accounts.resume("held")
        client.profiles.approve("review")
        client.profiles.set("german", region="US", tags=["later"])
        for job in blocked:
            assert (await until_state(client, job, "succeeded")).attempts == 1


@pytest.mark.parametrize(
    ("signal", "reason"),
    [(NeedsReview("a challenge"), "needs_review"), (Cooldown(3600), "cooldown")],
)
async def test_a_task_can_block_its_profile_without_spending_an_attempt(
    app, client, signal, reason
):
    @app.task
    async def wary():
        raise signal

    client.profiles.add("shop")
    jobs = [client.enqueue("wary", profile="shop") for _ in range(2)]
    await drain(app)

    for job in map(client.jobs.get, (job.id for job in jobs)):
        assert (job.state, job.reason, job.attempts) == ("blocked", reason, 0)


async def test_a_cooldown_ends_by_itself(app, client):
    signals = [Cooldown(0.5)]

    @app.task
    async def wary():
        if signals:
            raise signals.pop()

    client.profiles.add("shop")
    async with running(app):
        await until_state(client, client.enqueue("wary", profile="shop"), "succeeded")
    assert not signals


@pytest.fixture
def region(app, site):
    @app.task
    async def region(page):
        await page.goto(f"{site.url}/region")
        return await page.inner_text("body")

    return region


async def test_a_changed_proxy_means_a_new_browser(app, client, region):
    with (
        ForwardProxy(headers={"X-Region": "old"}) as old,
        ForwardProxy("user", "a long password", headers={"X-Region": "new"}) as new,
    ):
        client.profiles.add("shop", proxy=old.url)
        async with running(app):
            first = await until_state(client, client.enqueue(region, profile="shop"), "succeeded")
            client.profiles.set("shop", proxy=new.url)
            second = await until_state(client, client.enqueue(region, profile="shop"), "succeeded")

    assert (first.result, second.result) == ("old", "new")


async def test_a_proxy_that_refuses_our_password_blocks_the_job(app, client, site, region, caplog):
    caplog.set_level("DEBUG", "leasewright")
    with ForwardProxy("user", "the right one") as proxy:
        client.profiles.add("shop", proxy=f"http://user:wrong-secret@127.0.0.1:{proxy.port}")
        job = client.enqueue(region, profile="shop")
        await drain(app)

    job = client.jobs.get(job.id)
    assert (job.state, job.reason, job.attempts) == ("blocked", "proxy_unreachable", 0)
    assert "407" in job.detail
    assert (site.requests, browsers_started(client)) == ([], 0)
    assert "wrong-secret" not in in_full(
        [job, client.profiles.list(), client.events(), caplog.text]
    )


async def test_a_proxy_that_dies_is_the_cause_and_is_rechecked(app, client, site, region):
    with ForwardProxy(headers={"X-Region": "proxied"}) as proxy:
        client.profiles.add("shop", proxy=proxy.url)
        async with running(app):
            await until_state(client, client.enqueue(region, profile="shop"), "succeeded")
            proxy.stop()
            job = client.enqueue(region, profile="shop")
            blocked = await until_state(client, job, "blocked")
            assert (blocked.reason, blocked.attempts) == ("proxy_unreachable", 0)
            proxy.start()
            done = await until_state(client, job, "succeeded")

    assert (done.result, done.attempts) == ("proxied", 1)
    assert all(visit.headers.get("x-region") for visit in site.requests)


async def test_the_real_exit_region_is_checked_through_the_proxy(app, client, site, region):
    with ForwardProxy(headers={"X-Region": "DE"}) as proxy:
        client.profiles.add("shop", proxy=proxy.url, region="US", region_url=f"{site.url}/region")
        job = client.enqueue(region, profile="shop", region="US")
        await drain(app)
        blocked = client.jobs.get(job.id)
        assert (blocked.reason, browsers_started(client)) == ("region_mismatch", 0)
        assert "its exit is in DE" in blocked.detail
        proxy.headers["X-Region"] = "us"
        await drain(app)

    assert client.jobs.get(job.id).result == "us"
