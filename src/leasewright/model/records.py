"""What `Client` returns: read-only views of the store at one moment."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any

from leasewright.model import causes
from leasewright.model.login_state import LoginState
from leasewright.model.record_marks import shows, stands_for

_URL_IN_A_LINE = 300


class State(StrEnum):
    """A job is in one of these states. The last three are final."""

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
    """This says why a job is blocked, or why a profile is not ready."""

    PAUSED = "paused"
    NEEDS_REVIEW = "needs_review"
    REGION_MISMATCH = "region_mismatch"
    PROXY_UNREACHABLE = "proxy_unreachable"
    COOLDOWN = "cooldown"
    NO_PROFILE = "no_profile"
    BATCH_PAUSED = "batch_paused"
    TASK_PAUSED = "task_paused"
    UPSTREAM_FAILED = "upstream_failed"
    OVER_BUDGET = "over_budget"
    OUT_OF_CREDIT = "out_of_credit"
    NEEDS_ANSWER = "needs_answer"
    BACKING_OFF = "backing_off"
    """Only a profile has this. Its jobs stay `queued`, since they need nobody."""


class Phase(StrEnum):
    """A running job is in one of these: `run` for a function, or else a method of its flow."""

    RUN = "run"
    CONFIGURE = "configure"
    ENTER = "enter"
    SUBMIT = "submit"
    POLL = "poll"
    COLLECT = "collect"
    RECOVER = "recover"


AFTER_SUBMIT = (Phase.POLL, Phase.COLLECT, Phase.RECOVER)


class Boundary(StrEnum):
    """This says which side of the submission a failure is on, and so what a retry would do."""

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
    """This says why an attempt failed. It is the `reason` of a failed job."""

    ERROR = "error"
    TIMEOUT = "timeout"
    LOCK_TIMEOUT = "lock_timeout"
    POLL_TIMEOUT = "poll_timeout"
    INVALID_ARGUMENTS = "invalid_arguments"
    GAVE_UP = "gave_up"
    NOT_SUBMITTED = "not_submitted"
    PAGE_LOST = "page_lost"
    INTERRUPTED = "interrupted"
    EDIT_LOST = "edit_lost"
    """It was submitted with arguments that a restored backup may not have."""
    REFUSED = "refused"
    """It is a follow-up that could not be enqueued as its parent asked for it."""
    NO_RESULT = "no_result"
    """It raised `Resubmit`."""
    INVALID_COST = "invalid_cost"
    """Its `cost` raised, or gave no amount."""
    WRONG_PHASE = "wrong_phase"
    """It raised an exception that means nothing in that phase."""
    INVALID_QUESTION = "invalid_question"
    """It asked where it cannot start over, or asked something else on each run."""


# The `reason` of a job in doubt that no worker will look at again.
NEEDS_DECISION = "needs_decision"
# The `reason` of a failed or cancelled job in whose place a person has sent another.
REPLACED = "replaced"
# An agent's tab is a job of a built-in task: this, followed by the name of the agent's machine.
AGENT_TAB = "agent-tab."


@shows("phase", "cause", message=lambda each: causes.summary(each.message))
@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """This says where and why an attempt at a job failed. It is the job's `error`."""

    phase: Phase
    boundary: Boundary
    cause: Cause
    message: str
    traceback: str | None = None
    url: str | None = None
    screenshot: bool = False
    """This is true if `jobs.screenshot` has a picture of the tab at this failure."""
    selector: str | None = None
    """Playwright was looking for this on the page."""
    evidence: bool = False
    """This is true if `jobs.evidence` has more of the page at this failure."""
    hint: str | None = None
    """This names a command or an option that would help. It is not part of `message`."""
    page_has: list[str] = field(default_factory=list)
    """These are the page's controls that are most like `selector`, such as `button "Create"`."""

    @property
    def summary(self) -> str:
        """Return the failure in one line, with the selector and the URL."""
        line = causes.summary(self.message)
        if self.selector and self.selector not in line:
            line += f" (waiting for {self.selector})"
        if self.url and self.url.startswith("http") and self.url.partition("?")[0] not in line:
            line += f" (at {self.url[:_URL_IN_A_LINE]})"
        return line


@shows(tree_lines=lambda each: len(each.tree.splitlines()), counted=["console", "requests"])
@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """This is what the page showed at a failure, with secrets masked."""

    tree: str
    """The accessibility tree, with frames and pop-ups, has the names that `get_by_role` takes."""
    console: list[str]
    """These are the errors in the console, and those that the page's scripts did not catch."""
    requests: list[str]
    """These requests of the job failed, or were answered with an error."""


@stands_for("artifact", "name")
@shows("name", "size")
@dataclass(frozen=True, slots=True, kw_only=True)
class Artifact:
    """This describes a file that a job saved. `client.jobs.fetch` gets its contents."""

    name: str
    size: int
    sha256: str


@shows("profile", if_set=["end", "cost", "unit", "refunded"])
@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    """This is one time that a job gave its work to the site, or may have."""

    profile: str
    workspace: str
    receipt: Any
    cost: Decimal | None
    """This is what the site took and kept, or may have. It is None if the flow has no cost."""
    unit: str | None
    refunded: bool
    intent_at: datetime
    end: str | None
    """This is `no_result` after `Resubmit`, or else a final state. It is None until then."""
    why: str | None
    """This is what the flow said, if the site ended it with no result."""


@stands_for("job", "id")
@shows(
    "id",
    "task",
    "state",
    if_set=["reason", "phase", "profile", "row"],
    error=lambda job: job.error and causes.summary(job.error.message),
    artifacts=lambda job: len(job.artifacts) or None,
    warnings=lambda job: len(job.warnings) or None,
)
@dataclass(frozen=True, slots=True, kw_only=True)
class JobRecord:
    """This is a job as it was when it was read. Call `client.jobs.get` to read it again."""

    id: int
    task: str
    args: dict[str, Any]
    files: dict[str, str | list[str]]
    """This has the names of the input files, by argument."""
    profile: str | None
    account: str | None
    tag: str | None
    region: str | None
    key: str | None
    priority: int
    state: State
    reason: str | None
    detail: str | None
    """This says in words what the job waits for or why it failed, and what to do."""
    phase: Phase | None
    attempts: int
    workspace: str
    worker: str | None
    progress: float | None
    progress_text: str | None
    receipt: Any
    result: Any
    error: Failure | None
    """This is the latest failure, until the job succeeds."""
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
    warnings: list[str] = field(default_factory=list)
    """These say what went amiss without failing the job, such as a follow-up that was refused."""
    restored: bool = False
    """The store was restored while it was unfinished, so the site may know more of it."""
    batch: str | None = None
    row: int | None = None
    """This is its row in the batch. A follow-up has its parent's."""
    after: list[int] = field(default_factory=list)
    """These jobs must succeed before it starts."""
    after_batch: str | None = None
    references: dict[str, str | list[str]] = field(default_factory=dict)
    """These arguments come from other jobs. At its start they move to `args` and `files`."""
    edited: list[str] = field(default_factory=list)
    """These arguments were set or removed after it was sent."""
    replaced_by: int | None = None
    """That job was sent in its place, so this one can no longer be retried or edited."""
    hint: str | None = None
    """If `detail` ends with a command or an option that would help, this is that part."""
    cost: Decimal | None = None
    """This is what its submissions have cost, or may have. It is None until it has a price."""
    unit: str | None = None
    submissions: list[Submission] = field(default_factory=list)
    """The oldest comes first. One that the site surely did not take is left out."""
    question: int | None = None
    """This is the id of the question that it waits for an answer to."""
    dismissed: bool = False
    """It has failed, and a person has said that it needs nothing more."""

    @property
    def final(self) -> bool:
        """This is true once the job has succeeded, failed or been cancelled."""
        return self.state in FINAL_STATES


def is_settled(state: str, reason: str | None) -> bool:
    """Whether a job has ended, or will not move until a person retries or resolves one."""
    return state in FINAL_STATES or reason in (NEEDS_DECISION, BlockReason.UPSTREAM_FAILED)


class Counts(dict[State, int]):
    def __missing__(self, state: State) -> int:
        return 0


@stands_for("batch", "name")
@shows("name", "total", "counts", if_set=["paused", "trial", "spent"])
@dataclass(frozen=True, slots=True, kw_only=True)
class BatchRecord:
    """This says how far a batch had come when it was read."""

    name: str
    total: int
    """It has this many jobs, follow-ups included."""
    rows: int
    paused: bool
    trial: bool
    """It is paused, but for the rows of its trial."""
    counts: dict[State, int]
    """A state that no job has is left out, and reads as 0."""
    pending: int
    """`batches.wait` is still waiting for this many jobs."""
    per_minute: float | None
    """This many jobs have lately finished in a minute."""
    seconds_left: float | None
    created_at: datetime
    spent: dict[str, Decimal] = field(default_factory=dict)
    """This is what its jobs have cost, or may have, by unit."""
    budget: dict[str, Decimal] = field(default_factory=dict)
    budget_left: dict[str, Decimal] = field(default_factory=dict)
    dismissed: int = 0
    """This many of its failed jobs were dismissed."""


@stands_for("cause", "cause")
@shows("count", "state", "task", if_set=["reason", "message"])
@dataclass(frozen=True, slots=True, kw_only=True)
class BatchProblem:
    """This groups the jobs of a batch that failed, are blocked or are in doubt for one cause."""

    state: State
    reason: str | None
    task: str
    phase: Phase | None
    count: int
    message: str
    """This is the message of the first of them."""
    jobs: list[int]
    """These are the first few jobs, and `rows` has the first few rows."""
    rows: list[int]
    cause: str = ""
    """Give this to `batches.retry` to run these failed jobs alone."""
    hint: str | None = None
    """If `message` ends with a command or an option that would help, this is that part."""


@shows("state", "count", if_set=["reason"])
@dataclass(frozen=True, slots=True, kw_only=True)
class JobCount:
    """This says how many jobs have one state and one reason."""

    state: State
    reason: str | None
    count: int


@stands_for("profile", "name")
@shows("name", "state", "account", if_set=["tags", "region", "running", "backlog"])
@dataclass(frozen=True, slots=True, kw_only=True)
class ProfileRecord:
    """This has a profile's settings, without their secrets, and its state when it was read."""

    name: str
    account: str
    tags: list[str]
    tabs: int
    region: str | None
    proxy: str | None
    """This lacks its password, and `region_url` and `cdp_url` lack their paths and queries."""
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
    """So many jobs wait that it could take, by its name, account or tags, and in its region."""
    saved_at: datetime | None
    created_at: datetime
    retry_at: datetime | None = None
    """While it is backing off, this is the time of its next try."""
    session_storage: bool = False
    """If this is true, a login in session storage is carried to new tabs."""
    unsaved: str | None = None
    """If a snapshot has failed, this says why a part of the login is older than `saved_at`."""
    left_out: tuple[str, ...] = ()
    """In the answer to an import, this says what the import did not bring."""
    identity: str | None = None
    """The check must find this user signed in."""
    http_credentials: tuple[str, ...] = ()
    """These origins have them. This and the next three describe entries, without secrets."""
    client_certificates: tuple[str, ...] = ()
    trusted_certificates: tuple[str, ...] = ()
    extra_headers: tuple[str, ...] = ()
    ignore_https_errors: bool = False
    permissions: tuple[str, ...] = ()
    viewport: str | None = None
    user_agent: str | None = None
    extensions: tuple[str, ...] = ()
    """This has the name and version of each."""
    signed_in: bool | None = None
    """The check last said this. An approval, or a change to the login, sets it back to None."""
    identity_learned: bool = False
    """If true, `identity` is the first name that the check returned, and no person's choice."""
    hint: str | None = None
    """If `detail` ends with a command that would help, this is that part."""
    login: LoginState = LoginState.NOT_YET_CHECKED
    state: str = "not_yet_checked"
    """Pages and commands show this. `ready` says only that nothing blocks the profile's jobs."""


class CheckOutcome(StrEnum):
    """This says whether the check found the profile signed in."""

    PASSED = "passed"
    FAILED = "failed"
    """The profile is in review."""
    UNKNOWN = "unknown"
    """The check raised, or the site, the proxy or the browser is down."""


@shows("profile", "outcome", if_set=["who", "detail"])
@dataclass(frozen=True, slots=True, kw_only=True)
class CheckRecord:
    """This is what `client.profiles.check` found."""

    profile: str
    outcome: CheckOutcome
    who: str | None
    """This user is signed in, if the check names one."""
    detail: str | None
    """This says why the check did not pass."""
    review_ended: bool


@stands_for("account", "name")
@shows("name", "profiles", if_set=["paused", "out_of_credit", "pending", "holder", "spent"])
@dataclass(frozen=True, slots=True, kw_only=True)
class AccountRecord:
    """This has an account's limits, and its state and lease when it was read."""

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
    max_pending_by_task: dict[str, int] = field(default_factory=dict)
    busy_until: datetime | None = None
    """The site has said "not now", so nothing is submitted until then."""
    spent: dict[str, Decimal] = field(default_factory=dict)
    """This is all that its jobs have ever cost, or may have, by unit."""
    budget: dict[str, str] = field(default_factory=dict)
    """Each is an amount with its period, such as `200/1d`."""
    budget_left: dict[str, Decimal] = field(default_factory=dict)
    """This is what each budget allows now."""
    balance: dict[str, Decimal] = field(default_factory=dict)
    """This is what the balance hook last said, less what has been charged since."""
    balance_error: str | None = None
    """This says why the hook last gave no balance."""
    out_of_credit: list[str] = field(default_factory=list)
    """In these units the site has said that it is dry, or the balance is too low for a job."""


@stands_for("snapshot", "id")
@shows("id", "created_at", "size", "signed_in", if_set=["current"])
@dataclass(frozen=True, slots=True, kw_only=True)
class SnapshotRecord:
    """This describes a saved copy of a profile's browser folder, to which it can roll back."""

    id: int
    size: int
    token: int
    signed_in: bool | None
    """The check, if there is one, last said this of the browser that the snapshot came from."""
    current: bool
    created_at: datetime


@stands_for("worker", "id")
@shows("name", "tasks", if_set=["stopping", "profiles"])
@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerRecord:
    """This describes a worker, and names the profiles that it holds."""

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
    agent_tabs: bool = False
    """If this is true, it opens tabs for the MCP servers on its machine."""


@stands_for("task", "name")
@shows("name", "flow", if_set=["paused", "trial", "cost", "unit"])
@dataclass(frozen=True, slots=True, kw_only=True)
class TaskRecord:
    """This describes a task, as the last worker that knew it did."""

    name: str
    flow: bool
    description: str
    arguments: dict[str, Any]
    """This is a JSON Schema, in which a file has the format `binary`."""
    paused: bool = False
    trial: bool = False
    """It has been resumed, and one job tries before the rest."""
    cause: str | None = None
    """This says why it is paused or, in a trial, why it was."""
    failed_jobs: list[int] = field(default_factory=list)
    """The failures of these paused it. They have the evidence, and run again when it resumes."""
    recovers: bool = False
    """It is a flow that has `recover`."""
    unit: str | None = None
    """This is the unit of its cost, if it has one."""
    cost: Decimal | None = None
    """Each job costs this much. It is None if the cost depends on the job's arguments."""


@stands_for("event", "id")
@shows("id", "kind", "at", if_set=["job", "profile", "actor"])
@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """This is one entry in the store's history. Its `kind` says what is in its `data`."""

    id: int
    at: datetime
    kind: str
    job: int | None
    account: str | None
    profile: str | None
    token: int | None
    worker: str | None
    data: dict[str, Any]
    actor: str | None = None
    """If it was done through the server, this is the name of the token that was used."""


ProfileLike = str | ProfileRecord
AccountLike = str | AccountRecord
BatchLike = str | BatchRecord
