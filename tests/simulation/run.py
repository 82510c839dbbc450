"""One seed: jobs under faults, then time to finish without them, then the verdict."""

import contextlib
import logging
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from leasewright import Client
from tests.simulation import source
from tests.simulation.browser import Machine
from tests.simulation.database import Database
from tests.simulation.faults import Faults
from tests.simulation.judge import Judge
from tests.simulation.operators import ACCOUNTS, OPEN, Operator
from tests.simulation.site import Site
from tests.simulation.treasurer import Treasurer
from tests.simulation.workers import Workers
from tests.simulation.workload import app, with_defaults
from tests.simulation.world import World

FAULTS_PER_SEED = 500

_FAULTS_IN_A_SHORT_RUN = 60
_OPEN_JOBS = 20
_BATCH = 8
_SHARE_WITH_A_KILLER = 0.35
_LOOK_EVERY = 1.0
# A prompt that the site fails three times may need a person twice.
_ROUNDS = 8
# In virtual seconds: for the faults to strike, and then for the jobs to end.
_PATIENCE = 900.0
_MEMORY = Path("/dev/shm")


class Outcome(NamedTuple):
    seed: int
    breaches: list[tuple[str, str]]
    faults: Counter[tuple[str, str]]
    totals: Counter[str]
    trace: list[str]


def simulate(seed, *, without=None, stop_at=None, only=None, defaults=False):
    """`without` is a guard to take out, and `stop_at` a kind of breach that ends the run early.

    `only` makes it a short run with just these kinds of fault, of which "killer" and "typo"
    are two. Money is then scarce only if "budget" is among them. With `defaults`, the tasks set no
    option.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(source.without(without))
        parent = _MEMORY if _MEMORY.is_dir() else None
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        return _Simulation(seed, home, stack, stop_at, only, defaults).run()


class _Simulation:
    def __init__(self, seed, home, stack, stop_at, only, defaults):
        self.patience = _PATIENCE * (10 if defaults else 1)
        # Only a task with no `poll_every` has its next job configure ahead of a place.
        self.max_pending = 2 if defaults and seed % 2 == 0 else None
        self.only = only
        self.seed = seed
        self.stop_at = stop_at
        self.world = world = World(seed)
        self.database = Database(world)
        self.site = Site(world)
        machine = Machine(world, self.site, home, ACCOUNTS)
        stack.enter_context(source.simulated(world, self.database, machine))

        store = {"db": f"sqlite:///{home}/store.db", "home": home, "blobs": home / "blobs"}
        store["key"] = "simulated " * 4
        options = {
            "lease_ttl": world.random.choice([3, 4, 6]),
            "browsers": world.random.choice([2, 3]),
            "turn": world.random.choice([5, 20]),
        }
        world.note("seed", f"{seed}: {options}")
        self.workers = Workers(world, store | options | {"app": with_defaults if defaults else app})
        logger = logging.getLogger("leasewright")
        stack.enter_context(mock.patch.multiple(logger, handlers=[self.workers], propagate=False))
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        stack.callback(self.workers.end)

        client = stack.enter_context(Client(**store))
        self.judge = Judge(world, client, self.database, self.site, self.workers)
        parts = world, client, self.database, self.site
        scarce = not only or "budget" in only
        self.treasurer = Treasurer(*parts, sorted({*ACCOUNTS.values()}), scarce)
        self.operator = Operator(*parts, self.judge, self.treasurer)
        self.operator.mistypes = "typo" in (only or ())
        self.faults = Faults(
            world, self.database, machine, self.operator, options["lease_ttl"], only
        )

    def run(self):
        world, faults = self.world, self.faults
        self.operator.set_up(self.max_pending)
        for letter in "ABC"[: world.random.choice([2, 2, 2, 3])]:
            self.workers.start(letter)
        if self.only and "killer" in self.only:
            world.after(1, self.operator.send_killer)
        elif not self.only and world.random.random() < _SHARE_WITH_A_KILLER:
            world.after(world.random.uniform(0, 60), self.operator.send_killer)

        faults.left = _FAULTS_IN_A_SHORT_RUN if self.only else FAULTS_PER_SEED
        self._repeat(self._keep_busy, until=lambda: faults.left <= 0)
        faults.left = 0
        totals = Counter(jobs_done_under_faults=self._count("state = 'succeeded'"))
        world.note("world", "the faults stop")

        self.treasurer.provide()
        # The first round ends what is under way, and the others what the operator then retries.
        for _ in range(_ROUNDS):
            self.operator.retry_the_rest()
            if not self._repeat(self.operator.attend, until=lambda: not self._count(OPEN)):
                break
        if not self._stopped():
            self.judge.check_end()

        world.note("world", f"ends after {world.steps} steps")
        totals.update(
            seeds=1,
            jobs=self._count("true"),
            submissions=len(self.site.renders),
            repeats=sum(len(each[1:]) for each in self.site.receipts.values()),
            typos=len(self.site.typos),
            refusals=self.site.refusals.total(),
            killers=self._count("task = 'killer'"),
            steps=world.steps,
            seconds=round(world.now),
        )
        return Outcome(self.seed, world.breaches[:], faults.counts, totals, world.trace[:])

    def _stopped(self):
        return any(kind == self.stop_at for kind, _ in self.world.breaches)

    def _count(self, where):
        return len(self.database.jobs("id", where))

    def _keep_busy(self):
        self.operator.attend()
        if self._count(OPEN) <= _OPEN_JOBS - _BATCH:
            self.operator.send_jobs(_BATCH)

    def _repeat(self, action, until):
        """Whether the condition came true in time."""
        deadline = self.world.now + self.patience
        while not until():
            if self.world.now > deadline or self._stopped():
                return False
            action()
            self.world.run_for(_LOOK_EVERY)
        return True
