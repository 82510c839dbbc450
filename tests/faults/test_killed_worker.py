"""SIGKILL, wherever it lands, costs no job and repeats no submission."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from leasewright.worker.execution import run
from tests.faults.steps import (
    TTL,
    assert_each_ran_once,
    assert_nothing_is_left,
    both_kinds_of_flow,
    events,
    generate,
    reaches,
    tell_to_finish,
    until_started,
)
from tests.support.processes import worker_of
from tests.support.stores import add_signed_in
from tests.support.waiting import until

CHECKPOINTS = [name for name in run.CHECKPOINTS if "resubmit" not in name]


@pytest.mark.timeout(400)
@both_kinds_of_flow
def test_a_kill_at_every_boundary_and_around_the_click(fleet, site):
    client, clicks = fleet.client, ["click_unanswered", "click_on_the_wire"]
    client.profiles.add("after_run")
    with ThreadPoolExecutor(4) as pool:
        flows = [name for name in CHECKPOINTS if name != "after_run"]
        list(pool.map(lambda name: add_signed_in(client, site, name), flows + clicks))
    tasks = dict.fromkeys(flows, "generate") | {"after_recover": "generate_without_receipt"}
    jobs = {name: generate(fleet, site, name, name, task) for name, task in tasks.items()}
    plain = client.enqueue("label", profile="after_run")
    victim = fleet.start(env={"TAMPER": "park"}, browsers=12, lease_ttl=2 * TTL)
    for name in CHECKPOINTS:
        until((victim.folder / f"parked-{name}").exists, timeout=150, what=f"a job at {name}")
    holds = {}
    for name in clicks:
        holds[name] = site.hold_submission(after=name == "click_unanswered")
        jobs[name] = generate(fleet, site, name, name, "generate_slow_to_settle")
        holds[name].wait()

    victim.kill()
    heir = fleet.start(browsers=4)
    # The request lands only now, when a hasty `recover` would already have missed it.
    reaches(fleet, jobs["click_on_the_wire"], "in_doubt")
    for hold in holds.values():
        hold.release()

    assert_each_ran_once(fleet, site, *jobs.values())
    assert reaches(fleet, plain).result == heir.label
    recovered = {event.profile for event in events(fleet, "receipt") if event.data["recovered"]}
    assert recovered == {"after_submit", "after_recover", *clicks}
    assert "after_intent" in {event.profile for event in events(fleet, "intent_cleared")}
    assert heir.stop() == 0
    assert_nothing_is_left(fleet)


def test_on_lost_review_leaves_the_profile_to_a_person(fleet, site):
    add_signed_in(fleet.client, site, on_lost="review")
    hold, job = site.hold_submission(after=True), generate(fleet, site)
    victim = fleet.start(lease_ttl=2 * TTL)
    hold.wait()
    victim.kill()
    heir = fleet.start("--drain")

    assert heir.wait() == 0
    assert "lost its lease" in fleet.client.profiles.get("studio").review
    assert heir.label not in map(worker_of, site.requests)

    fleet.client.profiles.approve("studio")
    fleet.start()
    assert_each_ran_once(fleet, site, job)


def test_a_last_try_is_not_repeated_and_a_job_that_has_begun_keeps_its_profile(fleet):
    client = fleet.client
    client.profiles.add("first", tags=["wiki"], tabs=2)
    once, edit = (client.enqueue(task, tag="wiki") for task in ("wait_once", "edit_page"))
    victim = fleet.start(lease_ttl=2 * TTL)
    for job in (once, edit):
        until_started(victim, job)
    client.profiles.add("a-free-one", tags=["wiki"])
    victim.kill()
    heir = fleet.start()
    for job in (once, edit):
        tell_to_finish(heir, job)

    assert reaches(fleet, edit).receipt == "first"
    assert reaches(fleet, once, "failed").reason == "interrupted"
    assert not (heir.folder / f"started-{once.id}").exists()
    client.jobs.retry(once.id)
    assert reaches(fleet, once).result == heir.label
