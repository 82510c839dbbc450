"""Decides what becomes of each row of a send, or refuses them all. It stores nothing."""

from array import array
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from sqlalchemy import Row

from leasewright.errors import Conflict, InvalidInput
from leasewright.model import rows
from leasewright.model.work import NO_ROUTE, NewJob, each_file
from leasewright.store.db import turns
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches
from leasewright.store.sheets import corrections, matching, rivals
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
    for index, row in plan.known.items():
        places.put(index, row.job, row.row, row.position)
    fresh = array("i", (index for index, job in enumerate(places.jobs) if not job))
    if any(job.key for job in sheet.samples(fresh)):
        plan.elsewhere = matching.by_job_key(tx, sheet, fresh)
    found, spare = dict[int, Known](), list[Known]()
    if sheet.skip_sent:
        with_rivals = (index for index, row in plan.known.items() if row.aliases)
        matches, keys = matching.anywhere(tx, sheet, fresh, {*places.jobs}, with_rivals)
        plan.keys = {index: key for index, key in keys.items() if not every[index].batch}
        found, spare = matches.found, matches.free
    outdated |= _settle_rivals(tx, sheet, plan, fresh, found, spare)
    plan.corrections, bad = corrections.judge(tx, sheet, plan.known, outdated, lock=lock)
    if found:
        _place_found(plan, found)
    fresh = array("i", (index for index, job in enumerate(places.jobs) if not job))
    samples = sheet.samples(fresh)
    if sheet.file and (sheet.file.absent or any(job.route == rows.NOWHERE for job in samples)):
        bad += _incomplete(sheet, (every[index] for index in fresh))
    if bad:
        changed = any(isinstance(row.error, Conflict) for row in bad)
        advice = " Undo those changes, or send them as new rows with keys of their own." * changed
        raise rows.refusal(bad, advice=f"Nothing was sent.{advice}")
    for index, id in plan.elsewhere.items():
        places.jobs[index] = id
    plan.fresh, plan.unsent = fresh, array("i", (i for i in fresh if i not in plan.elsewhere))
    return plan


def _settle_rivals(
    tx: Tx,
    sheet: Sheet,
    plan: Plan,
    fresh: Sequence[int],
    found: dict[int, Known],
    spare: list[Known],
) -> set[int]:
    """`found` and `spare` are the jobs of `--skip-sent`. Gives the rows that change places."""
    taken = {row.job for row in found.values()}
    free = chain((row for row in plan.others if row.job not in taken), spare)
    jobless = (index for index in fresh if index not in found and index not in plan.elsewhere)
    moves = rivals.settle(tx, sheet, ChainMap(found, plan.known), jobless, free)
    # A row's own key may be that of the job which it gave up, so it gets its rival's.
    keys = {row.job: plan.keys.pop(i) for i, row in moves.items() if row and i in plan.keys}
    for index, row in sorted(moves.items()):
        was = plan.known.pop(index, None) or found.pop(index, None)
        plan.places.put(index, 0, 0, 0)
        if row and row.batch:
            plan.known[index] = row
            plan.places.put(index, row.job, row.row, row.position)
        elif row:
            found[index] = row
        elif was and was.job in keys:
            plan.keys[index] = keys[was.job]
    if moved := {(row.batch, row.row) for row in moves.values() if row}:
        plan.others = [row for row in plan.others if (row.batch, row.row) not in moved]
    return {*moves}


def _place_found(plan: Plan, found: dict[int, Known]) -> None:
    # A row of this batch may have that job, and not know all that the job has asked for.
    free = {row.job: row for row in plan.others}
    for index, row in found.items():
        if own := free.get(row.job):
            plan.known[index] = own
            plan.places.put(index, own.job, own.row, own.position)
        else:
            plan.elsewhere[index] = row.job
    taken = {row.job for row in found.values()}
    plan.others = [row for row in plan.others if row.job not in taken]


def _incomplete(sheet: Sheet, new: Iterable[NewJob]) -> Iterator[rows.BadRow]:
    """A new row has no job to take a route or a file from."""
    for job in new if sheet.file else ():
        if job.route == rows.NOWHERE:
            yield rows.bad(job, InvalidInput, NO_ROUTE)
        elif sheet.file and (file := next(filter(rows.is_absent, each_file(job.files)), None)):
            yield rows.bad(job, InvalidInput, sheet.file.absent[file].complaint)
