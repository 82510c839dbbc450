"""What a worker writes about a job while it runs it."""

from typing import Any

from sqlalchemy import bindparam, case, update

from leasewright.model import gate, routes
from leasewright.model.records import Phase
from leasewright.model.work import StoredFile
from leasewright.store import endings, files, standings
from leasewright.store.fence import Fenced
from leasewright.store.schema import jobs

_CHANGE = update(jobs).where(
    jobs.c.id == bindparam("job"),
    jobs.c.account == bindparam("held_account"),
    jobs.c.token == bindparam("held_token"),
)
# An attempt that was given back, and turns out to have submitted, counts after all.
_RECEIPT = (
    _CHANGE.where(jobs.c.intent_at.is_not(None), jobs.c.receipt.is_(None))
    .values(attempts=case((jobs.c.attempts == 0, 1), else_=jobs.c.attempts))
    .returning(jobs.c.paced)
)


def _change(fenced: Fenced, job: int, statement: Any = _CHANGE, **columns: Any) -> Any:
    lease = fenced.lease
    return fenced.tx.run(
        statement, job=job, held_account=lease.account, held_token=lease.token, **columns
    )


def note(fenced: Fenced, job: int | None, kind: str, data: dict[str, Any]) -> None:
    fenced.emit(kind, job, **data)


def set_phase(fenced: Fenced, job: int, phase: Phase, settle: float) -> None:
    if _change(fenced, job, phase=phase.value, settle=settle).rowcount:
        fenced.emit("phase", job, phase=phase)


def set_progress(fenced: Fenced, job: int, fraction: float | None, text: str | None) -> None:
    _change(fenced, job, progress=fraction, progress_text=text)


def store_intent(fenced: Fenced, job: int, revision: int, settle: float) -> str | None:
    """Record that the job is about to submit, or return why it must not."""
    tx, name = fenced.tx, fenced.lease.profile
    row = endings.running(fenced, job)
    if row is None or row.intent_at is not None:
        return "it may have been submitted already"
    if row.cancel_requested:
        return "it was cancelled"
    profile = standings.one(tx, name)
    if block := gate.check(profile, routes.split_lane(row.lane)[1], tx.now):
        return block.cause
    if profile.revision != revision:
        return f"the settings of profile {name} changed"
    _change(
        fenced,
        job,
        intent_at=tx.now,
        settle=settle,
        phase=Phase.SUBMIT.value,
        route=routes.route(routes.SUBMITTED, name),
    )
    fenced.emit("intent", job)
    return None


def store_receipt(fenced: Fenced, job: int, receipt: str, shown: Any, recovered: bool) -> None:
    """`receipt` is JSON text. `shown` is the receipt as events may carry it."""
    now = fenced.tx.now
    stored = _change(
        fenced,
        job,
        _RECEIPT,
        receipt=receipt,
        submitted_at=now,
        polling_since=now,
        phase=Phase.POLL.value,
        interruptions=0,
    ).first()
    if stored is None:
        return
    if stored.paced:
        _change(fenced, job, paced=False)
        endings.count_start(fenced, now)
    fenced.emit("receipt", job, receipt=shown, recovered=recovered)


def add_artifact(fenced: Fenced, job: int, artifact: StoredFile) -> None:
    if endings.running(fenced, job):
        files.attach(fenced.tx, job, files.ARTIFACT, artifact)
        fenced.emit("artifact", job, name=artifact.name, size=artifact.size)
