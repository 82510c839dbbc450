"""Adds jobs: all that are sent together or none, and each key once."""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import select

from leasewright.errors import Conflict, Forbidden, placed
from leasewright.model import routes
from leasewright.model.records import State
from leasewright.model.references import Upstream
from leasewright.model.rows import identity, row_key
from leasewright.model.values import quoted
from leasewright.model.work import NewJob, NewJobs, each_file
from leasewright.store import files, scope
from leasewright.store.db import bulk, sql
from leasewright.store.db.schema import events, jobs, profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, secret_arguments, waits
from leasewright.store.profiles import profile_states

_ACCOUNTS = select(profiles.c.name, profiles.c.account).where(sql.among(profiles.c.name, "names"))
_IN_USE = select(profiles.c.account).where(sql.among(profiles.c.account, "names"))
_KEYED = select(jobs.c.key, jobs.c.id, jobs.c.fingerprint).where(sql.among(jobs.c.key, "keys"))
_add_jobs = bulk.Inserter(
    jobs,
    lambda insert: insert.on_conflict_do_nothing(
        index_elements=["key"], index_where=jobs.c.key.is_not(None)
    ).returning(jobs.c.workspace, jobs.c.id),
    in_order=True,
)
_add_events = bulk.Inserter(events)
_WORKSPACE_BYTES = 10


def check(tx: Tx, sent: NewJobs) -> list[int | None]:
    """Refuse what `insert` would refuse. Return, for each job, the one that has its key."""
    check_routes(tx, sent.jobs)
    refuse_endless_waits(tx, sent.jobs)
    known = _known_keys(tx, sent.jobs)
    for job in _clashing(tx, sent, known).values():
        raise _key_taken(job, known[job.key][0] if job.key in known else None)
    return [known[job.key][0] if job.key in known else None for job in sent.jobs]


def refuse_endless_waits(tx: Tx, new: Sequence[NewJob]) -> None:
    judge = waits.Judge(tx, new)
    for job in new:
        if refusal := judge.refusal(job):
            raise refusal


def taken_keys(tx: Tx, new: NewJobs) -> dict[int, str]:
    """By position, what is to be said of each job whose key belongs to other work."""
    known = _known_keys(tx, new.jobs)
    return {
        position: _taken(job, known[job.key][0] if job.key in known else None)
        for position, job in _clashing(tx, new, known).items()
    }


def unrouted(tx: Tx, added: Sequence[tuple[int, NewJob]]) -> list[str]:
    """The new follow-ups whose profile or account does not exist, in sentences for their parent."""
    accounts = _accounts_by_route(tx, [job for _, job in added])
    return [
        f"The follow-up {job.task} (job {id}) is blocked: there is no {kind} {name}."
        for id, job in added
        for kind, name in [routes.split_route(job.route)]
        if kind != routes.TAG and job.route not in accounts
    ]


def _clashing(tx: Tx, new: NewJobs, known: dict[str, tuple[int, str]]) -> dict[int, NewJob]:
    """By position, the jobs whose key belongs to other work."""
    fingerprints = {key: fingerprint for key, (_, fingerprint) in known.items()}
    return {
        position: job
        for position, job in enumerate(new.jobs)
        if job.key is not None
        and (own := job.fingerprint(new.digests, tx.cipher))
        not in fingerprints.setdefault(job.key, own)
    }


def insert(tx: Tx, sent: NewJobs, parent: int | None = None) -> list[tuple[int, bool]]:
    """Each job's id, and whether it is new.

    Follow-ups (those with a `parent`) are judged by `followups`, and never refused here: their
    parent's success must stand. One whose profile has gone is blocked.
    """
    strict = parent is None
    accounts = check_routes(tx, sent.jobs) if strict else _accounts_by_route(tx, sent.jobs)
    if strict:
        refuse_endless_waits(tx, sent.jobs)
    placed = sent.jobs
    if any(job.batch or job.after_batch for job in placed):
        placed = [*map(batches.Numbering(tx, placed).place, placed)]
    outcome = [*add(tx, placed, sent, accounts, parent)]
    stored = list(zip(sent.jobs, placed, outcome, strict=True))
    for id, new in outcome:
        if new:
            tx.emit("enqueued", id)
    if rows := [(id, job) for asked, job, (id, new) in stored if new and asked.row != job.row]:
        own: dict[str, list[Any]] = {
            "job": [id for id, _ in rows],
            "batch": [job.batch for _, job in rows],
            "row": [job.row for _, job in rows],
            "key": [row_key(job.task, job.key) for _, job in rows],
            "fingerprint": [identity(job, sent.digests, tx.cipher) for _, job in rows],
        }
        batches.add_rows(tx, own)
    if waiting := [(id, job) for _, job, (id, new) in stored if new and job.after]:
        dependencies.add(tx, waiting, {job.handle: id for _, job, (id, _) in stored})
    return outcome


def add(
    tx: Tx,
    placed: Iterable[NewJob],
    sent: NewJobs,
    accounts: dict[str, str],
    parent: int | None = None,
) -> Iterator[tuple[int, bool]]:
    """The step of `insert` that stores the jobs themselves. It holds one chunk at a time."""
    for chunk in bulk.chunks(placed):
        added = _insert_new(tx, chunk, sent, accounts, parent)
        known = _known_keys(tx, [job for job, id in zip(chunk, added, strict=True) if id is None])
        for job, id in zip(chunk, added, strict=True):
            if id is not None:
                yield id, True
                continue
            owner, fingerprint = known[str(job.key)]
            if parent is None and job.fingerprint(sent.digests, tx.cipher) not in fingerprint:
                raise _key_taken(job, owner)
            yield owner, False


def record_added(tx: Tx, ids: Iterable[int]) -> None:
    """The events for what `add` gave, as a transaction's last step. `emit` would hold them all."""
    for chunk in bulk.chunks(ids):
        same = {"at": tx.now, "kind": "enqueued", "actor": tx.actor}
        _add_events(
            tx, {"job": chunk, **{name: [each] * len(chunk) for name, each in same.items()}}
        )


def _insert_new(
    tx: Tx, chunk: list[NewJob], sent: NewJobs, accounts: dict[str, str], parent: int | None
) -> list[int | None]:
    count, digits = len(chunk), 2 * _WORKSPACE_BYTES
    random = secrets.token_hex(_WORKSPACE_BYTES * count)
    # A letter first, so that no site or spreadsheet takes it for a number.
    workspaces = [f"w{random[at : at + digits]}" for at in range(0, len(random), digits)]
    same = {"parent": parent, "state": State.QUEUED.value, "created_at": tx.now}
    every: dict[str, list[Any]] = {"workspace": workspaces}
    every |= {name: [each] * count for name, each in same.items()}
    every |= _by_column(tx, chunk, sent, accounts, secret_arguments.of_jobs(tx, chunk))
    ids = [*map(dict(_add_jobs(tx, every)).get, workspaces)]
    added = [(id, job) for id, job in zip(ids, chunk, strict=True) if id is not None]
    for route in {"" if job.run_at else job.route for _, job in added}:
        tx.notify(route)
    attach_inputs(tx, added, sent)
    return ids


def columns(
    tx: Tx, job: NewJob, sent: NewJobs, accounts: dict[str, str], hidden: dict[str, set[str]]
) -> dict[str, Any]:
    """Those that follow from what the job asks for."""
    return {name: value for name, (value,) in _by_column(tx, [job], sent, accounts, hidden).items()}


def _by_column(
    tx: Tx, new: list[NewJob], sent: NewJobs, accounts: dict[str, str], hidden: dict[str, set[str]]
) -> dict[str, list[Any]]:
    now, targets = tx.now, [job.route for job in new]
    split = map(routes.split_route, {*targets})
    named = {routes.route(kind, name): name for kind, name in split if kind == routes.PROFILE}
    return {
        "task": [job.task for job in new],
        "args": [secret_arguments.stored(tx, job, hidden) for job in new],
        "files": [describe_files(job, sent) for job in new],
        "from_table": [job.from_table for job in new],
        "target": targets,
        "route": targets,
        "lane": [job.lane for job in new],
        "region": [job.region for job in new],
        "key": [job.key for job in new],
        "fingerprint": [job.key and job.fingerprint(sent.digests, tx.cipher) for job in new],
        "priority": [job.priority for job in new],
        "profile": [*map(named.get, targets)],
        "account": [*map(accounts.get, targets)],
        "due_at": [None if job.after or (job.run_at or 0) > now else now for job in new],
        "wake_at": [None if job.after or (job.run_at or 0) <= now else job.run_at for job in new],
        "run_at": [job.run_at for job in new],
        "batch": [job.batch for job in new],
        "row": [job.row for job in new],
        "after_batch": [job.after_batch for job in new],
        "unmet": [len(job.after) or None for job in new],
        "notation": [job.notation for job in new],
        "refs": [job.stored_references(_id_if_any) for job in new],
    }


def _id_if_any(upstream: Upstream) -> int | None:
    """Follow-ups have no ids yet. `dependencies.add` puts those in."""
    return upstream if isinstance(upstream, int) else None


def attach_inputs(tx: Tx, added: Iterable[tuple[int, NewJob]], sent: NewJobs) -> None:
    inputs = [
        (id, sent.stored[path]) for id, job in added if job.files for path in each_file(job.files)
    ]
    files.attach_inputs(tx, inputs)


def describe_files(job: NewJob, sent: NewJobs) -> str | None:
    if not job.files:
        return None
    return json.dumps(
        {
            name: [sent.stored[path]._asdict() for path in value]
            if isinstance(value, list)
            else sent.stored[value]._asdict()
            for name, value in job.files.items()
        }
    )


def _accounts_by_route(tx: Tx, new: Sequence[NewJob]) -> dict[str, str]:
    """The account behind each profile route and account route that exists."""
    targets = [routes.split_route(route) for route in {job.route for job in new}]
    found = {}
    if names := [name for kind, name in targets if kind == routes.PROFILE]:
        for name, account in tx.direct(_ACCOUNTS, names=sql.pack_each(names)):
            found[routes.route(routes.PROFILE, name)] = account
    if names := [name for kind, name in targets if kind == routes.ACCOUNT]:
        for (account,) in tx.all(_IN_USE, names=sql.pack_each(names)):
            found[routes.route(routes.ACCOUNT, account)] = account
    return found


def check_routes(tx: Tx, new: Sequence[NewJob]) -> dict[str, str]:
    """Refuse a profile or an account that does not exist. Returns each route's account."""
    accounts = _accounts_by_route(tx, new)
    if tx.scope is not None:
        for batch in {name for job in new for name in (job.batch, job.after_batch) if name}:
            batches.refuse_if_foreign(tx, batch)
    for job in new:
        if not scope.has_route(tx, job.route):
            where = job.route.replace(":", " ")
            raise Forbidden(job.complaint(f"With this token, no job can be sent to {where}."))
        if job.route not in accounts:
            kind, name = routes.split_route(job.route)
            if kind != routes.TAG:
                missing = (
                    profile_states.no_profile
                    if kind == routes.PROFILE
                    else profile_states.no_account
                )
                raise placed(job.source, missing(name))
    return accounts


def has_key(tx: Tx, key: str) -> bool:
    return bool(tx.all(_KEYED, keys=sql.pack_each([key])))


def _known_keys(tx: Tx, new: Sequence[NewJob]) -> dict[str, tuple[int, str]]:
    return key_owners(tx, {job.key for job in new if job.key is not None})


def key_owners(tx: Tx, keys: Iterable[str]) -> dict[str, tuple[int, str]]:
    """The job that has each key, and its fingerprint. One that was edited has two in that text."""
    return {
        key: (id, fingerprint)
        for part in sql.pack_in_parts((key,) for key in keys)
        for key, id, fingerprint in tx.all(_KEYED, keys=part)
    }


def _key_taken(job: NewJob, owner: int | None) -> Conflict:
    return Conflict(job.complaint(_taken(job, owner)))


def _taken(job: NewJob, owner: int | None) -> str:
    other = "an earlier job of this batch" if owner is None else f"job {owner}"
    # Under a new key, a correction would leave the old job to be retried and paid for as well.
    correct = "" if owner is None else " To correct that job, edit it."
    return (
        f"The key {quoted(job.key)} belongs to {other}, which has another task, route, "
        f"arguments or files.{correct} Use a new key only for new work."
    )
