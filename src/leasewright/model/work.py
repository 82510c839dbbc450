"""A job on its way in (`NewJob`), in a worker's hands (`Claimed`), and on its way back."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from leasewright.errors import InvalidInput
from leasewright.model import limits, routes, values
from leasewright.model.records import Failure, Phase, State

T = TypeVar("T")


class StoredFile(NamedTuple):
    name: str
    blob: str
    size: int

    @property
    def sha256(self) -> str:
        return self.blob.partition(".")[0]


def each_file(files: Mapping[str, T | list[T]]) -> Iterator[T]:
    for value in files.values():
        yield from value if isinstance(value, list) else [value]


@dataclass(frozen=True, slots=True)
class NewJob:
    task: str
    args: str
    """JSON text."""
    files: Mapping[str, Path | list[Path]]
    route: str
    region: str | None
    key: str | None
    priority: int
    run_at: float | None
    from_table: bool = False
    source: str | None = None
    """Where it came from, such as a row of a file, to begin error messages with."""

    def fingerprint(self, digests: Mapping[Path, str]) -> str:
        """Equal for two requests that may share a key. Priority and time are not part of it."""
        files = {
            name: [(path.name, digests[path]) for path in each_file({name: value})]
            for name, value in self.files.items()
        }
        identity = [routes.lane(self.task, self.region), self.route, json.loads(self.args), files]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()

    def complaint(self, message: str) -> str:
        return f"{self.source}: {message}" if self.source else message


def new_job(
    task: str,
    args: Mapping[str, Any] | None = None,
    *,
    profile: str | None = None,
    account: str | None = None,
    tag: str | None = None,
    region: str | None = None,
    key: str | None = None,
    priority: int = 0,
    run_at: object = None,
    from_table: bool = False,
    source: str | None = None,
) -> NewJob:
    """Check a request for a job. Arguments that are paths, or lists of paths, are its files."""
    named = {routes.PROFILE: profile, routes.ACCOUNT: account, routes.TAG: tag}
    targets = [(kind, name) for kind, name in named.items() if name is not None]
    if len(targets) != 1:
        raise InvalidInput("A job needs exactly one of a profile, an account or a tag.")
    kind, name = targets[0]
    plain, files = _split_files({} if args is None else args)
    return NewJob(
        values.check_name("task", task),
        values.to_json("The job's arguments", plain),
        files,
        routes.route(kind, values.check_name(kind, name)),
        None if region is None else values.check_line("region", region),
        None if key is None else values.check_line("key", key, limits.KEY_LENGTH),
        values.check_integer("The priority", priority, -limits.PRIORITY, limits.PRIORITY),
        None if run_at is None else values.check_time("The start time", run_at),
        from_table,
        source,
    )


def _split_files(args: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Path | list[Path]]]:
    if not isinstance(args, Mapping):
        raise InvalidInput(f"The arguments must map names to values, not {values.quoted(args)}.")
    plain: dict[str, Any] = {}
    files: dict[str, Path | list[Path]] = {}
    for name, value in args.items():
        values.check_line("name of an argument", name)
        if isinstance(value, Path):
            files[name] = value
        elif isinstance(value, list | tuple) and value and all(isinstance(v, Path) for v in value):
            files[name] = list(value)
        elif _holds_path(value, limits.JSON_DEPTH):
            raise InvalidInput(
                f"Argument {name} has a path inside it, which a worker could not open. "
                "Pass a file, or a list of files, as an argument of its own."
            )
        else:
            plain[name] = value
    if files and sum(1 for _ in each_file(files)) > limits.FILES_PER_JOB:
        raise InvalidInput(f"A job may have up to {limits.FILES_PER_JOB:,} input files.")
    return plain, files


def _holds_path(value: Any, depth: int) -> bool:
    if depth and isinstance(value, dict | list | tuple):
        children = value.values() if isinstance(value, dict) else value
        return any(_holds_path(child, depth - 1) for child in children)
    return isinstance(value, Path)


@dataclass(frozen=True, slots=True)
class Batch:
    """New jobs with what is known of their files: digests at first, blobs once uploaded."""

    jobs: list[NewJob]
    digests: Mapping[Path, str]
    stored: Mapping[Path, StoredFile]


class Claimed(NamedTuple):
    """A job's row as its worker gets it. `args`, `files` and `receipt` are JSON text."""

    id: int
    task: str
    args: str
    files: str | None
    from_table: bool
    region: str | None
    workspace: str
    priority: int
    attempts: int
    failures: int
    intent_at: float | None
    receipt: str | None
    polling_since: float | None

    def first_phase(self, flow: bool) -> Phase:
        if self.receipt is not None:
            return Phase.POLL
        if self.intent_at is not None:
            return Phase.RECOVER
        return Phase.CONFIGURE if flow else Phase.RUN


@dataclass(frozen=True, slots=True, kw_only=True)
class Ending:
    """How one run of a job ended, short of success.

    It cannot name a waiting state. The store derives that from the stored intent and receipt, so
    no mistake in a worker can send a submitted job back to the start.
    """

    why: str
    delay: float = 0.0
    failure: Failure | None = None
    screenshot: StoredFile | None = None
    spends_attempt: bool = False
    excused: bool = False
    """The job is not to blame, so the attempt that it was claimed with is given back."""
    interrupted: bool = False
    """Its worker, browser or tab died under it."""
    unsettled: bool = False
    """Its `enter` was cut off, so a request may still be on the wire."""
    no_retry: bool = False
    not_submitted: bool = False
    needs_decision: bool = False
    max_attempts: int = limits.COUNT


def resting_state(intent_at: float | None, receipt: str | None) -> State:
    """The state of a job that is neither running nor final."""
    if receipt is not None:
        return State.WAITING
    return State.QUEUED if intent_at is None else State.IN_DOUBT
