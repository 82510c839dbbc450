"""The `job` that a task is given, and the `profile` that a hook is given."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import astuple
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, Unpack, overload

from leasewright.errors import NotFound
from leasewright.model.job_options import JobOptions, TaskLike
from leasewright.model.money import Amount
from leasewright.model.questions import DEFAULT_WAIT
from leasewright.model.records import Artifact
from leasewright.model.references import Followup
from leasewright.tasks.blocking import also_blocking

if TYPE_CHECKING:
    from playwright.async_api import Locator


T = TypeVar("T")


class SecretSource(Protocol):
    def secret(self, name: str) -> str: ...

    async def totp(self, name: str) -> str: ...

    async def ask(self, question: str, wait: float | timedelta | str) -> str: ...


class Profile(str):
    """A profile's name, with its settings as attributes and the way to its secrets."""

    __slots__ = ("_source", "account", "region", "tags")

    account: str
    tags: tuple[str, ...]
    region: str | None
    _source: SecretSource | None

    def __new__(
        cls, name: str, account: str = "", tags: Iterable[str] = (), region: str | None = None
    ) -> Self:
        self = super().__new__(cls, name)
        self.account, self.tags, self.region = account or name, tuple(tags), region
        self._source = None
        return self

    @property
    def name(self) -> str:
        return str(self)

    def secret(self, name: str) -> str:
        """Return what `leasewright profile secret set` stored, or raise `NotFound`."""
        return self._secrets().secret(name)

    @also_blocking
    async def totp(self, name: str = "totp") -> str:
        """Return a one-time code from the seed in that secret.

        If the present code was given before, or is about to expire, this waits for the next.
        """
        return await self._secrets().totp(name)

    @also_blocking
    async def ask(self, question: str, wait: float | timedelta | str = DEFAULT_WAIT) -> str:
        """Wait here for an admin to type an answer, such as the code from a text message.

        The answer is a secret, and is used once. The wait counts against no time limit, and after
        `wait` this raises `TimedOut`.
        """
        return await self._secrets().ask(question, wait)

    def _secrets(self) -> SecretSource:
        if self._source is None:
            raise NotFound(
                f"This Profile of {self} was made or copied by hand, so it has no secrets. "
                "Use the one that a hook, a job or a lease is given."
            )
        return self._source

    def __getstate__(self) -> Any:
        """Pickles and copies leave the secrets behind."""
        state: Any = super().__getstate__()
        return state[0], {name: value for name, value in state[1].items() if name != "_source"}


class SyncProfile(Profile):
    """Synchronous code gets this `Profile`, whose `totp` and `ask` need no `await`."""

    __slots__ = ("_wait",)

    _wait: Callable[[Coroutine[Any, Any, str]], str]
    """Runs a coroutine where the lease is held."""

    @classmethod
    def of(cls, profile: Profile, wait: Callable[[Coroutine[Any, Any, str]], str]) -> Self:
        self = cls(profile, profile.account, profile.tags, profile.region)
        self._source, self._wait = profile._source, wait
        return self

    def totp(self, name: str = "totp") -> str:  # type: ignore[override]
        return self._wait(self._secrets().totp(name))

    def ask(self, question: str, wait: float | timedelta | str = DEFAULT_WAIT) -> str:  # type: ignore[override]
        return self._wait(self._secrets().ask(question, wait))

    def __reduce__(self) -> tuple[Any, ...]:
        return Profile, (self.name, self.account, self.tags, self.region)


def with_secrets(profile: Profile, source: SecretSource) -> Profile:
    profile._source = source
    return profile


class JobLog(logging.LoggerAdapter[logging.Logger]):
    """A logger whose lines also go to the job's timeline. Calling it is the same as `info`."""

    def __call__(self, message: object, *args: object) -> None:
        self.info(message, *args)


class JobFile(Artifact):
    """An artifact in the hands of the job that kept it. It can be a follow-up's `File` argument.

    Reading it first fetches a copy from the blob store, which lasts until the attempt ends.
    """

    __slots__ = ("_fetch", "_stored")

    _fetch: Callable[[], Path]
    _stored: Any

    @property
    def path(self) -> Path:
        return self._fetch()

    def __fspath__(self) -> str:
        return str(self.path)

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.path.read_text(encoding)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Artifact) and astuple(self) == astuple(other)

    __hash__ = Artifact.__hash__


def job_file(artifact: Artifact, fetch: Callable[[], Path], stored: Any = None) -> JobFile:
    file = JobFile(name=artifact.name, size=artifact.size, sha256=artifact.sha256)
    # They are no fields, so that a task can return the file as it would an `Artifact`.
    object.__setattr__(file, "_fetch", fetch)
    object.__setattr__(file, "_stored", stored)
    return file


def stored_form(value: Any) -> Any:
    """An argument as `new_job` takes it, with a job's own files as what the blob store has."""
    if isinstance(value, list | tuple) and any(isinstance(each, JobFile) for each in value):
        return [*map(stored_form, value)]
    return value._stored if isinstance(value, JobFile) else value


class Job(ABC):
    """The running job. Ask for it with a parameter named `job`."""

    id: int
    attempt: int
    """1 on the first try."""
    workspace: str
    """The marker to look for on the site. It is safe in a URL, and new for each submission."""
    slot: int
    """A number from 0 that no other job running on this profile has."""
    batch: str | None = None
    row: int | None = None
    """This is its row in the batch."""
    intent_at: datetime | None = None
    """Once `submit` has begun, the site cannot have taken this submission before then."""

    @property
    @abstractmethod
    def profile(self) -> Profile: ...

    @property
    @abstractmethod
    def log(self) -> JobLog: ...

    @abstractmethod
    async def download(self, source: Locator | str, /, name: str | None = None) -> JobFile:
        """Click a locator or fetch a URL, and keep the whole file as an artifact.

        It raises if the site sends a web page, an error or a part in place of the file. If another
        file has the name, this one gets a number: the artifact that is returned has its real name.
        """

    @abstractmethod
    async def download_all(self, source: Locator, /, count: int | None = None) -> list[JobFile]:
        """Click a locator, and keep every file that the click gives, in the order of their coming.

        It waits until the click's work has ended. With `count` it waits for that many files, and
        raises if there are fewer. If one file is refused, none is kept.
        """

    @abstractmethod
    async def save(self, name: str, data: bytes | str | Path, /) -> JobFile:
        """Keep bytes, text or the file at a `Path` as an artifact, in place of one so named."""

    @abstractmethod
    def progress(self, fraction: float | None, text: str | None = None) -> Awaitable[None]:
        """Show how far along the job is, from 0 to 1. Awaiting this is optional."""

    @abstractmethod
    def set_cost(self, amount: Amount) -> Awaitable[None]:
        """Correct the cost of this submission to what the site takes. Awaiting it is optional."""

    @abstractmethod
    async def unheld(self, receipts: Iterable[T]) -> list[T]:
        """Return those receipts, in their order, that no job of the account has or has had.

        It is for a `recover` that must find its submission in a history with no marker.
        """

    @overload
    async def ask(
        self,
        question: str,
        *,
        choices: Iterable[T],
        show: Iterable[PathLike[str]] = (),
        keep_page: bool = False,
        wait: float | timedelta | str = DEFAULT_WAIT,
    ) -> T: ...

    @overload
    async def ask(
        self,
        question: str,
        *,
        choices: None = None,
        show: Iterable[PathLike[str]] = (),
        keep_page: bool = False,
        wait: float | timedelta | str = DEFAULT_WAIT,
    ) -> str: ...

    @abstractmethod
    async def ask(
        self,
        question: str,
        *,
        choices: Iterable[Any] | None = None,
        show: Iterable[PathLike[str]] = (),
        keep_page: bool = False,
        wait: float | timedelta | str = DEFAULT_WAIT,
    ) -> Any:
        """Return the text that a person typed, or the one of `choices` that they picked.

        Choices are texts or files, and `show` has more files to look at. Until the answer comes,
        the job is blocked and holds nothing. Its phase then runs again from the start, and this
        call returns at once.

        With `keep_page`, the code waits here instead, and raises `TimedOut` after `wait`.
        """

    @abstractmethod
    def enqueue(
        self, task: TaskLike, args: Mapping[str, Any] | None = None, **options: Unpack[JobOptions]
    ) -> Followup:
        """Add a job that is stored with this one's success, by default on the same profile.

        In a flow, call it from `collect`. `after`, `file_of` and `result_of` take what it returns.
        It raises `InvalidInput` if the task would refuse the arguments. Awaiting it is optional.
        """

    @abstractmethod
    def lock(self, name: str = "create") -> AbstractAsyncContextManager[None]:
        """Hold one of the account's locks, in a plain task. Flows that use that name wait too."""
