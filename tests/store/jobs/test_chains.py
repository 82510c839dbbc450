"""A long line of waiting jobs costs no more for each job than a short one, and reads the same."""

import dataclasses
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from leasewright import InvalidInput
from leasewright.client.jobs.mending import Changes, send_again
from leasewright.model.work import NewJobs, new_job
from leasewright.store.db import schema
from leasewright.store.jobs import enqueue
from leasewright.store.runs import transitions
from leasewright.store.upkeep import pruning
from leasewright.upkeep.pruning import prune
from tests.store.db.test_plans import Meter

pytestmark = pytest.mark.quick

LONG = 600
MOST_WORK = LONG // 3
# By a job's place, the places of those that it waits for.
SHAPES = {
    "line": lambda n: [n - 1],
    "line behind a setup": lambda n: [0, n - 1],
    "comb": lambda n: [(n - 1) // 2 * 2],
    "diamonds": lambda n: [n - 2, n - 1] if n % 3 == 0 else [n - n % 3],
    "fan": lambda n: [0],
}


def build(store, shape, size=LONG, **options):
    """In one commit, as follow-ups are added. Returns the ids."""
    job, new = new_job("plain", profile="studio", **options), []
    for n in range(size):
        after = dict.fromkeys(new[each].handle for each in SHAPES[shape](n)) if n else ()
        new.append(dataclasses.replace(job, handle=f"step {n}", after=tuple(after)))
    return [id for id, _ in store.db.write(enqueue.insert, NewJobs(new, {}, {}))]


def fail(held, job):
    held.end(job, no_retry=True, max_attempts=1)


def replace(store, job, **options):
    changes = Changes({}, options={"key": f"in place of {job}", **options})
    return send_again(store.backend, job, changes, None, pay_again=True).id


def cause(job):
    found = re.search(r"it needs job (\d+)", job.detail or "")
    return found and int(found[1])


@pytest.mark.parametrize("shape", ["line", "line behind a setup", "diamonds"])
def test_the_end_of_a_long_line_is_reached_without_a_walk(store, monkeypatch, shape):
    store.jobs.cancel(other := store.enqueue())
    store.enqueue(after=other)
    if not store.db.path:
        store.db.write(lambda tx: tx.run(text("ANALYZE")))
    ids, step = build(store, shape, batch="b"), Meter(store.db, monkeypatch)
    held = store.lease()

    def use_the_end(blocker):
        ids.append(step("enqueue", store.enqueue, after=ids[-1], batch="b"))
        step("cancel", store.jobs.cancel, ids[-1])
        step("retry", store.jobs.retry, ids[-1])
        assert cause(step("get", store.jobs.get, ids[-1])) == blocker
        assert cause(step("list", store.jobs.list, limit=2)[0]) == blocker

    use_the_end(None)
    fail(held, *held.claim())
    use_the_end(ids[0])
    ids[0] = replace(store, ids[0])
    use_the_end(None)
    held.succeed(*step("claim", held.claim))
    use_the_end(None)
    if shape != "diamonds":
        fail(held, *held.claim())
        use_the_end(ids[1])
        ids[1] = replace(store, ids[1])
        store.jobs.cancel(ids[9])
        use_the_end(ids[9])
    assert {name: work for name, work in step.most.items() if work > MOST_WORK} == {}


def above(store):
    """By job, all that it still waits for, found one dependency at a time."""
    direct, found = {}, {}
    for edge in store.rows(schema.dependencies):
        direct.setdefault(edge.job, set()).update(() if edge.met else [edge.upstream])

    def of(job):
        if job not in found:
            found[job] = {id for each in direct.get(job, ()) for id in (each, *of(each))}
        return found[job]

    return {job.id: of(job.id) for job in store.rows(schema.jobs)}


@pytest.mark.parametrize("seed", range(2))
def test_shortcuts_find_what_a_whole_walk_finds(store, seed):
    chance, held = random.Random(seed), store.lease()
    store.jobs.cancel(store.enqueue(batch="gate"))
    for _ in range(100):
        jobs = store.jobs.list(limit=1_000)
        ancestors, by_id = above(store), {job.id: job for job in jobs}
        ended = {job.id for job in jobs if job.state in ("failed", "cancelled")}
        waiting = [job for job in jobs if job.state in ("queued", "blocked")]
        for job in waiting:
            assert cause(job) in (ancestors[job.id] & ended or {None})
        if waiting:
            job = chance.choice(waiting)
            assert cause(store.jobs.get(job.id)) in (ancestors[job.id] & ended or {None})
            if any(by_id[id].after_batch for id in {job.id, *ancestors[job.id]} - _done(by_id)):
                with pytest.raises(InvalidInput, match="cannot wait for that batch"):
                    store.enqueue(batch="gate", after=job.id)

        mendable = [id for id in sorted(ended) if not (by_id[id].replaced_by or by_id[id].batch)]
        action = chance.choice([*["add"] * 6, "run", "fail", "cancel", "retry", "replace"])
        if action == "add":
            recent = [job.id for job in jobs[:-1][: chance.choice([1, 1, 1, 3, 8])]]
            after = chance.sample(recent, min(len(recent), chance.choice([1, 1, 1, 2])))
            store.enqueue(after=after, after_batch=chance.choice([*[None] * 15, "gate"]))
        elif action in ("run", "fail"):
            for job in held.claim(1):
                held.succeed(job) if action == "run" else fail(held, job)
        elif action == "cancel" and waiting:
            store.jobs.cancel(chance.choice(waiting).id)
        elif action == "retry" and mendable:
            store.jobs.retry(chance.choice(mendable))
        elif action == "replace" and mendable:
            replace(store, chance.choice(mendable))


def _done(by_id):
    return {id for id, job in by_id.items() if job.state == "succeeded"}


def test_follow_ups_that_are_added_together_are_blocked_only_by_their_own_line(store):
    parent, held = store.enqueue(), store.lease()
    held.claim()
    first = store.enqueue()
    both = [new_job("plain", profile="studio", after=first)] * 2
    held.write(transitions.succeed, transitions.Success(parent, "1", NewJobs(both, {}, {})))
    left, right = (store.enqueue(after=first + each) for each in (1, 2))
    store.jobs.cancel(first + 1)
    assert [cause(store.jobs.get(id)) for id in (left, right)] == [first + 1, None]


def test_a_job_still_needs_what_it_waited_for_beside_a_replaced_one(store):
    setup, middle, last = build(store, "line behind a setup", 3)
    store.jobs.cancel_many([setup, middle])
    assert store.jobs.get(replace(store, middle, after=[])).after == []
    assert cause(store.jobs.get(last)) == setup


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_a_job_that_joins_a_line_during_a_replacement_sees_the_new_job_fail(store):
    first, *_, last = build(store, "line", 4)
    store.jobs.cancel(first)
    late = NewJobs([new_job("plain", profile="studio", after=last)], {}, {})
    with ThreadPoolExecutor(1) as thread:
        with store.uncommitted(enqueue.insert, late):
            replacing = thread.submit(replace, store, first)
            store.until_blocked()
        new = replacing.result()
    assert cause(store.jobs.get(last + 1)) is None
    store.jobs.cancel(new)
    assert cause(store.jobs.get(last + 1)) == new


@pytest.mark.parametrize("shape", ["line", "comb", "diamonds", "fan"])
def test_pruning_takes_a_page_at_a_time_of_jobs_that_wait_for_each_other(store, monkeypatch, shape):
    monkeypatch.setattr(pruning, "JOBS_AT_A_TIME", 10)
    _, *rest = build(store, shape, 40)
    fail(held := store.lease(), *held.claim())
    store.jobs.cancel_many(rest)
    store.clock.advance(1)
    commits, remove = [], pruning.remove_jobs
    monkeypatch.setattr(pruning, "remove_jobs", lambda *args: commits.append(1) or remove(*args))
    assert (prune(store.backend, 0).jobs, len(commits)) == (40, 4)
    assert store.rows(schema.dependencies) == []


@pytest.mark.parametrize("page", [3, 100])
def test_pruning_keeps_all_that_a_job_which_stays_waits_for(store, monkeypatch, page):
    monkeypatch.setattr(pruning, "JOBS_AT_A_TIME", page)
    ids = build(store, "line", 9)
    store.jobs.cancel_many(ids)
    store.clock.advance(100)
    ids[1] = replace(store, ids[1])
    store.jobs.cancel(ids[1])
    store.jobs.retry(ids[5])
    store.clock.advance(1)
    prune(store.backend, 0)
    assert {job.id for job in store.jobs.list()} == {*ids[:6]}
    store.jobs.cancel(ids[5])
    store.clock.advance(1)
    assert prune(store.backend, 0).jobs == 6
