"""`check` and `login`: a failure that was really a lost login is reported as that."""

import asyncio

import pytest

from leasewright import LeasewrightError
from tests.support.generation import Generate, is_signed_in, sign_in
from tests.support.records import in_full
from tests.support.stores import add_signed_in, drain


@pytest.fixture
def checked(app, site):
    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)


@pytest.fixture
def balance(app, site):
    @app.task(max_attempts=2)
    async def balance(page, expire: bool = False):
        if expire:
            site.sign_out("studio")
        await page.goto(f"{site.url}/billing")
        if "/login" in page.url:
            await page.inner_text("#balance", timeout=50)
        return await page.inner_text("#balance")

    return balance


async def test_a_timeout_from_a_lost_login_blocks_the_job(app, client, site, checked, balance):
    add_signed_in(client, site)
    job = client.enqueue(balance, {"expire": True}, profile="studio")
    await drain(app)

    job = client.jobs.get(job.id)
    assert (job.state, job.reason, job.attempts) == ("blocked", "needs_review", 0)
    assert "signed out" in job.detail


async def test_without_a_check_the_same_timeout_is_the_jobs(app, client, site, balance):
    add_signed_in(client, site)
    job = client.enqueue(balance, {"expire": True}, profile="studio")
    await drain(app)

    job = client.jobs.get(job.id)
    assert (job.state, job.reason) == ("failed", "timeout")
    assert "/login" in job.error.url
    assert "test_hooks.py" in job.error.traceback
    assert client.jobs.screenshot(job.id).startswith(b"\x89PNG")


async def test_a_login_lasts_across_browsers(app, client, site, checked, balance):
    @app.login
    async def login(page, profile):
        await sign_in(page, site.url, profile.name)

    client.profiles.add("studio")
    for _ in range(2):
        job = client.enqueue(balance, profile="studio")
        await drain(app)
        assert client.jobs.get(job.id).state == "succeeded"

    assert [each.account for each in site.sign_ins] == ["studio"]
    assert [snapshot.signed_in for snapshot in client.profiles.snapshots("studio")] == [True, True]


async def test_two_logins_with_no_job_done_end_in_review(app, client, site, checked, balance):
    @app.login
    async def login(page):
        await sign_in(page, site.url, "studio")

    add_signed_in(client, site)
    before = len(site.sign_ins)
    job = client.enqueue(balance, {"expire": True}, profile="studio")
    await drain(app)

    assert len(site.sign_ins) - before == 2
    assert "after two runs of the login hook" in client.jobs.get(job.id).detail


async def test_a_failed_login_ends_in_review_without_its_password(
    app, client, site, checked, balance
):
    @app.login
    async def login(page):
        await page.goto(f"{site.url}/login")
        await page.fill("#no-such-field", "correct horse", timeout=50)

    client.profiles.add("studio")
    client.enqueue(balance, profile="studio")
    await drain(app)

    assert "the login hook failed" in client.profiles.get("studio").review
    assert "correct horse" not in in_full([client.profiles.list(), client.events()])


async def test_after_a_login_unsubmitted_flows_start_again(app, client, site, studio, checked):
    configured, forms_open = [], asyncio.Barrier(3)

    @app.login
    async def login(page):
        await sign_in(page, site.url, "studio")

    @app.task(name="generate", max_attempts=1, poll_every=0.05, settle=0)
    class Expiring(Generate):
        async def configure(self, page, job):
            await super().configure(page, job)
            configured.append(self.prompt)
            if len(configured) <= 3:
                if await forms_open.wait() == 0:
                    site.sign_out("studio")
                    raise TimeoutError
                await asyncio.Event().wait()

    before = len(site.sign_ins)
    jobs = [studio(prompt) for prompt in "abc"]
    await drain(app)

    assert len(site.sign_ins) - before == 1
    assert sorted(submission.prompt for submission in site.submissions) == list("abc")
    assert [client.jobs.get(job.id).attempts for job in jobs] == [1, 1, 1]


async def test_hooks_can_be_limited_to_a_tag(app, client):
    asked = []

    @app.check(tag="special")
    async def special(profile):
        asked.append(("special", profile))
        return True

    @app.check
    async def ordinary(profile):
        asked.append(("ordinary", profile))
        return True

    @app.task
    async def visit(request):
        pass

    client.profiles.add("a", tags=["special"])
    client.profiles.add("b")
    client.enqueue_many("visit", [{"profile": "a"}, {"profile": "b"}])
    await drain(app)

    assert sorted(asked) == [("ordinary", "b"), ("special", "a")]


async def test_a_check_that_raises_backs_off_and_a_drain_gives_up(
    app, client, balance, monkeypatch
):
    monkeypatch.setattr("leasewright.model.gate.SETBACKS_TO_GIVE_UP", 2)

    @app.check
    async def check():
        raise ConnectionError("the site is down")

    client.profiles.add("studio")
    job = client.enqueue(balance, profile="studio")
    with pytest.raises(LeasewrightError, match=r"after 2 tries.*the site is down"):
        await drain(app)

    job = client.jobs.get(job.id)
    assert (job.state, job.attempts) == ("queued", 0)
    assert "the site is down" in job.detail
    assert client.profiles.get("studio").review is None
