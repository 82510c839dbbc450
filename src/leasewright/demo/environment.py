"""What one run of the demo stands on: a site, a store of its own, and worker processes."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from leasewright.client.client import Client
from leasewright.demo.site import DemoSite, expected_image, reference_image
from leasewright.demo.tasks import KNOWS_PASSWORD, PRICE
from leasewright.errors import LeasewrightError
from leasewright.model.records import BlockReason
from leasewright.system import processes

WORKERS = 2
TABS = 4

_ABOUT_THE_BROWSER = ("LEASEWRIGHT_BROWSER", "LEASEWRIGHT_BROWSER_ARGS")
_TIME_TO_STOP = 30
_UNPAID_JOBS = 2
_PLACES = ("alps", "dunes", "fjord", "mesa", "volcano", "glacier")
_HOURS = ("dawn", "noon", "dusk", "night")


class Lock(StrEnum):
    SHORT = "short"
    NONE = "none"
    WHOLE_JOB = "whole_job"


class Order(NamedTuple):
    job: int
    prompt: str
    reference: Path

    @property
    def expected(self) -> bytes:
        return expected_image(self.prompt, self.reference.read_bytes())


class DemoEnvironment:
    def __init__(self, folder: Path, site: DemoSite, client: Client, lock: Lock) -> None:
        self.folder = folder
        self.site = site
        self.client = client
        self.lock = lock
        self.orders: list[Order] = []
        self._workers: dict[Path, subprocess.Popen[bytes]] = {}
        """By log file."""

    def add_profile(self, name: str, *, knows_password: bool = True) -> None:
        # One tab and one pending flow make a lock over the whole job, from its claim to its file.
        tabs = 1 if self.lock is Lock.WHOLE_JOB else TABS
        self.client.profiles.add(name, tabs=tabs, tags=[KNOWS_PASSWORD] if knows_password else [])
        if self.lock is Lock.WHOLE_JOB:
            self.client.accounts.set(name, max_pending=1)

    def leave_short(self, account: str, jobs: int) -> int:
        """Give the account too little credit for the last of so many jobs, and return how much."""
        credits = max(jobs - _UNPAID_JOBS, 1) * PRICE
        self.site.set_balance(account, credits)
        return credits

    def is_dry(self, account: str) -> bool:
        """Whether the site has taken the last credit, and the store knows that no more is left."""
        empty = self.site.balance(account) < PRICE
        return empty and bool(self.client.jobs.list(reason=BlockReason.OUT_OF_CREDIT, limit=1))

    def order(self, profile: str) -> Order:
        """Enqueue a generation whose right file differs from every other's."""
        number = len(self.orders)
        hour, place = divmod(number, len(_PLACES))
        prompt = f"{_PLACES[place]} at {_HOURS[hour % len(_HOURS)]}"
        reference = self.folder / "references" / f"{number + 1}.png"
        reference.parent.mkdir(exist_ok=True)
        reference.write_bytes(reference_image(number))
        args = {"prompt": prompt, "reference": reference}
        job = self.client.enqueue("generate", args, profile=profile)
        self.orders.append(Order(job.id, prompt, reference))
        return self.orders[-1]

    def start_workers(self) -> None:
        for number in range(1, WORKERS + 1):
            name = f"worker-{number}"
            program = [sys.executable, "-P", "-m", "leasewright.demo.worker_process"]
            log = self.folder / f"{name}.log"
            with log.open("wb") as output:
                self._workers[log] = subprocess.Popen(
                    [*program, name, self.site.url, self.lock],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    # Out of Ctrl-C's reach, so that their browsers are closed in good order.
                    **processes.APART,
                )

    def ensure_workers_live(self) -> None:
        for log, worker in self._workers.items():
            if worker.poll() is not None:
                last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise LeasewrightError(
                    f"A worker ended early with status {worker.returncode}. "
                    f"Its log, {log}, ends with: {last_words}"
                )

    def stop_workers(self) -> None:
        for worker in self._workers.values():
            assert worker.stdin
            worker.stdin.close()
        try:
            for worker in self._workers.values():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.wait(_TIME_TO_STOP)
        finally:
            # A killed worker's watchdog ends its browsers.
            for worker in self._workers.values():
                worker.kill()
                worker.wait()


def home_in(folder: Path) -> Path:
    return folder / "home"


@contextlib.contextmanager
def set_stage(
    folder: Path, render_seconds: float, lock: Lock = Lock.SHORT
) -> Iterator[DemoEnvironment]:
    folder.mkdir(exist_ok=True)
    with _own_store(home_in(folder)), DemoSite(render_seconds) as site, Client() as client:
        site.set_price("image", PRICE)
        environment = DemoEnvironment(folder, site, client, lock)
        try:
            yield environment
        finally:
            environment.stop_workers()


@contextlib.contextmanager
def _own_store(home: Path) -> Iterator[None]:
    """Hide the user's store and secrets from this process and from those that it starts."""
    names = [name for name in os.environ if name.upper().startswith("LEASEWRIGHT_")]
    hidden = {n: os.environ.pop(n) for n in names if n.upper() not in _ABOUT_THE_BROWSER}
    os.environ["LEASEWRIGHT_HOME"] = str(home)
    try:
        yield
    finally:
        del os.environ["LEASEWRIGHT_HOME"]
        os.environ.update(hidden)
