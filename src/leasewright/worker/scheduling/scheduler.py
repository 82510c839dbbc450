"""Shares a worker's browsers and job slots among the profiles that have work.

A profile keeps its warm browser while work comes. It gives way when it is idle and another needs
the place, when a job of higher priority does, or when its turn is up and another is waiting.
"""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from typing import NamedTuple

from leasewright.errors import StorageError
from leasewright.lease.holder import LeaseHolder
from leasewright.model import gate, routes
from leasewright.model.profile_state import ProfileState, TaskFlags
from leasewright.store.views.queue_scan import QueueScan
from leasewright.worker.execution.attempt import Attempt
from leasewright.worker.execution.run import WorkerContext
from leasewright.worker.scheduling.candidates import Candidate, Ranking
from leasewright.worker.scheduling.profile_runner import ProfileRunner
from leasewright.worker.work_filter import WorkFilter

log = logging.getLogger("leasewright.worker")

# After giving way to another worker, leave the account alone long enough for it to notice.
_AVOID_FOR = 1.5
# A profile that has waited this many turns goes ahead of any priority.
_PATIENCE = 10
# A scan would slow a claim that is under way, and be out of date once that commits.
_TIME_TO_CLAIM = 0.02


class Capacity(NamedTuple):
    browsers: int
    concurrency: int
    turn: float


class Scheduler:
    def __init__(
        self,
        holder: LeaseHolder,
        worker_context: WorkerContext,
        capacity: Capacity,
        work_filter: WorkFilter | None = None,
    ) -> None:
        registry = worker_context.registry
        self.tasks = {name: spec.flags for name, spec in registry.tasks.items()}
        # A job that has a cost may have to run the balance hook, which needs the browser.
        for name in worker_context.prices if registry.balances else ():
            self.tasks[name] = self.tasks[name]._replace(browser=True)
        self.prices = worker_context.prices
        self.filter = work_filter
        self.takes = work_filter.takes if work_filter else None
        self.runners: dict[str, ProfileRunner] = {}
        """By account."""
        self.patience = capacity.turn * _PATIENCE
        self.troubled: dict[str, bool] = {}
        """The profiles that had a setback here, and whether it was an outage."""
        self.wakeup = asyncio.Event()
        """Set when a new scan is worth its cost."""
        self.work: set[asyncio.Task[None]] = set()
        self._plain_tasks = {name: each for name, each in self.tasks.items() if not each.browser}
        polled = {name: each for name, each in self.tasks.items() if each.browserless_poll}
        self._browserless_tasks = self._plain_tasks | polled
        self.awaiting_browser: set[str] = set()
        """The profiles on which a job began without a browser, needed one and found no place."""
        self._holder = holder
        self._worker_context = worker_context
        self._capacity = capacity
        self._candidates: dict[str, Candidate] = {}
        self._unpaid: frozenset[tuple[str, str]] = frozenset()
        self._scanned_at = 0.0
        self._wanted_elsewhere: set[str] = set()
        self._acquiring: dict[str, bool] = {}
        """By account: whether a browser's place is kept for it."""
        self._avoid_until: dict[str, float] = {}
        self._reserved_lanes: set[tuple[str, str]] = set()
        self._stopping: str | None = None
        self._crowded_at = -math.inf
        self._assignment: asyncio.Handle | None = None
        holder.committer.before_commit = self._add_claims

    @property
    def idle(self) -> bool:
        runners = self.runners.values()
        return not (self._acquiring or any(s.attempts or s.readiness.asking for s in runners))

    def running(self) -> dict[int, Attempt]:
        return {id: it for runner in self.runners.values() for id, it in runner.attempts.items()}

    def absorb(self, scan: QueueScan, reading: Ranking, wanted_elsewhere: set[str]) -> None:
        self._candidates, self._scanned_at = reading.candidates, scan.now
        self._wanted_elsewhere, self._unpaid = wanted_elsewhere, frozenset(reading.unpaid)
        self._reserved_lanes = set()
        self._avoid_until = {a: t for a, t in self._avoid_until.items() if t > time.monotonic()}
        for runner in self.runners.values():
            if profile := scan.profiles.get(runner.name):
                runner.observe(profile)
        self._assign()

    def hear(self, route: str) -> None:
        """A warm profile claims a new job at once, without waiting for a scan."""
        warm = [s for s in self.runners.values() if route and route in s.held.profile.routes]
        for runner in warm:
            runner.may_have_work = True
        if any(runner.free_slots > 0 for runner in warm):
            self.wants_claims()
            self._look_after_claim()
        else:
            self.look_again()

    def stop(self, why: str) -> None:
        self._stopping = why
        for runner in self.runners.values():
            runner.stop(why)

    def wants_claims(self) -> None:
        self._holder.committer.nudge()

    def ran_out_of_work(self, runner: ProfileRunner) -> None:
        self._candidates.pop(runner.name, None)
        self._assign_soon()
        self.look_again()

    def look_again(self) -> None:
        self.wakeup.set()

    def has_time_to_spare(self) -> bool:
        """Whether no work has lately had to wait for one of this worker's browsers or slots."""
        return time.monotonic() - self._crowded_at > self.patience

    def take_browser_slot(self, runner: ProfileRunner) -> bool:
        runner.has_browser_slot = runner.has_browser_slot or self._free_browser_slots() > 0
        if runner.has_browser_slot:
            self.awaiting_browser.discard(runner.name)
        else:
            self.awaiting_browser.add(runner.name)
            self._crowded_at = time.monotonic()
        return runner.has_browser_slot

    def _free_browser_slots(self) -> int:
        taken = sum(runner.has_browser_slot for runner in self.runners.values())
        return self._capacity.browsers - taken - sum(self._acquiring.values())

    def _look_after_claim(self) -> None:
        asyncio.get_running_loop().call_later(_TIME_TO_CLAIM, self.look_again)

    def _add_claims(self) -> None:
        """Runs just before each commit, so a job's finish and the next claim share it."""
        if self._isolate_suspects():
            self._crowded_at = time.monotonic()
            return
        runners = self.runners.values()
        free = self._capacity.concurrency - sum(runner.busy for runner in runners)
        may_have_work = [
            (s, want) for s in runners if (want := s.free_slots) > 0 and not s.suspect_next
        ]
        may_have_work.sort(
            key=lambda pair: (-pair[0].priority, len(pair[0].attempts), pair[0].claimed_at)
        )
        for index, (runner, want) in enumerate(may_have_work):
            if free <= 0:
                self._crowded_at = time.monotonic()
                return
            if want > 1:
                peers = sum(other.priority == runner.priority for other, _ in may_have_work[index:])
                want = min(want, math.ceil(free / peers))
            free -= want
            runner.claim(want, self._tasks_for(runner), unpaid=self._unpaid, takes=self.takes)

    def _isolate_suspects(self) -> bool:
        """Run alone a job that may be what kills its workers. True if nothing else may start.

        The worker does not stand still for ever for a long job, but two suspects never meet.
        """
        runners = self.runners.values()
        waiting = next(
            (s for s in runners if s.suspect_next and (s.free_slots or s.claiming)), None
        )
        suspect = next((a for s in runners for a in s.suspects), None)
        recently = time.monotonic() - self.patience
        if suspect is not None:
            return suspect.started > recently
        if waiting is None:
            return False
        running = [attempt for runner in runners for attempt in runner.attempts.values()]
        quiet = not any(s.claiming for s in runners) and all(a.started < recently for a in running)
        if quiet and len(running) < self._capacity.concurrency:
            waiting.claim(1, self._tasks_for(waiting), alone=True, takes=self.takes)
        return True

    def _tasks_for(self, runner: ProfileRunner) -> Mapping[str, TaskFlags]:
        if runner.has_browser_slot:
            return self.tasks
        waits = runner.name in self.awaiting_browser
        return self._plain_tasks if waits else self._browserless_tasks

    def _assign_soon(self) -> None:
        if self._assignment is None:
            self._assignment = asyncio.get_running_loop().call_soon(self._assign)

    def _assign(self) -> None:
        """Give out free places and slots by rank, then choose who gives way to the rest."""
        self._assignment = None
        if self._stopping:
            return
        capacity, runners = self._capacity, self.runners.values()
        for each in runners:
            self._refresh(each)
        places = self._free_browser_slots()
        slots = capacity.concurrency - len(self._acquiring)
        slots -= sum(runner.busy or runner.free_slots > 0 for runner in runners)
        ways: dict[ProfileRunner, str] = {}
        unserved = 0
        # Asking every runner for each of hundreds of like candidates took a tenth of a worker.
        refused: set[tuple[bool, int, bool]] = set()
        for candidate in self._candidates.values():
            runner = self.runners.get(candidate.profile.account)
            if runner is None and not self._may_acquire(candidate):
                continue
            if runner is not None and runner.name != candidate.profile.name:
                if self._should_give_way(runner, candidate):
                    ways[runner] = f"its sibling profile {candidate.profile.name} has work"
                continue
            if runner is not None and (
                runner.has_browser_slot or runner.closing or not candidate.browser
            ):
                continue
            place = candidate.browser and places > 0
            if runner is not None and place:
                runner.has_browser_slot = True
            elif runner is None and slots > 0 and (place or candidate.plain):
                slots -= 1
                self._begin(candidate, place)
            else:
                if runner is not None and not runner.busy and not candidate.plain:
                    ways[runner] = "there is no browser for it here"
                for_browser = candidate.browser and places <= 0
                case, before = (for_browser, candidate.priority, candidate.starved), len(ways)
                if case not in refused:
                    self._make_way(candidate, ways, for_browser_slot=for_browser)
                if runner is None and len(ways) == before:
                    refused.add(case)
                self._reserved_lanes.update(() if candidate.own else candidate.lanes)
                self._crowded_at = time.monotonic()
                unserved += 1
                if unserved > len(runners):
                    break
                continue
            places -= place
        self._shed(ways)
        for each in runners:
            each.give_way(ways.get(each))
        if any(runner.free_slots > 0 for runner in runners):
            self.wants_claims()

    def _refresh(self, runner: ProfileRunner) -> None:
        candidate = self._candidates.get(runner.name)
        if candidate is not None:
            runner.may_have_work, runner.priority = True, candidate.priority
            can_take = runner.has_browser_slot or not candidate.browser
            if can_take and not runner.closing and runner.busy < runner.held.profile.tabs:
                self._reserved_lanes.update(candidate.lanes)
        if not (
            runner.busy
            or runner.closing
            or runner.held.browser.current
            or (candidate and candidate.browser)
        ):
            if runner.has_browser_slot:
                self.awaiting_browser.discard(runner.name)  # It had its chance, and took none.
            runner.has_browser_slot = False

    def _may_acquire(self, candidate: Candidate) -> bool:
        profile, now = candidate.profile, self._scanned_at
        return (
            # A job for a tag may be the only one, so one profile at a time is tried for it.
            (candidate.own or not self._reserved_lanes.issuperset(candidate.lanes))
            and profile.account not in self._acquiring
            and profile.account not in self._avoid_until
            and not profile.leased(now)
            and not profile.wanted_by_other(None, now)
        )

    def _is_idle(self, runner: ProfileRunner) -> bool:
        return not runner.attempts and runner.name not in self._candidates

    def _turn_is_up(self, runner: ProfileRunner) -> bool:
        return time.monotonic() - runner.started >= self._capacity.turn

    def _should_give_way(self, runner: ProfileRunner, candidate: Candidate) -> bool:
        if runner.closing or self._is_idle(runner):
            return True
        has_backlog = runner.name in self._candidates
        if self._turn_is_up(runner):
            return candidate.starved or not has_backlog or candidate.priority >= runner.priority
        return candidate.priority > runner.priority and not (runner.protected or runner.pinned)

    def _make_way(
        self, candidate: Candidate, ways: dict[ProfileRunner, str], *, for_browser_slot: bool
    ) -> None:
        def oldest_job(runner: ProfileRunner) -> float:
            return max((time.monotonic() - a.started for a in runner.attempts.values()), default=0)

        willing = [
            runner
            for runner in self.runners.values()
            if runner not in ways
            and (runner.has_browser_slot if for_browser_slot else runner.busy)
            and runner.name != candidate.profile.name
            and self._should_give_way(runner, candidate)
        ]
        willing.sort(
            key=lambda s: (
                not s.closing,
                not self._is_idle(s),
                s.pinned,
                not s.giving_way,
                s.priority,
                s.started,
            )
        )
        for runner in willing:
            ways[runner] = f"profile {candidate.profile.name} needs its place"
            # One that is in a long job may take long to leave, so the next is asked as well.
            if oldest_job(runner) < self._capacity.turn and not runner.pinned:
                return

    def _shed(self, ways: dict[ProfileRunner, str]) -> None:
        """Let go of accounts that other workers have work for, and of too many idle ones."""
        spare = len(self.runners) - self._capacity.concurrency - self._capacity.browsers
        for account, runner in self.runners.items():
            idle = self._is_idle(runner)
            if account in self._wanted_elsewhere:
                if idle or self._turn_is_up(runner):
                    ways[runner] = "another worker has work for the account"
            elif spare > 0 and idle and not runner.has_browser_slot:
                ways.setdefault(runner, "it has no work")
                spare -= 1

    def _begin(self, candidate: Candidate, place: bool) -> None:
        self._acquiring[candidate.profile.account] = place
        self._reserved_lanes.update(candidate.lanes)
        task = asyncio.create_task(self._hold(candidate, place))
        self.work.add(task)
        task.add_done_callback(self._end_of_work)

    def _end_of_work(self, task: asyncio.Task[None]) -> None:
        self.work.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A lease ended with an error", exc_info=error)

    async def _hold(self, candidate: Candidate, place: bool) -> None:
        name, account = candidate.profile.name, candidate.profile.account
        submitted = any(routes.is_submitted(route) for route, _ in candidate.lanes)

        def admit(profile: ProfileState, now: float) -> bool:
            open_gate = gate.worth_leasing(profile, "", now, self._holder.started_at, submitted)
            return open_gate and profile.account == account and profile.retry_at <= now

        runner = None
        try:
            try:
                held = await self._holder.try_acquire(name, admit)
            except StorageError:
                held = None  # The next scan reports it.
            finally:
                del self._acquiring[account]
            if held is None:
                return
            runner = self.runners[account] = ProfileRunner(held, self._worker_context, self)
            runner.has_browser_slot, runner.priority, runner.protected = (
                place,
                candidate.priority,
                candidate.starved,
            )
            if self._stopping:
                runner.stop(self._stopping)
            self.wants_claims()
            if not candidate.own:
                self._look_after_claim()
            await runner.run()
        finally:
            if runner is not None:
                del self.runners[account]
                self._remember(runner)
            self._candidates.pop(name, None)
            self._assign_soon()
            self.look_again()

    def _remember(self, runner: ProfileRunner) -> None:
        account = runner.held.lease.account
        if account in self._wanted_elsewhere:
            self._avoid_until[account] = time.monotonic() + _AVOID_FOR
        if runner.readiness.had_setback:
            self.troubled[runner.name] = runner.readiness.site_down
        else:
            self.troubled.pop(runner.name, None)
