"""An account that runs dry, a prompt that always fails, and a budget that is used up."""

from collections import Counter

import pytest

from tests.money.site_steps import (
    PRICE,
    add_accounts,
    app_of,
    assert_books_agree,
    events,
    paid_for,
    renders,
    short_waits,
)
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until_async

__all__ = ["add_accounts", "renders", "short_waits"]


def send(client, prompt, task="render", **options):
    route = {} if "profile" in options else {"tag": "studio"}
    return client.enqueue(task, {"prompt": prompt}, batch="march", **route | options)


@pytest.mark.parametrize(
    ("db_url", "hook"), [("sqlite", False), ("postgresql", True)], indirect=["db_url"]
)
async def test_one_account_of_three_runs_dry(each_client, site, renders, add_accounts, hook):
    client, app = each_client, app_of(renders.Render, renders.signed_in)
    if hook:
        app.balance(lambda request: request.get(f"{site.url}/api/balance").json())

    @app.task(name="film", cost=1, unit="video")
    class Film(renders.Render):
        def configure(self, page):
            super().configure(page)
            page.select_option("[name=kind]", "video")

    site.set_price("video", 1, "video")
    site.set_balance("ann", 2 * PRICE + 5)
    add_accounts(client, "ann", "bob", "cy")
    # So that all the jobs come to ann first.
    client.profiles.pause("bob")
    client.profiles.pause("cy")
    site.hold_renders()
    jobs = [send(client, f"fox {number}") for number in range(6)]
    async with running(app):
        await until_async(lambda: len(client.jobs.list(state="waiting")) == 2)
        await until_async(lambda: client.accounts.get("ann").out_of_credit == ["credits"])
        own = send(client, "only on ann", profile="ann")
        await until_async(lambda: client.jobs.get(own.id).reason == "out_of_credit")
        film = send(client, "a film", "film", profile="ann")
        site.release_renders()
        await until_async(lambda: len(client.jobs.list(state="succeeded")) == 3)
        assert client.jobs.get(film.id).state == "succeeded"

        client.profiles.resume("bob")
        client.profiles.resume("cy")
        for job in jobs:
            await until_state(client, job, "succeeded")
        assert (site.taken("ann"), client.jobs.get(own.id).receipt) == (2 * PRICE, None)
        site.top_up("ann", PRICE)
        await until_state(client, own, "succeeded")

    assert Counter(paid_for(site).values()) == {1: 8}
    assert {(job.attempts, len(job.artifacts)) for job in client.jobs.list()} == {(1, 1)}
    assert {(each.account, each.status) for each in site.refusals} == (
        set() if hook else {("ann", 402)}
    )
    assert client.batches.get("march").spent == {"credits": 7 * PRICE, "video": 1}
    assert_books_agree(client, site)
    assert_books_agree(client, site, "video")


async def test_what_is_paid_while_the_hook_waits_counts_once(client, site, renders, add_accounts):
    site.set_balance("ann", 2 * PRICE)
    add_accounts(client, "ann")
    slow = site.hold("/api/renders", "POST")
    send(client, "a fox")
    async with running(renders.app):
        await slow.wait_async()
        client.accounts.resume("ann")
        second = send(client, "an owl")
        await until_async(lambda: events(client, "lock_queued"), what="the hook to wait its turn")
        slow.release()
        await until_state(client, second, "succeeded")
    assert [each.data["balance"]["credits"] for each in events(client, "balance_read")] == [
        "20",
        "10",
    ]
    assert events(client, "requeued") == []


async def test_a_prompt_that_always_fails_drains_no_account(client, site, renders, add_accounts):
    """Each account can pay for two, so the job has to move on."""
    site.fail("a knot", refund=False)
    for name in ("ann", "bob", "cy"):
        site.set_balance(name, 2 * PRICE)
    add_accounts(client, "ann", "bob", "cy")
    job = send(client, "a knot")
    await drain(renders.app)
    assert (client.jobs.get(job.id).reason, site.taken()) == ("no_result", 3 * PRICE)
    assert len({each.account for each in site.submissions}) > 1

    client.jobs.retry(job.id)
    await drain(renders.app)
    job = client.jobs.get(job.id)
    assert (job.state, job.cost, paid_for(site)) == ("failed", 3 * PRICE, {"a knot": 3})
    assert [each.receipt for each in job.submissions] == [1, 2, 3]
    assert_books_agree(client, site)


async def test_a_job_that_is_over_budget_opens_no_tab(client, site, renders, add_accounts):
    add_accounts(client, "ann")
    job = send(client, "a fox")
    client.batches.set("march", budget=PRICE - 1)
    await drain(renders.app)
    assert (client.jobs.get(job.id).reason, site.requests) == ("over_budget", [])

    # A price that is worked out from the flow is known only once the job has been claimed.
    app = app_of(renders.Render, renders.signed_in)
    app.task(name="long", cost=lambda flow: len(flow.prompt))(renders.Render)
    varying = send(client, "a very long prompt", "long")
    await drain(app)
    assert (client.jobs.get(varying.id).reason, site.requests) == ("over_budget", [])
    assert events(client, "browser_started") == []

    client.batches.set("march", budget=PRICE)
    await drain(app)
    assert (client.jobs.get(job.id).state, paid_for(site)) == ("succeeded", {"a fox": 1})
