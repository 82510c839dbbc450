"""What a worker writes about a job while it runs it."""

from typing import Any

from sqlalchemy import Row, bindparam, case, update

from leasewright.model import routes
from leasewright.model.gate import Block
from leasewright.model.money import Cost
from leasewright.model.profile_state import UNLIMITED, ProfileState, TaskFlags
from leasewright.model.records import Phase
from leasewright.model.work import StoredFile
from leasewright.store import files
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.jobs import batches, receipts, task_pauses
from leasewright.store.money import charges
from leasewright.store.money.charges import Charge
from leasewright.store.profiles import profile_states
from leasewright.store.runs import admission, job_warnings, payments, transitions
from leasewright.store.runs.admission import Obstacle, Situation

CHANGE = update(jobs).where(
    jobs.c.id == bindparam("job"),
    jobs.c.account == bindparam("held_account"),
    jobs.c.token == bindparam("held_token"),
    ~jobs.c.overruled,
)
# An attempt that was given back, and turns out to have submitted, counts after all.
_RECEIPT = (
    CHANGE.where(jobs.c.intent_at.is_not(None), jobs.c.receipt.is_(None))
    .values(attempts=case((jobs.c.attempts == 0, 1), else_=jobs.c.attempts))
    .returning(jobs.c.paced, jobs.c.price)
)
_FLOW = TaskFlags(flow=True, paced=True, browser=True)


def change(fenced: FencedTx, job: int, statement: Any = CHANGE, **columns: Any) -> Any:
    lease = fenced.lease
    return fenced.tx.run(
        statement, job=job, held_account=lease.account, held_token=lease.token, **columns
    )


def note(fenced: FencedTx, job: int | None, kind: str, data: dict[str, Any]) -> None:
    fenced.emit(kind, job, **data)


def set_phase(fenced: FencedTx, job: int, phase: Phase, settle: float) -> None:
    if change(fenced, job, phase=phase.value, settle=settle).rowcount:
        fenced.emit("phase", job, phase=phase)


def set_progress(fenced: FencedTx, job: int, fraction: float | None, text: str | None) -> None:
    change(fenced, job, progress=fraction, progress_text=text)


def warn(fenced: FencedTx, job: int, text: str) -> None:
    if transitions.running(fenced, job):
        job_warnings.add(fenced, job, [text])


def begin_last_try(fenced: FencedTx, job: int) -> None:
    change(fenced, job, last_try=True)


def obstacle_to_submit(
    tx: Tx, job: Row[Any], profile: ProfileState, revision: int
) -> Obstacle | None:
    """What forbids a running job to submit. Its account's quota is not weighed again."""
    states = batches.states(tx, [job.lane])
    at = Situation(tx.now, profile, revision, UNLIMITED, states, task_pauses.states(tx))
    return admission.obstacle(
        at, job.route, job.lane, _FLOW, by_hand=job.foreground, running=job.id
    )


def store_intent(
    fenced: FencedTx, job: int, revision: int, settle: float, cost: Cost | None = None
) -> str | Block | None:
    """Record and charge that the job is about to submit, or return why it must not.

    A `Block` says that it cannot be paid for.
    """
    tx, name = fenced.tx, fenced.lease.profile
    row = transitions.running(fenced, job)
    if row is None or row.intent_at is not None:
        return "it may have been submitted already"
    if row.cancel_requested:
        return "it was cancelled"
    profile = profile_states.one(tx, name)
    if obstacle := obstacle_to_submit(tx, row, profile, revision):
        return obstacle.cause
    if unpaid := payments.refusal(tx, row.lane, row.batch, profile, cost):
        if cost:
            payments.pass_over(tx, row, cost)
        return unpaid
    change(
        fenced,
        job,
        intent_at=tx.now,
        settle=settle,
        phase=Phase.SUBMIT.value,
        route=routes.route(routes.SUBMITTED, name),
    )
    fenced.emit("intent", job)
    if cost:
        payments.pay(fenced, row, cost)
    return None


def store_trace(fenced: FencedTx, job: int, sealed: StoredFile | None) -> None:
    """The attempt that was to be traced is over. An earlier trace stays if it gave none."""
    if change(fenced, job, trace_next=False).rowcount and sealed:
        files.set_only(fenced.tx, job, files.TRACE, sealed)
        fenced.emit("traced", job, size=sealed.size)


def store_receipt(fenced: FencedTx, job: int, receipt: str, shown: Any, recovered: bool) -> None:
    """`receipt` is JSON text. `shown` is the receipt as events may carry it."""
    now = fenced.tx.now
    stored = change(
        fenced,
        job,
        _RECEIPT,
        receipt=receipt,
        submitted_at=now,
        polling_since=now,
        not_ready_for=None if recovered else 0.0,
        phase=Phase.POLL.value,
        interruptions=0,
    ).first()
    if stored is None:
        return
    if stored.price is not None:
        charges.confirm(fenced.tx, job, now)
    if stored.paced:
        change(fenced, job, paced=False)
        transitions.count_start(fenced, now)
    fenced.emit("receipt", job, receipt=shown, recovered=recovered)


def store_recovered_receipt(fenced: FencedTx, job: int, receipt: str, shown: Any) -> int | None:
    """As `store_receipt`, unless a job of the task and account has or had it: then that job."""
    row = transitions.running(fenced, job)
    if row is None:
        return None
    if owner := receipts.holder(fenced.tx, job, receipt, row.account, row.task):
        return int(owner.id)
    store_receipt(fenced, job, receipt, shown, True)
    return None


def admit_unstored(
    fenced: FencedTx,
    revision: int,
    task: str,
    job: int,
    workspace: str,
    paced: bool,
    cost: Cost | None,
) -> Obstacle | None:
    """Count and charge a submission of the probe's, or return why it must not be made now."""
    tx = fenced.tx
    profile = profile_states.one(tx, fenced.lease.profile)
    quota = profile_states.quotas(tx, [profile]).get(profile.account, UNLIMITED)
    at = Situation(tx.now, profile, revision, quota, {}, {})
    place = routes.route(routes.PROFILE, profile.name), routes.lane(task, None)
    if obstacle := admission.obstacle(at, *place, _FLOW._replace(paced=paced), by_hand=True):
        return obstacle
    if unpaid := payments.refusal(tx, place[1], None, profile, cost):
        return Obstacle(unpaid.cause, unpaid.hint)
    if cost:
        charges.add(fenced, Charge(job, 0, profile.account, None, *cost, tx.now), "intent", tx.now)
    if profile.paced and paced:
        transitions.count_start(fenced, tx.now)
    fenced.emit("probe_submitted", task=task, workspace=workspace)
    return None
