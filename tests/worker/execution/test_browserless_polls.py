"""A poll that asks only for `request` starts no browser, and gives up no guarantee for that."""

import asyncio
import json

import pytest

from leasewright import Flow
from leasewright.lease import profile_browser
from leasewright.store.profiles import logins
from tests.support.certificates import assert_let_in, settings_for, strict_intranet
from tests.support.generation import Generate, is_signed_in
from tests.support.leasing import visits
from tests.support.proxy import ForwardProxy
from tests.support.stores import add_signed_in, drain, running, until_state
from tests.support.waiting import until_async

QUICK = {"poll_every": 0.05}


class Watch(Flow):
    """It is ready unless the page at `url` has the word."""

    url: str
    word: str = ""

    async def submit(self):
        return self.url

    async def poll(self, request, receipt):
        return self.word not in await (await request.get(receipt)).text()


@pytest.fixture
def watch(app, client, site):
    """Enqueues a `Watch` on a signed-in profile whose user agent is known."""
    add_signed_in(client, site, user_agent="Acme/1.0", tabs=2)
    app.task(name="watch", **QUICK)(Watch)

    @app.check
    async def signed_in(request):
        return "Sign out" in await (await request.get(f"{site.url}/account")).text()

    def enqueue(path, word="", task="watch"):
        return client.enqueue(task, {"url": site.url + path, "word": word}, profile="studio")

    return enqueue


def count(client, kind):
    return sum(event.kind == kind for event in client.events(after=0, limit=100_000))


async def polled(site, path, times=3):
    wanted = len(visits(site, path)) + times
    await until_async(lambda: len(visits(site, path)) >= wanted, what=f"polls of {path}")


async def test_it_goes_through_the_proxy_saves_a_rotated_cookie_and_launches_nothing(
    app, client, site
):
    app.task(name="generate", **QUICK)(Generate)

    @app.check
    async def signed_in(page):
        return await is_signed_in(page, site.url)

    site.hold_render("a fox")
    status = "/renders/1/status"
    with ForwardProxy("user", "secret", headers={"X-Via": "proxy"}) as proxy:
        add_signed_in(client, site, proxy=proxy.url)
        job = client.enqueue("generate", {"site": site.url, "prompt": "a fox"}, profile="studio")
        async with running(app):
            await until_state(client, job, "waiting")
        async with running(app):
            await polled(site, status)
            saves = count(client, "login_saved")
            site.rotate_login("studio")
            await polled(site, status)
            # While the lease is still held, so that a crash would not lose it.
            assert count(client, "login_saved") == saves + 1
        assert count(client, "browser_started") == 1
        site.finish_render("a fox")
        await drain(app)

    assert client.jobs.get(job.id).state == "succeeded"
    assert count(client, "browser_started") == 2
    assert {visit.account for visit in site.requests} == {"studio"}
    assert {visit.headers.get("x-via") for visit in site.requests} == {"proxy"}
    assert len({visit.headers["user-agent"] for visit in site.requests}) == 1
    assert client.audit().breaches == []


@pytest.mark.parametrize(
    ("path", "word"),
    [("/history", ""), ("/billing", ""), ("/status", "Rendering")],
    ids=["an error reads as not ready", "a redirect reads as not ready", "a page reads as ready"],
)
async def test_a_lost_login_is_noticed(app, client, site, watch, path, word):
    site.pages["/status"] = "Rendering"
    job = watch(path, word)
    async with running(app):
        await polled(site, path)
        assert count(client, "browser_started") == 0
        site.sign_out("studio")
        site.pages["/status"] = "Please sign in"
        blocked = await until_state(client, job, "blocked")
    assert (blocked.reason, blocked.error) == ("needs_review", None)


async def test_a_sign_in_page_does_not_time_a_job_out(app, client, site, watch):
    app.task(name="hasty", poll_timeout=2, **QUICK)(type("Hasty", (Watch,), {}))
    site.pages["/status"] = "Please sign in"
    site.sign_out("studio")
    job = watch("/status", task="hasty")
    await drain(app)
    assert client.jobs.get(job.id).reason == "needs_review"


async def test_a_plain_def_that_raises_is_asked_again_in_the_browser(app, client, site, watch):
    launches = []

    @app.task(name="fussy", **QUICK)
    class Fussy(Watch):
        def poll(self, request, receipt):
            launches.append(len(visits(site, "/account")))
            assert request.get(receipt).ok
            return launches[-1] or 1 / 0

    job = watch("/billing", task="fussy")
    await drain(app)
    job = client.jobs.get(job.id)
    assert (job.state, job.error, launches) == ("succeeded", None, [0, 1])


async def test_a_launch_waits_for_an_answer_that_rotates_the_cookie(
    app, client, site, watch, monkeypatch
):
    launching, end = asyncio.Event(), profile_browser.ProfileBrowser._end_browserless

    def note_and_end(*args):
        launching.set()
        return end(*args)

    @app.task
    async def read(request):
        return (await request.get(f"{site.url}/history")).status

    monkeypatch.setattr(profile_browser.ProfileBrowser, "_end_browserless", note_and_end)
    site.rotate_login("studio")
    hold = site.hold("/billing", after=True)
    watch("/billing")
    async with running(app):
        await hold.wait_async()
        job = client.enqueue(read, profile="studio")
        await launching.wait()
        # A launch that did not wait would have cut the poll off by the time that these return.
        for _ in range(3):
            await asyncio.to_thread(client.events)
        hold.release()
        await until_async(lambda: client.jobs.get(job.id).state in ("succeeded", "blocked"))
    assert client.jobs.get(job.id).result == 200


async def test_it_takes_no_browsers_place_until_it_needs_one(app, client, site, watch):
    started, finish = asyncio.Event(), asyncio.Event()

    @app.task
    async def occupy(request):
        started.set()
        await finish.wait()

    def was_turned_back():
        return any("needs a browser" in e.data.get("why", "") for e in client.jobs.events(job.id))

    site.pages["/status"] = "Rendering"
    job = watch("/status", "Rendering")
    async with running(app):
        await until_state(client, job, "waiting")
    client.profiles.pause("studio")
    add_signed_in(client, site, "other")
    client.enqueue(occupy, profile="other")
    async with running(app, browsers=1):
        try:
            await until_async(started.is_set)
            client.profiles.resume("studio")
            await polled(site, "/status")
            site.pages["/status"] = "Done"
            await until_async(lambda: was_turned_back() or client.jobs.get(job.id).final)
            assert count(client, "browser_started") == 1
        finally:
            finish.set()
        await until_state(client, job, "succeeded")


async def test_a_profile_whose_folder_is_not_stored_is_polled_in_the_browser(
    app, client, site, watch, monkeypatch
):
    """A cookie that was saved meanwhile would have the machine that keeps the folder drop it."""
    failure = logins.Failure("The disk is full.", "another machine", 0)
    monkeypatch.setattr(logins, "failures", lambda tx: {"studio": failure})
    watch("/billing")
    async with running(app):
        await polled(site, "/billing", 1)
    assert site.requests[0].path == "/account"


async def test_it_has_the_profiles_options_and_a_fresh_context_now_and_then(
    app, client, tmp_path, monkeypatch
):
    monkeypatch.setattr(profile_browser, "REQUESTS_PER_CONTEXT", 2)
    app.task(name="watch", **QUICK)(Watch)
    (state := tmp_path / "state.json").write_text(json.dumps({"cookies": []}))
    with strict_intranet() as site:
        client.profiles.add("me", **settings_for(site))
        client.profiles.import_login("me", state)
        client.enqueue("watch", {"url": site.url("/status")}, profile="me")
        async with running(app):
            await until_async(lambda: len(site.seen) >= 5)
    assert_let_in(site, "/status")
    assert count(client, "browser_started") == 0
    assert count(client, "lease_acquired") >= 4
