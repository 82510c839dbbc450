"""Removes what is old, while workers run. Stopping halfway is safe: the next run carries on."""

from dataclasses import dataclass
from datetime import timedelta

from leasewright.backend import Backend
from leasewright.model.record_marks import shows
from leasewright.model.values import check_seconds
from leasewright.store.db.database import Database
from leasewright.store.upkeep import pruning

# An upload has no row that points to it until it is over, so it is left alone for a while.
_SHORTEST_GRACE = 3600.0
_LONGEST_GRACE = 24 * 3600.0
# A worker on a machine that was asleep carries on with the row that it has.
_WORKER_MAY_WAKE = 7 * 24 * 3600.0


@shows("jobs", "events", "workers", "blobs")
@dataclass(frozen=True, slots=True, kw_only=True)
class Pruned:
    """This says how many of each kind of thing `prune` removed."""

    jobs: int
    events: int
    workers: int
    blobs: int
    partial_files: int


def prune(backend: Backend, older_than: float | timedelta | str) -> Pruned:
    age = check_seconds("The age to prune at", older_than)
    grace = min(max(age, _SHORTEST_GRACE), _LONGEST_GRACE)
    db = backend.db
    now, last_event = db.read(pruning.start)
    jobs, their_events = _prune_jobs(db, now - age)
    if idle := db.read(pruning.idle_workbooks):
        db.write(pruning.remove_workbooks, idle)
    db.write(pruning.remove_questions, now - max(age, _WORKER_MAY_WAKE))
    return Pruned(
        jobs=jobs,
        events=their_events + _prune_events(db, now - age, last_event),
        workers=db.write(pruning.remove_workers, now - max(age, _WORKER_MAY_WAKE)),
        blobs=_prune_blobs(backend, now - grace),
        partial_files=backend.blobs.sweep_partials(grace),
    )


def _prune_jobs(db: Database, before: float) -> tuple[int, int]:
    jobs = events = 0
    # Until a pass finds none: a job that goes may have been keeping a replacement, which is newer.
    while True:
        so_far, last = jobs, 0
        while ids := db.read_indexed(pruning.old_jobs, before, last):
            removed, their_events = db.write_and_yield(pruning.remove_jobs, before, ids)
            jobs, events, last = jobs + removed, events + their_events, ids[-1]
        if jobs == so_far:
            return jobs, events


def _prune_events(db: Database, before: float, last: int) -> int:
    removed = after = 0
    while (until := db.read_indexed(pruning.old_events, before, after, last)) > after:
        removed += db.write_and_yield(pruning.remove_events, after, until)
        after = until
    return removed


def _prune_blobs(backend: Backend, before: float) -> int:
    db, blobs = backend.db, backend.blobs
    removed, after = 0, ""
    while keys := db.read_indexed(pruning.unused_blobs, before, after):
        condemned = db.write_and_yield(pruning.condemn, before, keys)
        for key in condemned:
            blobs.delete(key)
        removed += db.write_and_yield(pruning.forget, condemned)
        after = keys[-1]
    return removed
