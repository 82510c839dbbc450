"""What a batch remembers of the options that its files came with. It may hold secrets."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Row, select

from leasewright.model import references, rows
from leasewright.model.references import InputFile, StoredFile
from leasewright.model.values import header_key
from leasewright.model.work import NewJob, as_stored, each_file, map_files
from leasewright.store.db import sql
from leasewright.store.db.schema import batch_rows, blobs, jobs
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.jobs import batches, job_rows
from leasewright.store.sheets.sheet import FileFacts

_PLAIN = ("args", "route", "region", "run_at", "after_batch")
# It stands among the names of tasks, and can be none.
_BUDGET = " budget"


class Recalled(NamedTuple):
    layouts: list[dict[str, Any]]
    """Those of the task's tables, with the one that was sent last at the end."""
    defaults: NewJob | None = None
    """None if the batch is new to the task. A file that has been pruned is absent."""
    reading: Mapping[str, str] = {}
    inferred: bool = False
    """No file came with options that were stored, so `defaults` is one of the batch's jobs."""


def remember(
    tx: Tx, batch: Row[Any], file: FileFacts, stored: Mapping[InputFile, StoredFile]
) -> None:
    job = file.defaults
    facts = {name: getattr(job, name) for name in _PLAIN} | {
        "files": map_files(job.files, lambda each: stored.get(each) or rows.absent(each.name, 0)),
        "after": job.after,
        "references": references.encode(job.references or {}, lambda id: id),
        "reading": file.reading,
        "layout": file.layout,
    }
    every = _stored(tx, batch)
    facts["layout"] = facts["layout"] or every.get(job.task, {}).get("layout")
    _store(tx, batch, every | {job.task: facts})


def remember_budget(tx: Tx, name: str, asked: Mapping[str, int | None]) -> None:
    every = _stored(tx, batch := batches.one(tx, name))
    _store(tx, batch, every | {_BUDGET: {**every.get(_BUDGET, {}), **asked}})


def recall_budget(tx: Tx, batch: Row[Any]) -> dict[str, int | None]:
    """What a sender last asked for in each unit."""
    return dict(_stored(tx, batch).get(_BUDGET, {}))


def recall(tx: Tx, name: str, task: str) -> Recalled:
    batches.refuse_if_foreign(tx, name)
    if (batch := batches.find(tx, name)) is None:
        return Recalled([])
    layouts = [layout for layout in json.loads(batch.layouts) if layout["task"] == task]
    if (facts := _stored(tx, batch).get(task)) is None:
        return Recalled(layouts, _inferred(tx, batch.name, task), inferred=True)
    layouts.sort(key=lambda layout: layout == facts["layout"])
    files: dict[str, Any] = {
        name: [StoredFile(*each) for each in given]
        if isinstance(given[0], list)
        else StoredFile(*given)
        for name, given in facts["files"].items()
    }
    alive = select(blobs.c.key).where(sql.among(blobs.c.key, "keys"), blobs.c.digest.is_not(None))
    there = {key for (key,) in tx.all(alive, keys=sql.pack_each(f.blob for f in each_file(files)))}
    files = map_files(files, lambda file: file if file.blob in there else rows.absent(file.name, 0))
    # A job that was pruned holds nothing up any more.
    upstream = select(jobs.c.id).where(sql.among(jobs.c.id, "ids"), ~jobs.c.pruned)
    after = tuple(id for (id,) in tx.all(upstream, ids=sql.pack_each(facts["after"])))
    job = NewJob(
        task,
        **{name: facts[name] for name in _PLAIN},
        files=files,
        key=None,
        priority=0,
        after=after,
        references=references.decode(facts["references"], files),
    )
    return Recalled(layouts, job, facts["reading"])


def _inferred(tx: Tx, batch: str, task: str) -> NewJob:
    """One of the batch's latest jobs, with a route only if all of them have the same."""
    of_rows = select(batch_rows.c.job).where(batch_rows.c.batch == batch)
    own = sql.one_of(jobs.c.id, of_rows), jobs.c.task + "" == task, ~jobs.c.pruned
    places = tx.all(select(*jobs.c["target", "region"]).where(*own).distinct().limit(2))
    route, region = places[0] if len(places) == 1 else (rows.NOWHERE, None)
    telling = jobs.c.edited.is_(None), jobs.c.from_table, jobs.c.files.is_not(None), jobs.c.id
    latest = select(jobs.c.id).where(*own).order_by(*(each.desc() for each in telling)).limit(1)
    if row := tx.first(select(*job_rows.REQUEST).where(jobs.c.id == latest.scalar_subquery())):
        job = as_stored(row, tx.cipher)
        return replace(job, route=route, region=region, run_at=None, references=None)
    return NewJob(task, "{}", {}, route, region, None, 0, None)


def argument_names(tx: Tx, name: str, task: str) -> set[str]:
    """Of all the arguments that the jobs of the batch's rows have, as `header_key` gives them."""
    of_rows = select(batch_rows.c.job).where(batch_rows.c.batch == batches.one(tx, name).name)
    own = sql.one_of(jobs.c.id, of_rows), jobs.c.task + "" == task, ~jobs.c.pruned
    names = set[str]()
    for row in tx.run(select(*job_rows.REQUEST).where(*own).execution_options(yield_per=CHUNK)):
        job = as_stored(row, tx.cipher)
        names.update(json.loads(job.args), job.files, job.references or ())
    return {*map(header_key, names)}


def _stored(tx: Tx, batch: Row[Any]) -> dict[str, Any]:
    assert tx.cipher
    return dict(
        json.loads(tx.cipher.unseal(batch.defaults, _purpose(batch))) if batch.defaults else {}
    )


def _store(tx: Tx, batch: Row[Any], every: Mapping[str, Any]) -> None:
    assert tx.cipher
    sealed = tx.cipher.seal(json.dumps(every).encode(), _purpose(batch))
    batches.change(tx, batch.name, defaults=sealed)


def _purpose(batch: Row[Any]) -> str:
    # Part of the stored format.
    return f"defaults of batch {batch.name}"
