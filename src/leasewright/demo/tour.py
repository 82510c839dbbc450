"""The demo from start to end: the batch, its verdict, and the comparison of locks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from leasewright import system
from leasewright.demo.batch import Batch
from leasewright.demo.environment import Lock, home_in, set_stage
from leasewright.demo.tasks import PRICE
from leasewright.demo.verdict import Verdict
from leasewright.model.values import count

_LOCKS = {
    Lock.SHORT: "around the submit (Leasewright)",
    Lock.NONE: "none",
    Lock.WHOLE_JOB: "over the whole job",
}


@dataclass(frozen=True)
class Outcome:
    ok: bool
    folder: Path
    batch: Verdict
    comparison: list[Verdict]


def run(folder: Path, console: Console, jobs: int, render_seconds: float, compare: bool) -> Outcome:
    with set_stage(folder, render_seconds) as environment:
        console.print("Leasewright demo", style="bold")
        console.print(
            f"A small image site runs at {environment.site.url}. "
            f"A render takes {render_seconds:g} s and costs {PRICE} credits.\n"
            "All tabs of a login share its submit page, so they must take turns there.\n"
        )
        batch = Batch(environment, jobs, console, tell=True)
        verdict = batch.run()
        batch.draw()
    _report(console, verdict)
    comparison = _compare(folder, console, jobs, render_seconds) if compare else []
    show = system.console.with_variable(
        "LEASEWRIGHT_HOME", str(home_in(folder)), "leasewright job show 1"
    )
    console.print(f"\nThe images are in {folder / 'files'}\nTo look into a job:")
    console.print(f"  {show}", style="cyan")
    if not compare:
        console.print("Next, try: leasewright demo --compare, or leasewright demo --serve")
    locked = [verdict, *(each for each in comparison if each.lock is not Lock.NONE)]
    return Outcome(all(each.ok for each in locked), folder, verdict, comparison)


def _report(console: Console, verdict: Verdict) -> None:
    console.print()
    _name_problems(console, verdict)
    jobs = len(verdict.jobs)
    console.print(
        f"{'Passed' if verdict.ok else 'FAILED'} in {verdict.seconds:.1f} s: "
        f"{verdict.right_files} of {jobs} files match their inputs, byte for byte.\n"
        f"The site counted {count(verdict.submissions, 'submission')} for {count(jobs, 'job')}.\n"
        f"It took {verdict.taken} credits, and Leasewright counted {verdict.spent} as spent.",
        style="bold green" if verdict.ok else "bold red",
    )


def _name_problems(console: Console, verdict: Verdict) -> None:
    for job in verdict.jobs:
        if job.problem:
            console.print(f"Job {job.id} {job.problem}", style="red")


def _compare(folder: Path, console: Console, jobs: int, render_seconds: float) -> list[Verdict]:
    console.print(f"\nThe same {count(jobs, 'job')} on one login, with each lock", style="bold")
    console.print("Each run has a new site and store, and the same flow, workers, tabs and polls.")
    verdicts = []
    for lock, words in _LOCKS.items():
        slow = f" (at least {jobs * render_seconds:g} s)" if lock is Lock.WHOLE_JOB else ""
        console.print(f"Running with lock: {words}{slow}", style="dim")
        with set_stage(folder / f"lock-{lock}", render_seconds, lock) as environment:
            verdicts.append(Batch(environment, jobs, console, tell=False).run())
        if lock is not Lock.NONE:
            _name_problems(console, verdicts[-1])
    console.print(_table(verdicts))
    short, _, whole = verdicts
    console.print(
        f"The short lock took {short.seconds / whole.seconds:.0%} of the long one's time."
    )
    return verdicts


def _table(verdicts: Sequence[Verdict]) -> Table:
    table = Table("Lock", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Time", "Right files", "Wrong files", "Submissions"):
        table.add_column(heading, justify="right")
    for each in verdicts:
        figures = (each.right_files, each.wrong_files, each.submissions)
        style = "" if each.ok else "red"
        table.add_row(_LOCKS[each.lock], f"{each.seconds:.1f} s", *map(str, figures), style=style)
    return table
