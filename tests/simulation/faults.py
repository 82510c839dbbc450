"""Chooses the faults, strikes with them, and counts them by the phases of the jobs they hit."""

from collections import Counter

from tests.simulation.operators import ACCOUNTS, OPEN, UNDECIDED
from tests.simulation.workload import SETTLE, TIMEOUT

ALL = "all"
NO_JOB = "no job"

# Each of these may strike before any step of a worker, which is to say at any await.
_AT_A_STEP = {
    "crash": 1.5,
    "freeze": 2.0,
    "stop": 0.2,
    "browser crash": 1.0,
    "sign-out": 3.0,
    "site down": 1.5,
    "cancel": 2.0,
    "retry": 3.0,
    "pause": 2.0,
    "resolve": 3.0,
    "task pause": 1.0,
    "budget": 1.5,
    "drained": 0.5,
}
_AT_A_WRITE = {"lost answer": 3.0, "failed commit": 1.0, "slow commit": 0.5}
_AT_A_REQUEST = {"late request": 3.0, "lost response": 1.5, "sign-out": 0.5}
KINDS = [*_AT_A_STEP | _AT_A_WRITE | _AT_A_REQUEST]

_PER_STEP = 0.011
_PER_WRITE = 0.12
_PER_REQUEST = 0.16
# `submit` and `recover` are brief, and are where a mistake costs money.
_BOOST_AT_STAKE = 3
# A fault that meets no job tests little.
_SHARE_WHEN_IDLE = 0.1


class Faults:
    def __init__(self, world, database, machine, operator, ttl, only):
        """`only` has the kinds of fault to strike with, or is None for all."""
        self.left = 0
        self.counts = Counter()
        """By kind and phase. A fault counts once under ALL, and once for each phase that it hit."""
        self._world = world
        self._random = world.random
        self._database = database
        self._machine = machine
        self._site = machine.site
        self._operator = operator
        self._ttl = ttl
        # Each seed has its own mix, since one kind of fault can hide what another would show.
        self._at_a_step, self._at_a_write, self._at_a_request = (
            {kind: weight * self._random.choice([0.1, 1, 1, 2]) for kind, weight in kinds.items()}
            for kinds in (_AT_A_STEP, _AT_A_WRITE, _AT_A_REQUEST)
        )
        for weights in (self._at_a_step, self._at_a_write, self._at_a_request) if only else ():
            for kind in weights.keys() - only:
                del weights[kind]
        world.before_step = self._before_step
        database.fault = self._before_write
        machine.fault = self._before_request

    def _choose(self, process, chance, weights):
        if process.at_stake:
            chance *= _BOOST_AT_STAKE
        if weights and self.left > 0 and self._random.random() < chance:
            return self._random.choices([*weights], weights.values())[0]
        return None

    def _count(self, kind, target, phases):
        self.left -= 1
        self.counts.update((kind, phase) for phase in [ALL, *(phases or [NO_JOB])])
        during = f", during {', '.join(phases)}" if phases else ""
        self._world.note("FAULT", f"{kind}: {target}{during}")

    def _phases(self, process, account=None):
        """What the worker is doing, on one account or on all."""
        rows = self._database.jobs(
            "account, phase", "state = 'running' AND worker = ?", process.name
        )
        hooked = process.hooks
        found = [*hooked.items(), *(row for row in rows if row[0] not in hooked)]
        return sorted({phase for owner, phase in found if account in (None, owner)})

    def _spares(self, phases):
        return not phases and self._random.random() > _SHARE_WHEN_IDLE

    def _before_write(self, process):
        kind = self._choose(process, _PER_WRITE, self._at_a_write)
        if kind is None or self._spares(phases := self._phases(process)):
            return None
        self._count(kind, process.name, phases)
        return self._stall() if kind == "slow commit" else kind

    def _before_request(self, browser):
        kind = self._choose(browser.process, _PER_REQUEST, self._at_a_request)
        if kind is None:
            return None
        self._count(kind, browser, self._phases(browser.process, browser.account))
        if kind == "sign-out":
            self._site.sign_out(browser.account)
            return None
        if kind == "lost response":
            return kind
        # The promise holds only if `settle` outlasts the slowest request.
        return self._random.uniform(0.2, self._random.choice([TIMEOUT, SETTLE - 0.01]))

    def _before_step(self, process):
        kind = self._choose(process, _PER_STEP, self._at_a_step)
        if kind and not self._spares(phases := self._phases(process)):
            getattr(self, "_" + kind.replace(" ", "_").replace("-", "_"))(process, phases)

    def _stall(self):
        """Most are brief, and the rest end around the time that the lease does."""
        if self._random.random() < 0.7:
            return self._random.uniform(0.05, 1.0)
        return self._ttl * self._random.uniform(0.5, 1.5)

    def _crash(self, process, phases):
        self._count("crash", process.name, phases)
        process.kill()

    def _freeze(self, process, phases):
        seconds = self._stall()
        self._count("freeze", f"{process.name} for {seconds:.2f} s", phases)
        process.freeze(seconds)

    def _stop(self, process, phases):
        self._count("stop", process.name, phases)
        process.stop()

    def _any_browser(self, process):
        return self._any([each for each in self._machine.browsers if each.process is process])

    def _any(self, choices):
        return self._random.choice(choices) if choices else None

    def _browser_crash(self, process, _):
        if browser := self._any_browser(process):
            self._count("browser crash", browser, self._phases(process, browser.account))
            browser.end()

    def _sign_out(self, process, _):
        browser = self._any_browser(process)
        if browser and self._site.is_signed_in(account := browser.account):
            self._count("sign-out", f"account {account}", self._phases(process, account))
            self._site.sign_out(account)

    def _site_down(self, process, phases):
        if self._site.outage is None:
            self._site.outage = self._random.choice(["refused", 429, 502, 503])
            seconds = self._random.uniform(0.1, self._random.choice([1, 1, 5]))
            self._count("site down", f"{self._site.outage} for {seconds:.2f} s", phases)
            self._world.after(seconds, setattr, self._site, "outage", None)

    def _pause(self, process, _):
        profile = self._random.choice([*ACCOUNTS])
        if profile not in self._operator.paused:
            self._count("pause", profile, self._phases(process, ACCOUNTS[profile]))
            self._operator.pause(profile)
            self._world.after(self._random.uniform(0.05, 2), self._operator.resume, profile)

    def _task_pause(self, process, phases):
        task = self._random.choice(["render", "unrecoverable", "visit"])
        self._count("task pause", task, phases)
        self._operator.pause_task(task)

    def _budget(self, process, phases):
        self._count("budget", "one is changed", phases)
        self._operator.treasurer.change_a_budget()

    def _drained(self, process, phases):
        self._count("drained", "a balance", phases)
        self._operator.treasurer.drain()

    def _cancel(self, *_):
        where = self._random.choice(["state = 'running'", OPEN])
        self._decide("cancel", f"{where} AND NOT cancel_requested")

    def _retry(self, *_):
        self._decide("retry", "state IN ('failed', 'cancelled', 'in_doubt') AND task != 'killer'")

    def _resolve(self, *_):
        where = f"{UNDECIDED} AND task != 'killer'"
        # A person who always came first would leave `recover` nothing to do.
        if self._random.random() < 0.8:
            where += " AND (task = 'unrecoverable' OR state != 'in_doubt')"
        self._decide("resolve", where, self._operator.can_resolve)

    def _decide(self, kind, where, possible=lambda id: True):
        job = self._any(self._database.jobs("id, state, phase", where))
        if job and possible(job[0]):
            id, state, phase = job
            self._count(kind, f"job {id}, which is {state}", [phase] if state == "running" else [])
            getattr(self._operator, kind)(id)
