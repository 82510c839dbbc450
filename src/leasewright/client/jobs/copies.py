"""A request for a copy of a job, which may repeat its work or need what no form can hold."""

import json
from typing import Any

from leasewright.backend import Backend
from leasewright.client.jobs import mending
from leasewright.errors import InvalidInput, NotFound
from leasewright.model import declared
from leasewright.model.job_options import Placement
from leasewright.model.records import State
from leasewright.model.references import job_id
from leasewright.model.secret_arguments import Carrying, is_sealed
from leasewright.model.secrets import MASK
from leasewright.model.values import clip
from leasewright.store.changes import edits
from leasewright.store.changes.mending import Sent
from leasewright.store.jobs import enqueue
from leasewright.store.views import job_views
from leasewright.tasks.app import App

_ENDED_BADLY = (State.FAILED, State.CANCELLED)


def instead_of_copy(
    backend: Backend, id: int, fields: dict[str, Any], app: App | None, pay_again: bool
) -> Sent | None:
    """Take a request for a copy of a job, as `enqueue` would get it, if it repeats that work.

    It does if the job failed or was cancelled, or if another such request has just mended it.
    """
    (job,) = backend.db.read_indexed(job_views.get, [job_id(id)])
    earlier = mending.standing_of(backend, id).earlier.values()
    mended = id in earlier and not pay_again
    if fields["task"] != job.task or not (job.state in _ENDED_BADLY or mended):
        return None
    key = fields["key"]
    if key is not None and mending.owner_of(backend, key) not in (None, id, *earlier):
        return None  # The key's own job is the answer, and nothing is added.
    place = {"batch": job.batch, "after_batch": job.after_batch}
    moved = any(
        fields[name] and fields[name].casefold() != (own or "").casefold()
        for name, own in place.items()
    )
    if moved or not set(job.after).issuperset(fields["after"] or ()):
        raise InvalidInput(
            f"Job {id} is sent again in its own batch, and waits for what it waited for. "
            "Leave out batch, after and after_batch."
        )
    options = {name: fields[name] for name in declared.fields(Placement)} | (
        {} if key is None else {"key": key}
    )
    shown = [name for name, each in job.args.items() if each != MASK]
    changes = mending.Changes(fields["args"], mending.left_out(shown, fields["args"]), options)
    return mending.send_again(backend, id, changes, app, pay_again=pay_again)


def hidden_arguments(backend: Backend, id: int, task: str) -> dict[str, Any]:
    """A job's files and secrets, which no page can hold, as `enqueue` takes them."""
    page, _ = backend.db.read_indexed(edits.read, [id], 0)
    if not page or page[0].row.pruned or page[0].job.task != task:
        raise NotFound(f"There is no job {id} of task {task} to take files and secrets from.")
    stored, clear = json.loads(page[0].row.args), json.loads(page[0].job.args)
    carried = page[0].job.carried
    secrets = {name: Carrying(clear[name], carried) for name in stored if is_sealed(stored[name])}
    return {**page[0].job.files, **secrets}


def is_repeat(backend: Backend, key: str) -> bool:
    return backend.db.read_indexed(enqueue.has_key, clip(key))
