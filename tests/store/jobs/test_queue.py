"""Which job a holder gets, and when."""

import pytest
from sqlalchemy import event

from leasewright.errors import Conflict, NotFound
from leasewright.store.db import schema
from leasewright.store.profiles import health
from leasewright.store.runs import claims, lanes
from tests.store.harness import TASKS, at_once

pytestmark = pytest.mark.quick


def test_a_holder_gets_the_jobs_of_its_own_routes_and_tasks(store):
    store.profiles.add("sibling", account="studio", tags=["pool"])
    store.profiles.add("other", tags=["pool", "eu"])
    by_name, by_account = store.enqueue(), store.enqueue(account="studio")
    of_sibling, by_tag = store.enqueue(profile="sibling"), store.enqueue(tag="pool")
    unknown = store.enqueue("unknown")

    assert store.lease("other").claim() == [by_tag]
    held = store.lease()
    assert held.claim() == [by_name, by_account]
    assert [store.state(id) for id in (of_sibling, unknown)] == ["queued", "queued"]
    assert store.jobs.get(by_tag).profile == "other"


@pytest.mark.parametrize("overdue", [False, True])
def test_higher_priority_then_overdue_polls_then_oldest(store, overdue):
    held, submitted = store.lease(), store.enqueue("flow")
    held.claim()
    held.submit(submitted)
    low, first, second = store.enqueue(priority=-1), store.enqueue(), store.enqueue("flow")
    high = store.enqueue(account="studio", priority=1)
    held.end(submitted)
    store.clock.advance(lanes.POLL_PATIENCE if overdue else 0)

    middle = [submitted, first, second] if overdue else [first, second, submitted]
    assert [held.claim(1) for _ in range(6)] == [*([id] for id in [high, *middle, low]), []]


def test_a_job_waits_for_its_start_time(store):
    held, job = store.lease(), store.enqueue(run_at=store.from_now(1000), priority=9)
    store.after(900)
    assert held.claim() == []
    assert "its start time" in store.jobs.get(job).detail
    store.after(101)
    assert held.claim() == [job]


def test_a_key_gives_one_job_and_refuses_other_work(store):
    job = store.enqueue(args={"a": 1, "b": 2}, key="k")
    assert store.enqueue(args={"b": 2, "a": 1}, key="k", priority=3) == job
    with pytest.raises(Conflict, match=f"belongs to job {job}"):
        store.enqueue(args={"a": 2}, key="k")
    twice = [{"profile": "studio", "key": "new"}] * 2
    assert len(set(store.client.enqueue_many("plain", twice))) == 1
    assert len(store.jobs.list()) == 2


@pytest.mark.parametrize("last", [{"profile": "nobody"}, {"account": "studio", "key": "k"}])
def test_a_batch_is_all_or_none(store, last):
    with pytest.raises((NotFound, Conflict), match="Row 2"):
        store.client.enqueue_many("plain", [{"profile": "studio", "key": "k"}, last])
    assert store.jobs.list() == []


def test_racing_senders_share_their_keys_in_any_order(store):
    rows = [{"profile": "studio", "key": f"k{n}"} for n in range(50)]

    def send(step):
        return lambda: store.client.enqueue_many("plain", rows[::step])[::step]

    first, *others = at_once(send(1), send(-1), send(1))
    assert others == [first, first]
    assert len(store.jobs.list()) == 50

    outcomes = at_once(*(lambda n=n: store.enqueue(args={"n": n}, key="one") for n in range(4)))
    assert sorted(type(each).__name__ for each in outcomes) == [*["Conflict"] * 3, "int"]


def test_racing_holders_never_get_the_same_job_of_a_tag(store):
    store.profiles.add_many({"name": f"p{n}", "tags": ["pool"]} for n in range(4))
    ids = store.client.enqueue_many("plain", [{"tag": "pool"}] * 60)

    def drain(held):
        got = []
        while (offer := held.write(claims.claim, held.want(3))).jobs or offer.contended:
            got += [job.id for job in offer.jobs]
        return got

    holders = [store.lease(f"p{n}") for n in range(4)]
    shares = at_once(*(lambda held=held: drain(held) for held in holders))
    assert sorted(id for share in shares for id in share) == ids


def test_two_claims_in_one_commit_share_neither_jobs_nor_room(store):
    store.accounts.set("studio", max_pending=3)
    ids, held = [store.enqueue("flow") for _ in range(4)], store.lease()
    plain = store.enqueue()
    first = held.prepared(claims.claim, held.want(2))
    offers = held.commit(first, held.prepared(claims.claim, held.want(4)))
    assert [[job.id for job in offer.jobs] for offer in offers] == [ids[:2], [ids[2], plain]]


def test_the_gate_blocks_with_a_reason_and_spends_no_attempt(store):
    profiles, accounts = store.profiles, store.accounts
    profiles.set("studio", region="us")
    held = store.lease()
    causes = [
        ("paused", lambda: profiles.pause("studio"), lambda: profiles.resume("studio")),
        ("paused", lambda: accounts.pause("studio"), lambda: accounts.resume("studio")),
        ("needs_review", lambda: profiles.review("studio"), lambda: profiles.approve("studio")),
        ("cooldown", lambda: held.write(health.cool_down, 100), lambda: store.after(101)),
        (
            "region_mismatch",
            lambda: profiles.set("studio", region="DE"),
            lambda: profiles.set("studio", region="US"),
        ),
        (
            "proxy_unreachable",
            lambda: held.write(health.record_egress, 0, "refused", None),
            lambda: held.write(health.record_egress, 0, None, None),
        ),
    ]
    for reason, cause, mend in causes:
        job = store.enqueue(region="US")
        cause()
        assert held.claim() == []
        assert store.state(job) == ("blocked", reason)
        assert [each.id for each in store.jobs.list(state="blocked", reason=reason)] == [job]
        mend()
        assert held.claim() == [job]
        assert store.jobs.get(job).attempts == 1


@pytest.mark.parametrize("stop", ["pause", "review"])
def test_a_job_of_another_region_is_not_blamed_on_what_would_not_free_it(store, stop):
    store.profiles.set("studio", region="US")
    abroad = store.enqueue(region="DE")
    getattr(store.profiles, stop)("studio")
    assert store.state(abroad) == ("blocked", "region_mismatch")


def test_blocked_jobs_hold_up_no_others(store):
    abroad, orphan = store.enqueue(region="DE", priority=9), store.enqueue(tag="later")
    free, held = store.enqueue(), store.lease()
    assert held.claim(1) == [free]
    assert store.state(abroad) == ("blocked", "region_mismatch")
    assert store.state(orphan) == ("blocked", "no_profile")
    store.profiles.set("studio", tags=["later"])
    assert held.claim() == [orphan]


def test_the_gate_is_asked_again_at_the_intent(store):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    store.profiles.pause("studio")
    assert held.intent(job) == "profile studio is paused"
    store.profiles.resume("studio")
    store.profiles.set("studio", locale="de-DE")
    assert "settings of profile studio changed" in held.intent(job)
    store.jobs.cancel(job)
    assert held.intent(job) == "it was cancelled"
    assert store.jobs.get(job).intent_at is None
    store.enqueue()
    assert held.claim() == []


def test_pausing_writes_one_row_and_its_event(store):
    store.client.enqueue_many("plain", [{"profile": "studio"}] * 500)
    before, events, writes = store.dump(), len(store.rows(schema.events)), []

    @event.listens_for(store.db.engine, "after_cursor_execute")
    def count(connection, cursor, statement, *_):
        if statement.startswith(("INSERT", "UPDATE", "DELETE")) and "_events" not in statement:
            writes.append(cursor.rowcount)

    store.profiles.pause("studio")
    assert (writes, len(store.rows(schema.events))) == ([1], events + 1)
    assert store.rows(schema.jobs) == before[schema.jobs.name]
    assert [(each.state, each.count) for each in store.jobs.counts()] == [("blocked", 500)]


def test_max_pending_counts_flows_from_claim_to_end(store):
    store.accounts.set("studio", max_pending=2)
    a, b, c, d = (store.enqueue("flow") for _ in range(4))
    plain, held = store.enqueue(), store.lease()
    assert held.claim() == [a, b, plain]
    held.submit(a)
    held.end(a, delay=10)
    held.intent(b)
    held.end(b, needs_decision=True)
    assert held.claim() == []
    assert "max_pending of 2" in store.jobs.get(c).detail

    store.after(11)
    assert held.claim() == [a]
    held.succeed(a)
    assert held.claim() == [c]
    store.jobs.cancel(b)
    assert held.claim() == [d]
    assert store.accounts.get("studio").pending == 2


def test_a_rate_counts_submissions_across_leases(store):
    store.accounts.set("studio", rate="2/1000s")
    a, b, c, d = (store.enqueue("flow") for _ in range(4))
    held = store.lease()
    assert held.claim() == [a, b]
    assert held.claim() == []
    held.submit(a)
    held.succeed(a)
    store.after(500)
    held.end(b, no_retry=True, max_attempts=1)
    assert held.claim() == [c], "a job that submitted nothing gives its place back"
    held.submit(c)
    held.succeed(c)
    held.release()

    held = store.lease()
    assert held.claim() == []
    assert "the pace of account studio" in store.jobs.get(d).detail
    store.after(501)
    assert held.claim() == [d]


def test_a_gap_runs_from_one_submission_to_the_next_start(store):
    store.accounts.set("studio", gap=100)
    a, b, plain, held = store.enqueue("flow"), store.enqueue("flow"), store.enqueue(), store.lease()
    assert held.claim() == [a, plain]
    store.after(500)
    held.submit(a)
    store.after(50)
    assert held.claim(tasks={"flow": TASKS["flow"]}) == []
    store.after(51)
    assert held.claim() == [b]
