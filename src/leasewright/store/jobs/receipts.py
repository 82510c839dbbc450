"""Finds the job that already has a receipt, since no two jobs may take one result."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, bindparam, select

from leasewright.errors import Conflict
from leasewright.model.values import to_json
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, submissions
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx

_KEYS_REORDERED = 5
# By nothing but the receipt, so that no other index can seem the better one.
_SAME, _ENDED = (
    select(*table.c[names]).where(
        table.c.receipt.is_not(None), sql.among(table.c.receipt, "receipts")
    )
    for table, names in [
        (jobs, ("receipt", "account", "id", "task")),
        (submissions, ("receipt", "account", "job", "number")),
    ]
)
_JOB = select(jobs).where(jobs.c.id == bindparam("job"))


def holder(
    tx: Tx, job: int, receipt: str, account: str | None, task: str | None
) -> Row[Any] | None:
    """Another job with this receipt (JSON text), or any that had it before it submitted again."""
    spellings = sql.pack_each(_spellings(receipt))
    for other in tx.all(_SAME, receipts=spellings):
        if other.id != job and account in (None, other.account) and task in (None, other.task):
            return tx.run(_JOB, job=other.id).first()
    for past in tx.all(_ENDED, receipts=spellings):
        its = tx.run(_JOB, job=past.job).first()
        alike = its and account in (None, past.account) and task in (None, its.task)
        if its and alike and past.number < its.resubmits:
            return its
    return None


def unheld(fenced: FencedTx, receipts: Sequence[str]) -> list[bool]:
    """For each receipt (JSON text), whether it is free: no job of the account has or had it."""
    tx, spellings = fenced.tx, [*map(_spellings, receipts)]
    held: set[str] = set()
    for part in sql.pack_in_parts((each,) for own in spellings for each in own):
        for query in (_SAME, _ENDED):
            found = tx.all(query, receipts=part)
            held.update(row.receipt for row in found if row.account == fenced.lease.account)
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
