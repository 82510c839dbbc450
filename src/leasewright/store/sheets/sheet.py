"""The rows of one send, with their digests, which are worked out before the transaction."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from leasewright.model import rows
from leasewright.model.money import Budget
from leasewright.model.references import StoredFile
from leasewright.model.secret_arguments import Sealer
from leasewright.model.values import header_key
from leasewright.model.work import NewJob, NewJobs, each_file


class Absent(NamedTuple):
    written: str
    """The path as the row has it."""
    complaint: str


class Cap(NamedTuple):
    """What a sender says of its one batch's budget, which may be nothing."""

    batch: str
    given: Sequence[Budget] = ()
    unit: str | None = None
    """That of the task's cost, if it is known."""


@dataclass(frozen=True, kw_only=True)
class FileFacts:
    """What the store needs to know of the file that rows came from."""

    layout: dict[str, Any] | None
    """None unless it is a table."""
    columns: frozenset[str] | None
    """What a table's columns give, or gave in the batch's earlier files. Lines give everything."""
    restated: frozenset[str]
    """What the sender's options give. Both sets are spelled as `rows.completed` takes them."""
    absent: Mapping[StoredFile, Absent]
    defaults: NewJob
    """What a row that says nothing would ask for."""
    reading: Mapping[str, str]
    """The options that settled how it was read."""
    expect: rows.Counts | None = None
    store_workbook: Callable[[Sequence[NewJob]], str] | None = None
    """If it is a workbook for a batch. Given its jobs, this returns the key of its blob."""


@dataclass
class Sheet:
    new: NewJobs
    cipher: Sealer
    file: FileFacts | None = None
    trial: int | None = None
    skip_sent: bool = False
    resubmit: bool = False
    cap: Cap | None = None
    sent_before: Mapping[str, list[int]] = field(default_factory=dict)
    """With `skip_sent`, the ids of the task's jobs by digest."""
    workbook: str | None = None
    """The blob of the file, once that is stored."""
    identities: list[str] = field(init=False)
    contents: list[str | None] = field(init=False)
    """What a file's row says by itself: without the sender's options, or its files' bytes."""
    cells: list[str] = field(init=False)
    """All that a row has as it is written and, after a space, how that is to be read."""
    _keys: dict[int, str | None] = field(init=False, default_factory=dict)
    _exact: dict[int, list[str]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        jobs, keyed = self.new.jobs, self.cipher.keyed
        self.identities = [rows.identity(job, self.new.digests, self.cipher) for job in jobs]
        self.contents = [job.sheet_row and keyed(job.sheet_row.content) for job in jobs]
        self.cells = [self._cells(job) if job.batch else "" for job in jobs]

    def _cells(self, job: NewJob) -> str:
        # The prefix is part of the stored format.
        parts = [f"None {(job.sheet_row and job.sheet_row.cells) or job.args}"]
        parts += [repr(said)] if job.notation and (said := rows.conventions(job)) else []
        digests = (hashlib.sha256(part.encode()).hexdigest()[:16] for part in parts)
        return " ".join(map(self.cipher.keyed, digests))

    def digests(self, index: int) -> list[str]:
        """The row's identity, those of its other forms, and what release 1.1 stored for each."""
        if index not in self._exact:
            job, found = self.new.jobs[index], [self.identities[index]]
            for each in rows.forms(job, waiting=not self.skip_sent):
                found += [] if each is job else [self.identity(each)]
                found += rows.exact_digests(each, self.new.digests, self.cipher)
            self._exact[index] = [*dict.fromkeys(found)]
        return self._exact[index]

    def identity(self, job: NewJob) -> str:
        """Of one of the rows, which may have taken files from its earlier job."""
        return rows.identity(job, self.file_digests(job), self.cipher)

    def file_digests(self, job: NewJob) -> dict[Any, str]:
        return {file: self.new.digests.get(file) or file.sha256 for file in each_file(job.files)}

    def other_forms(self, job: NewJob) -> list[str]:
        return [*map(self.identity, rows.forms(job)[1:])]

    def former_digests(self, index: int) -> list[str]:
        """Those of the row's bare values."""
        found, bare = [], self._bare(index)
        for each in rows.forms(bare, waiting=not self.skip_sent) if bare else ():
            found += [self.identity(each), *rows.exact_digests(each, self.new.digests, self.cipher)]
        return found

    def was_sent_bare(self, index: int, digest: str) -> bool:
        """Whether release 1.1 stored that in a batch for this very row."""
        bare = self._bare(index)
        return bare is not None and digest == bare.fingerprint(self.new.digests, self.cipher)

    def _bare(self, index: int) -> NewJob | None:
        job = self.new.jobs[index]
        bare = job.former
        if not bare or any(file not in self.new.digests for file in each_file(bare.files)):
            return None
        # Only the job's own route has been spelled as the store has it.
        same_route = bare.route.casefold() == job.route.casefold()
        return replace(bare, route=job.route) if same_route else bare

    def former_content(self, index: int) -> str | None:
        bare = self.new.jobs[index].former
        return self.cipher.keyed(bare.sheet_row.content) if bare and bare.sheet_row else None

    def every_digest(self, index: int) -> list[str]:
        return [*dict.fromkeys([*self.digests(index), *self.former_digests(index)])]

    def is_row(self, index: int, digest: str) -> bool:
        return digest == self.identities[index] or digest in self.digests(index)

    def key(self, index: int, *, former: bool = False) -> str | None:
        job = self.new.jobs[index]
        job = job.former if former and job.former else job
        key = (job.sheet_row and job.sheet_row.key) or job.key or self._keys.get(index)
        return rows.row_key(job.task, key)

    def take_keys(self, indexes: Sequence[int], layouts: Sequence[Mapping[str, Any]]) -> None:
        """A row that comes from no table may have its batch's key column as an argument."""
        task = self.new.jobs[0].task
        options = [layout["options"] for layout in layouts if layout["task"] == task]
        if options and (column := header_key(options[-1]["key_column"] or "")):
            mapped = {header_key(header): name for header, name in options[-1]["map"].items()}
            name = header_key(mapped.get(column, column)).removeprefix("arg.")
            for index in indexes:
                if not (job := self.new.jobs[index]).from_table:
                    self._keys[index] = rows.shown_arguments(job).get(name, "").strip() or None
