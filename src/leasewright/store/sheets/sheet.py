"""The rows of one send, with their digests, which are worked out before the transaction."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from leasewright.model import rows
from leasewright.model.money import Budget
from leasewright.model.references import StoredFile
from leasewright.model.secret_arguments import Sealer
from leasewright.model.secrets import MASK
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
    names_files: bool
    """Whether any row may have a file."""
    expect: rows.Counts | None = None
    store_workbook: Callable[[Sequence[NewJob]], str] | None = None
    """If it is a workbook for a batch. Given its jobs, this returns the key of its blob."""


class Marks(NamedTuple):
    """What a row is known by."""

    identity: str
    other_form: str
    """Its identity with the arguments that it is offered, if there are any."""
    key: str | None
    exported_as: int | None
    content: str | None
    """What a file's row says by itself: without the sender's options, or its files' bytes."""
    cells: str
    """All that a row has as it is written and, after a space, how that is to be read."""


@dataclass
class Sheet:
    """Its jobs and marks may be on the disk, so go through them in order."""

    new: NewJobs
    cipher: Sealer
    file: FileFacts | None = None
    trial: int | None = None
    skip_sent: bool = False
    resubmit: bool = False
    cap: Cap | None = None
    hold: Callable[[Iterator[Marks]], Sequence[Marks]] = list
    """It makes the list of marks."""
    sent_before: Mapping[str, list[int]] = field(default_factory=dict)
    """With `skip_sent`, the ids of the task's jobs by digest."""
    workbook: str | None = None
    """The blob of the file, once that is stored."""
    marks: Sequence[Marks] = field(init=False)
    has_ids: bool = field(init=False, default=False)
    """Whether a row has the `job.id` of an export."""
    has_former_keys: bool = field(init=False, default=False)
    _kinds: "array[int]" = field(init=False, default_factory=lambda: array("i"))
    _keys: dict[int, str | None] = field(init=False, default_factory=dict)
    _exact: dict[int, list[str]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.marks = self.hold(self._marked())

    def _marked(self) -> Iterator[Marks]:
        kinds: dict[Any, int] = {}
        for job in self.new.jobs:
            kind = job.route, job.batch, job.after, job.after_batch, job.secrets
            self._kinds.append(kinds.setdefault((kind, not job.key, MASK in job.args), len(kinds)))
            identity, other = rows.identities(job, self.new.digests, self.cipher)
            content = id = None
            if row := job.sheet_row:
                content, id = self.cipher.keyed(row.content), row.exported_as
                self.has_ids |= id is not None
            if job.former and _key_of(job.former):
                self.has_former_keys = True
            yield Marks(identity, other, _key_of(job), id, content, self._cells(job))

    def _cells(self, job: NewJob) -> str:
        if not job.batch:
            return ""
        # The prefix is part of the stored format.
        written = self._short(f"None {(job.sheet_row and job.sheet_row.cells) or job.args}")
        said = job.notation and rows.conventions(job)
        return f"{written} {self._short(repr(said))}" if said else written

    def _short(self, text: str) -> str:
        return self.cipher.keyed(hashlib.sha256(text.encode()).hexdigest()[:16])

    def samples(self, indexes: Iterable[int]) -> list[NewJob]:
        """The first of each kind among these rows, which can be checked in the place of all.

        Rows of a kind agree in their route, batch, waits and secrets, and in whether they have a
        key of their own or a mask.
        """
        first: dict[int, int] = {}
        for index in indexes:
            first.setdefault(self._kinds[index], index)
        return [self.new.jobs[index] for index in first.values()]

    def by_batch(self) -> dict[str, Sequence[int]]:
        """The indexes of the rows, by the case-folded name of their batch."""
        every = range(len(self.marks))
        names = [job.batch and job.batch.casefold() for job in self.samples(every)]
        found = {name: array("i") for name in names if name}
        for index, kind in enumerate(self._kinds):
            if name := names[kind]:
                found[name].append(index)
        return {**found}

    def digests(self, index: int) -> list[str]:
        """The row's identity, those of its other forms, and what release 1.1 stored for each."""
        if index not in self._exact:
            job, found = self.new.jobs[index], [self.marks[index].identity]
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
        return digest == self.marks[index].identity or digest in self.digests(index)

    def key(self, index: int, *, former: bool = False) -> str | None:
        bare = self.new.jobs[index].former if former else None
        return (_key_of(bare) if bare else self.marks[index].key) or self.taken_key(index)

    def taken_key(self, index: int) -> str | None:
        return self._keys.get(index)

    def take_keys(self, indexes: Sequence[int], layouts: Sequence[Mapping[str, Any]]) -> None:
        """A row that comes from no table may have its batch's key column as an argument."""
        if self.file and self.file.layout:
            return
        task = self.new.jobs[0].task
        options = [layout["options"] for layout in layouts if layout["task"] == task]
        if options and (column := header_key(options[-1]["key_column"] or "")):
            mapped = {header_key(header): name for header, name in options[-1]["map"].items()}
            name = header_key(mapped.get(column, column)).removeprefix("arg.")
            for index in indexes:
                key = rows.shown_arguments(self.new.jobs[index]).get(name, "").strip()
                self._keys[index] = rows.row_key(task, key or None)


def _key_of(job: NewJob) -> str | None:
    return rows.row_key(job.task, (job.sheet_row and job.sheet_row.key) or job.key)
