"""Page jobs and a large download behind the tunnel, beside the same without it."""

from functools import partial

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.rows.page_jobs import rate_of_ours
from benchmarks.store import Store
from tests.support.faulty_site import LARGE_BLOCK, FaultySite

SECONDS = 560
PEER = "no tunnel"


def measure(bench):
    profiles, jobs = bench.size((5, 100), (2, 6))
    runs = _paired(bench, bench.size(15, 1), partial(_page_jobs, bench, profiles, jobs))
    work = f"{jobs} page jobs over {profiles} profiles, behind the tunnel"
    target = Target("1.05 or less", "ratio", at_most=1.05)
    yield Figure(work, "s", runs["ours"], PEER, runs["bare"], target)

    megabytes = bench.size(1024, 8)
    runs = _paired(bench, bench.runs, partial(_download, bench, megabytes))
    work = f"A download of {megabytes:,} MiB, behind the tunnel"
    target = Target("1.5 or less", "ratio", at_most=1.5)
    yield Figure(work, "s", runs["ours"], PEER, runs["bare"], target)


def _paired(bench, runs, run):
    return bench.paired(runs, ours=partial(run, tunnel=True), bare=partial(run, tunnel=False))


def _page_jobs(bench, profiles, jobs, **plan):
    return jobs / rate_of_ours(bench, bench.browser, profiles, jobs, **plan)


def _download(bench, megabytes, **plan):
    with FaultySite() as site, Store(bench) as store:
        (profile,) = store.add_profiles(1)
        url = f"{site.url}/large?megabytes={megabytes}"
        job = store.client.enqueue("download", {"url": url}, profile=profile)
        with store.worker("--drain", **plan) as worker:
            worker.finish()
        (done,) = store.succeeded([job.id])
        (artifact,) = done.artifacts
        check(artifact.size == megabytes * len(LARGE_BLOCK), "The file is not whole.")
        store.remove_blobs()
    return done.result
