"""Whatever stands still for want of a worker needs a person, and every face says so."""

import pytest

from leasewright import Conflict, NotFound, Schedule, TaskRecord
from leasewright.client import callers
from leasewright.store.jobs import schedules
from leasewright.store.leases import leases, renewal_notes, workers
from leasewright.store.views import attention, concerns, worker_views
from leasewright.tasks.schedule import definition
from tests.store.harness import TASKS

pytestmark = pytest.mark.quick

BRIEF, LONG = 500, 10**7


def start(store, name="w", tasks=TASKS, ttl=BRIEF, schedule=None):
    holder = store.worker(name, ttl)
    records = (TaskRecord(name=task, flow=False, description="", arguments={}) for task in tasks)
    store.db.write(workers.offer, holder.id, [(each, TASKS[each.name]) for each in records])
    own = {"hourly": definition("plain", schedule, frozenset())} if schedule else {}
    store.db.write(schedules.offer, holder.id, tasks, own)
    return holder


def beat(store, holder):
    store.clock.advance(1)
    store.db.write(leases.renew, holder, [])


def needs(store):
    """The overview's counts, once it is known that messages have the same causes."""
    found = {kind: n for kind, n in store.client.status().needs_person.items() if n}
    told = store.db.read(lambda tx: {each.kind for each in concerns.standing(tx)})
    kinds = {"dead_workers": "dead_worker", "stalled_schedules": "schedule"}
    assert told == {kinds.get(kind, "no_worker") for kind in found}
    assert store.db.read(attention.read).all_clear == (not found)
    return found


def dead(store):
    return [(each.name, each.profiles, each.jobs) for each in store.client.status().dead_workers]


def test_the_only_worker_needs_a_person_if_it_dies_idle_and_none_if_it_stops(store):
    store.db.write(workers.unregister, start(store, "stopped").id)
    start(store)
    store.worker("a script with a lease", BRIEF)
    assert (needs(store), dead(store)) == ({}, [])
    store.clock.advance(BRIEF)
    assert (needs(store), dead(store)) == ({"dead_workers": 1}, [("w", [], [])])
    assert store.client.workers() == []
    store.clock.advance(worker_views.DEAD_DAYS * 86_400)
    assert (needs(store), dead(store)) == ({}, [])


def test_what_a_dead_worker_had_is_known_before_and_after_its_lease_is_ended(store):
    job = store.enqueue()
    assert store.lease(by=start(store)).claim() == [job]
    store.clock.advance(BRIEF + 1)
    for state in ("running", "queued"):
        assert store.state(job) == state
        assert needs(store) == {"dead_workers": 1, "jobs_with_no_worker": 1}
        assert dead(store) == [("w", ["studio"], [job])]
        store.after(0)


@pytest.mark.parametrize("state", ["running", "waiting"])
def test_dismissing_a_worker_does_not_hide_the_jobs_that_it_left(store, state):
    job, held = store.enqueue("flow"), store.lease(by=start(store))
    held.claim()
    if state == "waiting":
        held.submit(job)
        held.end(job, delay=10)
    store.clock.advance(BRIEF + 1)
    store.client.dismiss_worker("w")
    assert store.state(job) == state
    assert (needs(store), dead(store)) == ({"jobs_with_no_worker": 1}, [])
    assert store.client.events()[-1].kind == "worker_dismissed"


def test_a_dead_worker_is_no_alarm_while_live_ones_have_all_its_tasks(store):
    others = [start(store, task, [task], LONG) for task in TASKS]
    start(store)
    for each in others:
        beat(store, each)
    store.clock.advance(BRIEF)
    assert (needs(store), dead(store)) == ({}, [("w", [], [])])
    store.db.write(workers.mark_stopping, others[0].id)
    assert needs(store) == {"dead_workers": 1}
    assert store.client.status().dead_workers[0].unserved == ["plain"]


@pytest.mark.parametrize("after", [1, BRIEF + 1])
@pytest.mark.parametrize(
    ("name", "tasks", "left"), [("new", TASKS, 0), ("w", ["flow"], 0), ("new", ["flow"], 1)]
)
def test_a_worker_with_its_name_or_its_tasks_replaces_it(store, after, name, tasks, left):
    start(store)
    store.clock.advance(after)
    store.db.write(workers.unregister, start(store, name, tasks).id)
    store.clock.advance(BRIEF)
    assert len(dead(store)) == left


def test_a_worker_that_is_heard_from_again_starts_afresh(store):
    store.enqueue()
    frozen = start(store)
    store.lease(by=frozen).claim()
    store.after(BRIEF + 1)
    store.client.dismiss_worker(frozen.id)
    beat(store, frozen)
    with pytest.raises(Conflict, match="Worker w is alive"):
        store.client.dismiss_worker("w")
    with pytest.raises(NotFound, match="no worker"):
        store.client.dismiss_worker("nobody")
    store.clock.advance(BRIEF)
    assert dead(store) == [("w", [], [])]


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_a_worker_that_a_long_write_keeps_out_is_not_dead(store):
    holder = start(store, schedule=Schedule("0 6 1 1 *", profile="studio"))
    store.db.read(renewal_notes.leave, holder.id, LONG, [])
    store.clock.advance(BRIEF + 1)
    assert dead(store) == []
    assert store.client.schedules()[0].offered


def test_a_token_sees_only_its_own_part_of_what_a_dead_worker_had(store):
    worker, jobs = start(store), {}
    for name in "ab":
        store.profiles.add(name, tags=[name])
        jobs[name] = store.enqueue(profile=name)
        store.lease(name, by=worker).claim()
    store.after(BRIEF + 1)
    store.client.tokens.add("ann", role="viewer", tags=["a"])
    ann = callers.Callers(store.client, "own").client_for(store.client.tokens.list()[0])
    (seen,) = ann.status().dead_workers
    assert (seen.profiles, seen.jobs) == (["a"], [jobs["a"]])


def test_a_schedule_needs_a_person_while_it_makes_no_jobs(store):
    def stalled():
        found = store.client.status().stalled_schedules
        assert needs(store) == ({"stalled_schedules": 1} if found else {})
        return [(each.reason, bool(each.missed_at)) for each in found]

    # Twelve hours from now, so that no tick passes by itself.
    daily = Schedule(f"0 {store.from_now(12 * 3600).hour} * * *", tag="shops")
    worker = start(store, ttl=LONG, schedule=daily)
    assert stalled() == [("no_profile", False)]
    store.profiles.set("studio", tags=["shops"])
    assert stalled() == []
    with pytest.raises(Conflict, match="A live worker has"):
        store.client.dismiss_schedules("plain")
    with pytest.raises(NotFound, match="no schedule"):
        store.client.dismiss_schedules("flow")
    store.clock.advance(13 * 3600)
    assert stalled() == [("late", True)]
    store.db.write(workers.unregister, worker.id)
    assert stalled() == [("no_worker", True)]
    store.client.dismiss_schedules("plain")
    assert stalled() == store.client.schedules() == []
    store.db.write(workers.unregister, start(store, schedule=daily).id)
    assert stalled() == [("no_worker", True)]
