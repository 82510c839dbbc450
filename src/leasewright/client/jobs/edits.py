"""Changes the arguments of stored jobs. All are judged before the first is changed."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

from leasewright.authoring.task_check import each_stored, refusal
from leasewright.backend import Backend
from leasewright.client.jobs.filters import refuse_all, refuse_unknown
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.records import State
from leasewright.model.references import encode
from leasewright.model.values import check_line, header_key, quoted, to_json
from leasewright.model.work import NewJob, map_files, new_job
from leasewright.store.changes import edits
from leasewright.store.changes.edits import Edited as Edited
from leasewright.store.db.database import Database
from leasewright.store.views import job_views
from leasewright.store.views.job_views import Filter
from leasewright.tasks.app import App, registry_of

# Heartbeats may be waiting for the commit.
_AT_A_TIME = 20_000
_EDITABLE = (State.QUEUED, State.BLOCKED, State.FAILED, State.CANCELLED)


class Edit:
    """The arguments to set and those to remove."""

    def __init__(self, args: Mapping[str, Any] | None, unset: Collection[str]) -> None:
        self._given = new_job("edit", args, tag="any")
        self._plain = json.loads(self._given.args)
        unset = [unset] if isinstance(unset, str) else unset
        self._names = [*(args or {}), *(check_line("name of an argument", n) for n in unset)]
        if not self._names:
            raise InvalidInput("Say what to change.", hint="Use --arg NAME=TEXT or --unset NAME.")
        if both := set(args or {}).intersection(unset):
            raise InvalidInput(f"The argument {quoted(min(both))} is both set and unset.")

    def upload(self, backend: Backend) -> None:
        stored = backend.upload_batch(backend.read_batch([self._given])).stored
        self._given = replace(self._given, files=map_files(self._given.files, stored.__getitem__))

    def apply(self, id: int, job: NewJob) -> tuple[NewJob, list[str]]:
        """The job with the edit, and the names of the arguments that it changes."""
        if strangers := set(self._given.after).difference(job.after):
            raise InvalidInput(
                f"Job {id} does not wait for job {strangers.pop()}, and an edit cannot make it. "
                "Give the value itself, or enqueue a new job. Nothing was changed."
            )
        before = json.loads(job.args), job.files, job.references or {}
        args, files, refs = after = [dict(part) for part in before]
        given = self._plain, self._given.files, self._given.references or {}
        notation = json.loads(job.notation or "{}")
        # A table's job has its arguments under their headers, which are matched loosely.
        headers = {header_key(n): n for part in before for n in part} if job.from_table else {}
        names = []
        for asked in self._names:
            name = headers.get(header_key(asked), asked)
            for part, new in zip(after, given, strict=True):
                if asked in new:
                    part[name] = new[asked]
                else:
                    part.pop(name, None)
            # The new value is no cell, so its column's way to write numbers does not bind it.
            was_cell = notation.pop(name, None) is not None
            if was_cell or _spelled(before, name) != _spelled(after, name):
                names.append(name)
        # Results of other jobs may have made the arguments larger than a sender may.
        most = limits.JSON_BYTES if len(job.args) <= limits.JSON_BYTES else limits.RESOLVED_BYTES
        edited = replace(
            job,
            args=to_json(f"The arguments of job {id}", args, most),
            files=files,
            secrets=self._given.secrets,
            references=refs or None,
            notation=job.notation and json.dumps(notation),
        )
        return edited, names


def _spelled(parts: Sequence[Mapping[str, Any]], name: str) -> str:
    args, files, refs = ({name: part[name]} if name in part else {} for part in parts)
    return repr((args, files, encode(refs, repr)))


def by_ids(backend: Backend, ids: Collection[int], edit: Edit, app: App | None) -> Edited:
    """All of them, or none."""
    db, ids = backend.db, sorted(ids)
    if app is not None:
        for stored in each_stored(db, ids):
            edits.refuse_obstacles([stored], ())
            if complaint := _complaint(db, app, edit, stored):
                raise InvalidInput(complaint)
    edit.upload(backend)
    return db.write(edits.edit, ids, edit.apply, True)


def by_filter(
    backend: Backend, wanted: Filter, edit: Edit, app: App | None, if_refused: bool
) -> Edited:
    """With no state in the filter, the unfinished and the failed jobs."""
    db, state = backend.db, wanted.get("state")
    refuse_all(wanted)
    if state not in (None, *_EDITABLE):
        raise InvalidInput(
            f"A job that is {state} cannot be edited. Use one of: {', '.join(_EDITABLE)}."
        )
    if if_refused and app is None:
        raise InvalidInput("--if-refused needs the code that refuses the jobs. Add --app FILE.")
    db.read(refuse_unknown, wanted)
    either = [wanted | {"unfinished": True}, wanted | {"state": State.FAILED}]
    ids = db.read(
        lambda tx: {id for f in ([wanted] if state else either) for id in job_views.ids(tx, f)}
    )
    chosen, passed_over = _choose(db, sorted(ids), edit, app, if_refused)
    edit.upload(backend)
    totals = astuple(Edited(passed_over=passed_over))
    for start in range(0, len(chosen), _AT_A_TIME):
        part = db.write_and_yield(edits.edit, chosen[start : start + _AT_A_TIME], edit.apply, False)
        totals = tuple(map(sum, zip(totals, astuple(part), strict=True)))
    return Edited(*totals)


def _choose(
    db: Database, ids: list[int], edit: Edit, app: App | None, if_refused: bool
) -> tuple[list[int], int]:
    """The jobs to edit, and how many others cannot be."""
    chosen, passed_over, unmended = [], 0, None
    specs = registry_of(app).tasks if app else {}
    for stored in each_stored(db, ids):
        row, job = stored
        if if_refused and not (job.task in specs and refusal(db, specs[job.task], job, row.unmet)):
            continue
        if edits.obstacle(row):
            passed_over += 1
        elif not (complaint := _complaint(db, app, edit, stored)):
            chosen.append(row.id)
        elif if_refused:
            unmended = unmended or complaint
        else:
            raise InvalidInput(complaint)
    if unmended and not chosen:
        raise InvalidInput(unmended)
    return chosen, passed_over


def _complaint(db: Database, app: App | None, edit: Edit, stored: edits.Stored) -> str | None:
    row, job = stored
    edited, _ = edit.apply(row.id, job)
    if app and (found := refusal(db, registry_of(app).find(job.task), edited, row.unmet)):
        return f"Job {row.id} would be refused after the edit, so none was changed. {found.message}"
    return None
