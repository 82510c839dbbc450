"""Decides what becomes of each row of a send, or refuses them all. It stores nothing."""

from collections.abc import Iterable, Iterator, Mapping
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
from leasewright.store.sheets.matching import Known
from leasewright.store.sheets.sheet import Sheet


@dataclass
class Plan:
    batches: dict[str, Row[Any]] = field(default_factory=dict)
    """By case-folded name."""
    known: dict[int, Known] = field(default_factory=dict)
    """The batch's row for each of the sheet's that it has, by index."""
    others: list[Known] = field(default_factory=list)
    """The batch's rows that a file does not have."""
    corrections: dict[int, Correction] = field(default_factory=dict)
    elsewhere: dict[int, int] = field(default_factory=dict)
    """The jobs outside their batch that rows have, by a key or by `--skip-sent`."""
    unsent: dict[int, NewJob] = field(default_factory=dict)

    def numbers(self, placed: Mapping[int, NewJob]) -> dict[int, int]:
        """Each row's number in its batch, in the order of the send, once the new ones have one."""
        numbers = {index: row.row for index, row in self.known.items()}
        numbers |= {index: job.row for index, job in placed.items() if job.row}
        return dict(sorted(numbers.items()))


def make_plan(tx: Tx, sheet: Sheet, *, lock: bool) -> Plan:
    plan, every, outdated = Plan(), sheet.new.jobs, set[int]()
    if lock and sheet.skip_sent:
        turns.send_alone(tx, every[0].task)
    by_batch: dict[str, list[int]] = {}
    for index, job in enumerate(every):
        if job.batch:
            by_batch.setdefault(job.batch.casefold(), []).append(index)
    for folded, indexes in sorted(by_batch.items()):
        name = str(every[indexes[0]].batch)
        batch = batches.lock(tx, name) if lock else batches.find(tx, name)
        batches.refuse_if_foreign(tx, name)
        matches = matching.in_batch(tx, sheet, indexes, batch)
        plan.batches |= {folded: batch} if batch else {}
        plan.known |= matches.found
        plan.others += matches.free
        outdated |= matches.outdated
    plan.corrections, bad = corrections.judge(tx, sheet, plan.known, outdated, lock=lock)
    plan.unsent = {index: job for index, job in enumerate(every) if index not in plan.known}
    if bad := [*bad, *_incomplete(sheet, plan.unsent.values())]:
        changed = any(isinstance(row.error, Conflict) for row in bad)
        advice = " Undo those changes, or send them as new rows with keys of their own." * changed
        raise rows.refusal(bad, advice=f"Nothing was sent.{advice}")
    plan.elsewhere, keys = matching.by_job_key(tx, sheet, plan.unsent), dict[int, str]()
    if sheet.skip_sent:
        spoken_for = {row.job for row in plan.known.values()}
        found, keys = matching.anywhere(tx, sheet, [*plan.unsent], spoken_for)
        # A row of this batch may have that job, which was corrected in its own batch since.
        free = {row.job: row for row in plan.others}
        plan.known |= {index: free[id] for index, id in found.items() if id in free}
        plan.elsewhere |= {index: id for index, id in found.items() if id not in free}
        taken = {*found.values()}
        plan.others = [row for row in plan.others if row.job not in taken]
    plan.unsent = {
        index: replace(job, key=keys[index]) if index in keys and not job.batch else job
        for index, job in plan.unsent.items()
        if index not in plan.elsewhere and index not in plan.known
    }
    return plan


def _incomplete(sheet: Sheet, new: Iterable[NewJob]) -> Iterator[rows.BadRow]:
    """A new row has no job to take a route or a file from."""
    for job in new if sheet.file else ():
        if job.route == rows.NOWHERE:
            yield rows.bad(job, InvalidInput, NO_ROUTE)
        elif sheet.file and (file := next(filter(rows.is_absent, each_file(job.files)), None)):
            yield rows.bad(job, InvalidInput, sheet.file.absent[file].complaint)
