"""Judges a run by its files and by the site's own records, not by what the jobs claim."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from leasewright.demo.environment import DemoEnvironment, Lock, Order
from leasewright.model.money import CREDITS


@dataclass(frozen=True)
class CheckedJob:
    id: int
    prompt: str
    state: str
    file: Path | None
    problem: str | None


@dataclass(frozen=True)
class Verdict:
    lock: Lock
    seconds: float
    """From starting the workers to storing the last file."""
    submissions: int
    spent: Decimal
    """The credits that the store has counted."""
    taken: Decimal
    """The credits that the site has taken."""
    right_files: int
    wrong_files: int
    """Missing files count too."""
    ok: bool
    jobs: list[CheckedJob]


def judge(environment: DemoEnvironment, started: float) -> Verdict:
    makers = {order.expected: order.job for order in environment.orders}
    jobs = [_check(environment, order, makers) for order in environment.orders]
    ends = [environment.client.jobs.get(job.id).finished_at for job in jobs]
    wrong = sum(job.problem is not None for job in jobs)
    submissions = len(environment.site.submissions)
    accounts, taken = environment.client.accounts.list(), environment.site.taken()
    spent = sum((each.spent.get(CREDITS, Decimal(0)) for each in accounts), Decimal(0))
    return Verdict(
        lock=environment.lock,
        seconds=round(max((end.timestamp() for end in ends if end), default=started) - started, 2),
        submissions=submissions,
        spent=spent,
        taken=taken,
        right_files=len(jobs) - wrong,
        wrong_files=wrong,
        ok=not wrong and submissions == len(jobs) and spent == taken,
        jobs=jobs,
    )


def _check(environment: DemoEnvironment, order: Order, makers: dict[bytes, int]) -> CheckedJob:
    job = environment.client.jobs.get(order.job)
    file = next(iter(environment.client.jobs.fetch(job.id, to=environment.folder / "files")), None)
    problem: str | None
    if file is None:
        problem = f"has no file. {job.detail or ''}".strip()
    elif (maker := makers.get(file.read_bytes())) is None:
        problem = "got a file that no job asked for."
    else:
        problem = None if maker == job.id else f"got the file that job {maker} asked for."
    return CheckedJob(job.id, order.prompt, job.state, file, problem)
