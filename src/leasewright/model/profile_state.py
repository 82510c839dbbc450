"""What the gate and the scheduler know of a profile. Times are the database's, in seconds."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from leasewright.model import routes


class Review(NamedTuple):
    """Why a profile needs a person, and the command that would help."""

    why: str
    hint: str = ""


class ProfileState(NamedTuple):
    """One profile's row joined with its account's."""

    name: str
    account: str
    tags: str
    tabs: int
    region: str | None
    proxy: str | None
    region_url: str | None
    cdp_url: str | None
    on_lost: str
    paused: bool
    review: str | None
    revision: int
    identity: str | None
    secrets_revision: int
    seen_region: str | None
    route_error: str | None
    route_checked_at: float
    route_changed_at: float
    trouble: str | None
    setbacks: int
    retry_at: float
    logins: int
    served_at: float
    account_paused: bool
    cooldown_until: float
    silent_until: float
    max_pending: int | None
    rate_count: int | None
    rate_period: float | None
    gap: float | None
    token: int
    holder: str | None
    holder_name: str | None
    leased_profile: str | None
    expires_at: float
    wanted_by: str | None
    wanted_until: float
    identity_learned: bool = False
    review_hint: str = ""
    max_pending_by_task: str | None = None
    """JSON text."""
    busy_until: float = 0
    busy_pause: float = 0
    """How long it last backed off, unless the site named the time or has taken a job since."""
    dry: str | None = None
    """See `funds.dry_units`."""
    question: int | None = None
    """One of its hooks waits for the answer to this."""

    @property
    def set_identity(self) -> str | None:
        """The identity if a person chose it. Only such a one needs a check that proves it."""
        return None if self.identity_learned else self.identity

    @property
    def routes(self) -> tuple[str, ...]:
        return routes.of_profile(self.name, self.account, self.tags)

    @property
    def paced(self) -> bool:
        return bool(self.rate_count or self.gap)

    @property
    def has_max_pending(self) -> bool:
        return bool(self.max_pending or self.max_pending_by_task)

    def leased(self, now: float) -> bool:
        return self.holder is not None and self.expires_at > now

    def wanted_by_other(self, holder: str | None, now: float) -> bool:
        return self.wanted_until > now and self.wanted_by != holder


class TaskFlags(NamedTuple):
    """What claiming needs to know of a task."""

    flow: bool
    paced: bool
    browser: bool
    browserless_poll: bool = False
    """Once submitted, it needs a browser only when its result is ready or its poll fails."""
    once: bool = False
    """It is a plain task with one attempt, so only a person starts its code a second time."""
    unit: str | None = None
    """That of its cost, if it has one."""
    price: int | None = None
    """Its cost, if that is the same for every job."""


# Stands for a flow that was claimed ahead of its place. Its claim took its share of the pace.
CLAIMED_FLOW = TaskFlags(flow=True, paced=False, browser=True)


class AccountQuota(NamedTuple):
    """How many more jobs an account's `max_pending` and pace let start now."""

    flows: float = math.inf
    paced: float = math.inf
    paced_at: float | None = None
    """When the pace next allows a start, if only time stands in the way."""
    by_task: Mapping[str, int] = {}
    ahead: bool = False
    """It counts places that are yet to be freed, so a flow takes its own after `configure`."""

    def less(self, task: str, flags: TaskFlags) -> "AccountQuota":
        by_task = self.by_task
        if flags.flow and task in by_task:
            by_task = {**by_task, task: by_task[task] - 1}
        flows, paced = self.flows - flags.flow, self.paced - flags.paced
        return AccountQuota(flows, paced, self.paced_at, by_task, self.ahead)


UNLIMITED = AccountQuota()


@dataclass(frozen=True, slots=True)
class Lease:
    """The right to use one account. Every write under it must show its token."""

    account: str
    profile: str
    token: int
    worker: str
    clock_offset: float

    def now(self) -> float:
        """The database's time, kept by a monotonic clock so that events never run backwards."""
        return time.monotonic() + self.clock_offset
