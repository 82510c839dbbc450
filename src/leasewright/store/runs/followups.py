"""Stores a job's follow-ups with its success.

None is ever dropped. One that cannot run as it was asked for is stored as a failed job in its
parent's row, without what is wrong with it. So the row says why it is not done, the jobs behind
it are blocked, and a person can edit and retry it without running the parent again.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Row

from leasewright.errors import Conflict, InvalidInput, message_of
from leasewright.model import limits, routes
from leasewright.model.references import Reference, job_of
from leasewright.model.secret_arguments import refuse_mask
from leasewright.model.values import header_key
from leasewright.model.work import NewJob, NewJobs, each_file
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, enqueue, job_rows, restored, secret_arguments, waits


def add(tx: Tx, parent: Row[Any], asked: NewJobs) -> list[tuple[int, NewJob]]:
    """Returns those that are new, with their ids. The caller fails the refused ones."""
    new = [_in_row(job, parent) if _joins(job, parent) else job for job in asked.jobs]
    if (terms := routes.terms_of(parent.lane)).agent:
        new = [replace(job, agent=(terms.agent, terms.agent_budget)) for job in new]
    new = [*_without_masks(tx, new, parent)]
    taken = enqueue.taken_keys(tx, replace(asked, jobs=new))
    for position, why in taken.items():
        new[position] = new[position].refuse(f"{why} This job is stored with no key.", key=None)
    new = [*_with_room(tx, new, parent)]
    judge = waits.Judge(tx, new)
    sent = replace(asked, jobs=[_with_possible_waits(judge, job, parent) for job in new])

    added = enqueue.insert(tx, sent, parent=parent.id)
    found = [job for job, (_, is_new) in zip(sent.jobs, added, strict=True) if not is_new]
    for why in enqueue.taken_keys(tx, replace(sent, jobs=found)).values():
        raise Conflict(why)  # A sender took the key this moment. The next try will know.
    restored.adopt(tx, parent, sent, added)
    if terms.agent_budget:
        call = {"agent_call": parent.agent_call}
        job_rows.change(tx, [{"id": id} | call for id, is_new in added if is_new])
    return [(id, job) for job, (id, is_new) in zip(sent.jobs, added, strict=True) if is_new]


def _joins(job: NewJob, parent: Row[Any]) -> bool:
    return job.batch is None or job.batch.casefold() == (parent.batch or "").casefold()


def _in_row(job: NewJob, parent: Row[Any]) -> NewJob:
    if not parent.batch:
        return job
    trial = routes.terms_of(parent.lane).trial
    return replace(job, batch=parent.batch, row=parent.row, trial=trial)


def _without_masks(tx: Tx, new: Sequence[NewJob], parent: Row[Any]) -> Iterator[NewJob]:
    hidden = secret_arguments.of_jobs(tx, new)
    for job in new:
        for name in json.loads(job.args) if job.task in hidden else ():
            try:
                refuse_mask(job.args, hidden[job.task] & {header_key(name)})
            except InvalidInput as error:
                job = job.refuse_argument(name, error, parent.id)
        yield job


def _with_room(tx: Tx, new: Sequence[NewJob], parent: Row[Any]) -> Iterator[NewJob]:
    """One that begins a row of another batch needs room there."""
    others = sorted({job.batch for job in new if job.batch and job.row is None})
    rows = Counter({name.casefold(): batches.last_row(tx, name) for name in others})
    for job in new:
        if job.batch and job.row is None:
            rows[job.batch.casefold()] += 1
            if rows[job.batch.casefold()] > limits.BATCH_ROWS:
                full = f"Batch {job.batch} is full, with {limits.BATCH_ROWS:,} rows."
                job = job.refuse(f"{full} This job is not in it.", batch=None)
        yield job


def _with_possible_waits(judge: waits.Judge, job: NewJob, parent: Row[Any]) -> NewJob:
    if job.refused is not None:
        job = _in_row(job, parent)
    if (refusal := judge.refusal(job)) is None:
        return job
    why = f"{message_of(refusal).rstrip('.')}. This job is stored without that wait."
    job = _in_row(job, parent).refuse(why)
    alone = replace(job, after=(), after_batch=None)
    kept = tuple(each for each in job.after if not judge.refusal(replace(alone, after=(each,))))
    batch = None if judge.refusal(replace(alone, after_batch=job.after_batch)) else job.after_batch
    job = replace(job, after=kept, after_batch=batch)
    for name, given in (job.references or {}).items():
        named = {job_of(each) for each in each_file({name: given}) if isinstance(each, Reference)}
        if not named <= {parent.id, *kept}:
            job = job.refuse_argument(name, "It cannot have what that job gives.", parent.id)
    judge.refusal(job)  # It is accepted now, and later ones may wait for it.
    return job
