"""One run of generations, by us or by a peer, with every file checked."""

from typing import NamedTuple

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.program import Program
from benchmarks.store import Store
from leasewright.demo.site import DemoSite, expected_image, reference_image


class Batch(NamedTuple):
    jobs: int
    tabs: int = 4
    poll_every: float | None = 1
    line_up: int = 1
    """How many jobs fill in their drafts before any of them asks for the lock."""
    accounts: int = 1
    slots: int | None = None
    """How many renders an account may have in progress."""


def by_leasewright(bench, site, batch):
    """Seconds from starting the worker to storing the last file."""
    with Store(bench) as store:
        names = store.add_profiles(batch.accounts, site=site, tabs=batch.tabs, tags=["all"])
        for name in names if batch.slots else ():
            store.client.accounts.set(name, max_pending=batch.slots)
        route = {"tag": "all"} if batch.accounts > 1 else {"profile": names[0]}
        orders = _orders(store.folder, batch)
        rows = (route | {"args": order} for order in orders)
        ids = store.client.enqueue_many("generate", rows)
        with store.worker("--drain", site=site.url, **batch._asdict()) as worker:
            worker.finish()
        finished = max(job.finished_at for job in store.succeeded(ids))
        _check_files(site, orders, [store.client.jobs.fetch(id, store.folder)[0] for id in ids])
        return finished.timestamp() - worker.started


def by_peer(bench, site, batch, peer, **extra):
    """Seconds from starting the program to writing the last file."""
    folder = bench.folder()
    orders = _orders(folder, batch)
    files = [folder / f"result-{number}.png" for number in range(batch.jobs)]
    plan = {
        "site": site.url,
        "browser": bench.browser,
        "folder": folder,
        "cookies": site.storage_state("p0")["cookies"],
        "orders": [order | {"to": file} for order, file in zip(orders, files, strict=True)],
    }
    with Program(
        folder, f"benchmarks.peers.{peer}", plan=plan | batch._asdict() | extra
    ) as program:
        program.finish()
    _check_files(site, orders, files)
    return max(file.stat().st_mtime for file in files) - program.started


def _orders(folder, batch):
    orders = [{"prompt": f"fox {n}", "reference": folder / f"{n}.png"} for n in range(batch.jobs)]
    for number, order in enumerate(orders):
        order["reference"].write_bytes(reference_image(number))
    return orders


def _check_files(site, orders, files):
    submissions = len(site.submissions)
    check(submissions == len(orders), f"{submissions} submissions for {len(orders)} jobs.")
    for order, file in zip(orders, files, strict=True):
        expected = expected_image(order["prompt"], order["reference"].read_bytes())
        check(file.exists() and file.read_bytes() == expected, f"Wrong file for {order['prompt']}.")


def seconds(bench, side, jobs, *peer, **extra):
    with DemoSite(render_seconds=bench.size(10, 0.5)) as site:
        return side(bench, site, Batch(jobs), *peer, **extra)


def beside_short_locks(bench, jobs, *, at_most):
    runs = bench.paired(
        script=lambda: seconds(bench, by_peer, jobs, "script"),
        ours=lambda: seconds(bench, by_leasewright, jobs),
        crawlee=lambda: seconds(bench, by_peer, jobs, "with_crawlee"),
    )
    work = f"{jobs} generations on one login"
    return [
        Figure(work, "s", runs["ours"], peer, runs[side], target, charted=True)
        for peer, side, target in [
            (
                "a script with a short lock",
                "script",
                Target(f"{at_most} or less", "ratio", at_most=at_most),
            ),
            ("Crawlee", "crawlee", Target("1.3 times as fast", "ratio", at_most=1 / 1.3)),
        ]
    ]
