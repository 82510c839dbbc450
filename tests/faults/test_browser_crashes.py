"""Tabs, browsers and drivers are replaced when they die, and before they grow old."""

import signal

from tests.faults.steps import (
    assert_each_ran_once,
    assert_nothing_is_left,
    both_kinds_of_flow,
    events,
    generate,
    reaches,
    run,
)
from tests.support.processes import browser_of, is_alive, send
from tests.support.stores import add_signed_in
from tests.support.waiting import until


@both_kinds_of_flow
def test_jobs_carry_on_after_a_crashed_tab_browser_and_driver(fleet, site):
    add_signed_in(fleet.client, site, tabs=2)
    site.hold_render("waiting")
    waiting = generate(fleet, site, "waiting")
    worker = fleet.start()
    until(lambda: fleet.client.jobs.get(waiting.id).receipt, what="the receipt")

    struck = []
    for part in (worker.renderers, worker.browsers, worker.drivers):
        hold = site.hold_submission(after=True)
        struck.append(generate(fleet, site, part.__name__))
        hold.wait()
        processes = part()
        assert processes
        for process in processes:
            send(process, signal.SIGKILL)
        # Or the answer could still reach a tab that Chromium gives a new renderer.
        until(lambda: struck[-1].id in {event.job for event in events(fleet, "in_doubt")})
        hold.release()
        reaches(fleet, struck[-1])
    site.finish_render("waiting")

    assert_each_ran_once(fleet, site, waiting, *struck)
    recovered = {event.job for event in events(fleet, "receipt") if event.data["recovered"]}
    assert recovered == {job.id for job in struck}
    assert fleet.client.jobs.get(waiting.id).attempts == 1
    assert events(fleet, "lease_lost") == []
    assert worker.stop() == 0
    assert_nothing_is_left(fleet)


def test_worn_browsers_and_drivers_are_recycled_between_jobs(fleet, site):
    add_signed_in(fleet.client, site)
    worker = fleet.start(env={"TAMPER": "soon_worn"})
    run(fleet, "visit", {"store": {"first": "kept"}})
    (first_driver,) = worker.drivers()
    jobs = [fleet.client.enqueue("visit", profile="studio") for _ in range(3)]

    for job in jobs:
        done = reaches(fleet, job)
        assert (done.result["storage"], done.attempts) == ({"first": "kept"}, 1)
    pages = [visit for visit in site.requests if visit.path == "/billing"]
    assert {visit.account for visit in pages} == {"studio"}
    assert len(set(map(browser_of, pages))) > 1
    until(lambda: not is_alive(first_driver), what="the first driver to end")
    assert run(fleet, "visit")["storage"] == {"first": "kept"}
    assert worker.stop() == 0
    assert_nothing_is_left(fleet)
