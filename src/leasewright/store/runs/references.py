"""Turns `file_of` and `result_of` into the files and values that they name, at a job's start."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import select, update

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.artifact_names import hidden_tag
from leasewright.model.references import StoredFile, describe
from leasewright.model.secret_arguments import sealed
from leasewright.model.secrets import MASK
from leasewright.model.values import clip, quoted, to_json
from leasewright.model.work import Claimed, NewJob, each_file, map_files
from leasewright.store import files
from leasewright.store.db import sql
from leasewright.store.db.schema import events, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.jobs import dependencies, secret_arguments
from leasewright.store.runs import results, transitions

_RESULTS = select(*jobs.c["id", "result", "result_sealed"]).where(sql.among(jobs.c.id, "ids"))
_RESULTS_AT_A_TIME = 100


class Resolved(NamedTuple):
    args: str
    files: str | None


def resolve(tx: Tx, job: Claimed) -> Resolved:
    """Raises `InvalidInput`, with the names that do exist, if one names nothing."""
    args, inputs = json.loads(job.args), json.loads(job.files or "{}")
    found, carried = _resolve(tx, json.loads(str(job.refs)), args, inputs)
    declared = secret_arguments.of_task(tx, job.task)
    return found._replace(args=sealed(tx.cipher, job.task, found.args, declared, carried))


def resolve_request(tx: Tx, job: NewJob) -> NewJob:
    """The job as its start would leave it, to judge it by. Its upstream jobs have succeeded."""
    refs = json.loads(str(job.stored_references(lambda id: id)))
    own = map_files(job.files, lambda file: {"name": file.name, "blob": "", "size": 0})
    found, carried = _resolve(tx, refs, json.loads(job.args), own)
    inputs = map_files(json.loads(found.files or "{}"), lambda file: StoredFile(**file))
    carried = (*job.carried, *carried)
    return replace(job, args=found.args, files=inputs, references=None, carried=carried)


def check_masks(tx: Tx, job: Claimed) -> None:
    """Release 1.1 may have put a masked result into the arguments, at the job's first start."""
    for id in dependencies.upstream_of(tx, [job.id]).get(job.id, []):
        if _lost_its_secrets(tx, id):
            raise InvalidInput(f"Its arguments have {MASK} in them, and {_lost(id)}.")


def _resolve(
    tx: Tx, refs: dict[str, Any], args: dict[str, Any], inputs: dict[str, Any]
) -> tuple[Resolved, tuple[str, ...]]:
    """The arguments are in clear. With them come the secrets that they may carry."""
    for items in _by_job(refs, "missing").values():
        name, why = items[0]["argument"], items[0]["missing"]
        raise InvalidInput(clip(f"Argument {name} is missing. {why} Give it with job edit."))
    _read_files(tx, refs)
    carried = _read_results(tx, refs)
    for name, given in refs.items():
        items = list(each_file({name: given}))
        uploads = iter(inputs.get(name, ()))
        found = [next(uploads) if "upload" in item else item["value"] for item in items]
        into = inputs if any("file" in item for item in items) else args
        into[name] = found if isinstance(given, list) else found[0]
    text = to_json("The job's arguments", args, limits.RESOLVED_BYTES)
    return Resolved(text, json.dumps(inputs) if inputs else None), carried


def store(fenced: FencedTx, job: int, resolved: Resolved) -> None:
    """From here on the job needs its upstream jobs no more. It points to their blobs itself."""
    if transitions.running(fenced, job):
        inputs = each_file(json.loads(resolved.files or "{}"))
        files.attach_inputs(fenced.tx, [(job, StoredFile(**file)) for file in inputs])
        fenced.tx.run(update(jobs).where(jobs.c.id == job).values(refs=None, **resolved._asdict()))


def _by_job(refs: Mapping[str, Any], kind: str) -> dict[int, list[dict[str, Any]]]:
    found: dict[int, list[dict[str, Any]]] = {}
    for name, given in refs.items():
        for item in each_file({name: given}):
            if kind in item:
                item["argument"] = name
                found.setdefault(item["job"], []).append(item)
    return found


def _read_files(tx: Tx, refs: Mapping[str, Any]) -> None:
    wanted = _by_job(refs, "file")
    artifacts = files.of_jobs(tx, wanted, files.ARTIFACT)
    for id, items in wanted.items():
        has = {file.name: file for file in artifacts.get(id, [])}
        for item in items:
            name = next(iter(has)) if item["file"] is None and len(has) == 1 else item["file"]
            if name is not None and name not in has:
                tag = hidden_tag(tx.cipher, name)
                name = min((each for each in has if tag in each), key=len, default=name)
            if name not in has:
                problem = "several files" if name is None else f"no file {quoted(name)}"
                listed = f"{problem}. It has: {', '.join(has)}" if has else "no files"
                raise _unresolved(item, f"job {id} has {listed}")
            item["value"] = has[name]._asdict()


def _read_results(tx: Tx, refs: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the secrets that those results have in them."""
    wanted, size, carried = _by_job(refs, "result"), 0, set[str]()
    for id, text, whole in _results(tx, list(wanted)):
        if text is None:
            raise _unresolved(wanted[id][0], f"job {id} was pruned")
        shown = json.loads(text)
        result, secrets = results.opened(tx.cipher, whole) if whole else (shown, [])
        carried.update(secrets)
        lost = not whole and MASK in text and _lost_its_secrets(tx, id)
        for item in wanted[id]:
            try:
                item["value"] = _part_of(result, item)
            except InvalidInput:
                # The message quotes the result, so it must come from the masked one.
                _part_of(shown, item)
                raise _unresolved(item, f"{MASK} only stands for a secret there") from None
            part = json.dumps(item["value"])
            if lost and MASK in part:
                raise _unresolved(item, _lost(id))
            if (size := size + len(part)) > limits.RESOLVED_BYTES:
                most = limits.RESOLVED_BYTES // limits.MB
                raise _unresolved(item, f"the results pass {most} MiB here. Pass files instead")
    return tuple(carried)


def _results(tx: Tx, ids: list[int]) -> Iterator[tuple[int, str | None, bytes | None]]:
    for start in range(0, len(ids), _RESULTS_AT_A_TIME):
        some = ids[start : start + _RESULTS_AT_A_TIME]
        found = {row.id: tuple(row) for row in tx.all(_RESULTS, ids=sql.pack_each(some))}
        yield from (found.get(id, (id, None, None)) for id in some)


def _lost_its_secrets(tx: Tx, id: int) -> bool:
    """Whether its result is stored only with masks. Its timeline has all its warnings."""
    not_sealed = select(jobs.c.id).where(jobs.c.id == id, jobs.c.result_sealed.is_(None))
    warned = select(events.c.id).where(
        events.c.job == id, events.c.kind == "warning", events.c.data.contains(results.MASKED)
    )
    return bool(tx.first(not_sealed) and tx.first(warned.limit(1)))


def _lost(id: int) -> str:
    return (
        f"release 1.1 stored the result of job {id} with {MASK} in place of what it took for a "
        "secret. Edit this job to give it the true value, and then retry it"
    )


def _part_of(value: Any, item: Mapping[str, Any]) -> Any:
    place = f"the result of job {item['job']}"
    for step in item["result"]:
        if isinstance(value, dict):
            # JSON has turned a key such as 7 into text.
            step = str(step)
            if step not in value:
                keys = ", ".join(value) or "none"
                raise _unresolved(item, f"{place} has no key {quoted(step)}. It has: {keys}")
        elif not isinstance(value, list):
            raise _unresolved(item, f"{place} is {quoted(value)}, which has no {quoted(step)}")
        elif not (isinstance(step, int) and -len(value) <= step < len(value)):
            problem = f"is a list of {len(value):,}, which has no {quoted(step)}"
            raise _unresolved(item, f"{place} {problem}")
        value, place = value[step], f"{quoted(step)} in {place}"
    return value


def _unresolved(item: Mapping[str, Any], problem: str) -> InvalidInput:
    return InvalidInput(clip(f"Argument {item['argument']} is {describe(item)}, but {problem}."))
