"""The `job` that a task is given, and the `profile` that a hook is given."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from leasewright.model.records import Artifact

if TYPE_CHECKING:
    from playwright.async_api import Locator


class Profile(str):
    """A profile's name, with its settings as attributes."""

    __slots__ = ("account", "region", "tags")

    account: str
    tags: tuple[str, ...]
    region: str | None

    def __new__(
        cls, name: str, account: str = "", tags: Iterable[str] = (), region: str | None = None
    ) -> Self:
        self = super().__new__(cls, name)
        self.account, self.tags, self.region = account or name, tuple(tags), region
        return self

    @property
    def name(self) -> str:
        return str(self)


class JobLog(logging.LoggerAdapter[logging.Logger]):
    """A logger whose lines also go to the job's timeline. Calling it is the same as `info`."""

    def __call__(self, message: object, *args: object) -> None:
        self.info(message, *args)


class Job(ABC):
    """The running job. Ask for it with a parameter named `job`."""

    id: int
    attempt: int
    """1 on the first try."""
    workspace: str
    """Random, safe in a URL, and the same on every attempt: the marker to look for on the site."""
    slot: int
    """A number from 0 that no other job running on this profile has."""

    @property
    @abstractmethod
    def profile(self) -> Profile: ...

    @property
    @abstractmethod
    def log(self) -> JobLog: ...

    @abstractmethod
    async def download(self, source: Locator | str, /, name: str | None = None) -> Artifact:
        """Click a locator or fetch a URL, and keep the whole file as an artifact."""

    @abstractmethod
    async def save(self, name: str, data: bytes | str | Path, /) -> Artifact:
        """Keep bytes, text or the file at a `Path` as an artifact, in place of one so named."""

    @abstractmethod
    def progress(self, fraction: float | None, text: str | None = None) -> Awaitable[None]:
        """Show how far along the job is, from 0 to 1. Awaiting this is optional."""

    @abstractmethod
    def enqueue(
        self,
        task: Any,
        args: Mapping[str, Any] | None = None,
        *,
        profile: str | None = None,
        account: str | None = None,
        tag: str | None = None,
        region: str | None = None,
        key: str | None = None,
        priority: int = 0,
        run_at: datetime | str | None = None,
    ) -> Awaitable[None]:
        """Add a job that is stored with this one's success, by default on the same profile.

        In a flow, call it from `collect`. Awaiting this is optional.
        """

    @abstractmethod
    def lock(self, name: str = "create") -> AbstractAsyncContextManager[None]:
        """Hold one of the account's locks, in a plain task. Flows that use that name wait too."""
