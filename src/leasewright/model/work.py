"""A job on its way in (`NewJob`), in a worker's hands (`Claimed`), and on its way back."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, Unpack

from leasewright.errors import InvalidInput, hint_of, without_hint
from leasewright.model import declared, limits, references, routes, secret_arguments, values
from leasewright.model.job_options import ROUTE_FIELDS, JobOptions
from leasewright.model.questions import NewQuestion
from leasewright.model.records import Failure, Phase, State
from leasewright.model.references import Followup, InputFile, Reference, Upstream
from leasewright.model.references import StoredFile as StoredFile
from leasewright.model.secret_arguments import Sealer

ARGUMENTS = "The job's arguments"
NO_ROUTE = "A job needs exactly one of a profile, an account or a tag."
# In a job's notation, the arguments that its task gets only if it takes them. None has this name.
OFFERED = ""


def each_file(files: Mapping[str, Any]) -> Iterator[Any]:
    for value in files.values():
        yield from value if isinstance(value, list) else [value]


def map_files(files: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    return {
        name: [*map(change, value)] if isinstance(value, list) else change(value)
        for name, value in files.items()
    }


class SheetRow(NamedTuple):
    """What a batch remembers of the row that a job came from."""

    number: int
    cells: str | None
    """JSON text, if the file is a table."""
    content: str
    """A digest of what the row says about its job."""
    key: str | None = None
    """What its key column holds."""
    exported_as: int | None = None
    """The `job.id` that an exported sheet has in this row."""


@dataclass(slots=True)
class NewJob:
    """Change only a copy of your own. It is not frozen, since that makes it slow to build."""

    task: str
    args: str
    """JSON text."""
    files: Mapping[str, InputFile | list[InputFile]]
    route: str
    region: str | None = None
    key: str | None = None
    priority: int = 0
    run_at: float | None = None
    from_table: bool = False
    source: str | None = None
    """Where it came from, such as a row of a file, to begin error messages with."""
    after: tuple[Upstream, ...] = ()
    """With the jobs that its references name."""
    references: Mapping[str, Any] | None = None
    """The arguments that are, or are lists with, a `Reference`."""
    after_batch: str | None = None
    batch: str | None = None
    row: int | None = None
    """None until the store gives it one, unless it joins its parent's."""
    trial: bool = False
    sheet_row: SheetRow | None = None
    notation: str | None = None
    """JSON text: how to read the cells that could be read in two ways, and what is OFFERED."""
    unsettled: Mapping[str, list[str]] | None = None
    """Until its whole file is read, the arguments that need a convention, and for which texts."""
    handle: Followup | None = None
    gist: str | None = None
    """See `workspaces.gist`. It can be slow, so a worker has it ready before the transaction."""
    answers: tuple[str, ...] = ()
    """Those that a person gave its parent, and that it carries on."""
    follows_parent: bool = False
    """It is a follow-up whose route is its parent's profile, since it named no other."""
    secrets: frozenset[str] = frozenset()
    """The arguments that the sender knows to be secret. Here they are still in clear."""
    carried: tuple[str, ...] = ()
    """Secrets that other arguments may have in them. Those that do are stored encrypted too."""
    refused: str | None = None
    """Why this follow-up cannot run as its parent asked for it."""
    former: "NewJob | None" = None
    """What a workbook's row asks for by the bare values that 1.1 read, if that differs."""
    agent: tuple[str, str] | None = None
    """Its lane's `agent` and `agent_budget`."""

    @property
    def lane(self) -> str:
        own = _lane(self.task, self.region, self.batch, self.trial, self.after_batch)
        return routes.for_agent(own, *self.agent) if self.agent else own

    def copy(self) -> "NewJob":
        return NewJob(*_fields_of(self))

    def fingerprint(self, digests: Mapping[InputFile, str], cipher: Sealer | None) -> str:
        """Equal for two requests that may share a key. Priority and time are not part of it."""
        assert cipher
        return cipher.keyed(self.plain_digest(digests))

    def plain_digest(self, digests: Mapping[InputFile, str]) -> str:
        files = {
            name: [(path.name, digests[path]) for path in each_file({name: value})]
            for name, value in self.files.items()
        }
        facts = [routes.lane(self.task, self.region), self.route, json.loads(self.args), files]
        return hashlib.sha256(json.dumps(facts + self.waits(), sort_keys=True).encode()).hexdigest()

    def waits(self) -> list[Any]:
        """What it waits for, as part of a digest."""
        if not (self.after or self.after_batch):
            return []
        named = json.loads(self.stored_references(repr) or "{}")
        return [sorted(map(repr, self.after)), (self.after_batch or "").casefold(), named]

    def stored_references(self, id_of: Callable[[Upstream], Any]) -> str | None:
        if not self.references:
            return None
        encoded = references.encode(self.references, id_of)
        return values.to_json("The job's references", encoded, limits.RESOLVED_BYTES)

    def complaint(self, message: str) -> str:
        return f"{self.source}: {message}" if self.source else message

    def refuse(self, cause: object, **changes: Any) -> "NewJob":
        """This follow-up without what is wrong with it. It is stored as failed, for a person."""
        why = without_hint(str(cause), hint_of(cause)).removeprefix(self.complaint(""))
        return replace(self, refused=f"{self.refused} {why}" if self.refused else why, **changes)

    def refuse_argument(self, name: str, cause: object, parent: int) -> "NewJob":
        """It cannot start until it is edited, since the argument may have a default."""
        why = without_hint(str(cause), hint_of(cause)).removeprefix(self.complaint(""))
        given = [*each_file({name: (self.references or {}).get(name, self.files.get(name))})]
        gap = references.missing(parent, why, name if references.is_file(given[0]) else None)
        args = {other: each for other, each in json.loads(self.args).items() if other != name}
        return self.refuse(
            f"{why} Give the argument {name} with job edit.",
            args=values.to_json(ARGUMENTS, args),
            files={other: each for other, each in self.files.items() if other != name},
            references={**(self.references or {}), name: gap},
        )


_fields_of = attrgetter(*NewJob.__match_args__)


@lru_cache(256)
def _lane(task: str, region: str | None, batch: str | None, trial: bool, after: str | None) -> str:
    return routes.lane(task, region, routes.Terms(batch or "", trial, after or ""))


def new_job(
    task: str,
    args: Mapping[str, Any] | None = None,
    facts: Mapping[str, Any] | None = None,
    /,
    **options: Unpack[JobOptions],
) -> NewJob:
    """Check a request for a job. Arguments that are paths, or lists of paths, are its files.

    `facts` are the fields of `NewJob` that no user gives. Each option but the route is one too.
    """
    fields = declared.checked(JobOptions, options)
    targets = [routes.route(kind, fields.pop(kind)) for kind in ROUTE_FIELDS if kind in fields]
    if len(targets) != 1:
        raise InvalidInput(NO_ROUTE)
    fields.update(facts or {})
    plain, files, referring = _split_arguments({} if args is None else args)
    for argument, value in plain.items():
        if type(value) is secret_arguments.Carrying:
            plain[argument] = value.value
            fields["carried"] = (*fields.get("carried", ()), *value.secrets)
    hidden = {
        name: clear
        for name, value in plain.items()
        if type(value) is not str and (clear := secret_arguments.revealed(value)) is not value
    }
    if hidden:
        fields["secrets"] = frozenset(map(values.header_key, hidden))
    if referring or "after" in fields:
        fields["after"] = _upstream_jobs(fields.get("after"), referring)
    job = NewJob(
        values.check_name("task", task),
        values.to_json(ARGUMENTS, plain | hidden),
        files,
        targets[0],
        references=referring or None,
        **fields,
    )
    job.stored_references(repr)
    return job


def as_stored(row: Any, cipher: Sealer | None, after: Iterable[int] = ()) -> NewJob:
    """The request that would give a stored job, as it is now."""
    files = map_files(json.loads(row.files), lambda file: StoredFile(**file)) if row.files else {}
    return NewJob(
        row.task,
        secret_arguments.opened(cipher, row.task, row.args),
        files,
        row.target,
        row.region,
        row.key,
        row.priority,
        row.run_at,
        from_table=row.from_table,
        after=tuple(after),
        references=references.decode(json.loads(row.refs), files) if row.refs else None,
        after_batch=row.after_batch,
        notation=row.notation,
        carried=secret_arguments.carried(cipher, row.task, row.args),
    )


def stored_digests(job: NewJob) -> dict[InputFile, str]:
    """For a job whose files are all in the blob store."""
    return {file: file.sha256 for file in each_file(job.files)}


def _upstream_jobs(after: Any, referring: Mapping[str, Any]) -> tuple[Upstream, ...]:
    if not isinstance(after, Iterable) or isinstance(after, str):
        after = [] if after is None else [after]
    implied = (references.job_of(v) for v in each_file(referring) if isinstance(v, Reference))
    found = tuple(dict.fromkeys([*map(references.upstream, after), *implied]))
    if len(found) > limits.UPSTREAM_JOBS:
        raise InvalidInput(
            f"A job may wait for up to {limits.UPSTREAM_JOBS:,} jobs. For more, put them in a "
            "batch and use after_batch."
        )
    return found


def _split_arguments(
    args: Mapping[str, Any],
) -> tuple[dict[str, Any], dict[str, InputFile | list[InputFile]], dict[str, Any]]:
    """Into plain values, files, and references."""
    if not isinstance(args, Mapping):
        raise InvalidInput(f"The arguments must map names to values, not {values.quoted(args)}.")
    plain: dict[str, Any] = {}
    files: dict[str, InputFile | list[InputFile]] = {}
    referring: dict[str, Any] = {}
    for name, value in args.items():
        values.check_line("name of an argument", name)
        if isinstance(value, str):
            plain[name] = value
            continue
        is_list = isinstance(value, list | tuple) and not isinstance(value, StoredFile)
        items = list(value) if is_list else [value]
        if any(isinstance(item, Followup) for item in items):
            raise InvalidInput(f"Argument {name} is a follow-up. Pass file_of or result_of it.")
        if any(isinstance(item, Reference) for item in items):
            referring[name] = items if is_list else value
        if items and all(map(references.is_file, items)):
            if uploads := [item for item in items if not isinstance(item, Reference)]:
                files[name] = uploads if is_list else value
        elif any(_holds(item, limits.JSON_DEPTH) for item in items if not _is_result(item)):
            raise InvalidInput(
                f"Argument {name} has a path or a reference inside it, which a worker could not "
                "open. Pass each, or a list of its like, as an argument of its own."
            )
        elif name not in referring:
            plain[name] = value
    if files and sum(1 for _ in each_file(files)) > limits.FILES_PER_JOB:
        raise InvalidInput(f"A job may have up to {limits.FILES_PER_JOB:,} input files.")
    return plain, files, referring


def _is_result(value: Any) -> bool:
    return isinstance(value, Reference) and not references.is_file(value)


def _holds(value: Any, depth: int) -> bool:
    if isinstance(value, InputFile | Reference):
        return True
    if depth and isinstance(value, dict | list | tuple):
        children = value.values() if isinstance(value, dict) else value
        return any(_holds(child, depth - 1) for child in children)
    return False


@dataclass(frozen=True, slots=True)
class NewJobs:
    """New jobs with what is known of their files: digests at first, blobs once uploaded."""

    jobs: Sequence[NewJob]
    digests: Mapping[InputFile, str]
    stored: Mapping[InputFile, StoredFile]


class Claimed(NamedTuple):
    """A job's row as its worker gets it. What is JSON in the store is still text."""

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
    interruptions: int
    intent_at: float | None
    receipt: str | None
    polling_since: float | None
    batch: str | None
    refs: str | None
    notation: str | None
    trace_next: bool
    restored: bool = False
    row: int | None = None
    price: int | None = None
    pending: bool = False
    """It has a place under its account's `max_pending`."""

    def first_phase(self, flow: bool) -> Phase:
        if self.receipt is not None:
            return Phase.POLL
        if self.intent_at is not None:
            return Phase.RECOVER
        return Phase.CONFIGURE if flow else Phase.RUN


@dataclass(frozen=True, slots=True, kw_only=True)
class AttemptOutcome:
    """How one run of a job ended, short of success.

    It cannot name a waiting state. The store derives that from the stored intent and receipt, so
    no mistake in a worker can send a submitted job back to the start.
    """

    why: str
    delay: float = 0.0
    failure: Failure | None = None
    screenshot: StoredFile | None = None
    evidence: StoredFile | None = None
    spends_attempt: bool = False
    excused: bool = False
    """The job is not to blame, so the attempt that it was claimed with is given back."""
    interrupted: bool = False
    """Its worker, browser or tab died under it."""
    stopped: bool = False
    """It was told to stop, as at a pause or a shutdown."""
    begun: bool = True
    """Some of the job's own code ran, or may have."""
    unsettled: bool = False
    """Its `enter` was cut off, so a request may still be on the wire."""
    no_retry: bool = False
    not_submitted: bool = False
    history: frozenset[str] | None = None
    """The stem of every workspace that this profile has submitted since the job's intent."""
    turned_away: bool = False
    """The site said that it is busy, or that the account is dry."""
    moves_on: bool = False
    """This account could not pay for it or had no place, so another of its route may take it."""
    resubmit: bool = False
    refunded: bool = False
    under_way: bool = False
    """A poll has just said that the site is still at work on it."""
    needs_decision: bool = False
    result_lost: bool = False
    """It was submitted, and its result was in the tab that it kept."""
    trace_next: bool = False
    max_attempts: int = limits.COUNT
    halt_after: int | None = None
    question: NewQuestion | None = None
    """It goes on once a person has answered this."""


def resting_state(intent_at: float | None, receipt: str | None) -> State:
    """The state of a job that is neither running nor final."""
    if receipt is not None:
        return State.WAITING
    return State.QUEUED if intent_at is None else State.IN_DOUBT
