"""A worker that is frozen or cut off is out of the way before another takes its account."""

import signal

import psutil
import pytest

from tests.chaos import judge
from tests.faults.steps import (
    TTL,
    assert_each_ran_once,
    both_kinds_of_flow,
    events,
    generate,
    reaches,
    run,
)
from tests.support.processes import worker_of
from tests.support.stores import add_signed_in
from tests.support.tcp_relay import TcpRelay
from tests.support.waiting import until


def strike_in_submit(fleet, site, strike, env=None):
    """Strike a worker whose click the site has taken, and have another finish the job."""
    add_signed_in(fleet.client, site, tags=["chatty"])
    hold, job = site.hold_submission(after=True), generate(fleet, site)
    victim = fleet.start(lease_ttl=TTL, env=env)
    hold.wait()
    strike(victim)
    hold.release()
    heir = fleet.start()
    return victim, heir, reaches(fleet, job)


def freezing(fleet):
    """While we have SQLite's write lock, since a worker that froze with it would be killed."""

    def freeze(_tx, worker):
        worker.freeze()
        until(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)

    return lambda worker: fleet.client._connection.db.write(freeze, worker)


def assert_fenced_off(fleet, site, victim, job, wake):
    takeover = events(fleet, "lease_acquired")[-1]
    last_heard = max(visit.time for visit in site.requests if worker_of(visit) == victim.label)
    assert last_heard < takeover.at.timestamp()
    assert victim.browsers() == []

    wake()
    refused = until(lambda: events(fleet, "write_refused"), what="a late write")
    assert all(event.token < takeover.token for event in refused)
    assert victim.stop() == 0
    assert fleet.client.jobs.get(job.id) == job
    assert fleet.client.profiles.get("studio").token == takeover.token
    assert_each_ran_once(fleet, site, job)


@both_kinds_of_flow
def test_a_frozen_workers_browser_dies_first_and_its_late_writes_are_refused(fleet, site):
    victim, _, job = strike_in_submit(fleet, site, freezing(fleet))
    assert_fenced_off(fleet, site, victim, job, wake=victim.thaw)


def test_without_the_watchdog_two_browsers_use_the_account(fleet, site):
    strike_in_submit(fleet, site, freezing(fleet), env={"TAMPER": "no_watchdog"})
    assert until(lambda: judge.overlaps(site.requests), what="both browsers to be heard")


def test_a_cut_off_worker_likewise(make_fleet, postgres_url, site):
    fleet = make_fleet(db=postgres_url)
    with TcpRelay(postgres_url) as relay:
        # Its writes must outlast the takeover to come late. It gives them up if it cannot connect.
        env = {"LEASEWRIGHT_DB": f"{relay.url}?connect_timeout=600"}
        victim, _, job = strike_in_submit(fleet, site, lambda _: relay.blackhole(), env)
        assert_fenced_off(fleet, site, victim, job, wake=relay.restore)


def test_a_worker_frozen_inside_a_transaction_is_taken_over(make_fleet, db_url, site):
    fleet = make_fleet(db=db_url)
    add_signed_in(fleet.client, site, tags=["chatty"])
    job = generate(fleet, site)
    victim = fleet.start(lease_ttl=TTL, env={"TAMPER": "freeze_in_transaction"})
    until((victim.folder / "frozen").exists, what="the worker to freeze")
    heir = fleet.start()
    reaches(fleet, job)

    if db_url.startswith("sqlite"):
        # Nothing else takes SQLite's write lock from a process.
        assert victim.wait() == -signal.SIGKILL
    else:
        victim.thaw()
        assert heir.stop() == 0
        assert run(fleet, "label") == victim.label
    assert_each_ran_once(fleet, site, job)


@pytest.mark.parametrize("guarded", [True, False])
def test_a_poll_with_no_browser_to_kill_is_not_sent_on_waking(fleet, site, guarded):
    add_signed_in(fleet.client, site, user_agent="Acme/1.0")
    fleet.client.enqueue("watch", profile="studio")
    tamper = "freeze_before_request" + ("" if guarded else " no_watchdog")
    victim = fleet.start(lease_ttl=TTL, env={"TAMPER": tamper})
    until((victim.folder / "frozen").exists, what="the worker to freeze")
    until(lambda: fleet.client.profiles.get("studio").holder is None, what="its lease to expire")
    fleet.client.profiles.pause("studio")
    victim.thaw()
    if not guarded:
        assert until(lambda: site.requests, what="the late request")
        return
    until(lambda: events(fleet, "lease_lost"))
    assert site.requests == []
    # Its next driver is left alone.
    fleet.client.profiles.resume("studio")
    until(lambda: len(site.requests) > 2, what="it to poll again")
    assert events(fleet, "browser_started") == []
