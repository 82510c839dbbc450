"""The tasks that are paused: the jobs that show why, and what resuming them would set going."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from leasewright.model import routes
from leasewright.model.gate import Mode, awaited_batch
from leasewright.model.records import NEEDS_DECISION, JobRecord, State, TaskRecord
from leasewright.store.changes import decisions
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import task_pauses
from leasewright.store.leases import workers
from leasewright.store.runs import transitions
from leasewright.store.views import job_views, tally
from leasewright.store.views.queue_scan import OpenLane, OpenWork

_EXAMPLES = 3


def with_examples(tx: Tx, paused: Iterable[TaskRecord]) -> list[tuple[TaskRecord, list[JobRecord]]]:
    """Each task, with some of the jobs whose failures paused it."""
    return [
        (task, job_views.listed(tx, job_views.Filter(ids=task.failed_jobs), _EXAMPLES))
        for task in paused
    ]


class Outlook(NamedTuple):
    """What becomes of the jobs of some tasks once nothing of their pauses is left."""

    tasks: list[str]
    """Those that are paused or on trial."""
    on_trial: list[str]
    """Those of which one job tries first, unless all are let go."""
    going: int = 0
    unserved: int = 0
    """Nothing would hold these back, but no worker has their task."""
    held: int = 0
    """These wait for something else."""


def outlook(tx: Tx, names: Collection[str]) -> Outlook:
    found = (task_pauses.find(tx, name) for name in sorted(set(names)))
    pauses = {p.task: p for p in found if p and task_pauses.mode_of(p) is not Mode.OPEN}
    if not pauses:
        return Outlook([], [])
    work, known = tally.of_store(tx), workers.known_tasks(tx)
    lanes = [lane for lane in work.lanes if _task(lane) in pauses]
    total = sum(lane.jobs for lane in lanes)
    for job in (job for pause in pauses.values() for job in decisions.retried_at_resume(tx, pause)):
        place = transitions.resting_place(job, job.intent_at, job.receipt)
        if job.state == State.FAILED or job.reason is not None:
            postponed = (job.run_at or 0) > tx.now
            lanes.append(OpenLane(place["state"], None, place["route"], job.lane, postponed, 1))
        total += job.state == State.FAILED
    after = tally.judged(tx, lanes, work.blocked)._replace(pauses={})
    free = [lane for lane in lanes if _goes_on(after, lane)]
    going = sum(lane.jobs for lane in free if _task(lane) in known or lane.state == State.RUNNING)
    unserved = sum(lane.jobs for lane in free) - going
    on_trial = [name for name, pause in pauses.items() if pause.phase is not None]
    return Outlook([*pauses], on_trial, going, unserved, total - going - unserved)


def _task(lane: OpenLane) -> str:
    return routes.split_lane(lane.lane)[0]


def _goes_on(work: OpenWork, lane: OpenLane) -> bool:
    if lane.state == State.RUNNING:
        return True
    if lane.postponed or lane.reason == NEEDS_DECISION:
        return False
    if awaited_batch(lane.route, lane.lane, work.batches):
        return False
    return not (work.block_of_recovery(lane) if lane.state == State.IN_DOUBT else work.block(lane))
