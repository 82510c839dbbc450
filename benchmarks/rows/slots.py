"""Renders over accounts that may each have two in progress, beside the site's own limit."""

import heapq
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.generating import Batch, by_leasewright, by_peer
from leasewright.demo.site import DemoSite

SECONDS = 700
ACCOUNTS, SLOTS = 3, 2
SCRIPT = "a script that polls every 5 s"


class Run(NamedTuple):
    seconds: float
    limit: float
    polls: float


def measure(bench):
    jobs, render = bench.size((60, 60), (8, 1))
    sides = [(0, False), (0.2, False), (0.2, True)]
    plans = [(seed, *side) for seed in range(bench.runs) for side in sides]

    def run(number):
        # The runs mostly wait, so they overlap, and each is busy at another moment of a render.
        time.sleep(render * number / len(plans))
        return _run(bench, jobs, render, *plans[number])

    with ThreadPoolExecutor(len(plans)) as threads:
        runs = list(threads.map(run, range(len(plans))))
    even, spread, script = (Run(*zip(*runs[n :: len(sides)], strict=True)) for n in range(3))
    work = f"{jobs} renders of {render} s over {ACCOUNTS} accounts with {SLOTS} slots each"
    for name, ours, ratio, polls in [
        (work, even, 1.05, 4),
        (f"{work}, ± a fifth", spread, 1.08, 6),
    ]:
        target = Target(f"{ratio} or less", "ratio", at_most=ratio)
        yield Figure(name, "s", ours.seconds, "the site's limit", ours.limit, target)
        target = Target(f"{polls} or fewer", "value", at_most=polls)
        yield Figure(f"{name}, polls for each", "", ours.polls, target=target)
    no_more = Target("no more", "ratio", at_most=1)
    yield Figure(name, "s", spread.seconds, SCRIPT, script.seconds, no_more)
    yield Figure(f"{name}, polls for each", "", spread.polls, SCRIPT, script.polls, no_more)


def _run(bench, jobs, render, seed, spread, by_script):
    chance = random.Random(seed)
    times = {f"fox {n}": render * chance.uniform(1 - spread, 1 + spread) for n in range(jobs)}
    batch = Batch(jobs, poll_every=None, accounts=ACCOUNTS, slots=SLOTS)
    with DemoSite(render_times=times) as site:
        site.max_in_progress = SLOTS
        if by_script:
            cookies = {f"p{n}": site.storage_state(f"p{n}")["cookies"] for n in range(ACCOUNTS)}
            seconds = by_peer(bench, site, batch, "with_slots", poll_every=5, cookies=cookies)
        else:
            seconds = by_leasewright(bench, site, batch)
    check(not site.refusals, "An account was given more renders than it has slots.")
    polls = sum(visit.path.endswith("/status") for visit in site.requests)
    return Run(seconds, limit(times.values(), ACCOUNTS * SLOTS), polls / jobs)


def limit(times, slots):
    """What the site needs for these renders, in this order, if no slot ever stands idle."""
    ends = [0] * slots
    for each in times:
        heapq.heapreplace(ends, ends[0] + each)
    return max(ends)
