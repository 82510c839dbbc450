"""What `/metrics` and `/healthz` say of a store."""

import asyncio
from decimal import Decimal

from prometheus_client.parser import text_string_to_metric_families

from leasewright import App, Client, Fail, Flow
from leasewright.store import fence
from leasewright.store.leases import leases
from leasewright.store.profiles import health
from leasewright.web import metrics
from tests.support.stores import drain
from tests.support.tcp_relay import TcpRelay
from tests.web.paid_work import Shop, rows
from tests.web.serving import body, emit, serving

app = App()


@app.task(name="order")
class Order(Flow):
    async def submit(self):
        await asyncio.sleep(0.06)
        return "receipt"


@app.task
async def give_up():
    raise Fail("no")


def scrape(api):
    text = api.get(f"{api.server.url}/metrics").text
    return {
        " ".join([sample.name.removeprefix("leasewright_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def lose_a_lease_and_write_under_it(db):
    request = leases.Request("studio", lambda *_: True)
    (grant,) = db.write(leases.acquire, leases.HolderId("gone", "gone", -1), [request])
    db.write(leases.expire_all)
    db.write(fence.commit, "gone", [fence.Write(grant.lease, 0, health.record_ready, ())])


def test_metrics_count_real_work_once_and_outlive_pruning_and_a_restart(each_client):
    client = each_client
    client.profiles.add_many([{"name": "studio"}, {"name": "idle"}])
    client.profiles.pause("idle")
    for task, profile in [("order", "studio")] * 2 + [("give_up", "studio"), ("order", "idle")]:
        client.enqueue(task, profile=profile)
    asyncio.run(drain(app))
    lose_a_lease_and_write_under_it(client._connection.db)
    jobs = {"jobs  succeeded": 2, "jobs gave_up failed": 1, "jobs paused blocked": 1}
    totals = {
        "lock_wait_seconds_count": 2,
        "lock_hold_seconds_bucket 0.05": 0,
        "lock_hold_seconds_bucket +Inf": 2,
        "leases_lost_total": 1,
        "writes_refused_total": 1,
    }
    with serving(client) as api:
        found = scrape(api)
        assert found.items() >= (jobs | totals | {"jobs needs_review blocked": 0}).items()
        assert found["lock_hold_seconds_sum"] >= 0.12
        assert scrape(api) == found
    client.prune(0)
    with serving(client) as api:
        assert scrape(api).items() >= totals.items()


def test_the_metrics_have_each_accounts_money_and_that_of_unfinished_batches(each_client):
    client, shop = each_client, Shop(balance=Decimal(6))
    client.profiles.add("studio")
    client.accounts.set("studio", budget="20/day")
    client.enqueue_many("paint", rows("a"), batch="done", budget=9)
    client.enqueue_many("paint", rows("b", "c"), batch="may", budget=3)
    shop.work()
    client.enqueue_many("paint", rows("d"))
    with serving(client) as api:
        found = scrape(api)
    money = {name: value for name, value in found.items() if name.startswith(("acc", "batch"))}
    assert money == {
        "account_spent studio credits": 5,
        "account_budget studio credits": 20,
        "account_budget_left studio credits": 15,
        "account_balance studio credits": 1,
        "account_out_of_credit studio credits": 1,
        "account_balance_failing studio": 0,
        "batch_spent may credits": 2.5,
        "batch_budget may credits": 3,
        "batch_budget_left may credits": 0.5,
    }
    assert found["jobs over_budget blocked"] == found["jobs out_of_credit blocked"] == 1


def test_a_long_history_is_taken_in_over_several_scrapes(api, client, monkeypatch):
    monkeypatch.setattr(metrics, "_EVENTS_AT_ONCE", 2)
    monkeypatch.setattr(metrics, "_CATCH_UP_SECONDS", -1)
    for _ in range(4):
        emit(client, "lease_lost")
    scrapes = [scrape(api) for _ in range(3)]
    counts = [(each["leases_lost_total"], each["events_uncounted"]) for each in scrapes]
    assert counts == [(1, 3), (3, 1), (4, 0)]


def test_health_follows_the_database_and_does_not_say_where_it_is(postgres_url):
    with TcpRelay(postgres_url) as relay, Client(relay.url) as client, serving(client) as api:
        relay.stop()
        assert str(relay.port) not in body(api.get(f"{api.server.url}/healthz"), 503)["detail"]
        assert body(api.get("/jobs"), 503)["error"] == "unavailable"
        # The failed scrape is what sets `up` to 0, and so fires the alert.
        body(api.get(f"{api.server.url}/metrics"), 503)
        relay.start()
        body(api.get(f"{api.server.url}/healthz"))
