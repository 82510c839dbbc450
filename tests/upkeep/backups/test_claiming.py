"""A flow that a restore could not put in doubt at once never starts without `recover`."""

import pytest

from leasewright.model.work import new_job
from leasewright.store.runs import transitions
from tests.upkeep.backups.steps import describe_tasks

pytestmark = pytest.mark.quick


def next_phase(store, held, job):
    """A claim that finds such a flow gives nothing, and its holder asks again."""
    assert (held.claim() or held.claim()) == [job]
    return store.jobs.get(job).phase


def succeed_with(store, held, job, *followups):
    batch = store.backend.read_batch(list(followups))
    held.write(transitions.succeed, transitions.Success(job, "null", batch))
    return sorted(store.jobs.list(), key=lambda each: each.id)[-len(followups) :]


def test_a_flow_that_no_worker_had_described(store):
    job = store.enqueue("flow")
    assert store.client.mark_restored(settle=0).undecided == 1
    assert next_phase(store, store.lease(), job) == "recover"


def test_a_flow_whose_profile_is_added_later(store):
    describe_tasks(store)
    job = store.enqueue("flow", tag="pool")
    store.client.mark_restored(settle=0)
    store.profiles.add("late", tags=["pool"])
    assert next_phase(store, store.lease("late"), job) == "recover"


def test_a_flow_that_is_retried_as_it_may_have_been_before(store):
    describe_tasks(store)
    store.jobs.cancel(job := store.enqueue("flow"))
    store.client.mark_restored(settle=0)
    store.jobs.retry(job)
    assert next_phase(store, store.lease(), job) == "recover"


def test_every_profile_that_could_have_submitted_is_asked(store):
    describe_tasks(store)
    for name, region in {"a": "US", "b": "US", "c": "DE"}.items():
        store.profiles.add(name, tags=["pool"], region=region)
    job = store.enqueue("flow", tag="pool", region="US")
    store.client.mark_restored(settle=0)
    first, second = store.lease("a"), store.lease("b")

    for held in (first, second):
        assert next_phase(store, held, job) == "recover"
        held.end(job, not_submitted=True)

    assert next_phase(store, first, job) == "configure"
    first.submit(job)
    assert store.client.audit().breaches == []


def test_a_follow_up_is_looked_for_under_the_workspace_that_it_had(store, restored):
    describe_tasks(store)
    parent = store.enqueue("plain")
    new = restored()
    twins = [new_job("flow", profile="studio")] * 2
    workspaces = []
    for each in (store, new):
        (held := each.lease()).claim()
        children = succeed_with(each, held, parent, *twins)
        workspaces.append([child.workspace for child in children])

    assert workspaces[0] == workspaces[1]
    assert len(set(workspaces[0])) == 2
    assert held.claim() == []
    assert [new.state(child.id) for child in children] == ["in_doubt"] * 2


def test_a_task_that_enqueues_itself_does_not_pass_doubt_on_for_ever(store):
    describe_tasks(store)
    parent = store.enqueue("plain")
    store.client.mark_restored(settle=0)
    (held := store.lease()).claim()
    later = new_job("plain", profile="studio", run_at=store.from_now(60))
    (again,) = succeed_with(store, held, parent, later)
    store.after(61)
    assert held.claim() == [again.id]
    (flow,) = succeed_with(store, held, again.id, new_job("flow", profile="studio"))
    assert next_phase(store, held, flow.id) == "configure"
