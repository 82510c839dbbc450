"""`profile check`, the remote sign-in and the probe read a check as a worker does."""

import asyncio

import pytest

from leasewright import Cooldown, NeedsReview
from leasewright.model.access import SERVERS_OWN
from leasewright.probe.api import probe_page
from leasewright.web.remote.messages import Hello, Signal, Size
from leasewright.web.remote.session import RemoteSession, Status, Visitor
from tests.support.stores import add_signed_in
from tests.support.waiting import until_async


async def profile_check(client, site, app):
    return (await asyncio.to_thread(client.profiles.check, "studio", app)).detail


async def probe(client, site, app):
    report = await probe_page(client, f"{site.url}/compose", "#prompt", profile="studio", app=app)
    return report.doubts[0]


async def hand_back(client, site, app):
    async def allowed():
        return True

    size = Size(type="size", width=800, height=600)
    hello = Hello(type="hello", viewer="ann", start=True, url=site.url, size=size)
    session = RemoteSession(Visitor(SERVERS_OWN, client, allowed), app, "studio", hello)
    session.attach("ann", size)
    try:
        await until_async(lambda: session.stage is Status.OPEN)
        session.take(Signal(type="hand_back"))
        return await until_async(lambda: session.describe().get("notice"))
    finally:
        session.release("The test is over.")
        await session.task


async def returns_nothing(page, site):
    pass


async def is_signed_out_by_an_outage(page, site):
    site.pages["/app"] = "<p>Loading</p>"
    await page.goto(f"{site.url}/app")
    site.go_down(503)
    return await page.evaluate("fetch('/account').then(answer => answer.ok)")


async def asks_for_a_person(page, site):
    raise NeedsReview("there is a challenge")


async def asks_for_a_rest(page, site):
    raise Cooldown(600)


async def names_another_user(page, site):
    return "bob"


@pytest.mark.parametrize("ask", [profile_check, probe, hand_back])
async def test_each_says_and_stores_the_same(app, client, site, ask):
    @app.check
    async def check(page):
        return await answer(page, site)

    add_signed_in(client, site, identity="ann")
    for answer, words, reason in [  # noqa: B007 - the check reads it.
        (returns_nothing, "it returned None", None),
        (is_signed_out_by_an_outage, "site is down", None),
        (asks_for_a_person, "there is a challenge", "needs_review"),
        (names_another_user, "is signed in as 'bob'", "needs_review"),
        (asks_for_a_rest, "600", "cooldown"),
    ]:
        client.profiles.approve("studio")
        assert words in await ask(client, site, app)
        site.come_up()
        if reason:
            assert client.profiles.get("studio").reason == reason
        else:
            assert words in client.profiles.get("studio").detail
            assert "checked" not in [event.kind for event in client.events()]
