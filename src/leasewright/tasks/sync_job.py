"""The type of the `job` that a plain `def` is given."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Unpack

from leasewright.model.job_options import JobOptions, TaskLike
from leasewright.model.references import Followup
from leasewright.tasks.job import JobFile, JobLog, SyncProfile

if TYPE_CHECKING:
    from playwright.sync_api import Locator


class SyncJob(Protocol):
    """`Job`, with no `await`. It is for annotations only."""

    id: int
    attempt: int
    workspace: str
    slot: int
    profile: SyncProfile
    log: JobLog

    def download(self, source: Locator | str, /, name: str | None = None) -> JobFile: ...

    def download_all(self, source: Locator, /, count: int | None = None) -> list[JobFile]: ...

    def save(self, name: str, data: bytes | str | Path, /) -> JobFile: ...

    def progress(self, fraction: float | None, text: str | None = None) -> None: ...

    def enqueue(
        self, task: TaskLike, args: Mapping[str, Any] | None = None, **options: Unpack[JobOptions]
    ) -> Followup: ...

    def lock(self, name: str = "create") -> AbstractContextManager[None]: ...
