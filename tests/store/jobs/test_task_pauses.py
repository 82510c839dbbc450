"""Which failures pause a task, what that holds back, and how one job tries before the rest."""

import pytest

from leasewright import NotFound
from leasewright.model.records import BOUNDARY_OF, Cause, Failure, Phase
from leasewright.store.jobs import task_pauses
from leasewright.store.runs import runs
from tests.store.harness import SETTLE, at_once

pytestmark = pytest.mark.quick

PAUSED = ("blocked", "task_paused")


def send(store, count, task="flow", profile="studio"):
    return store.client.enqueue_many(task, [{"profile": profile}] * count)


def fail(held, job, phase=Phase.CONFIGURE, attempts=1, halt_after=3, cause=Cause.ERROR, **ending):
    held.write(runs.set_phase, job, phase, SETTLE)
    failure = Failure(phase=phase, boundary=BOUNDARY_OF[phase], cause=cause, message="no")
    ending = {"spends_attempt": phase is not Phase.POLL, "max_attempts": attempts} | ending
    return held.end(job, failure=failure, halt_after=halt_after, **ending)


def break_task(store, phase=Phase.CONFIGURE):
    store.db.write(task_pauses.lock, "flow")
    store.db.write(task_pauses.pause, "flow", "it broke", phase)


def task(store, name="flow"):
    return next((each for each in store.client.tasks() if each.name == name), None)


def test_a_pause_writes_one_row_and_holds_back_only_that_task(store):
    submitted, entering, queued = send(store, 3)
    held = store.lease()
    held.claim(2)
    held.submit(submitted)
    held.end(submitted)
    before = store.dump()
    assert store.client.pause_task("flow", "the site is being redone").paused
    after = store.dump()
    assert [name for name in before if before[name] != after[name]] == ["leasewright_task_pauses"]

    assert held.intent(entering) == "task flow is paused: the site is being redone"
    held.end(entering, excused=True, stopped=True)
    other = store.enqueue()
    assert held.claim() == [other]
    assert [store.state(id) for id in (submitted, entering, queued)] == [PAUSED] * 3
    assert "leasewright task resume flow" in store.jobs.get(queued).detail
    assert store.jobs.get(submitted).receipt == "receipt"
    assert len(store.jobs.list(reason="task_paused")) == 3
    assert not store.client.resume_task("flow", all=True).trial
    assert sorted(held.claim()) == [submitted, entering, queued]
    with pytest.raises(NotFound, match="task list"):
        store.client.pause_task("flw")


def test_failures_in_a_row_pause_it_and_cost_nothing_once_it_resumes(store):
    ids, held = send(store, 8), store.lease()
    held.claim(5)
    for id in ids[:5]:
        fail(held, id)

    assert [store.state(id) for id in ids] == [("failed", "error")] * 2 + [PAUSED] * 6
    assert [job.attempts for job in store.jobs.get_many(ids[2:])] == [0] * 6
    assert task(store).failed_jobs == ids[:3]
    assert task(store).cause == "3 jobs in a row failed in configure: no"

    assert store.client.resume_task("flow").trial
    first = ids[5]
    assert held.claim() == [first]
    assert held.claim() == []
    assert "to show that it works" in store.jobs.get(ids[0]).detail
    held.submit(first)
    assert sorted(held.claim()) == sorted({*ids} - {first})
    assert task(store) is None
    # They may be bad rows after all, and must be able to fail.
    assert {fail(held, id) for id in ids[:3]} == {"failed"}


def test_a_trial_that_fails_pauses_it_again_and_another_job_tries_next(store):
    ids, held = send(store, 3), store.lease()
    break_task(store)
    for id in ids:
        store.client.resume_task("flow")
        assert held.claim() == [id]
        fail(held, id, halt_after=None)
        assert store.state(id) == PAUSED
        assert task(store).cause == f"job {id} tried first, and failed in configure: no"


def test_a_trial_that_decides_nothing_passes_to_the_next_job(store):
    (first, second), held = send(store, 2), store.lease()
    held.claim(1)
    break_task(store)
    store.client.resume_task("flow")
    assert held.claim() == [second]
    assert "tries first" in held.intent(first)
    held.end(first, excused=True)
    store.jobs.cancel(second)
    held.end(second, stopped=True)
    assert held.claim() == [first]


def test_of_several_holders_one_gets_the_trial(store):
    names = [f"p{n}" for n in range(4)]
    store.profiles.add_many({"name": name} for name in names)
    for name in names:
        send(store, 2, profile=name)
    break_task(store)
    store.client.resume_task("flow")
    claims = at_once(*(store.lease(name).claim for name in names))
    assert sorted(map(len, claims)) == [0, 0, 0, 1]


@pytest.mark.parametrize("phase", [Phase.POLL, Phase.COLLECT])
def test_if_a_later_phase_broke_a_job_that_is_paid_for_tries_first(store, phase):
    paid, unpaid, held = send(store, 3), send(store, 2), store.lease()
    for id in held.claim(3):
        held.submit(id)
    for id in paid:
        fail(held, id, phase)
    assert [store.state(id) for id in unpaid] == [PAUSED] * 2

    store.client.resume_task("flow")
    (first,) = held.claim()
    held.end(first, why="its result is not ready", delay=100)
    (second,) = held.claim()
    assert {first, second} < {*paid}
    held.succeed(second)
    assert {*held.claim()} == {*paid, *unpaid} - {first, second}


@pytest.mark.parametrize("good_ones", ["end first", "are still running"])
def test_bad_rows_among_good_ones_pause_nothing_whenever_they_fail(store, good_ones):
    ids, held = send(store, 9), store.lease()
    held.claim()
    for id in ids[1::2] if good_ones == "end first" else ():
        held.succeed(id)
    for id in ids[::2]:
        assert fail(held, id, attempts=2) == "queued"
    # Their retries come one after another, with nothing between.
    assert [fail(held, id, attempts=2) for id in held.claim()] == ["failed"] * 5


def test_failures_do_not_add_up_across_phases_or_once_their_jobs_got_past_them(store):
    ids, held = send(store, 7), store.lease()
    held.claim()
    fail(held, ids[0], attempts=2)
    fail(held, ids[1], Phase.ENTER)
    assert held.claim() == [ids[0]]
    held.submit(ids[0])
    fail(held, ids[2])
    fail(held, ids[3])
    for id in ids[4:]:
        held.submit(id)
        fail(held, id, Phase.POLL)
        assert held.claim() == [id]
        held.end(id, halt_after=3, delay=100)
    assert task(store) is None


def test_a_result_that_was_lost_with_its_tab_counts_and_is_not_revived(store):
    ids, held = send(store, 4), store.lease()
    for id in held.claim(3):
        held.submit(id)
        fail(held, id, Phase.COLLECT, no_retry=True, result_lost=True)
    assert store.state(ids[3]) == PAUSED
    store.client.resume_task("flow")
    assert held.claim() == [ids[3]]
    assert [job.state for job in store.jobs.get_many(ids[:3])] == ["failed"] * 3


def test_a_pause_and_resume_by_hand_arm_no_trial(store):
    (bad, good), held = send(store, 2), store.lease()
    store.client.pause_task("flow")
    assert not store.client.resume_task("flow").trial
    assert held.claim() == [bad, good]
    assert fail(held, bad) == "failed"
    assert held.intent(good) is None


@pytest.mark.parametrize("cause", [Cause.GAVE_UP, Cause.INVALID_ARGUMENTS])
@pytest.mark.parametrize("on_trial", [False, True])
def test_bad_rows_that_say_so_count_for_nothing(store, cause, on_trial):
    ids, held = send(store, 5), store.lease()
    if on_trial:
        break_task(store)
        store.client.resume_task("flow")
    for id in ids:
        assert held.claim(1) == [id]
        assert fail(held, id, cause=cause, no_retry=True) == "failed"
    assert not (task(store) and task(store).paused)


@pytest.mark.parametrize("phase", [Phase.CONFIGURE, Phase.SUBMIT, Phase.POLL, Phase.RECOVER])
def test_unless_collect_broke_jobs_that_are_paid_for_go_on(store, phase):
    (paid, doomed, unpaid), held = send(store, 3), store.lease()
    for id in held.claim(2):
        held.submit(id)
        held.end(id)
    break_task(store, phase)
    assert [store.state(id) for id in (paid, unpaid)] == ["waiting", PAUSED]
    assert held.claim() == [paid, doomed]
    held.succeed(paid)
    # Nothing holds it back, so a failure that cost nothing would be repeated for ever.
    assert fail(held, doomed, Phase.COLLECT) == "failed"
    assert held.claim() == []


@pytest.mark.parametrize("paused_by_hand_too", [False, True])
def test_a_pause_for_failing_polls_ends_when_the_site_is_well_again(store, paused_by_hand_too):
    paid, unpaid, held = send(store, 3), send(store, 1), store.lease()
    for id in held.claim(3):
        held.submit(id)
        fail(held, id, Phase.POLL)
    assert task(store).paused
    if paused_by_hand_too:
        store.client.pause_task("flow")
    assert held.claim() == paid
    for id in paid:
        held.succeed(id)
    assert held.claim() == ([] if paused_by_hand_too else unpaid)
