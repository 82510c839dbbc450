"""Shares a worker's browsers and job slots among the profiles that have work.

A profile keeps its warm browser while work comes. It gives way when it is idle and another needs
the place, when a job of higher priority does, or when its turn is up and another is waiting.
"""

import asyncio
import logging
import math
import time
from typing import NamedTuple

from leasewright.errors import StorageError
from leasewright.lease.holder import Holder
from leasewright.model import gate
from leasewright.model.standing import Standing
from leasewright.store.survey import Survey
from leasewright.worker.bids import Bid, Reading
from leasewright.worker.run import Interruption, Kit
from leasewright.worker.shift import Shift

log = logging.getLogger("leasewright.worker")

# After giving way to another worker, leave the account alone long enough for it to notice.
_STAND_BACK = 1.5
# A profile that has waited this many turns goes ahead of any priority.
_PATIENCE = 10
# A survey would slow a claim that is under way, and be out of date once that commits.
_TIME_TO_CLAIM = 0.02


class Capacity(NamedTuple):
    browsers: int
    concurrency: int
    turn: float


class Scheduler:
    def __init__(self, holder: Holder, kit: Kit, capacity: Capacity) -> None:
        self.tasks = {name: spec.traits for name, spec in kit.registry.tasks.items()}
        self.shifts: dict[str, Shift] = {}
        """By account."""
        self.patience = capacity.turn * _PATIENCE
        self.troubled: set[str] = set()
        self.news = asyncio.Event()
        """Set when a new survey is worth its cost."""
        self.work: set[asyncio.Task[None]] = set()
        self._plain_tasks = {name: each for name, each in self.tasks.items() if not each.browser}
        self._holder = holder
        self._kit = kit
        self._capacity = capacity
        self._bids: dict[str, Bid] = {}
        self._surveyed_at = 0.0
        self._wanted_elsewhere: set[str] = set()
        self._acquiring: dict[str, bool] = {}
        """By account: whether a browser's place is kept for it."""
        self._stand_back: dict[str, float] = {}
        self._spoken_for: set[tuple[str, str]] = set()
        self._stopping: str | None = None
        self._assignment: asyncio.Handle | None = None
        holder.committer.before_commit = self._add_claims

    @property
    def idle(self) -> bool:
        return not self._acquiring and not any(shift.attempts for shift in self.shifts.values())

    def running(self) -> list[int]:
        return [id for shift in self.shifts.values() for id in shift.attempts]

    def absorb(self, survey: Survey, reading: Reading, wanted_elsewhere: set[str]) -> None:
        self._bids, self._surveyed_at = reading.bids, survey.now
        self._wanted_elsewhere = wanted_elsewhere
        self._spoken_for = set()
        self._stand_back = {a: t for a, t in self._stand_back.items() if t > time.monotonic()}
        for shift in self.shifts.values():
            if profile := survey.profiles.get(shift.name):
                shift.observe(profile)
            for id in shift.attempts.keys() & survey.cancelled:
                shift.attempts[id].interrupt(Interruption("it was cancelled"))
        self._assign()

    def hear(self, route: str) -> None:
        """A warm profile claims a new job at once, without waiting for a survey."""
        warm = [s for s in self.shifts.values() if route and route in s.held.profile.routes]
        for shift in warm:
            shift.hungry = True
        if any(shift.appetite > 0 for shift in warm):
            self.wants_claims()
            self._look_after_claim()
        else:
            self.look_again()

    def stop(self, why: str) -> None:
        self._stopping = why
        for shift in self.shifts.values():
            shift.stop(why)

    def wants_claims(self) -> None:
        self._holder.committer.nudge()

    def ran_dry(self, shift: Shift) -> None:
        self._bids.pop(shift.name, None)
        self._assign_soon()
        self.look_again()

    def look_again(self) -> None:
        self.news.set()

    def _look_after_claim(self) -> None:
        asyncio.get_running_loop().call_later(_TIME_TO_CLAIM, self.look_again)

    def _add_claims(self) -> None:
        """Runs just before each commit, so a job's finish and the next claim share it."""
        free = self._capacity.concurrency - sum(shift.busy for shift in self.shifts.values())
        hungry = [(shift, want) for shift in self.shifts.values() if (want := shift.appetite) > 0]
        hungry.sort(key=lambda pair: (-pair[0].priority, len(pair[0].attempts), pair[0].claimed_at))
        for index, (shift, want) in enumerate(hungry):
            if free <= 0:
                return
            if want > 1:
                peers = sum(other.priority == shift.priority for other, _ in hungry[index:])
                want = min(want, math.ceil(free / peers))
            free -= want
            shift.claim(want, self.tasks if shift.has_place else self._plain_tasks)

    def _assign_soon(self) -> None:
        if self._assignment is None:
            self._assignment = asyncio.get_running_loop().call_soon(self._assign)

    def _assign(self) -> None:
        """Give out free places and slots by rank, then choose who gives way to the rest."""
        self._assignment = None
        if self._stopping:
            return
        capacity, shifts = self._capacity, self.shifts.values()
        for each in shifts:
            self._refresh(each)
        places = (
            capacity.browsers - sum(s.has_place for s in shifts) - sum(self._acquiring.values())
        )
        slots = capacity.concurrency - len(self._acquiring)
        slots -= sum(shift.busy or shift.appetite > 0 for shift in shifts)
        ways: dict[Shift, str] = {}
        unserved = 0
        for bid in self._bids.values():
            shift = self.shifts.get(bid.profile.account)
            if shift is None and not self._may_acquire(bid):
                continue
            if shift is not None and shift.name != bid.profile.name:
                if self._should_give_way(shift, bid):
                    ways[shift] = f"its sibling profile {bid.profile.name} has work"
                continue
            if shift is not None and (shift.has_place or shift.closing or not bid.browser):
                continue
            place = bid.browser and places > 0
            if shift is not None and place:
                shift.has_place = True
            elif shift is None and slots > 0 and (place or bid.plain):
                slots -= 1
                self._begin(bid, place)
            else:
                if shift is not None and not shift.busy and not bid.plain:
                    ways[shift] = "there is no browser for it here"
                self._make_way(bid, ways, for_place=bid.browser and places <= 0)
                self._spoken_for.update(() if bid.own else bid.lanes)
                unserved += 1
                if unserved > len(shifts):
                    break
                continue
            places -= place
        self._shed(ways)
        for each in shifts:
            each.give_way(ways.get(each))
        if any(shift.appetite > 0 for shift in shifts):
            self.wants_claims()

    def _refresh(self, shift: Shift) -> None:
        bid = self._bids.get(shift.name)
        if bid is not None:
            shift.hungry, shift.priority = True, bid.priority
            can_take = shift.has_place or not bid.browser
            if can_take and not shift.closing and shift.busy < shift.held.profile.tabs:
                self._spoken_for.update(bid.lanes)
        if not (shift.busy or shift.closing or shift.held.browser.current or (bid and bid.browser)):
            shift.has_place = False

    def _may_acquire(self, bid: Bid) -> bool:
        profile, now = bid.profile, self._surveyed_at
        return (
            # A job for a tag may be the only one, so one profile at a time is tried for it.
            (bid.own or not self._spoken_for.issuperset(bid.lanes))
            and profile.account not in self._acquiring
            and profile.account not in self._stand_back
            and not profile.leased(now)
            and not profile.wanted_by_other(None, now)
        )

    def _is_idle(self, shift: Shift) -> bool:
        return not shift.attempts and shift.name not in self._bids

    def _turn_is_up(self, shift: Shift) -> bool:
        return time.monotonic() - shift.started >= self._capacity.turn

    def _should_give_way(self, shift: Shift, bid: Bid) -> bool:
        if shift.closing or self._is_idle(shift):
            return True
        if shift.pinned:
            return False
        has_backlog = shift.name in self._bids
        if self._turn_is_up(shift):
            return bid.starved or not has_backlog or bid.priority >= shift.priority
        return bid.priority > shift.priority and not shift.protected

    def _make_way(self, bid: Bid, ways: dict[Shift, str], *, for_place: bool) -> None:
        def oldest_job(shift: Shift) -> float:
            return max((time.monotonic() - a.started for a in shift.attempts.values()), default=0)

        willing = [
            shift
            for shift in self.shifts.values()
            if shift not in ways
            and (shift.has_place if for_place else shift.busy)
            and shift.name != bid.profile.name
            and self._should_give_way(shift, bid)
        ]
        willing.sort(
            key=lambda s: (
                not s.closing,
                not self._is_idle(s),
                not s.giving_way,
                s.priority,
                s.started,
            )
        )
        for shift in willing:
            ways[shift] = f"profile {bid.profile.name} needs its place"
            # One that is in a long job may take long to leave, so the next is asked as well.
            if oldest_job(shift) < self._capacity.turn:
                return

    def _shed(self, ways: dict[Shift, str]) -> None:
        """Let go of accounts that other workers have work for, and of too many idle ones."""
        spare = len(self.shifts) - self._capacity.concurrency - self._capacity.browsers
        for account, shift in self.shifts.items():
            idle = self._is_idle(shift)
            if account in self._wanted_elsewhere and not shift.pinned:
                if idle or self._turn_is_up(shift):
                    ways[shift] = "another worker has work for the account"
            elif spare > 0 and idle and not shift.has_place:
                ways.setdefault(shift, "it has no work")
                spare -= 1

    def _begin(self, bid: Bid, place: bool) -> None:
        self._acquiring[bid.profile.account] = place
        self._spoken_for.update(bid.lanes)
        task = asyncio.create_task(self._hold(bid, place))
        self.work.add(task)
        task.add_done_callback(self._end_of_work)

    def _end_of_work(self, task: asyncio.Task[None]) -> None:
        self.work.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A lease ended with an error", exc_info=error)

    async def _hold(self, bid: Bid, place: bool) -> None:
        name, account = bid.profile.name, bid.profile.account

        def admit(profile: Standing, now: float) -> bool:
            open_gate = gate.worth_leasing(profile, "", now, self._holder.started_at)
            return open_gate and profile.account == account and profile.retry_at <= now

        shift = None
        try:
            try:
                held = await self._holder.try_acquire(name, admit)
            except StorageError:
                held = None  # The next survey reports it.
            finally:
                del self._acquiring[account]
            if held is None:
                return
            shift = self.shifts[account] = Shift(held, self._kit, self)
            shift.has_place, shift.priority, shift.protected = place, bid.priority, bid.starved
            if self._stopping:
                shift.stop(self._stopping)
            self.wants_claims()
            if not bid.own:
                self._look_after_claim()
            await shift.run()
        finally:
            if shift is not None:
                del self.shifts[account]
                self._remember(shift)
            self._bids.pop(name, None)
            self._assign_soon()
            self.look_again()

    def _remember(self, shift: Shift) -> None:
        account = shift.held.lease.account
        if account in self._wanted_elsewhere:
            self._stand_back[account] = time.monotonic() + _STAND_BACK
        if shift.readiness.had_setback:
            self.troubled.add(shift.name)
        else:
            self.troubled.discard(shift.name)
