"""Decides what becomes of each row of a send, or refuses them all. It stores nothing."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Row

from leasewright.errors import Conflict, InvalidInput
from leasewright.model import rows
from leasewright.model.work import NO_ROUTE, NewJob, each_file
from leasewright.store.db import turns
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches
from leasewright.store.sheets import corrections, matching
from leasewright.store.sheets.corrections import Correction
from leasewright.store.sheets.matching import Known, Places
from leasewright.store.sheets.sheet import Sheet


@dataclass
class Plan:
    """Rows are named by their index in the send."""

    places: Places
    batches: dict[str, Row[Any]] = field(default_factory=dict)
    """By case-folded name."""
    known: dict[int, Known] = field(default_factory=dict)
    """The batch's row for each of the sheet's that it has, unless a file has it unchanged."""
    others: list[Known] = field(default_factory=list)
    """The batch's rows that a file does not have."""
    corrections: dict[int, Correction] = field(default_factory=dict)
    elsewhere: dict[int, int] = field(default_factory=dict)
    """The jobs outside their batch that rows have, by a key or by `--skip-sent`."""
    fresh: Sequence[int] = ()
    """The rows that no batch of theirs has."""
    unsent: Sequence[int] = ()
    """Those of them that have no job elsewhere either."""
    keys: dict[int, str] = field(default_factory=dict)
    """The keys that `--skip-sent` gives to jobs."""

    def job(self, sheet: Sheet, index: int) -> NewJob:
        job = sheet.new.jobs[index]
        return replace(job, key=self.keys[index]) if index in self.keys else job


def make_plan(tx: Tx, sheet: Sheet, *, lock: bool) -> Plan:
    every, outdated = sheet.new.jobs, set[int]()
    plan = Plan(places := Places(len(every)))
    if lock and sheet.skip_sent:
        turns.send_alone(tx, every[0].task)
    for folded, indexes in sorted(sheet.by_batch().items()):
        name = str(every[indexes[0]].batch)
        batch = batches.lock(tx, name) if lock else batches.find(tx, name)
        batches.refuse_if_foreign(tx, name)
        matches = matching.in_batch(tx, sheet, indexes, batch, places)
        plan.batches |= {folded: batch} if batch else {}
        plan.known |= matches.found
        plan.others += matches.free
        outdated |= matches.outdated
    plan.corrections, bad = corrections.judge(tx, sheet, plan.known, outdated, lock=lock)
    for index, row in plan.known.items():
        places.put(index, row.job, row.row, row.position)
    fresh = array("i", (index for index, job in enumerate(places.jobs) if not job))
    samples = sheet.samples(fresh)
    if sheet.file and (sheet.file.absent or any(job.route == rows.NOWHERE for job in samples)):
        bad += _incomplete(sheet, (every[index] for index in fresh))
    if bad:
        changed = any(isinstance(row.error, Conflict) for row in bad)
        advice = " Undo those changes, or send them as new rows with keys of their own." * changed
        raise rows.refusal(bad, advice=f"Nothing was sent.{advice}")
    if any(job.key for job in samples):
        plan.elsewhere = matching.by_job_key(tx, sheet, fresh)
    if sheet.skip_sent:
        found, keys = matching.anywhere(tx, sheet, fresh, {*places.jobs})
        plan.keys = {index: key for index, key in keys.items() if not every[index].batch}
        # A row of this batch may have that job, which was corrected in its own batch since.
        free = {row.job: row for row in plan.others}
        for index, id in found.items():
            if own := free.get(id):
                plan.known[index] = own
                places.put(index, own.job, own.row, own.position)
            else:
                plan.elsewhere[index] = id
        fresh = array("i", (index for index in fresh if index not in plan.known))
        taken = {*found.values()}
        plan.others = [row for row in plan.others if row.job not in taken]
    for index, id in plan.elsewhere.items():
        places.jobs[index] = id
    plan.fresh, plan.unsent = fresh, array("i", (i for i in fresh if i not in plan.elsewhere))
    return plan


def _incomplete(sheet: Sheet, new: Iterable[NewJob]) -> Iterator[rows.BadRow]:
    """A new row has no job to take a route or a file from."""
    for job in new if sheet.file else ():
        if job.route == rows.NOWHERE:
            yield rows.bad(job, InvalidInput, NO_ROUTE)
        elif sheet.file and (file := next(filter(rows.is_absent, each_file(job.files)), None)):
            yield rows.bad(job, InvalidInput, sheet.file.absent[file].complaint)
