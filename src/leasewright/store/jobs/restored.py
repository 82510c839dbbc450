"""Jobs that the site may know more about than a restored store does.

A job with the `restored` flag may have run after the backup. If it is a flow with no receipt, it
cannot start until `recover` has said "not submitted" on every profile that could have taken it, or
a person has. A plain task with one attempt always needs the person. If a job succeeds with the
flag, its follow-ups get the flag too.
"""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, func, select, update

from leasewright.model import gate, routes
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import State
from leasewright.model.work import NewJobs
from leasewright.store.db import sql
from leasewright.store.db.schema import events, jobs, tasks
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.jobs import job_rows, submissions, workspaces
from leasewright.store.profiles import profile_states

EVENT = "restored"

# A task that no worker has described yet is neither.
_REPEATABLE = select(tasks.c.name).where(~tasks.c.flow, ~tasks.c.once)
IS_UNREPEATABLE = jobs.c.task.in_(select(tasks.c.name).where(tasks.c.flow | tasks.c.once))
IS_REPEATABLE = jobs.c.task.in_(_REPEATABLE)
# One that waits for other jobs has no arguments to recover with, and one that waits for an answer
# keeps its question. Their next claim comes here.
QUEUED = select(*jobs.c["id", "target", "lane", "parent"]).where(
    jobs.c.restored,
    jobs.c.state == State.QUEUED.value,
    func.coalesce(jobs.c.unmet, 0) == 0,
    jobs.c.reason.is_(None),
)
_RAN_AGAIN = select(*jobs.c["target", "profile", "parent"]).where(
    jobs.c.id == bindparam("job"), jobs.c.restored, jobs.c.receipt.is_(None)
)


def possible_profiles(tx: Tx, job: Row[Any]) -> list[ProfileState]:
    """The profiles that could have submitted the job. Those that can be asked now come first."""
    region, targets = routes.split_lane(job.lane)[1], [job.target]
    # A follow-up runs where its parent ran, and before the restore that may have been elsewhere.
    while job.parent and (parent := tx.first(_RAN_AGAIN, job=job.parent)):
        if job.target != routes.route(routes.PROFILE, parent.profile):
            break
        targets.append((job := parent).target)
    fitting = [each for each in profile_states.serving(tx, targets) if _may_be_in(each, region)]
    return sorted(fitting, key=lambda each: (bool(gate.check(each, region, tx.now)), each.name))


def _may_be_in(profile: ProfileState, region: str) -> bool:
    known = profile.region or profile.seen_region
    return not region or (known.casefold() == region if known else bool(profile.region_url))


def _in_doubt_on(tx: Tx, profile: ProfileState, at: float) -> dict[str, Any]:
    return {
        "state": State.IN_DOUBT.value,
        "intent_at": tx.now,
        "route": routes.route(routes.SUBMITTED, profile.name),
        "profile": profile.name,
        "account": profile.account,
        "pending": True,
        "price": None,
        "settle_until": at,
        "due_at": tx.now if at <= tx.now else None,
        "wake_at": None if at <= tx.now else at,
    }


def put_in_doubt(tx: Tx, queued: Sequence[Row[Any]], at: float) -> list[int]:
    """Have `recover` run from `at` on, for these rows of `QUEUED`, and return their ids.

    A job that no profile can run stays queued with its flag, and its first claim comes back here.
    """
    kinds = {job[1:]: job for job in queued}
    first = {kind: possible_profiles(tx, job)[:1] for kind, job in kinds.items()}
    changed = [
        {"id": job.id} | _in_doubt_on(tx, profile, at)
        for job in queued
        for profile in first[job[1:]]
    ]
    job_rows.change(tx, changed)
    tx.notify()
    return [columns["id"] for columns in changed]


def intercept(tx: Tx, ids: Collection[int]) -> None:
    """Put in doubt the flows that a claim would have started afresh."""
    if not ids:
        return
    free = QUEUED.where(sql.among(jobs.c.id, "ids"))
    queued = tx.all(free.with_for_update(key_share=True, skip_locked=True), ids=sql.pack_each(ids))
    for id in put_in_doubt(tx, queued, tx.now):
        tx.emit(State.IN_DOUBT.value, id, why="it may have been submitted before the restore")


def ask_next_profile(fenced: FencedTx, job: Row[Any]) -> bool:
    """The lease's profile did not submit the job. True if it is now in doubt on another."""
    tx = fenced.tx
    asked = {fenced.lease.profile, *_cleared_by(tx, job.id)}
    left = [each for each in possible_profiles(tx, job) if each.name not in asked]
    this = update(jobs).where(jobs.c.id == job.id)
    if not left:
        tx.run(this.values(restored=False, uncounted=False))
    if not left or job.cancel_requested:
        return False
    tx.run(this.values(_in_doubt_on(tx, left[0], tx.now) | {"token": None, "phase": None}))
    why = f"profile {left[0].name} may have submitted it before the restore"
    fenced.emit(State.IN_DOUBT.value, job.id, why=why, phase=job.phase)
    tx.notify()
    return True


def _cleared_by(tx: Tx, job: int) -> list[str]:
    own = events.c.job == job
    began = events.c.kind.in_([EVENT, submissions.EVENT])
    since = tx.scalar(select(func.max(events.c.id)).where(own, began)) or 0
    cleared = select(events.c.profile).where(own, events.c.kind == "intent_cleared")
    return [name for (name,) in tx.all(cleared.where(events.c.id > since))]


def earliest_intent(tx: Tx, job: int | None) -> float:
    """When it can first have submitted. A follow-up may have been made again since the restore."""
    earliest = tx.now
    while row := tx.first(select(*jobs.c["created_at", "parent"]).where(jobs.c.id == job)):
        earliest, job = min(earliest, row.created_at), row.parent
    return earliest


def adopt(tx: Tx, parent: Row[Any], followups: NewJobs, added: Sequence[tuple[int, bool]]) -> None:
    """Give new follow-ups the workspaces that they get whenever this parent asks for them.

    If a restore makes the parent run again, `recover` can then find what they submitted before.
    """
    plain = set(tx.run(_REPEATABLE).scalars()) if parent.restored else ()
    awaited = {each for job in followups.jobs for each in job.after if isinstance(each, int)}
    theirs = select(*jobs.c["id", "workspace"]).where(sql.among(jobs.c.id, "ids"))
    upstream = dict(tx.all(theirs, ids=sql.pack_each(awaited))) if awaited else {}
    assert tx.cipher
    own = workspaces.of_followups(parent, followups.jobs, upstream, tx.cipher.keyed)
    changed = []
    for job, workspace, (id, new) in zip(followups.jobs, own, added, strict=True):
        if new:
            # A plain task that enqueues itself for later would hand the flag on for ever.
            flag = parent.restored and not (job.run_at and job.task in plain)
            changed.append({"id": id, "workspace": workspace, "restored": flag, "uncounted": flag})
    job_rows.change(tx, changed)
