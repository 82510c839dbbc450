"""From the site's confirmation to the next job entering the window, beside the script's lock."""

from statistics import median

from benchmarks.figures import Figure, Target
from benchmarks.generating import Batch, by_leasewright, by_peer
from leasewright.demo.site import DemoSite

SECONDS = 55
TARGET = Target("under 10 ms more", "excess", at_most=10)


class HeldBack(DemoSite):
    """Finishes no render before the last submission, so that no download disturbs the lock."""

    def __init__(self, jobs):
        super().__init__()
        self._jobs = jobs

    def is_ready(self, submission):
        return len(self.submissions) >= self._jobs


def measure(bench):
    # Every job is in the lock's queue before the first enters, so each gap is a handover.
    jobs = bench.size(16, 3)
    batch = Batch(jobs, tabs=jobs, poll_every=bench.size(3, 0.5), line_up=jobs)

    def gap(side, *peer):
        with HeldBack(jobs) as site:
            side(bench, site, batch, *peer)
        pairs = zip(site.submissions[:-1], site.entries[1:], strict=True)
        return median(entry.time - confirmed.time for confirmed, entry in pairs) * 1000

    runs = bench.paired(ours=lambda: gap(by_leasewright), script=lambda: gap(by_peer, "script"))
    work = "From one job's confirmation to the next job's entry"
    yield Figure(work, "ms", runs["ours"], "the script", runs["script"], TARGET)
