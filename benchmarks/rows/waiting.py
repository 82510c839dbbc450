"""What submitted jobs cost a worker while they wait on 30-minute renders."""

import time

import httpx

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.store import Store
from leasewright.demo.site import DemoSite
from leasewright.worker.delays import LINGER

SECONDS = 150
TARGET = Target("under 10 KB", "value", at_most=10)


def measure(bench):
    warm_up, *counts = bench.size((100, 1_000, 10_000), (20, 100))
    runs = bench.overlapped(lambda _: _run(bench, warm_up, counts))
    *costs, held = map(list, zip(*runs, strict=True))
    for count, cost in zip(counts, costs, strict=True):
        work = f"Worker memory for each of {count:,} waiting jobs"
        yield Figure(work, "KB", cost, target=TARGET)
    work = "Browser processes and leases while no poll is near"
    yield Figure(work, "", held, target=Target("none", "value", at_most=0))


def _run(bench, warm_up, counts):
    with DemoSite(render_seconds=1800) as site, Store(bench) as store:
        (profile,) = store.add_profiles(1, site=site, tabs=32)
        (cookie,) = site.storage_state(profile)["cookies"]
        cookie = f"{cookie['name']}={cookie['value']}"
        httpx.post(f"{site.url}/compose", headers={"Cookie": cookie}, trust_env=False)

        def memory_at(count):
            more = count - len(site.submissions)
            store.client.enqueue_many("long_render", [{"profile": profile}] * more)
            worker.until(lambda: store.count("waiting") == count, every=0.5)
            check(len(site.submissions) == count, "The site counted other submissions.")
            return worker.process.memory_info().rss / 1024

        with store.worker(site=site.url, cookie=cookie) as worker:
            store.succeeded(store.enqueue_numbered("balance", 1, [profile]))
            check(_browsers(worker), "No browser was found, so its absence would prove nothing.")
            base = memory_at(warm_up)
            costs = [(memory_at(count) - base) / (count - warm_up) for count in counts]
            deadline = time.monotonic() + LINGER + 15

            def held():
                return _browsers(worker) + bool(store.client.profiles.get(profile).holder)

            worker.until(lambda: not held() or time.monotonic() > deadline, every=1)
            return *costs, held()


def _browsers(worker):
    return sum(worker.family(lambda process: "--user-data-dir" in " ".join(process.cmdline())))
