"""Workers come and go, and hand their accounts over in good order."""

import signal

import pytest

from tests.faults.steps import (
    assert_each_ran_once,
    assert_nothing_is_left,
    both_kinds_of_flow,
    events,
    generate,
    reaches,
    run,
)
from tests.support.processes import worker_of
from tests.support.stores import add_signed_in
from tests.support.waiting import until


def until_stopping(fleet):
    until(lambda: any(each.stopping for each in fleet.client.workers()), what="a worker to stop")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
@both_kinds_of_flow
def test_a_signal_to_the_process_group_finishes_the_submit_saves_and_releases(fleet, site, number):
    client = fleet.client
    add_signed_in(client, site)
    hold, job = site.hold_submission(), generate(fleet, site)
    worker = fleet.start()
    hold.wait()
    worker.signal_group(number)
    until_stopping(fleet)
    hold.release()

    assert worker.wait() == 0
    assert "Traceback" not in worker.log
    assert len(site.submissions) == 1
    stopped = client.jobs.get(job.id)
    assert (stopped.state, stopped.receipt) == ("waiting", f"{site.url}/renders/1")
    profile = client.profiles.get("studio")
    assert profile.holder is None
    assert client.profiles.snapshots("studio")[0].token == profile.token
    assert fleet.leftovers() == []


@both_kinds_of_flow
def test_a_program_that_ends_over_its_worker_exits_and_pays_once(fleet, site):
    add_signed_in(fleet.client, site)
    hold, job = site.hold_submission(), generate(fleet, site)
    program = fleet.start(module="tests.faults.forgetful")
    hold.wait()
    assert program.stop() == 0
    assert "Traceback" not in program.log
    assert fleet.client.profiles.get("studio").holder is None
    assert_nothing_is_left(fleet)

    hold.release()
    fleet.start()
    assert_each_ran_once(fleet, site, job)
    assert [event.data["recovered"] for event in events(fleet, "receipt")] == [True]


def test_two_workers_share_a_name_during_a_rolling_restart(fleet, site):
    client = fleet.client
    add_signed_in(client, site, tabs=2)
    client.profiles.add("other")
    hold, job = site.hold_submission(), generate(fleet, site)
    old = fleet.start(name="web-1")
    hold.wait()
    new = fleet.start(name="web-1").until_ready()
    old.signal(signal.SIGTERM)
    until_stopping(fleet)

    neighbour = client.enqueue("label", profile="studio")
    assert run(fleet, "label", profile="other") == new.label
    assert client.jobs.get(job.id).phase == "submit"
    assert client.jobs.get(neighbour.id).state == "queued"
    hold.release()

    assert old.wait() == 0
    assert reaches(fleet, neighbour).result == new.label
    assert_each_ran_once(fleet, site, job)
    assert [event.data["recovered"] for event in events(fleet, "receipt")] == [False]
    assert [(each.name, each.pid) for each in client.workers()] == [("web-1", new.pid)]


@pytest.mark.timeout(400)
def test_four_workers_never_overlap_on_an_account(fleet, site):
    profiles = ["team-1", "team-2"]
    for name in profiles:
        add_signed_in(fleet.client, site, name, "team", account="team", tags=["chatty"], tabs=2)
    workers = {worker.label: worker for worker in [fleet.start(turn=1) for _ in range(4)]}
    for worker in workers.values():
        worker.until_ready()
    jobs = [generate(fleet, site, f"fox {n}", profiles[n % 2]) for n in range(4)]

    # Each holder leaves once it has submitted, and the rest race for the account.
    while len(workers) > 1:

        def submitter():
            posts = [visit for visit in site.requests if visit.method == "POST"]
            labels = [worker_of(visit) for visit in posts if visit.path == "/submit"]
            return next((label for label in labels if label in workers), None)

        jobs.append(generate(fleet, site, f"fox {len(jobs)}", profiles[0]))
        leaving = workers.pop(until(submitter, what="another worker to submit"))
        assert leaving.stop() == 0

    jobs.append(generate(fleet, site, "the last fox", profiles[0]))
    assert_each_ran_once(fleet, site, *jobs)
    assert len(set(map(worker_of, site.requests))) == 4
    assert workers.popitem()[1].stop() == 0
    assert_nothing_is_left(fleet)
