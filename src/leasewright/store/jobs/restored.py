"""Jobs that the site may know more about than a restored store does.

A job with the `restored` flag may have run after the backup. If it is a flow with no receipt, it
cannot start until `recover` has said "not submitted" on every profile that could have taken it, or
a person has. A plain task with one attempt always needs the person. If a job succeeds with the
flag, its follow-ups get the flag too.

Nothing stored can rule a profile out: any pause, limit or login may have changed in the lost time,
and two profiles of one account may show different histories. Only the site can, through `recover`.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, case, func, or_, select, update

from leasewright.model import gate, routes
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import NEEDS_DECISION, OPEN_STATES, State
from leasewright.model.values import count
from leasewright.model.work import NewJobs
from leasewright.store.db import sql
from leasewright.store.db.schema import events, jobs, tasks
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.jobs import job_rows, submissions, workspaces
from leasewright.store.profiles import profile_states

EVENT = "restored"
# One history answers for so many jobs in a commit, for which heartbeats may be waiting.
ANSWERED_AT_ONCE = 500

_CLEARED = "intent_cleared"
_last_word = (
    select(events.c.kind)
    .where(events.c.job == jobs.c.id)
    .where(events.c.kind.in_(["intent", _CLEARED, "resolved", submissions.EVENT]))
    .order_by(events.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
IS_GUESS = func.coalesce(_last_word, "") != "intent"
"""A job whose own `submit` had begun is no guess of the restore's, and needs a look of its own."""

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
_VERDICTS = (
    select(*events.c["job", "kind", "profile"])
    .where(sql.among(events.c.job, "ids"), events.c.kind.in_([EVENT, submissions.EVENT, _CLEARED]))
    .order_by(events.c.job, events.c.id)
)


class Search(NamedTuple):
    """The most that looking for the unfinished flows can take."""

    calls: int
    profiles: int

    def __str__(self) -> str:
        calls, profiles = count(self.calls, "call"), count(self.profiles, "profile")
        return f"Looking for the flows may take up to {calls} of recover, on {profiles}."


def could_have_run(tx: Tx) -> Any:
    return or_(func.coalesce(jobs.c.run_at, 0) <= tx.now, jobs.c.intent_at.is_not(None))


def search_ahead(tx: Tx) -> Search:
    """It is the same before the jobs are marked. A task that is not known may have a `recover`."""
    above = jobs.alias().c
    ran_again = above.id == jobs.c.parent, above.restored, above.receipt.is_(None)
    each = select(
        *jobs.c["target", "lane"],
        select(above.id).where(*ran_again).scalar_subquery().label("parent"),
        case((jobs.c.intent_at.is_not(None), jobs.c.profile)).label("first"),
        func.substr(jobs.c.workspace, 1, 1).label("workspace"),
    ).where(
        jobs.c.state.in_([state.value for state in OPEN_STATES]),
        jobs.c.receipt.is_(None),
        jobs.c.reason.is_distinct_from(NEEDS_DECISION),
        jobs.c.task.not_in(select(tasks.c.name).where(~tasks.c.recovers)),
        could_have_run(tx),
    )
    kinds = each.subquery()
    possible: dict[Any, set[str]] = {}
    calls, asked = 0, set()
    for kind in tx.all(select(kinds, func.count().label("jobs")).group_by(*kinds.c)):
        if (place := (kind.target, routes.split_lane(kind.lane)[1], kind.parent)) not in possible:
            possible[place] = {profile.name for profile in possible_profiles(tx, kind)}
        names = possible[place] | ({kind.first} if kind.first else set())
        # Each is also asked about the workspace that a lost edit would have given the job.
        calls += kind.jobs * len(names) * (1 if workspaces.is_edited(kind.workspace) else 2)
        asked |= names
    return Search(calls, len(asked))


def possible_profiles(tx: Tx, job: Row[Any]) -> list[ProfileState]:
    """The profiles that could have submitted the job. Those that can be asked now come first."""
    region, targets = routes.split_lane(job.lane)[1], [job.target]
    # A follow-up runs where its parent ran, and before the restore that may have been elsewhere.
    while job.parent and (parent := tx.first(_RAN_AGAIN, job=job.parent)):
        if job.target != routes.route(routes.PROFILE, parent.profile):
            break
        targets.append((job := parent).target)
    fitting = [each for each in profile_states.serving(tx, targets) if gate.may_be_in(each, region)]
    return sorted(fitting, key=lambda each: (bool(gate.check(each, region, tx.now)), each.name))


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


def ask_next_profile(fenced: FencedTx, job: Row[Any], history: frozenset[str] | None) -> bool:
    """The lease's profile did not submit the job. True if it is now in doubt on another.

    The jobs that its `history` lacks go on too, but their own `recover` has the last word.
    """
    tx, possible = fenced.tx, possible_profiles(fenced.tx, job)
    if not (own := _next_profiles(fenced, [job.id], possible)):
        tx.run(update(jobs).where(jobs.c.id == job.id).values(restored=False, uncounted=False))
    if not own or job.cancel_requested:
        return False
    absent = [] if history is None else _absent_from(tx, job, history)
    others = _next_profiles(fenced, absent, possible) if absent else {}
    for id in others:
        fenced.emit(_CLEARED, id, by=job.id)
    changed = []
    for id, profile in (own | others).items():
        changed.append({"id": id, "token": None, "phase": None} | _in_doubt_on(tx, profile, tx.now))
        why = f"profile {profile.name} may have submitted it before the restore"
        fenced.emit(State.IN_DOUBT.value, id, why=why, phase=job.phase)
    job_rows.change(tx, changed)
    tx.notify()
    return True


def _next_profiles(
    fenced: FencedTx, ids: Sequence[int], possible: Sequence[ProfileState]
) -> dict[int, ProfileState]:
    """For each of these jobs that has one left to ask, after the lease's own."""
    asked: dict[int, set[str]] = {id: set() for id in ids}
    for id, kind, name in fenced.tx.all(_VERDICTS, ids=sql.pack_each(ids)):
        if kind == _CLEARED:
            asked[id].add(name)
        else:
            asked[id].clear()
    others = [each for each in possible if each.name != fenced.lease.profile]
    left = {id: [each for each in others if each.name not in asked[id]] for id in ids}
    return {id: profiles[0] for id, profiles in left.items() if profiles}


def _absent_from(tx: Tx, job: Row[Any], history: frozenset[str]) -> list[int]:
    """The jobs like this one that wait to be looked for on its profile, and need not be."""
    due = jobs.alias().c
    heads = select(due.id).where(due.route == job.route, due.lane == job.lane)
    heads = heads.where(due.due_at.is_not(None)).order_by(due.priority.desc(), due.due_at, due.id)
    alike = select(*jobs.c["id", "workspace"]).where(
        sql.one_of(jobs.c.id, heads.limit(ANSWERED_AT_ONCE)),
        jobs.c.restored & jobs.c.receipt.is_(None) & ~jobs.c.edit_lost & IS_GUESS,
        # One with a price has a charge, which its own verdict gives back.
        jobs.c.price.is_(None),
        jobs.c.target == job.target,
        jobs.c.parent.is_not_distinct_from(job.parent),
        # The history need not go further back than the job that read it.
        jobs.c.created_at >= job.created_at,
    )
    found = tx.all(alike.with_for_update(key_share=True, skip_locked=True))
    return sorted(id for id, workspace in found if workspaces.is_absent(workspace, history))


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
