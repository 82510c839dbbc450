"""Sends the work of a job that has ended again, with changes, and leaves no second job to pay.

A job that the site cannot have seen is *mended*: it is edited and retried in one commit. One that
failed or was cancelled after its receipt is *replaced* by a new job, which takes over its row, its
key and the jobs that wait for it. One that has succeeded keeps all those, and is only *copied*.
"""

import hashlib
import json
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import Row, select, update

from leasewright.errors import Conflict, Forbidden
from leasewright.model import routes
from leasewright.model.records import AGENT_TAB, FINAL_STATES, REPLACED, State
from leasewright.model.rows import stored_identity
from leasewright.model.work import NewJob, NewJobs, stored_digests
from leasewright.store import scope
from leasewright.store.changes import decisions, edits
from leasewright.store.db.schema import batch_rows, events, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, enqueue, job_rows

EVENT = "sent_again"


class Way(StrEnum):
    MEND = "mend"
    REPLACE = "replace"
    COPY = "copy"


class Standing(NamedTuple):
    way: Way | None
    """How the job can be sent again. If in no way, `refusal` says why."""
    refusal: str | None
    version: str
    """It changes with whatever a person who sends the job again would want to know."""
    route: str
    earlier: dict[str, int]
    """The job that came of each earlier request, by the request's digest."""


class Request(NamedTuple):
    was: NewJob
    job: NewJob
    """The stored job with its changes. Its files are in the blob store."""
    names: list[str]
    """The arguments that differ."""
    digest: str
    """It is the same if the request is repeated."""
    version: str
    pay_again: bool


class Sent(NamedTuple):
    id: int
    repeated: bool = False


def standing(tx: Tx, id: int) -> Standing:
    job = tx.first(select(jobs).where(jobs.c.id == id))
    if job is None or not scope.has_job(tx, job):
        raise job_rows.no_job(id)
    return _standing(tx, job)


def _standing(tx: Tx, job: Row[Any]) -> Standing:
    its = select(events.c.data).where(events.c.job == job.id, events.c.kind == EVENT)
    sent = [json.loads(data) for (data,) in tx.all(its.order_by(events.c.id))]
    facts = job.finished_at, job.args, job.files, job.refs, job.target, job.receipt, len(sent)
    version = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
    earlier = {each["request"]: each["as_job"] for each in sent}
    if refusal := _refusal(job):
        return Standing(None, refusal, version, job.target, earlier)
    way = Way.REPLACE if edits.obstacle(job) else Way.MEND
    way = Way.COPY if job.state == State.SUCCEEDED else way
    return Standing(way, None, version, job.target, earlier)


def _refusal(job: Row[Any]) -> str | None:
    if job.replaced_by is not None:
        return f"Job {job.id} was already replaced by job {job.replaced_by}. Go on with that one."
    if job.pruned:
        return f"Job {job.id} was pruned, and its arguments are gone. Enqueue a new job."
    if job.task.startswith(AGENT_TAB):
        return f"Job {job.id} is an agent's tab, which only that agent can open again."
    if job.state not in FINAL_STATES:
        return f"Job {job.id} has not ended, or has been started again. Wait for it, or cancel it."
    if job.state != State.SUCCEEDED and job.receipt is None and edits.obstacle(job):
        return (
            f"Job {job.id} may have been submitted, so sending it again could pay twice. Look at "
            "the site, and resolve that first."
        )
    return None


def send_again(tx: Tx, id: int, request: Request) -> Sent:
    """Of two who ask at once, the second gets the first one's job if both asked for the same."""
    if batch := tx.scalar(select(jobs.c.batch).where(jobs.c.id == id)):
        batches.lock(tx, batch)
    (old,) = decisions.lock(tx, [id])
    now = _standing(tx, old)
    if objection := _objection(id, now, request):
        if request.digest in now.earlier:
            return Sent(now.earlier[request.digest], repeated=True)
        raise Conflict(f"Nothing was sent. {objection}")
    assert now.way
    # A key names one job for good, so work under another key needs a job of its own.
    way = Way.REPLACE if now.way is Way.MEND and request.job.key != old.key else now.way
    new = {Way.MEND: _mend, Way.REPLACE: _replace, Way.COPY: _copy}[way](tx, old, request)
    tx.emit(EVENT, id, way=way.value, as_job=new, request=request.digest)
    return Sent(new)


def _objection(id: int, now: Standing, request: Request) -> str | None:
    if now.refusal:
        return now.refusal
    if now.version != request.version:
        return f"Job {id} has changed since you began to edit it. Look at it again."
    if now.way is Way.MEND or request.pay_again:
        return None
    did = "has succeeded" if now.way is Way.COPY else "was submitted"
    return f"Job {id} {did}, so sending it again pays again. To ask for that, set pay_again."


def _mend(tx: Tx, old: Row[Any], request: Request) -> int:
    job = request.job
    accounts = enqueue.check_routes(tx, [replace(job, after_batch=None)])
    changes = {"id": old.id, "priority": job.priority, "run_at": job.run_at, "error": None}
    edits.edit(tx, [old.id], lambda *_: (job, request.names), strict=True)
    if (job.route, job.region) != (old.target, old.region):
        kind, name = routes.split_route(job.route)
        changes |= {"target": job.route, "route": job.route, "region": job.region}
        changes |= {"profile": name if kind == routes.PROFILE else None}
        changes |= {"account": accounts.get(job.route), "lane": _lane(old, job)}
        changes |= _keep_known(tx, old, request)
    job_rows.change(tx, [changes])
    if not scope.has_job(tx, tx.first(select(jobs).where(jobs.c.id == old.id))):
        where = job.route.replace(":", " ")
        raise Forbidden(f"With this token, job {old.id} cannot be moved to {where}.")
    decisions.retry(tx, [old.id])
    return int(old.id)


def _replace(tx: Tx, old: Row[Any], request: Request) -> int:
    job = request.job
    takes_key = job.key == old.key
    # It is given its place afterwards, since it is no new row of the batch.
    new = _insert(tx, replace(job, key=None) if takes_key else job)
    closed = {"id": old.id, "replaced_by": new, "reason": REPLACED}
    job_rows.change(tx, [closed | {"key": None if takes_key else old.key}])
    place = {"id": new, "batch": old.batch, "row": old.row, "parent": old.parent}
    known = _keep_known(tx, old, request)
    place |= known if takes_key else {"edited": known["edited"]}
    # The new job is a person's, even where an agent had asked for the old one.
    lane = routes.for_agent(_lane(old, job), "", "")
    job_rows.change(tx, [place | {"key": job.key, "lane": lane}])
    tx.run(update(batch_rows).where(batch_rows.c.job == old.id).values(job=new))
    dependencies.hand_over(tx, old.id, new)
    return new


def _keep_known(tx: Tx, old: Row[Any], request: Request) -> dict[str, Any]:
    """Let the work be found as it was and as it is now. Returns the job's columns for that."""
    was, job = request.was, request.job
    # A sheet that is corrected in the same way still says where the job ran before.
    versions = was, job, replace(job, route=was.route, region=was.region)
    identities = [*dict.fromkeys(stored_identity(each, tx.cipher) for each in versions)]
    batches.add_versions(tx, [(old, identities[0], identities)])
    as_sent = (old.fingerprint or identities[0]).split()[0]
    return {
        "fingerprint": f"{as_sent} {job.fingerprint(stored_digests(job), tx.cipher)}",
        "edited": json.dumps(sorted({*request.names, *json.loads(old.edited or "[]")})),
    }


def _copy(tx: Tx, old: Row[Any], request: Request) -> int:
    return _insert(tx, replace(request.job, key=None, after=(), after_batch=None))


def _insert(tx: Tx, job: NewJob) -> int:
    digests: dict[Any, Any] = stored_digests(job)
    ((id, new),) = enqueue.insert(tx, NewJobs([job], digests, {file: file for file in digests}))
    if not new:
        raise Conflict(f"Nothing was sent. That key belongs to job {id}.")
    return id


def _lane(old: Row[Any], job: NewJob) -> str:
    """The old job's batch and trial, without its price or the profile on which it had begun."""
    return routes.lane(
        job.task, job.region, routes.terms_of(old.lane)._replace(begun_on="", price="")
    )
