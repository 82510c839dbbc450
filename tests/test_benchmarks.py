"""The benchmarks' sums and checks. Their timings are not tested, and their peers not needed."""

from importlib import import_module
from pathlib import Path

import pytest

from benchmarks import figures, generating
from benchmarks.__main__ import ROWS, main
from benchmarks.bench import Bench, WrongWork
from benchmarks.figures import Figure, Target
from benchmarks.queueing import leasewright_rate
from benchmarks.store import Store, with_history
from leasewright.demo.site import DemoSite, routes


@pytest.fixture(scope="module")
def bench():
    with Bench(quick=True) as running:
        yield running


def test_every_row_is_listed_and_documented():
    root = Path(__file__).parents[1]
    assert {path.stem for path in root.glob("benchmarks/rows/[!_]*.py")} == set(ROWS)
    for name in ROWS:
        assert callable(import_module(f"benchmarks.rows.{name}").measure)
        assert f"`{name}`" in (root / "docs" / "performance.md").read_text()


def test_sides_take_turns_in_an_order_that_reverses():
    clock = iter(range(6))
    with Bench() as bench:
        runs = bench.paired(ours=lambda: next(clock), theirs=lambda: next(clock))
    assert runs == {"ours": [0, 3, 4], "theirs": [1, 2, 5]}


@pytest.mark.parametrize(
    ("target", "met"),
    [
        (Target("", "ratio", at_least=3), True),
        (Target("", "ratio", at_least=3.1), False),
        (Target("", "value", at_most=19), False),
        (Target("", "excess", at_most=10), True),
        (Target("", "excess", at_most=9), False),
    ],
)
def test_a_target_is_judged_on_the_median_of_the_pairs(target, met):
    assert Figure("work", "s", [10, 20, 90], "peer", [1, 10, 30], target).met is met


def test_a_rerun_replaces_only_its_own_row(tmp_path, capsys):
    results, target = tmp_path / "results.json", Target("under 1%", "value", at_most=1)
    figures.save(results, "idle", [Figure("Idle", "%", [0.5], target=target)], "a laptop")
    figures.save(results, "no_ops", [Figure("No-ops", "jobs/s", [3000], "X", [600])], "a laptop")
    figures.save(results, "idle", [Figure("Idle", "%", [2], target=target)], "a laptop")

    assert main(["--report"], folder=tmp_path) == 0
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| No-ops | 3,000 jobs/s | X: 600 jobs/s | 5 |  |  |",
        "| Idle | 2 % |  |  | under 1% | **missed** |",
        "",
        "Measured on a laptop.",
    ]


def test_copied_history_reads_as_real_jobs_and_takes_new_ones(bench):
    store = Store(bench, template=with_history(bench, 300))
    jobs = store.client.jobs.list(state="succeeded", profile="old2", limit=300)
    assert len(jobs) == 100
    assert [event.kind for event in store.client.jobs.events(jobs[0].id)] == ["succeeded"]
    assert leasewright_rate(bench, store) > 0


@pytest.mark.parametrize("side", [[generating.by_leasewright], [generating.by_peer, "script"]])
def test_a_run_with_a_wrong_file_gives_no_figure(bench, side, monkeypatch):
    right = routes.expected_image
    monkeypatch.setattr(routes, "expected_image", lambda _, *rest: right("fox 0", *rest))
    run, *peer = side
    with DemoSite(render_seconds=0) as site, pytest.raises(WrongWork, match="Wrong file for fox 1"):
        run(bench, site, generating.Batch(2, poll_every=0.1), *peer)
