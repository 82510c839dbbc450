"""Whatever a script does to its process, only its own job feels it."""

import signal

import pytest

from tests.faults.steps import reaches, tell_to_finish, until_started
from tests.support.processes import Fleet

UNTOUCHED = {"folder": True, "exit code": 1, "broken pipe ignored": True}
TIMEOUT = "run did not finish within its timeout"
BLOCKED = "It blocked the event loop"


@pytest.fixture
def fleet():
    with Fleet("tests.worker.containment.scripts", env={"SHORT_GRACE": "1"}) as fleet:
        fleet.client.profiles.add("me", tabs=4)
        yield fleet
        print(fleet.logs())


def enqueue(fleet, task):
    return fleet.client.enqueue(task, profile="me")


def beside_a_neighbour(fleet, tasks, state):
    """Run the tasks one by one, while a job runs beside them and must notice nothing."""
    worker, neighbour = fleet.start(), enqueue(fleet, "neighbour")
    until_started(worker, neighbour)
    jobs = {task: reaches(fleet, enqueue(fleet, task), state) for task in tasks}
    tell_to_finish(worker, neighbour)
    neighbour = reaches(fleet, neighbour)
    assert (neighbour.result, neighbour.attempts) == (UNTOUCHED, 1)
    assert "Stopping" not in worker.log
    assert worker.stop() == 0
    assert fleet.client.audit().breaches == []
    return jobs


def assert_each_fails(fleet, messages):
    jobs = beside_a_neighbour(fleet, messages, "failed")
    told = {task: job.error.message[: len(messages[task])] for task, job in jobs.items()}
    assert told == messages
    return jobs


def test_an_exit_or_a_stray_cancellation_fails_only_its_job(fleet):
    exits = ("exits", "exits_in_gather", "exits_in_task_group", "exits_in_thread")
    others = {
        "raises_ctrl_c": "KeyboardInterrupt",
        "loses_another_lease": "LeaseLost",
        "cancels_itself": "CancelledError",
    }
    jobs = assert_each_fails(fleet, dict.fromkeys(exits, "SystemExit: no table") | others)
    assert 'sys.exit("no table")' in jobs["exits_in_gather"].error.traceback


def test_the_time_limit_holds_for_code_that_catches_everything(fleet):
    tasks = ("retries_for_ever", "retries_for_ever_in_gather", "answers_too_late")
    jobs = assert_each_fails(fleet, dict.fromkeys((*tasks, "fills_the_threads"), TIMEOUT))
    for task in tasks[:2]:
        assert "scripts.py, line" in jobs[task].warnings[0]


def test_the_time_limit_holds_for_code_that_blocks(fleet):
    tasks = ("sleeps", "waits_for_a_process", "spins_and_catches_all")
    jobs = beside_a_neighbour(fleet, tasks, "failed")
    assert [job.error.cause for job in jobs.values()] == ["timeout"] * 3
    assert all(job.warnings[0].startswith(BLOCKED) for job in jobs.values())
    assert "time.sleep(600)" in jobs["sleeps"].error.traceback


def test_a_block_does_not_use_up_a_neighbours_time(fleet):
    patient = enqueue(fleet, "waits_beside_a_block")
    enqueue(fleet, "blocks_for_a_while")
    fleet.start()
    assert reaches(fleet, patient).result is True


def test_changes_to_the_process_stay_with_their_job(fleet):
    tasks = (
        "cancels_all_tasks",
        "stops_the_loop",
        "moves",
        "takes_signals",
        "terminates_a_child",
        "forks",
        "leaves_a_thread",
    )
    jobs = beside_a_neighbour(fleet, tasks, "succeeded")
    assert {task: job.result for task, job in jobs.items()} == dict.fromkeys(tasks, True)
    assert "working folder" in jobs["moves"].warnings[0]


def test_what_a_long_job_leaves_is_collected_soon(fleet):
    fleet.start()
    assert reaches(fleet, enqueue(fleet, "leaves_old_garbage")).result is True


def test_a_job_that_ignores_cancellation_is_cancelled(fleet):
    worker, job = fleet.start(), enqueue(fleet, "ignores_cancellation")
    until_started(worker, job)
    fleet.client.jobs.cancel(job.id)
    reaches(fleet, job, "cancelled")


@pytest.mark.parametrize("task", ["ignores_cancellation", "blocks"])
def test_sigterm_ends_a_worker_whatever_its_job_does(fleet, task):
    worker, job = fleet.start(), enqueue(fleet, task)
    until_started(worker, job)
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert fleet.client.jobs.get(job.id).state != "running"
    assert fleet.client.profiles.get("me").holder is None
