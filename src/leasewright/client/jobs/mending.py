"""Applies a person's changes to a job that has ended, and checks them before they are stored."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from leasewright.authoring.task_check import refusal
from leasewright.backend import Backend
from leasewright.client.jobs.edits import Edit
from leasewright.errors import InvalidInput
from leasewright.model import routes
from leasewright.model.job_options import ROUTE_FIELDS
from leasewright.model.references import job_id
from leasewright.model.values import clip, header_key
from leasewright.model.work import NewJob, map_files, new_job, stored_digests
from leasewright.store.changes import edits, mending
from leasewright.store.jobs import enqueue, job_rows
from leasewright.tasks.app import App, registry_of


@dataclass(frozen=True, slots=True)
class Changes:
    """Whatever is not named stays as it is, so a cell is still read as its sheet's was."""

    args: Mapping[str, Any] = field(default_factory=dict)
    unset: Collection[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """Any of the fields of `Placement`, and `key`."""


def left_out(stored: Collection[str], given: Collection[str]) -> list[str]:
    """The arguments to unset, for a request that gives them all. A sheet's are under headers."""
    named = {*map(header_key, given)}
    return [name for name in stored if header_key(name) not in named]


def standing_of(backend: Backend, id: int) -> mending.Standing:
    return backend.db.read_indexed(mending.standing, job_id(id))


def owner_of(backend: Backend, key: str) -> int | None:
    owners = backend.db.read_indexed(enqueue.key_owners, [clip(key)])
    return next((id for id, _ in owners.values()), None)


def send_again(
    backend: Backend,
    id: int,
    changes: Changes,
    app: App | None = None,
    *,
    seen: str | None = None,
    pay_again: bool = False,
) -> mending.Sent:
    """`seen` is the version of the job that the changes were made to."""
    request = request_for(backend, id, changes, app, seen, pay_again)
    return backend.db.write(mending.send_again, id, request)


def request_for(
    backend: Backend, id: int, changes: Changes, app: App | None, seen: str | None, pay_again: bool
) -> mending.Request:
    db = backend.db
    # In this order, so that a change in between makes the version too old, and never the job.
    standing = standing_of(backend, id)
    page, _ = db.read_indexed(edits.read, [id], 0)
    if not page:
        raise job_rows.no_job(id)
    ((row, was),) = page
    job, names = _with_arguments(id, was, changes)
    job = _with_options(job, changes.options)
    read = backend.read_batch([job])
    if app is not None and standing.way and seen in (None, standing.version):
        spec = registry_of(app).find(job.task)
        if found := refusal(db, spec, job, row.unmet):
            raise InvalidInput(found.message)
        job = replace(job, secrets=job.secrets | spec.arguments.secrets)
    job = replace(job, files=map_files(job.files, backend.upload_batch(read).stored.__getitem__))
    key = changes.options.get("key")
    facts = job.plain_digest(stored_digests(job)), job.priority, job.run_at, key, seen
    digest = backend.cipher.keyed(hashlib.sha256(json.dumps(facts).encode()).hexdigest())[:16]
    return mending.Request(was, job, names, digest, seen or standing.version, pay_again)


def _with_arguments(id: int, old: NewJob, changes: Changes) -> tuple[NewJob, list[str]]:
    if not (changes.args or changes.unset):
        return old, []
    # The person has changed a cell's text where it stood, so it is still in its column's notation.
    job, names = Edit(changes.args, changes.unset).apply(id, replace(old, notation=None))
    return replace(job, notation=old.notation), names


def _with_options(job: NewJob, options: Mapping[str, Any]) -> NewJob:
    kind, name = routes.split_route(job.route)
    routed = any(each in options for each in ROUTE_FIELDS)
    route: dict[str, Any] = {} if routed else {kind: name}
    given = new_job(job.task, **route, **options)
    named = (each for each in options if each not in ROUTE_FIELDS)
    return replace(job, route=given.route, **{each: getattr(given, each) for each in named})
