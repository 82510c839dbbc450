"""What is kept of a failure: its cause, traceback, URL and screenshot, with secrets masked."""

from __future__ import annotations

import asyncio
import contextlib
import tempfile
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from leasewright.errors import Fail, LeasewrightError, NotSubmitted, StorageError, TimedOut
from leasewright.lease.held import Held
from leasewright.model import limits
from leasewright.model.records import BOUNDARY_OF, Cause, Failure, Phase
from leasewright.model.values import clip
from leasewright.model.work import StoredFile

if TYPE_CHECKING:
    from playwright.async_api import Page

_SCREENSHOT_TIMEOUT = 3.0
_OURS = str(Path(__file__).parent.parent / "worker")


class Failed(Fail):
    """A failure with no retry, whose cause the runtime knows."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class LockTimeout(TimedOut):
    pass


class Sight(NamedTuple):
    url: str | None = None
    screenshot: bytes | None = None


async def look(page: Page | None) -> Sight:
    if page is None or page.is_closed():
        return Sight()
    screenshot = None
    with contextlib.suppress(Exception):
        async with asyncio.timeout(_SCREENSHOT_TIMEOUT):
            screenshot = await page.screenshot()
    return Sight(page.url, screenshot)


def summary(error: BaseException) -> str:
    return _message(error).partition("\n")[0]


def timed_out(error: BaseException) -> bool:
    # Playwright has a TimeoutError of its own.
    return isinstance(error, TimeoutError) or type(error).__name__ == "TimeoutError"


async def record(
    held: Held, phase: Phase, error: BaseException, sight: Sight
) -> tuple[Failure, StoredFile | None]:
    screenshot = None
    if sight.screenshot:
        # The failure is worth storing even when its picture cannot be.
        with contextlib.suppress(StorageError, OSError):
            screenshot = await asyncio.to_thread(_store, held, sight.screenshot)
    trace = None if isinstance(error, Failed) else held.redact(_traceback(error))
    failure = Failure(
        phase=phase,
        boundary=BOUNDARY_OF[phase],
        cause=_cause(error),
        message=clip(held.redact(_message(error))),
        traceback=trace and clip(trace[-limits.TRACEBACK_LENGTH :], limits.TRACEBACK_LENGTH),
        url=sight.url and clip(held.redact(sight.url)),
        screenshot=screenshot is not None,
    )
    return failure, screenshot


def _store(held: Held, picture: bytes) -> StoredFile:
    with tempfile.NamedTemporaryFile(dir=held.bench.scratch) as file:
        file.write(picture)
        file.flush()
        return held.bench.backend.store_file(Path(file.name), "screenshot")


def _cause(error: BaseException) -> Cause:
    if isinstance(error, Failed):
        return error.cause
    if isinstance(error, Fail):
        return Cause.GAVE_UP
    if isinstance(error, NotSubmitted):
        return Cause.NOT_SUBMITTED
    if isinstance(error, LockTimeout):
        return Cause.LOCK_TIMEOUT
    return Cause.TIMEOUT if timed_out(error) else Cause.ERROR


def _message(error: BaseException) -> str:
    text = str(error).strip()[: limits.TRACEBACK_LENGTH]
    if isinstance(error, LeasewrightError) and text:
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _traceback(error: BaseException) -> str:
    """Without the worker's own frames. For a timeout it shows where the task was waiting."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link is not None:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(_OURS)]
        link = link.__cause__ or link.__context__
    return "".join(report.format())[-2 * limits.TRACEBACK_LENGTH :]
