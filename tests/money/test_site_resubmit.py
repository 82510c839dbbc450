"""Crashes and restores around `Resubmit`, on a site with a marker and on one without."""

import time

import pytest

from leasewright import Client, Resubmit, Worker
from leasewright.demo.site.records import Draft
from tests.money.site_steps import (
    PRICE,
    add_accounts,
    app_of,
    assert_books_agree,
    paid_for,
    renders,
    short_waits,
)
from tests.support.generation import Generate
from tests.support.stores import drain, running, until_state

__all__ = ["add_accounts", "renders", "short_waits"]

each_way = pytest.mark.parametrize(
    ("db_url", "way"), [("sqlite", "unheld"), ("postgresql", "marker")], indirect=["db_url"]
)


@pytest.fixture(autouse=True)
def one_key(isolated_environment, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_KEY", "ab" * 32)


@pytest.fixture
def app(way, site, renders):
    if way == "unheld":
        return app_of(renders.Render, renders.signed_in, settle=0.1)

    url = site.url

    class Marked(Generate):
        site: str = url

        async def poll(self, request, receipt):
            render = await (await request.get(f"{receipt}/status")).json()
            if render["status"] == "failed":
                raise Resubmit("the render failed", refunded=render["refunded"])
            return render["ready"]

    return app_of(Marked, settle=0.1)


async def work_through(app, *crashes):
    """At each of these checkpoints in turn, the lease is lost and the browser is killed."""
    left, worker = list(crashes), Worker(app)

    async def crash(name, run):
        if left[:1] == [name]:
            run.held.validity.end(f"a crash at {left.pop(0)}")
            run.held.validity.ensure()

    worker._checkpoint = crash
    await worker.run(drain=True)
    assert not left


def backdate(submission, seconds):
    vars(submission)["time"] = time.time() - seconds


@each_way
async def test_crashes_on_both_sides_give_one_new_submission(each_client, site, add_accounts, app):
    client = each_client
    add_accounts(client, "ann")
    site.fail("a fox", times=1, refund=False)
    job = client.enqueue("render", {"prompt": "a fox"}, profile="ann")
    # `recover` meets the failed render alone after the third crash, and both after the fourth.
    await work_through(app, "before_resubmit", "after_resubmit", "after_intent", "after_submit")

    job = client.jobs.get(job.id)
    assert (job.state, len(job.artifacts)) == ("succeeded", 1), job.detail
    assert [each.outcome for each in site.submissions] == ["failed", "done"]
    assert [str(each.receipt)[-1] for each in job.submissions] == ["1", "2"]
    assert_books_agree(client, site)


@pytest.mark.parametrize("way", ["unheld"])
async def test_the_example_takes_no_render_of_the_owner_or_a_twin(client, site, add_accounts, app):
    add_accounts(client, "ann", tabs=1)
    backdate(site.take("ann", Draft("", "a fox"), ""), 120)
    site.take("ann", Draft("", "the owner's own idea"), "")
    twins = [client.enqueue("render", {"prompt": "a fox"}, profile="ann") for _ in range(2)]
    take = site.take

    def take_by_a_slow_clock(*args, **options):
        backdate(submission := take(*args, **options), 30)
        return submission

    site.take = take_by_a_slow_clock
    await work_through(app, "after_submit", "after_intent")

    assert sorted(client.jobs.get(job.id).receipt for job in twins) == [3, 4]
    assert {job.state for job in client.jobs.list()} == {"succeeded"}
    assert len(site.submissions) == 4


@each_way
async def test_a_restore_pays_for_nothing_twice(each_client, site, add_accounts, app, tmp_path):
    """One job is submitted again on another account, and the other was not refunded."""
    client = each_client
    add_accounts(client, "ann", "bob")
    site.fail("a fox", times=1)
    site.fail("an owl", times=1, refund=False)
    fox = client.enqueue("render", {"prompt": "a fox"}, tag="studio", batch="march")
    owl = client.enqueue("render", {"prompt": "an owl"}, profile="bob", batch="march")
    client.batches.set("march", budget=3 * PRICE)
    client.backup(tmp_path / "before")

    site.hold_renders()
    client.profiles.pause("ann")
    async with running(app):
        for job in (fox, owl):
            await until_state(client, job, "waiting")
        client.batches.pause("march")
        client.profiles.resume("ann")
        client.backup(tmp_path / "rendering")
        site.release_renders()
        for job in (fox, owl):
            await until_state(client, job, "blocked")
        client.backup(tmp_path / "resubmitted")
        client.profiles.pause("bob")
        client.batches.resume("march")
        await until_state(client, fox, "succeeded")
        client.profiles.resume("bob")
        await until_state(client, owl, "succeeded")
    assert [each.account for each in site.submissions if each.prompt == "a fox"] == ["bob", "ann"]
    receipts = [job.receipt for job in client.jobs.list()]

    for moment in ("before", "rendering", "resubmitted"):
        home = tmp_path / f"home-{moment}"
        store = {"db": f"sqlite:///{home}.db", "home": home}
        with Client(**store) as restored:
            restored.restore(tmp_path / moment, settle=0)
            restored.batches.resume("march")
            await drain(app, **store)
            found = [(job.state, job.receipt) for job in restored.jobs.list()]
            assert found == [("succeeded", receipt) for receipt in receipts], moment
            assert paid_for(site) == {"a fox": 2, "an owl": 2}, moment
            assert restored.batches.get("march").spent == {"credits": 3 * PRICE}, moment
            assert_books_agree(restored, site)
