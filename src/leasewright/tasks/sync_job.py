"""The type of the `job` that a plain `def` is given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, Unpack, overload

from leasewright.model.job_options import JobOptions, TaskLike
from leasewright.model.money import Amount
from leasewright.model.references import Followup
from leasewright.tasks.job import JobFile, JobLog, SyncProfile

if TYPE_CHECKING:
    from playwright.sync_api import Locator


T = TypeVar("T")


class SyncJob(Protocol):
    """`Job`, with no `await`. It is for annotations only."""

    id: int
    attempt: int
    workspace: str
    slot: int
    batch: str | None
    row: int | None
    intent_at: datetime | None
    profile: SyncProfile
    log: JobLog

    def download(self, source: Locator | str, /, name: str | None = None) -> JobFile: ...

    def download_all(self, source: Locator, /, count: int | None = None) -> list[JobFile]: ...

    def save(self, name: str, data: bytes | str | Path, /) -> JobFile: ...

    def progress(self, fraction: float | None, text: str | None = None) -> None: ...

    def set_cost(self, amount: Amount) -> None: ...

    def unheld(self, receipts: Iterable[T]) -> list[T]: ...

    @overload
    def ask(
        self,
        question: str,
        *,
        choices: Iterable[T],
        show: Iterable[PathLike[str]] = (),
        keep_page: bool = False,
        wait: float | timedelta | str = ...,
    ) -> T: ...

    @overload
    def ask(
        self,
        question: str,
        *,
        choices: None = None,
        show: Iterable[PathLike[str]] = (),
        keep_page: bool = False,
        wait: float | timedelta | str = ...,
    ) -> str: ...

    def enqueue(
        self, task: TaskLike, args: Mapping[str, Any] | None = None, **options: Unpack[JobOptions]
    ) -> Followup: ...

    def lock(self, name: str = "create") -> AbstractContextManager[None]: ...
