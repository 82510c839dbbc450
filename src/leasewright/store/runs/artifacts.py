"""A running job's artifacts. Its timeline says which phase kept each, and under what given name."""

import json

from sqlalchemy import select

from leasewright.model.artifact_names import Named
from leasewright.model.records import Phase
from leasewright.model.work import StoredFile
from leasewright.store import files
from leasewright.store.db.schema import events
from leasewright.store.fence import FencedTx
from leasewright.store.runs import transitions


def add(fenced: FencedTx, job: int, file: StoredFile, phase: Phase, given: str | None) -> None:
    if transitions.running(fenced, job):
        files.attach(fenced.tx, job, files.ARTIFACT, file)
        naming = {} if given is None else {"given": given}
        fenced.emit("artifact", job, name=file.name, size=file.size, phase=phase, **naming)


def stored(fenced: FencedTx, job: int) -> list[Named]:
    found = files.of_jobs(fenced.tx, [job], files.ARTIFACT).get(job)
    if not found:
        return []
    query = select(events.c.data).where(events.c.job == job, events.c.kind == "artifact")
    timeline = (json.loads(data) for (data,) in fenced.tx.all(query.order_by(events.c.id)))
    latest = {event["name"]: event for event in timeline}
    return [
        Named(file.name, file.sha256, event.get("given"), event.get("phase"))
        for file in found
        for event in [latest.get(file.name, {})]
    ]
