"""Arguments that stand for a file or the result of another job, which may not have run yet."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.record_marks import key_of
from leasewright.model.records import Artifact
from leasewright.model.values import StoredAsNull, check_id, check_line, quoted


class StoredFile(NamedTuple):
    name: str
    blob: str
    size: int

    @property
    def sha256(self) -> str:
        return self.blob.partition(".")[0]


InputFile = Path | StoredFile
"""One that is yet to be uploaded, or one that the blob store has."""


class Followup(StoredAsNull):
    """A job that `job.enqueue` has asked for. It gets its id when its parent succeeds."""

    def __init__(self, task: str, position: int) -> None:
        self.task = task
        self._position = position

    def __await__(self) -> Generator[Any, None, Self]:
        yield from ()
        return self

    def __repr__(self) -> str:
        return f"follow-up {self._position + 1} ({self.task})"


class HasId(Protocol):
    """A `JobRecord`, a `BatchRow` or the running `job` can stand for a job's id."""

    @property
    def id(self) -> int | None: ...


Upstream = int | Followup
JobLike = Upstream | HasId
"""A job's id, its `JobRecord` or `BatchRow`, the running `job`, or what `job.enqueue` returned."""


class Reference:
    """This argument stands for another job's file or result. See `file_of` and `result_of`."""

    def __init__(self, job: Upstream, part: dict[str, Any]) -> None:
        self._job = job
        self._part = part

    def __repr__(self) -> str:
        return describe({"job": self._job, **self._part})


def file_of(job: JobLike, name: str | Artifact | None = None) -> Reference:
    """An argument that will be an artifact of that job. Leave `name` out if it has only one."""
    name = key_of("artifact", name)
    checked = None if name is None else check_line("name of a file", name, limits.KEY_LENGTH)
    return Reference(upstream(job), {"file": checked})


def result_of(job: JobLike, *path: str | int) -> Reference:
    """An argument that will be that job's result, or the part that these keys and indexes name."""
    if len(path) > limits.JSON_DEPTH or not all(isinstance(step, str | int) for step in path):
        raise InvalidInput(f"result_of takes a job, then keys and indexes, not {quoted(path)}.")
    return Reference(upstream(job), {"result": list(path)})


def missing(parent: int, why: str, file: str | None = None) -> Reference:
    """It holds the place of a follow-up's argument, which must be given anew before a start."""
    part: dict[str, Any] = {"result": []} if file is None else {"file": file}
    return Reference(parent, part | {"missing": why})


def upstream(job: JobLike) -> Upstream:
    return job if isinstance(job, Followup) else job_id(job)


def job_id(job: object) -> int:
    """Other things have an `id` too, and taking one of theirs would reach a stranger's job."""
    if isinstance(job, Followup):
        raise InvalidInput(f"The {job!r} has no id until the job that asked for it has succeeded.")
    # The running job has no one class, since synchronous code gets a stand-in for it.
    return check_id("job", getattr(job, "id", job) if hasattr(job, "workspace") else job)


def job_ids(jobs: Iterable[object]) -> list[int]:
    if not isinstance(jobs, Iterable) or isinstance(jobs, str | bytes):
        raise InvalidInput(f"Give a list of jobs or of their ids, not {quoted(jobs)}.")
    return [*map(job_id, jobs)]


def job_of(reference: Reference) -> Upstream:
    return reference._job


def is_file(value: object) -> bool:
    return isinstance(value, InputFile) or (isinstance(value, Reference) and "file" in value._part)


def encode(references: Mapping[str, Any], id_of: Callable[[Upstream], Any]) -> dict[str, Any]:
    """The stored form. A list keeps the places of the plain values and files that it also has."""

    def item(value: Any) -> dict[str, Any]:
        if isinstance(value, Reference):
            return {"job": id_of(value._job), **value._part}
        return {"upload": True} if isinstance(value, InputFile) else {"value": value}

    return {
        name: [*map(item, value)] if isinstance(value, list) else item(value)
        for name, value in references.items()
    }


def decode(stored: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `encode`, given the job's own files."""

    def item(each: dict[str, Any], uploads: Iterator[Any]) -> Any:
        if "job" in each:
            return Reference(each["job"], {k: v for k, v in each.items() if k != "job"})
        return next(uploads) if "upload" in each else each["value"]

    decoded = {}
    for name, value in stored.items():
        uploads = iter(files.get(name, ()))
        is_list = isinstance(value, list)
        decoded[name] = [item(each, uploads) for each in value] if is_list else item(value, uploads)
    return decoded


def describe(item: Mapping[str, Any]) -> str:
    """An encoded reference, as the call that made it."""
    if "missing" in item:
        return "missing"
    if "file" in item:
        name, parts = "file_of", [] if item["file"] is None else [item["file"]]
    else:
        name, parts = "result_of", item["result"]
    return f"{name}({', '.join(map(repr, [item['job'], *parts]))})"
