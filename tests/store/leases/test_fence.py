"""Every kind of write under a lease is refused once that lease is over."""

import importlib
import inspect
import pkgutil

import pytest

import leasewright.store
from leasewright.model.money import Cost
from leasewright.model.profile_state import Review
from leasewright.model.questions import NewQuestion
from leasewright.model.records import Phase
from leasewright.model.work import AttemptOutcome
from leasewright.store import fence
from leasewright.store.changes import foreground
from leasewright.store.db import schema
from leasewright.store.jobs import questions, receipts, restored
from leasewright.store.leases import leases
from leasewright.store.money import balances
from leasewright.store.profiles import health, identities, logins, profiles, secrets
from leasewright.store.profiles.logins import Sealed
from leasewright.store.runs import (
    artifacts,
    asking,
    claims,
    job_warnings,
    payments,
    places,
    references,
    renders,
    runs,
    transitions,
)
from tests.store.harness import SETTLE, TASKS, TTL

pytestmark = pytest.mark.quick

# Steps of other writes, which no worker sends by themselves.
PARTS = {transitions.running, transitions.count_start, job_warnings.add, restored.ask_next_profile}
PARTS |= {payments.pay, questions.add, asking.end_all, runs.change}
READS = {artifacts.stored, secrets.read, receipts.unheld, asking.has_unused}


def every_write(store, held):
    """Writes that each change something, if they are let through in this order."""
    flow, doubted, plain, _ = (store.enqueue(task) for task in ("flow", "flow", "plain", "plain"))
    watched = store.enqueue(run_at=store.from_now(10 * TTL))
    held.claim(3)
    held.intent(doubted)
    file, question = store.file("content"), NewQuestion("Well?", marks=["mark"])
    answered = held.write(asking.hold, plain, question, 10 * TTL)
    store.client.questions.answer(answered, "yes")
    store.client.profiles.set_secret(held.lease.profile, "totp", "A" * 32)
    return {
        runs.note: (flow, "log", {}),
        asking.recall: (plain, ["mark"]),
        asking.take: (answered,),
        asking.hold: (plain, question, 10 * TTL),
        runs.warn: (flow, "why"),
        runs.admit_unstored: (0, "flow", 0, "workspace", True, None),
        references.store: (flow, references.Resolved('{"n": 1}', None)),
        runs.set_phase: (flow, Phase.ENTER, SETTLE),
        runs.set_progress: (flow, 0.5, "half"),
        runs.begin_last_try: (plain,),
        places.take: (plain, 0, ()),
        balances.record: (flow, balances.Reading(0, {"video": 5})),
        balances.run_dry: ("other", "video", None, None),
        payments.reserve: (flow, Cost("credits", 1), False),
        runs.store_intent: (flow, 0, SETTLE),
        payments.set_cost: (doubted, Cost("credits", 2)),
        runs.store_receipt: (flow, "1", 1, False),
        renders.go_on: (flow, 3, 1),
        renders.end: (flow, 5, True),
        runs.store_recovered_receipt: (doubted, "2", 2),
        artifacts.add: (flow, file, Phase.COLLECT, None),
        runs.store_trace: (flow, file),
        foreground.begin: (watched, TASKS, 0),
        claims.claim: (held.want(),),
        transitions.shut_locks: (1_000_000,),
        transitions.succeed: (transitions.Success(flow, "1"),),
        transitions.end: (doubted, AttemptOutcome(why="why", no_retry=True, max_attempts=1)),
        transitions.end_all: (AttemptOutcome(why=f"job {plain} too"),),
        logins.save_snapshot: (1, file, Sealed(b"old"), True),
        logins.save_login: (2, Sealed(b"new")),
        logins.record_failure: ("why", None),
        logins.roll_back: (1,),
        logins.keep_blank: (),
        secrets.use_code: ("totp", 30, 60),
        health.send_to_review: ("why", True),
        health.revise_review: (Review("it has no secret totp"),),
        secrets.mend_if_set_since: (0,),
        health.record_check: (True,),
        health.approve: (),
        health.cool_down: (10,),
        health.back_off: (None, False),
        health.end_back_off: (),
        health.record_egress: (0, "refused", None),
        health.record_user_agent: ("Chrome",),
        health.record_setback: ("why",),
        health.record_ready: (),
        identities.record_answer: (None,),
        health.forget_check: (),
        health.count_login: (2,),
        health.uncount_login: (),
        health.record_progress: (),
        profiles.move: ("team", {}),
        profiles.remove: (),
        leases.release: (leases.Release("why", lost=False),),
    }


def name_of(work):
    return work.name if isinstance(work, fence.BatchedWrite) else work.__name__


def takes_the_fence(member):
    if not inspect.isfunction(member):
        return isinstance(member, fence.BatchedWrite)
    first = next(iter(inspect.signature(member).parameters.values()), None)
    return first is not None and first.annotation in (fence.FencedTx, "FencedTx")


def test_the_list_has_every_write_and_each_one_changes_something(store):
    found = {
        member
        for module in pkgutil.walk_packages(leasewright.store.__path__, "leasewright.store.")
        for name, member in vars(importlib.import_module(module.name)).items()
        if not name.startswith("_") and takes_the_fence(member)
    }
    held = store.lease()
    writes = every_write(store, held)
    assert found - PARTS - READS == writes.keys()
    after = store.dump(), store.rows(schema.events)
    for work, args in writes.items():
        held.write(work, *args)
        before, after = after, (store.dump(), store.rows(schema.events))
        assert after != before, name_of(work)


def take_over(store, held):
    store.clock.advance(TTL)
    store.lease().claim(3)


def take_again(store, held):
    held.release()
    store.lease(by=held.holder_id).claim(3)


def expire(store, held):
    store.after(TTL)


def release(store, held):
    held.release()


def check_refusals(store, end_lease):
    held = store.lease()
    writes = every_write(store, held)
    end_lease(store, held)
    before, last = store.dump(), store.client.events(limit=1)[0].id
    results = []
    for work, args in writes.items():
        results.append(held.write(work, *args))
        assert store.dump() == before, "a stale write changed the store"
    assert results == [fence.REFUSED] * len(writes)
    assert [(each.kind, each.token, each.data) for each in store.client.events(after=last)] == [
        ("write_refused", 1, {"write": name_of(work)}) for work in writes
    ]


@pytest.mark.parametrize("end_lease", [take_over, take_again, expire, release])
def test_a_stale_write_changes_nothing_and_is_recorded(store, end_lease):
    check_refusals(store, end_lease)


def test_without_the_fence_stale_writes_get_through(store, monkeypatch):
    monkeypatch.setattr(fence, "_hold", lambda _, __, writes: {"studio": writes[0].lease.token})
    with pytest.raises(AssertionError, match="a stale write changed the store"):
        check_refusals(store, take_over)


def test_a_refusal_spares_the_other_writes_of_its_commit(store):
    store.profiles.add("other")
    stale = store.lease()
    stale.release()
    job, held = store.enqueue(profile="other"), store.lease("other", by=stale.holder_id)
    refused, offer = held.commit(
        *(each.prepared(claims.claim, held.want()) for each in (stale, held))
    )
    assert (refused, offer.jobs[0].id) == (fence.REFUSED, job)


def test_an_equal_token_of_another_account_opens_no_job(store):
    store.profiles.set("studio", tags=["pool"])
    store.profiles.add("other", tags=["pool"])
    job, first, second = store.enqueue("flow", tag="pool"), store.lease(), store.lease("other")
    assert first.lease.token == second.lease.token
    first.claim()
    first.end(job, begun=False)
    assert second.claim() == [job]
    file = store.file("content")
    before = store.dump(), store.kinds(job)

    first.succeed(job)
    first.intent(job)
    first.receipt(job)
    first.end(job)
    first.write(runs.set_phase, job, Phase.ENTER, SETTLE)
    first.write(runs.set_progress, job, 1, None)
    first.write(artifacts.add, job, file, "collect", None)
    assert (store.dump(), store.kinds(job)) == before
