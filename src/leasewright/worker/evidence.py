"""What is kept of a failure: its cause, traceback, selector and page, with secrets masked."""

import asyncio
import contextlib
import json
import os
import re
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import playwright

from leasewright.errors import (
    Fail,
    LeasewrightError,
    NotSubmitted,
    ReceiptError,
    Resubmit,
    StorageError,
    TimedOut,
    hint_of,
    message_of,
    with_hint,
)
from leasewright.lease.active_lease import ActiveLease
from leasewright.model import causes, controls, limits, selectors
from leasewright.model.records import BOUNDARY_OF, Cause, Failure, Phase
from leasewright.model.values import clip
from leasewright.model.work import AttemptOutcome, StoredFile
from leasewright.tasks.missing_button import selector_of
from leasewright.worker.page_capture import PageCapture

_LONGEST_SELECTOR = 500
_LONGEST_CHAIN = 10
_MACHINERY = tuple(f"{Path(file).parent}{os.sep}" for file in (__file__, playwright.__file__))


class Failed(Fail):
    """A failure with no retry, whose cause the runtime knows."""

    def __init__(self, cause: Cause, message: str, hint: str = "") -> None:
        super().__init__(message, hint=hint)
        self.cause = cause


class LockTimeout(TimedOut):
    def __init__(self, limit: float) -> None:
        super().__init__(f"The lock was held for longer than its lock_timeout of {limit:g} s.")


def summary(error: BaseException) -> str:
    return with_hint(_message(error).partition("\n")[0], hint_of(error))


def timed_out(error: BaseException) -> bool:
    # Playwright has a TimeoutError of its own.
    return isinstance(error, TimeoutError) or type(error).__name__ == "TimeoutError"


def missed_selector(error: BaseException) -> bool:
    """Whether it waited in vain for an element, as it would on every further attempt."""
    waited = any(timed_out(link) or isinstance(link, AssertionError) for link in _chain(error))
    return waited and _selector(error) is not None


def describe(
    held: ActiveLease, phase: Phase, error: BaseException, capture: PageCapture
) -> Failure:
    trace = None if isinstance(error, Failed) else held.redact(_traceback(error))
    selector, page_has = _selector(error), []
    if selector := selector and held.redact(selector):
        wanted = selectors.wanted_by(selector, _action(error))
        page_has = controls.likeliest(wanted, phase, capture.outline)
    return Failure(
        phase=phase,
        boundary=BOUNDARY_OF[phase],
        cause=_cause(error),
        message=clip(held.redact(_message(error))),
        hint=clip(held.redact(str(hint_of(error)))) or None,
        traceback=trace and clip(trace[-limits.TRACEBACK_LENGTH :], limits.TRACEBACK_LENGTH),
        url=capture.url and clip(held.redact(capture.url)),
        selector=selector and clip(selector, _LONGEST_SELECTOR),
        page_has=[held.redact(each) for each in page_has],
    )


async def record(
    held: ActiveLease, phase: Phase, error: BaseException, capture: PageCapture
) -> AttemptOutcome:
    """An ending with the failure and its files, and no consequences yet."""
    found = capture.evidence(held.redact)
    screenshot = await _store(held, capture.screenshot)
    more = await _store(held, json.dumps(asdict(found)).encode() if found else None)
    failure = describe(held, phase, error, capture)
    failure = replace(failure, screenshot=screenshot is not None, evidence=more is not None)
    return AttemptOutcome(why="", failure=failure, screenshot=screenshot, evidence=more)


async def _store(held: ActiveLease, content: bytes | None) -> StoredFile | None:
    def upload(content: bytes) -> StoredFile:
        with tempfile.TemporaryDirectory(dir=held.resources.scratch) as folder:
            (file := Path(folder, "evidence")).write_bytes(content)
            return held.resources.backend.store_file(file, "evidence")

    # The failure is worth storing even when its files cannot be.
    with contextlib.suppress(StorageError, OSError):
        return await asyncio.to_thread(upload, content) if content else None
    return None


def _chain(error: BaseException) -> Iterator[BaseException]:
    link: BaseException | None = error
    for _ in range(_LONGEST_CHAIN):
        if link is not None:
            yield link
            link = link.__cause__


def _selector(error: BaseException) -> str | None:
    for link in _chain(error):
        if found := causes.selector(str(link)[: limits.TRACEBACK_LENGTH]):
            return found
        if isinstance(found := getattr(link, "selector", None), str):
            return found
        # A call that our own time limit cut off has no message, but its frame has the selector.
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("playwright.async_api"):
                if isinstance(found := frame.f_locals.get("selector"), str):
                    return f"locator({found!r})"
                if type(subject := frame.f_locals.get("self")).__name__ == "Locator":
                    return f"locator({selector_of(subject)})"
    return None


def _action(error: BaseException) -> str:
    """The method of Playwright's that waited, which tells a field from a button."""
    for link in _chain(error):
        if isinstance(getattr(link, "selector", None), str):  # A receipt helper's button.
            return "click"
        if found := re.match(r"(?:Locator|Page|Frame)\.(\w+):", str(link)):
            return found[1]
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("playwright.async_api"):
                return frame.f_code.co_name
    return ""


def _cause(error: BaseException) -> Cause:
    if isinstance(error, Failed):
        return error.cause
    if isinstance(error, Fail):
        return Cause.GAVE_UP
    if isinstance(error, Resubmit):
        return Cause.NO_RESULT
    if isinstance(error, NotSubmitted) and not isinstance(error, ReceiptError):
        return Cause.NOT_SUBMITTED
    if isinstance(error, LockTimeout):
        return Cause.LOCK_TIMEOUT
    return Cause.TIMEOUT if timed_out(error) else Cause.ERROR


def _message(error: BaseException) -> str:
    text = message_of(error).strip()[: limits.TRACEBACK_LENGTH]
    if isinstance(error, LeasewrightError) and text:
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _traceback(error: BaseException) -> str:
    """Without the worker's frames or Playwright's. For a timeout it shows where the task waited."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link is not None:
        link.stack[:] = [each for each in link.stack if not each.filename.startswith(_MACHINERY)]
        link = link.__cause__ or link.__context__
    return "".join(report.format())[-2 * limits.TRACEBACK_LENGTH :]
