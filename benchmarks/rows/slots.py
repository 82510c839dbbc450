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
NO_MORE = Target("no more", "ratio", at_most=1)


class Side(NamedTuple):
    spread: float
    tabs: int | None
    """None for the script, which opens as many as it needs."""


class Run(NamedTuple):
    seconds: float
    limit: float
    polls: float


def measure(bench):
    jobs, render = bench.size((60, 60), (8, 1))
    sides = [Side(spread, tabs) for tabs in (1, 4) for spread in (0, 0.2)] + [Side(0.2, None)]
    plans = [(side, seed) for seed in range(bench.runs) for side in sides]

    def run(number):
        # The runs mostly wait, so they overlap, and each is busy at another moment of a render.
        time.sleep(render * number / len(plans))
        return _run(bench, jobs, render, *plans[number])

    with ThreadPoolExecutor(len(plans)) as threads:
        runs = list(threads.map(run, range(len(plans))))
    *found, script = (Run(*zip(*runs[n :: len(sides)], strict=True)) for n in range(len(sides)))
    for (spread, tabs), ours in zip(sides, found, strict=False):
        work = f"{jobs} renders of {render} s{' ± a fifth' * bool(spread)}, tabs={tabs}"
        ratio, polls = (1.08, 6) if spread else (1.05, 4)
        target = Target(f"{ratio} or less", "ratio", at_most=ratio)
        yield Figure(work, "s", ours.seconds, "the site's limit", ours.limit, target)
        target = Target(f"{polls} or fewer", "value", at_most=polls)
        yield Figure(f"{work}, polls for each", "", ours.polls, target=target)
        if spread:
            yield Figure(work, "s", ours.seconds, SCRIPT, script.seconds, NO_MORE)
            yield Figure(f"{work}, polls for each", "", ours.polls, SCRIPT, script.polls, NO_MORE)


def _run(bench, jobs, render, side, seed):
    spread, tabs = side
    chance = random.Random(seed)
    times = {f"fox {n}": render * chance.uniform(1 - spread, 1 + spread) for n in range(jobs)}
    batch = Batch(jobs, tabs, poll_every=None, accounts=ACCOUNTS, slots=SLOTS)
    with DemoSite(render_times=times) as site:
        site.max_in_progress = SLOTS
        if tabs is None:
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
