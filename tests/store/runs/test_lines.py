"""Many small batches: their lanes share a line or are parked, and claims choose as without that."""

import random

import pytest
from sqlalchemy import select

from leasewright import App
from leasewright.model import routes
from leasewright.model.funds import LOOK_AHEAD
from leasewright.model.money import Cost, Price
from leasewright.store.db import schema
from leasewright.store.runs import claims, lines, payments
from leasewright.store.views import queue_scan
from leasewright.worker.scheduling import candidates
from tests.store.harness import TASKS
from tests.support.stores import drain

pytestmark = pytest.mark.quick

MANY = lines.FEW + 2
CREDIT = 1_000_000


def send(store, prefix, count=MANY, task="plain", rows=1, **options):
    """The jobs of so many batches, in the order of their batches."""
    options = options if "tag" in options else {"profile": "studio"} | options
    each = [
        {"batch": f"{prefix}{number}", "args": {"n": f"{prefix}{number}-{row}"}, **options}
        for number in range(count)
        for row in range(rows)
    ]
    return store.client.enqueue_many(task, each)


def arrange(store):
    assert store.db.write(lines.carry_out, store.db.read_indexed(lines.plan)[1])
    assert store.db.read_indexed(lines.plan)[1] == []


def marks(store, ids):
    lanes = {row.id: row.lane for row in store.rows(schema.jobs)}
    return {lanes[id].removesuffix(routes.unmarked(lanes[id])) for id in ids}


def set_price(store, amount):
    task = {"name": "flow", "flow": True, "description": "", "arguments": "[]", "unit": "credits"}
    store.db.write(lambda tx: tx.put(schema.tasks, **task, price=amount))
    return {"flow": Price("credits", amount)}


def claim(held, count, prices):
    return [
        job.id for job in held.write(claims.claim, held.want(count)._replace(prices=prices)).jobs
    ]


def test_claims_keep_their_order_through_pauses_and_resumes(store):
    chance, batches = random.Random(1), store.client.batches
    rows = [
        {"profile": "studio", "args": {"n": n}, "priority": chance.randrange(3)}
        | ({"batch": f"b{n % 24}"} if n % 10 else {})
        for n in range(90)
    ]
    left = dict(zip(store.client.enqueue_many("plain", rows), rows, strict=True))
    arrange(store)
    assert marks(store, left) == {"", routes.SHARED}
    held, paused = store.lease(), set()
    for turn in range(20):
        for name in chance.sample([f"b{n}" for n in range(24)], 3):
            (batches.resume if name in paused else batches.pause)(name)
            paused ^= {name}
        if turn % 3 == 0:
            arrange(store)
        free = [id for id, row in left.items() if row.get("batch") not in paused]
        expected = sorted(free, key=lambda id: (-left[id]["priority"], id))[:3]
        assert held.claim(3) == expected
        for id in expected:
            del left[id]
    assert routes.PARKED in marks(store, left)


def test_a_job_is_reached_behind_a_line_of_batches_that_were_just_paused(store):
    *_, last = ids = send(store, "b", 20)
    arrange(store)
    for number in range(19):
        store.client.batches.pause(f"b{number}")
    assert marks(store, ids) == {routes.SHARED}
    assert [head.id for head in store.db.read(queue_scan.scan, [], []).heads] == [last]
    assert store.counts() == {("blocked", "batch_paused"): 19, ("queued", None): 1}
    assert store.lease().claim(1) == [last]


def test_a_line_that_cannot_start_holds_up_no_other_task_or_region(store):
    store.accounts.set("studio", max_pending=1)
    flows, abroad = send(store, "f", task="flow"), send(store, "r", region="US")
    unknown, plain = send(store, "u", task="other"), send(store, "p")
    arrange(store)
    assert marks(store, flows + abroad + unknown + plain) == {routes.SHARED}
    assert store.lease().claim(3) == [flows[0], *plain[:2]]


def test_a_parked_job_is_blocked_as_before_and_goes_on_when_its_hold_ends(store):
    batches, prices = store.client.batches, set_price(store, 5 * CREDIT)
    first = store.enqueue(batch="first", priority=1)
    paused, dear = send(store, "p", 4), send(store, "d", 4, "flow")
    waiting = send(store, "w", 2, after_batch="first")
    for number in range(4):
        batches.pause(f"p{number}")
        batches.set(f"d{number}", budget=1)
    before = store.counts()
    arrange(store)
    assert marks(store, paused + dear + waiting) == {routes.PARKED}
    assert store.counts() == before == store.counts_of_listed()

    held = store.lease()
    assert claim(held, 10, prices) == [first]
    batches.resume("p1")
    batches.set("d2", budget=5)
    held.succeed(first)
    assert claim(held, 10, prices) == [paused[1], dear[2], *waiting]

    prices = set_price(store, CREDIT)
    arrange(store)
    assert claim(held, 10, prices) == [dear[0], dear[1], dear[3]]


@pytest.mark.parametrize("last", ["fails", "is cancelled"])
def test_followers_stay_parked_until_their_batch_has_finished(store, last):
    first, second = send(store, "first", 1, rows=2)
    waiting, held = send(store, "w", after_batch="first0"), store.lease()
    arrange(store)
    assert held.claim() == [first, second]
    held.succeed(first)
    assert marks(store, waiting) == {routes.PARKED}
    if last == "fails":
        held.end(second, no_retry=True, max_attempts=1)
    else:
        held.end(second, excused=True)
        store.jobs.cancel(second)
        arrange(store)
    assert held.claim() == waiting


def test_a_parked_job_that_is_run_by_hand_or_edited_is_found_again(store):
    by_hand, edited, *_ = send(store, "p", task="flow")
    for number in range(MANY):
        store.client.batches.pause(f"p{number}")
    arrange(store)
    held = store.lease()
    assert held.write(claims.claim, held.want(1)._replace(only=by_hand)).jobs[0].id == by_hand
    store.jobs.edit(edited, {"n": "other"})
    assert marks(store, [by_hand, edited]) == {""}


def test_few_batches_and_large_ones_cause_no_write(store):
    few = send(store, "b", lines.FEW - 1)
    large = send(store, "large", 1, rows=lines.SMALL + 1)
    assert not store.db.read(queue_scan.scan, [], []).crowded
    arrange(store)
    assert marks(store, few + large) == {""}
    more = send(store, "c")
    arrange(store)
    assert (marks(store, few + more), marks(store, large)) == ({routes.SHARED}, {""})


def test_a_batch_whose_jobs_are_passed_over_leaves_the_line_and_is_then_left_alone(store):
    prices = set_price(store, None)
    dear, cheap = send(store, "d", 1, "flow", LOOK_AHEAD + 2), send(store, "c", task="flow")
    store.accounts.set("studio", budget="10/day")
    arrange(store)
    held = store.lease()
    for id in claim(held, LOOK_AHEAD, prices):
        assert held.write(payments.reserve, id, Cost("credits", 50 * CREDIT), False).refusal
        held.end(id, excused=True, stopped=True)
    assert claim(held, 1, prices) == cheap[:1]

    store.client.batches.set("d0", budget=10)
    for number in range(MANY):
        store.client.batches.pause(f"c{number}")
    arrange(store)
    assert marks(store, dear) == {routes.PARKED}
    assert {store.state(id) for id in dear} == {("blocked", "over_budget")}


def test_each_profile_is_judged_once_for_all_the_batches_of_a_tag(store, monkeypatch):
    store.profiles.add_many({"name": f"p{number}", "tags": ["pool"]} for number in range(5))
    send(store, "b", 3, tag="pool")
    send(store, "urgent", 1, tag="pool", priority=2)
    asked = []
    monkeypatch.setattr(candidates.admission, "of_account", lambda *args: asked.append(args))
    scan = store.db.read(queue_scan.scan, [], [])
    found = candidates.read(scan, TASKS, 0, 100, ()).candidates.values()
    assert ([each.priority for each in found], len(asked)) == ([2] * 5, 5)


async def test_a_worker_arranges_a_chain_of_batches_and_runs_it_in_order(client):
    app, ran = App(), []

    @app.task
    async def note(n: int):
        ran.append(n)

    client.profiles.add("me", tabs=4)
    for n in range(MANY + 1):
        after = {"after_batch": f"b{n - 1}"} if n else {}
        client.enqueue("note", {"n": n}, profile="me", batch=f"b{n}", **after)
    await drain(app)
    assert ran == list(range(MANY + 1))
    parked = client._connection.db.read(lambda tx: tx.all(select(schema.jobs.c.line)))
    assert [line for (line,) in parked] == [None, *(f"b{n}" for n in range(MANY))]
