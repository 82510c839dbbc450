"""Claims one named job for `leasewright run`, which holds the lease for as long as it has it."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Row, select

from leasewright.errors import Conflict
from leasewright.model import gate, routes
from leasewright.model.profile_state import UNLIMITED, TaskFlags
from leasewright.model.records import NEEDS_DECISION, State
from leasewright.model.values import spell_time
from leasewright.model.work import Claimed, NewJobs
from leasewright.store.changes import decisions
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.jobs import enqueue, job_rows
from leasewright.store.profiles import profile_states
from leasewright.store.runs import claims


class NotYet(Conflict):
    """Only time stands in the way."""

    def __init__(self, what: str, until: float) -> None:
        super().__init__(f"{what}, until {spell_time(until)}.")
        self.until = until


def read(tx: Tx, id: int) -> Row[Any]:
    job = tx.run(select(jobs).where(jobs.c.id == id)).first()
    if job is None:
        raise job_rows.no_job(id)
    decisions.refuse_closed(job)
    if job.unmet:
        raise Conflict(f"Job {id} waits for other jobs. See which: leasewright job show {id}")
    return job


def begin(
    fenced: FencedTx, job: NewJobs | int, tasks: Mapping[str, TaskFlags], revision: int
) -> Claimed:
    """Add the job, or retry it, in the commit that claims it: no worker ever sees it queued."""
    tx = fenced.tx
    if isinstance(job, NewJobs):
        ((job, _),) = enqueue.insert(tx, job)
    else:
        (stored,) = decisions.lock(tx, [job])
        if stored.state in (State.RUNNING, State.SUCCEEDED):
            raise Conflict(f"A worker took job {job} first. See: leasewright job show {job}")
        if stored.finished_at is not None or stored.reason == NEEDS_DECISION:
            decisions.retry(tx, [job])
    job_rows.change(tx, [{"id": job, "foreground": True}])
    return claim(fenced, job, tasks, revision)


def claim(fenced: FencedTx, id: int, tasks: Mapping[str, TaskFlags], revision: int) -> Claimed:
    """Neither its batch's pause nor its task's holds it back. The profile's gate does."""
    tx = fenced.tx
    want = claims.ClaimRequest(1, tasks, revision, alone=True, idle=True, only=id)
    # The first claim of a restored flow only puts it in doubt.
    for _ in range(2):
        (job,) = decisions.lock(tx, [id])
        if job.finished_at is not None or job.reason == NEEDS_DECISION:
            break
        if job.state == State.IN_DOUBT and (job.settle_until or 0) > tx.now:
            raise NotYet("a request of its submit may still land", job.settle_until)
        job_rows.change(tx, [{"id": id, "due_at": job.due_at or tx.now, "wake_at": None}])
        (offer,) = claims.claim.work(tx, [(fenced, want)])
        if offer.jobs:
            return offer.jobs[0]
    raise _obstacle(fenced, job, tasks[job.task], revision)


def _obstacle(fenced: FencedTx, job: Row[Any], flags: TaskFlags, revision: int) -> Conflict:
    tx = fenced.tx
    profile = profile_states.one(tx, fenced.lease.profile)
    quota = profile_states.quotas(tx, [profile]).get(profile.account, UNLIMITED)
    why = "it has changed meanwhile. Try again."
    region, submitted = routes.split_lane(job.lane)[1], job.intent_at is not None
    if block := gate.check(profile, region, tx.now, submitted):
        why = str(block)
    elif profile.revision != revision:
        why = f"the settings of profile {profile.name} have changed. Try again."
    elif profile.retry_at > tx.now:
        trouble = (profile.trouble or "").rstrip(".")
        return NotYet(f"profile {profile.name} is backing off ({trouble})", profile.retry_at)
    elif flags.flow and quota.flows <= 0 and job.intent_at is None:
        why = (
            f"account {profile.account} is at its max_pending of {profile.max_pending}. "
            "Let a worker finish those jobs first."
        )
    elif flags.paced and quota.paced_at:
        return NotYet(f"the pace of account {profile.account} allows no start", quota.paced_at)
    return Conflict(f"The job cannot start: {why}")
