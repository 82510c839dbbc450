"""More busy profiles than browsers: the longest wait for a turn, and an urgent job's wait."""

import math
import time
from itertools import pairwise

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.store import Store
from leasewright.demo.site import DemoSite

SECONDS = 80
BROWSERS = 2
# For noticing that a turn is up, ending the running job, and changing browsers.
CHANGEOVER = 2
JOBS_EACH = 1_000
URGENT = -1


def measure(bench):
    profiles, turn = bench.size((6, 3), (3, 1))
    bound = math.ceil((profiles - BROWSERS) / BROWSERS) * (turn + CHANGEOVER)
    runs = bench.paired(ours=lambda: _waits(bench, profiles, turn))["ours"]
    longest, urgent = map(list, zip(*runs, strict=True))
    yield Figure(
        f"Longest wait for a turn: {profiles} busy profiles, {BROWSERS} browsers, {turn} s turns",
        "s",
        longest,
        target=Target(f"at most {bound} s", "value", at_most=bound),
    )
    yield Figure(
        "Wait of a high-priority job on the profile that is last in line",
        "s",
        urgent,
        target=Target(f"at most {CHANGEOVER} s", "value", at_most=CHANGEOVER),
    )


def _waits(bench, profiles, turn):
    with DemoSite() as site, Store(bench) as store:
        names = store.add_profiles(profiles, site=site)
        store.enqueue_numbered("balance", profiles * JOBS_EACH, names)
        with store.worker("--browsers", BROWSERS, "--turn", turn, site=site.url) as worker:
            began = worker.until(lambda: _visits(site))[0].time
            # Long enough for each profile to wait out a whole round between two turns.
            time.sleep((2 * math.ceil(profiles / BROWSERS) - 1) * (turn + 0.5))
            visits, ended = _visits(site), time.time()
            longest = max(
                later - earlier
                for name in names
                for earlier, later in pairwise(
                    [began, *(visit.time for visit in visits if visit.account == name), ended]
                )
            )
            urgent = _urgent_wait(store, site, worker)
        check(not store.count("failed"), "A job failed.")
        backlogs = [profile.backlog for profile in store.client.profiles.list()]
        check(all(backlogs), "A profile ran out of work, so it was not always waiting.")
    return longest, urgent


def _urgent_wait(store, site, worker):
    def holders():
        return {profile.name for profile in store.client.profiles.list() if profile.holder}

    before = worker.until(holders)
    just_served = min(worker.until(lambda: before - holders()))
    sent = time.time()
    job = store.client.enqueue("balance", {"number": URGENT}, profile=just_served, priority=10)
    store.succeeded([job.id])
    (visit,) = [each for each in _visits(site) if each.query["currency"] == str(URGENT)]
    return visit.time - sent


def _visits(site):
    return [visit for visit in site.requests if visit.path == "/billing"]
