"""What `Client` returns: read-only views of the store at one moment."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any


class State(StrEnum):
    QUEUED = "queued"
    BLOCKED = "blocked"
    RUNNING = "running"
    WAITING = "waiting"
    IN_DOUBT = "in_doubt"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINAL_STATES = (State.SUCCEEDED, State.FAILED, State.CANCELLED)
OPEN_STATES = (State.QUEUED, State.RUNNING, State.WAITING, State.IN_DOUBT)


class BlockReason(StrEnum):
    PAUSED = "paused"
    NEEDS_REVIEW = "needs_review"
    REGION_MISMATCH = "region_mismatch"
    PROXY_UNREACHABLE = "proxy_unreachable"
    COOLDOWN = "cooldown"
    NO_PROFILE = "no_profile"


class Phase(StrEnum):
    RUN = "run"
    CONFIGURE = "configure"
    ENTER = "enter"
    SUBMIT = "submit"
    POLL = "poll"
    COLLECT = "collect"
    RECOVER = "recover"


class Boundary(StrEnum):
    """Which side of the submission a failure is on, and so what a retry would do."""

    TASK = "task"
    CONFIGURATION = "configuration"
    SHARED_WINDOW = "shared_window"
    AFTER_RECEIPT = "after_receipt"


BOUNDARY_OF = {
    Phase.RUN: Boundary.TASK,
    Phase.CONFIGURE: Boundary.CONFIGURATION,
    Phase.ENTER: Boundary.SHARED_WINDOW,
    Phase.SUBMIT: Boundary.SHARED_WINDOW,
    Phase.RECOVER: Boundary.SHARED_WINDOW,
    Phase.POLL: Boundary.AFTER_RECEIPT,
    Phase.COLLECT: Boundary.AFTER_RECEIPT,
}


class Cause(StrEnum):
    """Why an attempt failed. It is the `reason` of a failed job."""

    ERROR = "error"
    TIMEOUT = "timeout"
    LOCK_TIMEOUT = "lock_timeout"
    POLL_TIMEOUT = "poll_timeout"
    INVALID_ARGUMENTS = "invalid_arguments"
    GAVE_UP = "gave_up"
    NOT_SUBMITTED = "not_submitted"
    PAGE_LOST = "page_lost"
    INTERRUPTED = "interrupted"


# The `reason` of a job in doubt that no worker will look at again.
NEEDS_DECISION = "needs_decision"


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    phase: Phase
    boundary: Boundary
    cause: Cause
    message: str
    traceback: str | None = None
    url: str | None = None
    screenshot: bool = False
    """Whether `jobs.screenshot` has a picture of the tab at this failure."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Artifact:
    name: str
    size: int
    sha256: str


@dataclass(frozen=True, slots=True, kw_only=True)
class JobRecord:
    id: int
    task: str
    args: dict[str, Any]
    files: dict[str, str | list[str]]
    """The names of the input files, by argument."""
    profile: str | None
    account: str | None
    tag: str | None
    region: str | None
    key: str | None
    priority: int
    state: State
    reason: str | None
    detail: str | None
    """In words: what the job waits for or why it failed, and what to do."""
    phase: Phase | None
    attempts: int
    workspace: str
    worker: str | None
    progress: float | None
    progress_text: str | None
    receipt: Any
    result: Any
    error: Failure | None
    """The latest failure, until the job succeeds."""
    artifacts: list[Artifact]
    parent: int | None
    cancel_requested: bool
    created_at: datetime
    run_at: datetime | None
    started_at: datetime | None
    intent_at: datetime | None
    submitted_at: datetime | None
    next_at: datetime | None
    finished_at: datetime | None

    @property
    def final(self) -> bool:
        return self.state in FINAL_STATES


@dataclass(frozen=True, slots=True, kw_only=True)
class JobCount:
    state: State
    reason: str | None
    count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ProfileRecord:
    name: str
    account: str
    tags: list[str]
    tabs: int
    region: str | None
    proxy: str | None
    """Without its password, as `region_url` and `cdp_url` are without their paths and queries."""
    region_url: str | None
    seen_region: str | None
    cdp_url: str | None
    locale: str | None
    timezone: str | None
    on_lost: str
    paused: bool
    review: str | None
    ready: bool
    reason: BlockReason | None
    detail: str | None
    holder: str | None
    token: int
    lease_expires_at: datetime | None
    running: int
    backlog: int
    """Unfinished jobs sent to this profile by name, or submitted through it, and not running."""
    saved_at: datetime | None
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class AccountRecord:
    name: str
    profiles: list[str]
    paused: bool
    cooldown_until: datetime | None
    max_pending: int | None
    pending: int
    rate: str | None
    gap: float | None
    holder: str | None
    leased_profile: str | None
    token: int
    lease_expires_at: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class SnapshotRecord:
    id: int
    size: int
    token: int
    signed_in: bool | None
    """What the check last said of the browser that it was taken from, if there is a check."""
    current: bool
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerRecord:
    id: str
    name: str
    host: str
    pid: int
    tasks: list[str]
    browsers: int
    concurrency: int
    stopping: bool
    profiles: list[str]
    started_at: datetime
    seen_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskRecord:
    """A task as the last worker that knew it described it."""

    name: str
    flow: bool
    description: str
    arguments: dict[str, Any]
    """A JSON Schema. A file has the format `binary`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    id: int
    at: datetime
    kind: str
    job: int | None
    account: str | None
    profile: str | None
    token: int | None
    worker: str | None
    data: dict[str, Any]
