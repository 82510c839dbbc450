"""A healthy worker keeps its lease, however long or rude its job. An unhealthy one does not."""

from datetime import timedelta

from tests.chaos import judge
from tests.faults.steps import TTL, events, reaches, tell_to_finish, until_started
from tests.support.processes import is_alive
from tests.support.stores import add_signed_in
from tests.support.waiting import until


def test_a_job_outlasts_its_lease_time_even_if_it_blocks_the_event_loop(fleet, site):
    client, running = fleet.client, []
    add_signed_in(client, site, "rude")
    client.profiles.add("long")
    for task, profile in (("block_the_loop", "rude"), ("wait_until_told", "long")):
        job, worker = client.enqueue(task, profile=profile), fleet.start(lease_ttl=TTL)
        until_started(worker, job)
        running.append((worker, job))

    def expiry():
        return min(profile.lease_expires_at for profile in client.profiles.list())

    far = expiry() + timedelta(seconds=3 * TTL)
    until(lambda: events(fleet, "lease_lost") or expiry() > far, what="three more lease times")
    assert events(fleet, "lease_lost") == []
    for worker, job in running:
        tell_to_finish(worker, job)
        done = reaches(fleet, job)
        assert (done.result, done.attempts) == (worker.label, 1)


def test_a_worker_stuck_for_good_loses_its_lease_and_its_browser(fleet, site):
    add_signed_in(fleet.client, site, tags=["chatty"])
    job = fleet.client.enqueue("block_the_loop", profile="studio")
    stuck = fleet.start(lease_ttl=TTL, env={"TAMPER": "soon_stuck"})
    until_started(stuck, job)
    heir = fleet.start()
    tell_to_finish(heir, job)

    assert reaches(fleet, job).result == heir.label
    assert stuck.exit_code is None
    assert stuck.browsers() == []
    assert judge.overlaps(site.requests) == []


def test_a_dead_watchdog_ends_the_lease_and_is_replaced(fleet, site):
    add_signed_in(fleet.client, site, tags=["chatty"])
    job = fleet.client.enqueue("browse_until_told", profile="studio")
    worker = fleet.start(lease_ttl=2 * TTL)
    until_started(worker, job)
    (watchdog,), browser = worker.watchdogs(), worker.browsers()
    watchdog.kill()

    worker.until_logged("its watchdog died")
    assert browser
    assert not any(map(is_alive, browser))
    tell_to_finish(worker, job)
    reaches(fleet, job)
    assert len(events(fleet, "lease_lost")) == 1
    assert len(worker.watchdogs()) == 1
    assert judge.overlaps(site.requests) == []
