"""One round of polls of pending renders over many profiles, beside polls in a browser.

That side launches a browser for each profile, so it runs one profile and then a sample, and the
difference is scaled up. Its start and stop are so counted once.
"""

import contextlib
import ctypes
import resource
import sys

import httpx
import psutil

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.store import Store
from leasewright.demo.site import DemoSite
from leasewright.store.db import schema

SECONDS = 170
BROWSERS = 4
RENDERS_EACH = 10
_PR_SET_CHILD_SUBREAPER = 36


def measure(bench):
    profiles, sample = bench.size((200, 12), (4, 2))
    with (
        DemoSite(render_seconds=86_400) as site,
        Store(bench) as our_store,
        Store(bench) as their_store,
    ):
        ours = _Side(site, our_store, "pending_render", profiles)
        # A profile learns its user agent at its first launch, as when it submits. One has had one.
        name = schema.profiles.name
        seen = f"(SELECT max(seen_user_agent) FROM {name})"
        our_store.sql(f"UPDATE {name} SET seen_user_agent = {seen}")
        theirs = _Side(site, their_store, "pending_in_browser", sample)

        def scaled():
            pairs = zip(theirs.round("p0"), theirs.round(), strict=True)
            return [one + (some - one) * (profiles - 1) / (sample - 1) for one, some in pairs]

        runs = bench.paired(ours=ours.round, theirs=scaled)
    (seconds, launches), (their_seconds, their_launches) = (
        map(list, zip(*runs[side], strict=True)) for side in ("ours", "theirs")
    )
    work = f"A poll of each of {profiles * RENDERS_EACH:,} renders over {profiles} profiles"
    peer = f"polls in a browser, scaled from {sample} profiles"
    none, less = Target("none", "value", at_most=0), Target("a twentieth", "ratio", at_most=1 / 20)
    yield Figure(f"{work}: launches", "", launches, peer, their_launches, none)
    yield Figure(f"{work}: processor time", "s", seconds, peer, their_seconds, less, charted=True)


class _Side:
    def __init__(self, site, store, task, profiles):
        self._site, self._store = site, store
        names = store.add_profiles(profiles, site=site, tabs=4)
        self._receipts = _submit_renders(site, {name: site.storage_state(name) for name in names})
        rows = ({"profile": name, "args": {"url": url}} for url, name in self._receipts.items())
        store.client.enqueue_many(task, rows)
        store.client.enqueue("balance", {"number": 0}, profile="p0")
        self._work(lambda: not self._count("state NOT IN ('waiting', 'succeeded')"))

    def round(self, only=None):
        """Make the polls due, and return the processor time and launches of one worker."""
        due = "state = 'waiting'" + (f" AND profile = '{only}'" if only else "")
        self._store.sql(f"UPDATE {schema.jobs.name} SET wake_at = 1 WHERE {due}")
        receipts = {url: name for url, name in self._receipts.items() if only in (None, name)}
        before = len(self._site.requests)

        def polls():
            return [visit for visit in self._site.requests[before:] if "/status" in visit.path]

        def done():
            return len(polls()) >= len(receipts) and not self._count("state = 'running'")

        cost = self._work(done)
        asked = sorted((self._site.url + each.path, each.account) for each in polls())
        wanted = sorted((f"{url}/status", name) for url, name in receipts.items())
        check(asked == wanted, "Not every render was polled once, and by its own account.")
        check(not self._count("error IS NOT NULL"), "A poll failed.")
        return cost

    def _count(self, where):
        return self._store.sql(f"SELECT count(*) FROM {schema.jobs.name} WHERE {where}")

    def _work(self, done):
        launches = f"SELECT count(*) FROM {schema.events.name} WHERE kind = 'browser_started'"
        seconds, launched = _childrens_seconds(), self._store.sql(launches)
        with (
            _waiting_for_orphans(),
            self._store.worker("--browsers", BROWSERS, site=self._site.url) as worker,
        ):
            worker.until(done, every=0.25)
            worker.process.terminate()
            worker.finish()
        return _childrens_seconds() - seconds, self._store.sql(launches) - launched


@contextlib.contextmanager
def _waiting_for_orphans():
    """Chromium's helpers outlive it, and would not be counted. Only Linux lets us adopt them."""
    adopt = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: None
    others = set(psutil.Process().children())
    adopt(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        yield
        psutil.wait_procs(set(psutil.Process().children()) - others, timeout=30)
    finally:
        adopt(_PR_SET_CHILD_SUBREAPER, 0)


def _childrens_seconds():
    """Of the ended processes that were waited for: the worker, its driver and its browsers."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _submit_renders(site, states):
    """The profile of each render, by its address."""
    receipts = {}
    with httpx.Client(base_url=site.url, trust_env=False) as http:
        for name, state in states.items():
            (cookie,) = state["cookies"]
            http.headers["Cookie"] = f"{cookie['name']}={cookie['value']}"
            http.post("/compose")
            for _ in range(RENDERS_EACH):
                receipts[site.url + http.post("/submit").headers["Location"]] = name
    return receipts
