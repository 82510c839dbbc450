"""The parts of `Job` that are the same for a stored job and for one of the probe's."""

from __future__ import annotations

import asyncio
import itertools
import secrets
from abc import abstractmethod
from collections.abc import Awaitable, Generator, Iterable, Mapping
from datetime import timedelta
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.blobs.disk import disk_errors, remove
from leasewright.errors import InvalidInput, LeasewrightError
from leasewright.model import limits
from leasewright.model.money import Amount, Cost, check_amount
from leasewright.model.questions import DEFAULT_WAIT
from leasewright.model.values import quoted, to_json
from leasewright.store.jobs.receipts import unheld
from leasewright.tasks.job import Job, JobFile, Profile, T
from leasewright.worker.execution.executor import PhaseExecutor
from leasewright.worker.execution.job_questions import JobQuestions

if TYPE_CHECKING:
    from playwright.async_api import Locator

    from leasewright.browser.downloads.download import Progress

NO_LOCK_IN_A_FLOW = (
    "job.lock is for plain tasks. A flow's lock covers enter and submit: move this step into enter."
)


class Done:
    """For calls that act at once. Awaiting one is harmless, and forgetting to loses nothing."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class BaseJob(Job):
    def __init__(self, executor: PhaseExecutor) -> None:
        self._executor = executor

    @property
    def profile(self) -> Profile:
        return self._executor.asker.profile

    async def download(self, source: Locator | str, /, name: str | None = None) -> JobFile:
        return (await self._download(source, str(name) if name else None, 1))[0]

    async def download_all(self, source: Locator, /, count: int | None = None) -> list[JobFile]:
        if isinstance(source, str):
            raise InvalidInput("job.download_all takes a locator. For a URL, use job.download.")
        if count is not None and (type(count) is not int or count < 1):
            raise InvalidInput(f"count is a whole number of files from 1, not {quoted(count)}.")
        return await self._download(source, None, count)

    async def _download(
        self,
        source: Locator | str,
        name: str | None,
        count: int | None,
        progress: Progress | None = None,
    ) -> list[JobFile]:
        from leasewright.browser.downloads.download import download

        executor = self._executor
        if not executor.spec.flags.browser:
            raise InvalidInput("job.download needs a browser: add a `page` or `request` parameter.")
        files = await download(
            await executor.need_browser(),
            executor.page,
            source,
            executor.options.timeout,
            name=name,
            count=count,
            confirm_signed_in=self._confirm_page,
            warn=executor.warn,
            progress=progress,
        )
        try:
            return [
                await self._keep(path, name or suggested, given=bool(name), replace=False)
                for path, suggested in files
            ]
        finally:
            for path, _ in files:
                remove(path)

    async def save(self, name: str, data: bytes | str | Path, /) -> JobFile:
        if isinstance(data, Path):
            if not data.is_file():
                raise InvalidInput(f"job.save was given {data}, which is not a file.")
            return await self._keep(data.absolute(), str(name), given=True, replace=True)
        if not isinstance(data, bytes | bytearray | memoryview | str):
            raise InvalidInput(f"job.save takes bytes, text or a Path, not {type(data).__name__}.")
        content = data.encode() if isinstance(data, str) else data
        path = self._executor.folder / f"saved-{secrets.token_hex(4)}"
        try:
            with disk_errors(f"save {quoted(name)}"):
                path.parent.mkdir(exist_ok=True)
                await asyncio.to_thread(path.write_bytes, content)
            return await self._keep(path, str(name), given=True, replace=True)
        finally:
            remove(path)

    def set_cost(self, amount: Amount) -> Awaitable[None]:
        spec = self._executor.spec
        if not spec.flags.flow:
            raise InvalidInput("job.set_cost is for flows. Write the task as a Flow, with a cost.")
        self._set_cost(Cost(spec.options.unit, check_amount("The cost", amount)))
        return Done()

    def _set_cost(self, cost: Cost) -> None:
        """Only a stored job has a cost to correct."""

    async def unheld(self, receipts: Iterable[T]) -> list[T]:
        if isinstance(receipts, str | bytes | Mapping):
            raise InvalidInput(f"job.unheld takes a list of receipts, not {quoted(receipts)}.")
        held, given = self._executor.held, [*receipts]
        texts = (to_json("A receipt", each, limits.RECEIPT_BYTES) for each in given)
        stored = [held.vault.seal_receipt(text, self._executor.mask) for text in texts]
        return [*itertools.compress(given, await held.writer.write(unheld, stored))]

    @cached_property
    def questions(self) -> JobQuestions:
        return JobQuestions(self._executor)

    async def ask(
        self,
        question: str,
        *,
        choices: Iterable[Any] | None = None,
        show: Iterable[PathLike[str]] = (),
        keep_page: bool = False,
        wait: float | timedelta | str = DEFAULT_WAIT,
    ) -> Any:
        return await self.questions.ask(question, choices, show, keep_page, wait)

    async def _confirm_page(self) -> None:
        """Or a download would wait out its whole timeout for a link that cannot come."""
        executor = self._executor
        await executor.confirm_signed_in()
        if executor.page and (outage := executor.outages.at(executor.page.url)):
            raise LeasewrightError(f"The tab shows an error page: {outage.cause}.")

    @abstractmethod
    async def _keep(self, path: Path, wanted: str, *, given: bool, replace: bool) -> JobFile:
        """`given` says that the task chose the name. See `ArtifactNames.take`."""
