"""Finds the job that already has a receipt, since no two jobs may take one result."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, select

from leasewright.errors import Conflict
from leasewright.model.values import to_json
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, submissions
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx

_KEYS_REORDERED = 5
_EARLIER = select(jobs).join(
    submissions, (submissions.c.job == jobs.c.id) & (submissions.c.number < jobs.c.resubmits)
)


def holder(
    tx: Tx, job: int, receipt: str, account: str | None, task: str | None
) -> Row[Any] | None:
    """Another job with this receipt (JSON text), or any that had it before it submitted again."""
    spellings = _spellings(receipt)
    same = jobs.c.receipt.is_not(None), jobs.c.receipt.in_(spellings), jobs.c.id != job
    had = submissions.c.receipt.is_not(None), submissions.c.receipt.in_(spellings)
    past = _EARLIER.where(*had)
    for query, table in ((select(jobs).where(*same), jobs), (past, submissions)):
        alike = [table.c.account == account] if account else []
        alike += [jobs.c.task == task] if task else []
        if found := tx.run(query.where(*alike).limit(1)).first():
            return found
    return None


def unheld(fenced: FencedTx, receipts: Sequence[str]) -> list[bool]:
    """For each receipt (JSON text), whether it is free: no job of the account has or had it."""
    tx, spellings = fenced.tx, [*map(_spellings, receipts)]
    held: set[str] = set()
    for part in sql.pack_in_parts((each,) for own in spellings for each in own):
        for table in (jobs, submissions):
            same = table.c.receipt.is_not(None), sql.among(table.c.receipt, "receipts")
            # Spelled so that the index of receipts serves it.
            query = select(table.c.receipt).where(
                *same, table.c.account + "" == fenced.lease.account
            )
            held.update(tx.run(query, receipts=part).scalars())
    return [held.isdisjoint(own) for own in spellings]


def refuse_if_held(tx: Tx, job: Row[Any], account: str, receipt: str) -> None:
    """For one that a person gives, who may have looked at another task or account by mistake."""
    # A bare number may be an order of one task and an invoice of another. An address is one thing.
    task = job.task if receipt.strip('" ').isdecimal() else None
    if other := holder(tx, job.id, receipt, None if "://" in receipt else account, task):
        who = f"job {other.id}" if scope.has_job(tx, other) else "another job"
        who = "an earlier submission" if other.id == job.id else who
        raise Conflict(
            f"That receipt belongs to {who}, so job {job.id} would get the wrong result. Nothing "
            f"was changed. Look on the site for what job {job.id} itself submitted: its workspace "
            f"is {job.workspace}."
        )


def _spellings(receipt: str) -> list[str]:
    """One receipt may be built with its keys in another order, or typed as a number or as text."""
    value = json.loads(receipt)
    others: list[Any] = []
    if isinstance(value, dict) and len(value) <= _KEYS_REORDERED:
        others = [*map(dict, itertools.permutations(value.items()))]
    elif isinstance(value, str):
        others = [bare := value.strip()]
        if "://" in bare:
            others += [bare.rstrip("/"), f"{bare.rstrip('/')}/"]
        elif bare.isascii() and bare.isdecimal() and len(bare) < 20:
            others += [int(bare)] if str(int(bare)) == bare else []
    elif type(value) is int:
        others = [str(value)]
    return [receipt, *(to_json("The receipt", each) for each in others)]
