"""Reads questions, as far as the caller may see them."""

import json
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, Select, case, exists, func, select, true

from leasewright.errors import NotFound
from leasewright.model.questions import Choice, QuestionEnd, QuestionRecord
from leasewright.model.records import Artifact, BlockReason, JobRecord, State
from leasewright.model.references import StoredFile
from leasewright.model.secret_arguments import masked
from leasewright.model.values import moment, moment_or_none, quoted
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, questions
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches
from leasewright.store.jobs import questions as rows
from leasewright.store.views import filter_names, paging
from leasewright.store.views.paging import Page

_SHOWN = [each for each in questions.c if each.name not in ("picture", "answer_sealed", "marks")]
_ANCESTORS = 5
_MOST_AT_ONCE = 10


class Group(NamedTuple):
    """The open questions of one task in one batch, or those that a profile asks for itself."""

    batch: str | None
    task: str | None
    profile: str | None
    """Set only for questions that have no job."""
    questions: int
    first: int
    last: int


def _visible(tx: Tx, *columns: Any) -> Select[Any]:
    query = select(*columns).outerjoin_from(questions, jobs, jobs.c.id == questions.c.job)
    if tx.scope is None:
        return query
    its_job = case((questions.c.job.is_(None), true()), else_=scope.jobs(tx))
    its_profile = scope.had_profile(tx, questions.c.profile, questions.c.asked_at)
    return query.where(its_job, case((questions.c.job.is_(None), its_profile), else_=true()))


def _read(tx: Tx) -> Select[Any]:
    derived = questions.c.picture.is_not(None).label("pictured"), rows.is_open(tx).label("open")
    return _visible(tx, *_SHOWN, *jobs.c["task", "batch", "row", "restored"], *derived)


def stored(tx: Tx, id: int) -> Row[Any]:
    if row := tx.run(_read(tx).where(questions.c.id == id)).first():
        return row
    raise NotFound(f"There is no question {id}.", hint="See them with: leasewright question list")


def one(tx: Tx, id: int) -> QuestionRecord:
    """Whether it is open or not."""
    return record(tx, stored(tx, id))


def listed(tx: Tx, /, *, limit: int, **wanted: Any) -> list[QuestionRecord]:
    """The first of those that `_ordered` chooses."""
    return [record(tx, row) for row in tx.all(_ordered(tx, **wanted).limit(limit))]


def page(tx: Tx, /, *, limit: int, **wanted: Any) -> Page[QuestionRecord]:
    """As `listed`, but with fewer questions if they are large."""
    size = paging.size_of(tx, *questions.c["text", "choices", "shown", "answer"])
    read = partial(map, partial(record, tx))
    return paging.read(tx, [_ordered(tx, **wanted)], (questions.c.id, size), limit, read)


def _ordered(
    tx: Tx,
    *,
    job: int | None = None,
    batch: str | None = None,
    task: str | None = None,
    profile: str | None = None,
    expiring: bool | None = None,
    ended: bool = False,
    after: int = 0,
) -> Select[Any]:
    """The open ones, oldest first. With `ended`, the others too."""
    # A sum, so that the few that expire are not looked for along the primary key.
    id = questions.c.id + 0 if expiring else questions.c.id
    query = _read(tx).where(id > after).order_by(id)
    query = query.where(*_fitting(tx, job=job, batch=batch, task=task, profile=profile))
    if expiring is not None:
        query = query.where(
            questions.c.token.is_not(None) if expiring else questions.c.until.is_(None)
        )
    return query if ended else query.where(*_among_open(tx, job, expiring))


def _among_open(tx: Tx, job: int | None = None, expiring: bool | None = None) -> list[Any]:
    """With the condition of their index, unless a narrower one serves."""
    return [rows.is_open(tx), *([] if job or expiring else [questions.c.ending.is_(None)])]


def _fitting(
    tx: Tx,
    *,
    job: int | None = None,
    batch: str | None = None,
    task: str | None = None,
    profile: str | None = None,
) -> list[ColumnElement[bool]]:
    equal = {
        questions.c.job: job,
        questions.c.profile: profile and filter_names.meant(tx, "profile", profile),
        jobs.c.task + "": task and filter_names.meant(tx, "task", task),
        jobs.c.batch + "": batch and _batch_name(tx, batch),
    }
    return [column == value for column, value in equal.items() if value is not None]


def _batch_name(tx: Tx, name: str) -> str:
    """A token may also go through its own questions in a batch that it shares with others."""
    found = batches.find(tx, name)
    if found and tx.scalar(select(exists().where(jobs.c.batch == found.name, scope.jobs(tx)))):
        return str(found.name)
    return str(batches.one(tx, name).name)


def open_ids(tx: Tx, /, **wanted: Any) -> list[int]:
    """Oldest first. It takes `job`, `batch`, `task` and `profile`, as `listed` does."""
    query = _visible(tx, questions.c.id).where(*_fitting(tx, **wanted))
    query = query.where(*_among_open(tx, wanted.get("job")))
    return [id for (id,) in tx.all(query.order_by(questions.c.id))]


def ended_ids(tx: Tx, job: int) -> list[int]:
    """Of a job's questions that are no longer open, the latest first."""
    query = _visible(tx, questions.c.id, rows.is_open(tx)).where(questions.c.job == job)
    return [id for id, is_open in tx.all(query.order_by(questions.c.id.desc())) if not is_open]


def some(tx: Tx, ids: Sequence[int]) -> list[QuestionRecord]:
    """In the order of the ids, whether they are open or not."""
    found = tx.all(_read(tx).where(questions.c.id.in_(ids)))
    return [record(tx, row) for row in sorted(found, key=lambda row: ids.index(row.id))]


def counts(tx: Tx) -> tuple[int, int]:
    """How many open questions expire, and how many keep."""
    counted = _visible(tx, func.count(questions.c.until), func.count()).where(*_among_open(tx))
    expiring, every = tx.first(counted)
    return expiring, every - expiring


def arguments(tx: Tx, asked: Collection[QuestionRecord]) -> dict[int, dict[str, Any]]:
    """By question, its job's arguments, masked, and those of the jobs that led to it.

    A follow-up that asks is often given only files, and its row's words are in its parent.
    """
    found: dict[int, dict[str, Any]] = {each.id: {} for each in asked}
    reached = {each.id: each.job for each in asked if each.job is not None}
    query = select(*jobs.c["id", "parent", "args"]).where(scope.jobs(tx))
    for _ in range(_ANCESTORS):
        if not reached:
            break
        read = {job.id: job for job in tx.all(query.where(jobs.c.id.in_({*reached.values()})))}
        theirs = {id: read[job] for id, job in reached.items() if job in read}
        for id, job in theirs.items():
            found[id] = masked(json.loads(job.args)) | found[id]
        reached = {id: job.parent for id, job in theirs.items() if job.parent is not None}
    return found


def groups(tx: Tx, besides: Collection[int] = ()) -> list[Group]:
    """The oldest first. The questions with the ids in `besides` are left out."""
    own = case((questions.c.job.is_(None), questions.c.profile)).label("profile")
    each = _visible(tx, jobs.c.batch, jobs.c.task, own, questions.c.id).where(*_among_open(tx))
    *kind, id = each.where(questions.c.id.not_in(besides)).subquery().c
    counted = select(*kind, func.count(), func.min(id), func.max(id)).group_by(*kind)
    return sorted(map(Group._make, tx.all(counted)), key=lambda group: group.first)


def of_jobs(tx: Tx, ids: Collection[int]) -> dict[int, int]:
    """The open question of each of these jobs that has one."""
    query = select(questions.c.job, questions.c.id).where(sql.among(questions.c.job, "ids"))
    return dict(tx.all(query.where(rows.is_open(tx)), ids=sql.pack_each(ids))) if ids else {}


def awaited_by(tx: Tx, job: JobRecord) -> list[QuestionRecord]:
    """Its own open questions, or else that of a hook which it cannot go on without."""
    if job.question is not None:
        return listed(tx, job=job.id, limit=_MOST_AT_ONCE)
    begun = job.state in (State.RUNNING, State.IN_DOUBT) and job.reason is None
    if job.profile is None or not (begun or job.reason == BlockReason.NEEDS_ANSWER):
        return []
    of_hook = _read(tx).where(questions.c.profile == job.profile, *_of_hooks(tx))
    return [record(tx, row) for row in tx.all(of_hook)]


def of_hooks(tx: Tx) -> dict[str, int]:
    """By profile, the open question that none of its jobs has asked."""
    return dict(tx.all(select(questions.c.profile, questions.c.id).where(*_of_hooks(tx))))


def _of_hooks(tx: Tx) -> tuple[ColumnElement[bool], ...]:
    return questions.c.token.is_not(None), (questions.c.job + 0).is_(None), rows.is_open(tx)


def file(tx: Tx, id: int, sha256: str) -> StoredFile:
    row = stored(tx, id)
    for each in (*(offer.file for offer in rows.offers(row)), *rows.shown(row)):
        if each and each.sha256 == sha256:
            return each
    raise NotFound(f"Question {id} has no file with the digest {quoted(sha256)}.")


def picture(tx: Tx, id: int) -> bytes:
    sealed = stored(tx, id).open and tx.scalar(
        select(questions.c.picture).where(questions.c.id == id)
    )
    if not sealed:
        raise NotFound(f"Question {id} has no picture of a tab.")
    assert tx.cipher
    return tx.cipher.unseal(sealed, rows.PICTURE)


def record(tx: Tx, row: Row[Any]) -> QuestionRecord:
    expired = row.until is not None and row.until <= tx.now
    end = row.ending or (QuestionEnd.TIMED_OUT if expired else QuestionEnd.WITHDRAWN)
    return QuestionRecord(
        id=row.id,
        text=row.text,
        choices=[Choice(text=text, file=it and _artifact(it)) for text, it in rows.offers(row)],
        show=[*map(_artifact, rows.shown(row))],
        picture=bool(row.pictured and row.open),
        secret=row.secret,
        profile=row.profile,
        job=row.job,
        task=row.task,
        batch=row.batch,
        row=row.row,
        asked_at=moment(row.asked_at),
        expires_at=moment_or_none(row.until),
        restored=bool(row.restored),
        end=None if row.open else QuestionEnd(end),
        answer=row.answer,
        answered_by=row.answered_by,
    )


def _artifact(file: StoredFile) -> Artifact:
    return Artifact(name=file.name, size=file.size, sha256=file.sha256)
