"""Each wait on a job's page has its true cause, or none. The clock is moved, and nothing sleeps."""

import json

import pytest
from sqlalchemy import delete, update

from leasewright.model.money import Cost
from leasewright.model.questions import NewQuestion
from leasewright.model.values import moment
from leasewright.store.db import schema
from leasewright.store.db.schema import events
from leasewright.store.jobs import task_pauses
from leasewright.store.money import balances
from leasewright.store.profiles import health
from leasewright.store.profiles import profiles as profile_store
from leasewright.store.runs import asking, renders, runs
from leasewright.store.upkeep import pruning
from leasewright.store.views import overview
from leasewright.store.views.past import hindrances
from leasewright.web.timeline import timeline, waits
from tests.store.harness import SETTLE, TASKS
from tests.web.timelines import store

__all__ = ["store"]
pytestmark = pytest.mark.quick

# Far more than the real time that a test takes, which passes too.
STEP = 1_000


def told(store, job):
    """Each part of its life that took some steps, with their number."""
    history, _, now = store.db.read(overview.job_history, job, 1_000)
    bars = timeline.build(history, moment(now)).bars
    stored = store.db.read(hindrances.of_jobs, history, bars[0].outcome is None)
    (bar,) = waits.named(bars, history, stored)
    parts = [(each.activity, round(each.seconds / STEP)) for each in bar.segments]
    return [part for part in parts if part[1]]


def run(store, job, profile="studio"):
    held = store.lease(profile)
    if (checked := held.grant.profile).proxy:
        held.write(health.record_egress, checked.revision, None, None)
    assert held.claim(1) == [job]
    held.succeed(job)
    held.release()


def as_holder(store, work, *args, profile="studio"):
    held = store.lease(profile)
    result = held.write(work, *args)
    held.release()
    return result


def egress(store, error, region=None, profile="studio"):
    revision = store.db.read(profile_store.lock, profile).revision
    as_holder(store, health.record_egress, revision, error, region, profile=profile)


def nothing(store):
    pass


# What begins it, what ends it a step later, and whether a submitted job waits for it too.
TROUBLES = {
    "paused": (lambda s: s.profiles.pause("studio"), lambda s: s.profiles.resume("studio"), True),
    "paused account": (
        lambda s: s.accounts.pause("studio"),
        lambda s: s.accounts.resume("studio"),
        True,
    ),
    "needs_review": (
        lambda s: as_holder(s, health.send_to_review, "a challenge"),
        lambda s: s.profiles.approve("studio"),
        True,
    ),
    "proxy_unreachable": (lambda s: egress(s, "refused"), lambda s: egress(s, None), True),
    "proxy_unreachable changed": (
        lambda s: egress(s, "refused"),
        lambda s: s.profiles.set("studio", proxy="http://127.0.0.1:9"),
        True,
    ),
    "region_mismatch": (
        lambda s: s.profiles.set("studio", region="DE"),
        lambda s: s.profiles.set("studio", region="US"),
        True,
    ),
    "region_mismatch seen": (
        lambda s: egress(s, None, "DE"),
        lambda s: egress(s, None, "US"),
        True,
    ),
    "cooldown": (lambda s: as_holder(s, health.cool_down, STEP), nothing, False),
    "cooldown silent": (lambda s: as_holder(s, health.cool_down, STEP, STEP), nothing, True),
    "cooldown ended": (
        lambda s: as_holder(s, health.cool_down, 9 * STEP),
        lambda s: s.accounts.resume("studio"),
        False,
    ),
    "backing_off": (lambda s: as_holder(s, health.record_setback, "503", STEP), nothing, True),
    "backing_off ended": (
        lambda s: as_holder(s, health.record_setback, "503", 9 * STEP),
        lambda s: as_holder(s, health.record_ready),
        True,
    ),
    "busy": (lambda s: as_holder(s, health.back_off, STEP, False), nothing, False),
    "task_paused": (
        lambda s: s.client.pause_task("flow"),
        lambda s: s.client.resume_task("flow"),
        True,
    ),
    "batch_paused": (
        lambda s: s.client.batches.pause("may"),
        lambda s: s.client.batches.resume("may"),
        False,
    ),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_cause_is_named_before_the_start_and_between_attempts_and_polls(store, trouble):
    (begin, end, holds_polls), cause = TROUBLES[trouble], trouble.split()[0]
    store.profiles.set("studio", region="US")
    job = store.enqueue("flow", region="US", batch="may")

    def wait_then_claim():
        for change in (nothing, begin, end):
            change(store)
            store.after(STEP)
        held = store.lease()
        held.write(health.record_egress, held.grant.profile.revision, None, None)
        assert held.claim() == [job]
        return held

    for submits in (False, True):
        held = wait_then_claim()
        if submits:
            held.submit(job)
        held.end(job)
        held.release()
        if "changed" in trouble:
            store.profiles.set("studio", proxy=None)
    wait_then_claim().succeed(job)

    queued = [("queued", 1), (cause, 1), ("queued", 1)]
    polled = [("waiting", 1), (cause, 1), ("waiting", 1)] if holds_polls else [("waiting", 3)]
    assert told(store, job) == [*queued, *queued, *polled]


def test_a_missing_profile_is_named_until_one_has_the_name_or_the_tag(store):
    early, own = store.enqueue(tag="art"), store.enqueue()
    store.after(STEP)
    store.profiles.set("studio", tags=["art"])
    store.after(STEP)
    store.profiles.remove("studio")
    store.after(2 * STEP)
    store.profiles.add("studio", tags=["art"])
    store.after(STEP)
    run(store, early)
    run(store, own)
    store.profiles.set("studio", tags=[])
    later = [("no_profile", 2), ("queued", 1)]
    assert told(store, early) == [("no_profile", 1), ("queued", 1), *later]
    assert told(store, own) == [("queued", 2), *later]


def test_one_profiles_trouble_is_not_why_a_job_of_a_tag_waited(store):
    for name, region in (("us1", "US"), ("us2", "US"), ("de1", "DE")):
        store.profiles.add(name, region=region, tags=["shops"])
    job = store.enqueue(tag="shops", region="US")
    egress(store, "refused", profile="us1")
    store.after(STEP)
    store.profiles.set("us2", tags=[])
    store.after(2 * STEP)
    store.profiles.set("us1", tags=[])
    store.after(3 * STEP)
    egress(store, None, profile="us1")
    store.profiles.set("us1", tags=["shops"])
    run(store, job, "us1")
    assert told(store, job) == [("queued", 1), ("proxy_unreachable", 2), ("region_mismatch", 3)]


def test_a_job_that_has_begun_waits_for_that_profile_though_another_is_free(store):
    store.profiles.add_many({"name": name, "tags": ["shops"]} for name in "ab")
    job, held = store.enqueue(tag="shops"), store.lease("a")
    held.claim()
    held.write(health.record_setback, "503", STEP)
    held.end(job, begun=True, delay=2 * STEP)
    held.release()
    store.after(3 * STEP)
    run(store, job, "a")
    assert told(store, job) == [("backing_off", 1), ("retry_delay", 1), ("queued", 1)]


@pytest.mark.parametrize("limit", [1, {"flow": 1}])
def test_max_pending_holds_flows_only_and_only_while_the_place_is_taken(store, limit):
    store.accounts.set("studio", max_pending=limit)
    first, second, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    store.after(STEP)
    assert held.claim() == [first]
    held.submit(first)
    held.end(first)
    plain = store.enqueue()
    store.after(2 * STEP)
    assert sorted(held.claim()) == [first, plain]
    held.write(renders.end, first, None, True)
    held.write(runs.set_phase, first, runs.Phase.COLLECT, SETTLE)
    store.after(STEP)
    assert held.claim() == [second]
    store.accounts.set("studio", max_pending=50)
    assert told(store, second) == [("queued", 1), ("max_pending", 2), ("queued", 1)]
    assert told(store, plain) == [("queued", 2), ("run", 1)]


def test_a_limit_that_was_set_later_explains_nothing(store):
    first, second, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    assert held.claim(1) == [first]
    held.submit(first)
    store.after(STEP)
    assert held.claim(1) == [second]
    store.accounts.set("studio", max_pending=1, gap=9 * STEP)
    assert told(store, second) == [("queued", 1)]


@pytest.mark.parametrize("pace", [{"gap": STEP}, {"rate": f"1/{STEP}s"}])
def test_the_pace_holds_only_the_tasks_that_it_counts(store, pace):
    store.accounts.set("studio", **pace)
    first, second, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    assert held.claim() == [first]
    plain = store.enqueue()
    store.after(STEP)
    held.submit(first)
    store.after(3 * STEP)
    assert sorted(held.claim()) == [second, plain]
    assert (told(store, second), told(store, plain)) == (
        [("pace", 2), ("queued", 2)],
        [("queued", 4)],
    )


def test_other_jobs_and_a_start_time_are_named_only_while_they_last(store):
    first = store.enqueue(batch="may")
    after, after_batch = store.enqueue(after=[first]), store.enqueue(after_batch="may")
    timed = store.enqueue(run_at=store.from_now(2 * STEP))
    store.after(STEP)
    run(store, first)
    store.after(2 * STEP)
    assert len(store.lease().claim()) == 3
    assert told(store, after) == told(store, after_batch) == [("upstream", 1), ("queued", 2)]
    assert told(store, timed) == [("postponed", 2), ("queued", 1)]


def test_a_logins_question_holds_the_queue_and_the_jobs_that_await_the_check(store):
    awaiting, busy, held = store.enqueue(), store.enqueue(), store.lease()
    held.claim()
    queued = store.enqueue()
    new = NewQuestion("The code?", secret=True, holds_up=[awaiting])
    question = held.write(asking.hold, None, new, 9 * STEP)
    store.after(2 * STEP)
    store.client.questions.answer(question, "123456")
    held.write(asking.take, question)
    store.after(STEP)
    assert held.claim() == [queued]
    assert told(store, queued) == [("login_question", 2), ("queued", 1)]
    assert told(store, awaiting) == [("login_question", 2), ("run", 1)]
    assert told(store, busy) == [("run", 3)]


def test_a_dry_account_is_the_cause_only_if_no_other_could_pay(store):
    store.profiles.add_many({"name": name, "tags": ["shops"]} for name in "ab")
    job = store.enqueue("flow", tag="shops")
    for name, steps in (("a", 3), ("b", 2)):
        dry = "flow", "credits", 1, steps * STEP
        as_holder(store, balances.run_dry, *dry, profile=name)
        store.after(STEP)
    store.after(2 * STEP)
    held = store.lease("a")
    held.claim()
    assert not held.write(runs.store_intent, job, 0, SETTLE, Cost("credits", 1))
    assert told(store, job) == [("queued", 1), ("out_of_credit", 2), ("queued", 1)]


def test_a_job_in_its_kept_page_or_waiting_for_a_person_does_not_wait_for_the_gate(store):
    kept, doubted, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    held.claim()
    held.submit(kept)
    held.intent(doubted)
    held.end(doubted, needs_decision=True)
    store.profiles.pause("studio")
    store.after(STEP)
    assert (told(store, kept), told(store, doubted)) == ([("waiting", 1)], [("in_doubt", 1)])


def test_a_pause_that_ends_by_itself_is_not_named_for_ever(store):
    trier, job, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    held.claim(1)
    held.submit(trier)

    def pause(tx):
        task_pauses.lock(tx, "flow")
        task_pauses.pause(tx, "flow", "its polls fail", "poll")
        task_pauses.change(tx, "flow", trial_job=trier)

    store.db.write(pause)
    store.after(STEP)
    held.succeed(trier)
    store.db.write(task_pauses.close_trials)
    store.after(STEP)
    assert held.claim() == [job]
    assert told(store, job) == [("task_paused", 1), ("queued", 1)]
    store.db.write(lambda tx: tx.run(delete(events).where(events.c.kind == "task_resumed")))
    assert told(store, job) == [("queued", 2)]


def test_a_cause_that_the_claim_disproves_is_not_named(store):
    job = store.enqueue()
    store.profiles.pause("studio")
    store.db.write(lambda tx: tx.run(update(schema.profiles).values(paused=False)))
    store.after(STEP)
    run(store, job)
    assert told(store, job) == [("queued", 1)]


def test_nothing_is_made_of_what_pruning_has_removed(store):
    store.profiles.add("gone", tags=["art"])
    job = store.enqueue(tag="art")
    store.after(STEP)
    store.profiles.remove("gone")
    last = store.db.read(pruning.start).last_event
    store.after(STEP)
    store.profiles.add("new", tags=["art"])
    run(store, job, "new")
    assert told(store, job) == [("queued", 1), ("no_profile", 1)]
    store.db.write(pruning.remove_events, 0, last)
    assert told(store, job) == [("queued", 2)]


def test_a_change_that_an_older_release_did_not_spell_out_names_no_cause(store):
    store.profiles.set("studio", region="US", tags=["art"])
    store.profiles.add("other", region="US")
    tagged, own = store.enqueue(tag="art", region="US"), store.enqueue(region="US")
    store.after(STEP)
    assert len(store.lease().claim()) == 2
    store.profiles.set("studio", region="DE", tags=[])
    old = update(events).where(events.c.kind == "profile_changed")
    store.db.write(lambda tx: tx.run(old.values(data='{"settings":["region","tags"]}')))
    assert told(store, tagged) == told(store, own) == [("queued", 1)]


def test_a_job_that_nothing_known_holds_back_is_just_waiting(store):
    store.profiles.add("other", tags=["art"])
    store.accounts.set("studio", max_pending=1)
    first, tagged, held = store.enqueue("flow"), store.enqueue(tag="art"), store.lease()
    assert held.claim() == [first]
    plain = store.enqueue()
    assert store.jobs.get(plain).detail.startswith(
        f"Job {plain} is waiting for a worker that knows the task plain."
    )
    flags = json.dumps({name: each._asdict() for name, each in TASKS.items()})
    store.db.write(lambda tx: tx.run(update(schema.workers).values(task_flags=flags)))
    assert store.jobs.get(tagged).detail == f"Job {tagged} is waiting."
    assert (
        store.jobs.get(plain).detail == f"Job {plain} is waiting. Account studio is held by worker."
    )
