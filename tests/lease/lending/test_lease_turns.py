"""Waiting for a lease, steering the account from inside it, and losing it."""

import asyncio
import contextlib
import signal
import time

import psutil
import pytest

from leasewright import (
    AsyncClient,
    Cooldown,
    InvalidInput,
    LeaseLost,
    NeedsReview,
    NotFound,
    TimedOut,
)
from leasewright.lease import standalone
from leasewright.lease.lending import asynchronous
from tests.support.leasing import change_account, expire_lease, profile_state, python, visits
from tests.support.stores import add_signed_in
from tests.support.waiting import until, until_async

CHATTER = "setInterval(() => fetch('/region'), 20)"


def hold(client, route="profile:studio", timeout=60):
    return standalone.hold(
        client._connection.backend(), route, "a test", gated=True, timeout=timeout
    )


@pytest.mark.parametrize(
    "terms",
    [{}, {"profile": "a", "tag": "b"}, {"tag": "a b"}, {"profile": "a", "timeout": -1}],
)
def test_bad_terms_are_refused_at_once(client, terms):
    with pytest.raises(InvalidInput):
        client.lease(**terms)


async def test_a_wait_that_times_out_says_why(each_client):
    each_client.profiles.add("studio", region="DE")

    async def refusal(error=TimedOut, **terms):
        async with AsyncClient() as client:
            with pytest.raises(error) as raised:
                async with client.lease(timeout=0, **terms):
                    pass
        return str(raised.value)

    assert "nobody" in await refusal(NotFound, profile="nobody")
    assert "no profile has the tag pool" in await refusal(tag="pool")
    assert "needs region US, and profile studio is in DE" in await refusal(
        profile="studio", region="us"
    )
    async with hold(each_client):
        assert "account studio is held by a test" in await refusal(account="studio")
    change_account(each_client, settle_until=time.time() + 600)
    assert "may still be on its way" in await refusal(profile="studio")
    each_client.profiles.pause("studio")
    assert "profile studio is paused" in await refusal(profile="studio")
    assert profile_state(each_client).holder is profile_state(each_client).wanted_by is None


async def test_a_submission_on_the_wire_is_waited_out(client):
    client.profiles.add("studio")
    settled = time.time() + 2
    change_account(client, settle_until=settled)
    async with hold(client):
        assert time.time() >= settled - 0.01


async def test_a_tag_does_not_queue_for_ever_behind_one_script(client, monkeypatch):
    monkeypatch.setattr(standalone, "_PATIENCE", 0.2)
    client.profiles.add_many({"name": name, "tags": ["pool"]} for name in ("ann", "bob"))

    async def any_of_the_pool():
        async with hold(client, "tag:pool") as held:
            return held.profile.name

    async with hold(client, "profile:ann"):
        async with hold(client, "profile:bob"):
            waiting = asyncio.create_task(any_of_the_pool())
            await until_async(lambda: profile_state(client, "bob").wanted_by)
        assert await waiting == "bob"


def test_the_block_can_rest_the_account_or_ask_for_a_person(client, site):
    add_signed_in(client, site)
    with pytest.raises(Cooldown), client.lease("studio"):
        raise Cooldown(600)
    with pytest.raises(TimedOut, match="rests until"), client.lease("studio", timeout=0):
        pass

    client.accounts.resume("studio")
    with pytest.raises(NeedsReview), client.lease("studio") as context:
        raise NeedsReview(f"a challenge for {(login := context.cookies()[0]['value'])}")
    assert profile_state(client).review.startswith("a challenge for")
    assert login not in profile_state(client).review


async def test_the_async_form_saves_the_login_even_if_its_block_fails(client, site):
    await asyncio.to_thread(add_signed_in, client, site, tags=["pool"])
    async with AsyncClient() as leasing:
        with pytest.raises(ZeroDivisionError):
            async with leasing.lease(tag="pool") as context:
                assert (context.profile, context.profile.tags) == ("studio", ("pool",))
                site.rotate_login("studio")
                await (await context.new_page()).goto(f"{site.url}/account")
                await context.close()
                raise ZeroDivisionError
        async with leasing.lease("studio") as context:
            assert (await context.request.get(f"{site.url}/history")).ok


async def test_a_lost_lease_interrupts_async_code(client, monkeypatch):
    client.profiles.add("studio")
    with pytest.raises(LeaseLost):
        async with AsyncClient() as leasing, leasing.lease("studio"):
            expire_lease(client, monkeypatch)
            await asyncio.Event().wait()
    assert asyncio.current_task().cancelling() == 0


def test_a_lost_lease_ends_a_busy_scripts_browser(client, site, monkeypatch):
    monkeypatch.setattr(asynchronous, "DEFAULT_TTL", 12)
    add_signed_in(client, site)

    def browsers():
        found = []
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [word for word in child.cmdline() if "--leasewright-launch" in word]
        return found

    with pytest.raises(LeaseLost), client.lease("studio") as context:
        assert browsers()
        expire_lease(client, monkeypatch)
        until(lambda: not browsers())
        context.new_page().goto(f"{site.url}/account")
    assert not site.requests


SCRIPT = f"""
import sys
from leasewright import Client, LeaseLost
from leasewright.lease.lending import asynchronous

asynchronous.DEFAULT_TTL = 9
try:
    with Client().lease("studio") as context:
        page = context.new_page()
        page.goto(sys.argv[1])
        page.evaluate("{CHATTER}")
        sys.stdin.read()
except LeaseLost:
    sys.exit(42)
"""


async def test_a_frozen_scripts_browser_is_silent_before_the_next_holder_starts(
    site, postgres_url, monkeypatch
):
    # On SQLite, the watchdog would kill a script that happened to freeze while writing.
    monkeypatch.setenv("LEASEWRIGHT_DB", postgres_url)
    async with AsyncClient() as leasing:
        await leasing.profiles.add("studio")
        with python("-c", SCRIPT, f"{site.url}/login") as script:
            await until_async(lambda: visits(site, "/region"))
            script.send_signal(signal.SIGSTOP)
            async with leasing.lease("studio", timeout=90) as context:
                await (await context.new_page()).goto(f"{site.url}/login")
            script.send_signal(signal.SIGCONT)
            script.stdin.close()
            assert await asyncio.to_thread(script.wait, 60) == 42
    assert visits(site, "/region")[-1].time < visits(site, "/login")[1].time


def test_ctrl_c_while_waiting_gives_up_the_place_in_the_queue(client):
    client.profiles.add("studio")
    change_account(client, holder="other", leased_profile="studio", expires_at=time.time() + 600)
    waiting = "import leasewright\nwith leasewright.Client().lease('studio'): pass"
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    with python("-c", listening + waiting) as script:
        until(lambda: profile_state(client).wanted_by)
        script.send_signal(signal.SIGINT)
        assert script.wait(60) == -signal.SIGINT
    assert profile_state(client).wanted_by is None
