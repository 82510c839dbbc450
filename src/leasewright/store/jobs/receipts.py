"""Finds the job that already has a receipt, since no two jobs may take one result."""

import itertools
import json
from typing import Any

from sqlalchemy import Row, select

from leasewright.errors import Conflict
from leasewright.model.values import to_json
from leasewright.store import scope
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx

_KEYS_REORDERED = 5


def holder(tx: Tx, job: int, receipt: str, *where: Any) -> Row[Any] | None:
    """Another job with this receipt (JSON text)."""
    same = jobs.c.receipt.is_not(None), jobs.c.receipt.in_(_spellings(receipt)), jobs.c.id != job
    return tx.run(select(jobs).where(*same, *where).limit(1)).first()


def refuse_if_held(tx: Tx, job: Row[Any], account: str, receipt: str) -> None:
    """For one that a person gives, who may have looked at another task or account by mistake."""
    # A bare number may be an order of one task and an invoice of another. An address is one thing.
    where = [] if "://" in receipt else [jobs.c.account == account]
    where += [jobs.c.task == job.task] if receipt.strip('" ').isdecimal() else []
    if other := holder(tx, job.id, receipt, *where):
        who = f"job {other.id}" if scope.has_job(tx, other) else "another job"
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
