"""What went amiss in a job without failing it."""

import json
from collections.abc import Iterable

from sqlalchemy import select, update

from leasewright.model import limits
from leasewright.store.db.schema import jobs
from leasewright.store.fence import FencedTx


def add(fenced: FencedTx, job: int, texts: Iterable[str]) -> None:
    """For a job whose row is locked. Past the limit, only its timeline has a warning."""
    this = jobs.c.id == job
    stored = json.loads(fenced.tx.scalar(select(jobs.c.warnings).where(this)) or "[]")
    new = [text for text in dict.fromkeys(texts) if text not in stored]
    for text in new:
        fenced.emit("warning", job, why=text)
    kept = [*stored, *new][: limits.WARNINGS_PER_JOB]
    if kept != stored:
        fenced.tx.run(update(jobs).where(this).values(warnings=json.dumps(kept)))
