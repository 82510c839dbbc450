"""Short page jobs over 10 profiles, beside a queue that launches the profile for each job."""

import json
from functools import partial

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.program import Program
from benchmarks.store import Store
from leasewright.browser.chromium.finder import is_shell
from leasewright.demo.site import DemoSite

SECONDS = 400
BROWSERS = 4
PEER = "a launch for each job"


def measure(bench):
    profiles, jobs = bench.size((10, 200), (2, 6))
    # Each of the peer's jobs costs the same, so fewer of them give its rate.
    peer_jobs = bench.size(40, 4)
    kinds = {"full Chromium": bench.full_browser}
    if is_shell(bench.browser):
        kinds["headless shell"] = bench.browser
    for kind, browser in kinds.items():
        runs = bench.paired(
            new=partial(rate_of_ours, bench, browser, profiles, jobs, reuse_tab=False),
            theirs=partial(_theirs, bench, browser, profiles, peer_jobs),
            reused=partial(rate_of_ours, bench, browser, profiles, jobs, reuse_tab=True),
        )
        for side, how, times in [("new", "", 2.5), ("reused", ", reuse_tab", 3.5)]:
            work = f"{jobs} page jobs over {profiles} profiles, {kind}{how}"
            target = Target(f"{times} times", "ratio", at_least=times)
            yield Figure(work, "jobs/s", runs[side], PEER, runs["theirs"], target, charted=True)


def rate_of_ours(bench, browser, profiles, jobs, **plan):
    with DemoSite() as site, Store(bench) as store:
        names = store.add_profiles(profiles, site=site)
        ids = store.enqueue_numbered("balance", jobs, names)
        options = ("--drain", "--browsers", BROWSERS)
        with store.worker(*options, site=site.url, browser=browser, **plan) as worker:
            worker.finish()
        done = store.succeeded(ids)
    finished = max(job.finished_at for job in done).timestamp()
    return _rate(site, names, [job.result for job in done], finished)


def _theirs(bench, browser, profiles, jobs):
    folder, names = bench.folder(), [f"p{number}" for number in range(profiles)]
    with DemoSite() as site:
        plan = {"site": site.url, "browser": browser, "browsers": BROWSERS, "jobs": jobs}
        plan |= {"folder": folder, "cookies": {n: site.storage_state(n)["cookies"] for n in names}}
        with Program(folder, "benchmarks.peers.relaunching", plan=plan) as program:
            report = json.loads(program.finish())
    return _rate(site, names, report["results"], report["finished"])


def _rate(site, names, results, finished):
    """From the site's first request, so that start-up does not weigh more on the shorter run."""
    visits = [visit for visit in site.requests if visit.path == "/billing"]
    seen = sorted((int(visit.query["currency"]), visit.account) for visit in visits)
    wanted = [(number, names[number % len(names)]) for number in range(len(results))]
    check(seen == wanted, "A job did not reach the site exactly once, under its own login.")
    check(all(text.endswith(f" {n}") for n, text in enumerate(results)), "A result is wrong.")
    return (len(results) - 1) / (finished - visits[0].time)
