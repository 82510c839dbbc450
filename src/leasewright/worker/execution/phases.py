"""The order of a job's phases, and where its lock begins and ends.

configure | lock: enter, store intent, submit, store receipt | waiting, poll ... | collect
"""

import asyncio
import contextlib
from typing import Any, NamedTuple

from leasewright.errors import (
    Cooldown,
    DamagedData,
    Fail,
    LeasewrightError,
    NeedsReview,
    NotSubmitted,
    StorageError,
)
from leasewright.model.records import Cause, Phase
from leasewright.model.values import clip
from leasewright.model.work import AttemptOutcome
from leasewright.worker import delays
from leasewright.worker.evidence import Failed, summary
from leasewright.worker.execution.locks import LockHold
from leasewright.worker.execution.readiness import NotReady
from leasewright.worker.execution.run import JobRun


class UnreadHistory(LeasewrightError):
    """`recover` met an outage, so its verdict means nothing."""


class Result(NamedTuple):
    value: Any


async def perform(run: JobRun) -> Result | AttemptOutcome:
    """Take the job as far as it can go now. What the user's code raises passes through."""
    if not run.spec.flags.flow and run.has_intent:
        why = f"it was submitted as a flow, and {run.spec.name} is now a plain task"
        if run.spec.flags.once and run.claimed.restored:
            why = "it may have run before the restore, and has only one attempt"
        return AttemptOutcome(why=why, needs_decision=True, no_retry=True, max_attempts=1)
    run.validate()
    if not run.spec.flags.flow:
        result = await run.call(Phase.RUN)
        await run.reach("after_run", done=True)
        return Result(result)

    if run.receipt is None:
        if not run.has_intent:
            await _submit(run)
        elif Phase.RECOVER not in run.spec.steps:
            return AttemptOutcome(why="the flow has no recover phase", needs_decision=True)
        elif ending := await _recover(run):
            return ending
        run.readiness.note_progress()
        await run.save_login()
        await run.reach("after_receipt")
        if Phase.POLL in run.spec.steps and not run.options.keep_page:
            return wait_for_next_poll(run, "it is submitted")

    if run.options.keep_page:
        return await _finish_in_kept_page(run)
    if Phase.POLL in run.spec.steps:
        # A job fails only of a poll that came after the check, so its last is in the browser.
        browserless = run.spec.flags.browserless_poll and _waited(run) < run.options.poll_timeout
        ready = await run.poll_browserless() if browserless else None
        if as_usual := ready is None:
            ready = await run.call(Phase.POLL)
        await run.reach("after_poll")
        if not ready:
            if as_usual:
                check_poll_timeout(run)
            return wait_for_next_poll(run)
    return await _collect(run)


async def _submit(run: JobRun) -> None:
    await run.reach("before_configure")
    await run.call(Phase.CONFIGURE)
    await run.prepare(Phase.ENTER)
    await run.prepare(Phase.SUBMIT)
    await run.reach("after_configure")
    name = run.options.lock
    lock = run.locks.hold(name, run.id) if name else contextlib.nullcontext(LockHold())
    async with lock as window:
        try:
            limit = run.options.lock_timeout
            async with run.lock_timeout(limit) if name else contextlib.nullcontext():
                receipt = await _enter_and_submit(run)
            await run.reach("after_submit")
            await run.store_receipt(receipt)
        except BaseException as error:
            await run.leave_lock(error)
            raise
        window.ended_by = "receipt"


async def _enter_and_submit(run: JobRun) -> Any:
    await run.reach("before_enter")
    await run.call(Phase.ENTER)
    await run.reach("after_enter")
    await run.store_intent()
    await run.reach("after_intent")
    return await run.call(Phase.SUBMIT)


async def _recover(run: JobRun) -> AttemptOutcome | None:
    """Store the receipt, or say how the attempt ends without one."""
    try:
        receipt = await run.call(Phase.RECOVER)
    except NotSubmitted:
        await _confirm_verdict(run, found=False)
        if run.take_edited_workspace():
            return await _recover(run)
        why, limit = "the site did not take it", run.options.max_attempts
        return AttemptOutcome(why=why, not_submitted=True, max_attempts=limit)
    await _confirm_verdict(run, found=True)
    await run.reach("after_recover")
    await run.store_recovered_receipt(receipt)
    return None


async def _confirm_verdict(run: JobRun, *, found: bool) -> None:
    """A sign-in page and an error page both read as an empty history."""
    outage = run.outages.outage
    if outage and (outage.certain or not found):
        raise UnreadHistory(f"recover could not read the site: {outage.cause}.")
    await run.confirm_signed_in()


async def _collect(run: JobRun) -> Result:
    result = await run.call(Phase.COLLECT)
    await run.reach("after_collect", done=True)
    return Result(result)


def wait_for_next_poll(run: JobRun, why: str = "its result is not ready") -> AttemptOutcome:
    lease = run.held.lease
    since = run.claimed.polling_since or lease.now()
    delay = delays.poll_delay(run.options, lease.profile, lease.now(), since)
    return AttemptOutcome(why=why, delay=delay)


def _waited(run: JobRun) -> float:
    now = run.held.lease.now()
    return now - (run.claimed.polling_since or now)


def check_poll_timeout(run: JobRun, last_error: BaseException | None = None) -> None:
    if _waited(run) >= run.options.poll_timeout:
        last = f" The last poll raised: {summary(last_error)}" if last_error else ""
        raise Failed(
            Cause.POLL_TIMEOUT,
            f"The result was not ready within the poll_timeout of {run.options.poll_timeout:g} s. "
            f"The receipt is kept, so a retry polls again.{last}",
        )


def page_lost() -> Failed:
    return Failed(
        Cause.PAGE_LOST,
        "The job was submitted, and the tab that keep_page held for its result is gone. "
        "Look for the result on the site, or enqueue a new job.",
    )


async def _finish_in_kept_page(run: JobRun) -> Result:
    """Poll and collect without letting go of the tab, so errors are retried here."""
    if run.claimed.intent_at is not None:
        raise page_lost()
    ready = Phase.POLL not in run.spec.steps
    failures = run.claimed.failures
    while True:
        last_error = None
        pause = delays.poll_interval(run.options, _waited(run))
        try:
            ready = ready or await run.call(Phase.POLL)
            await run.reach("after_poll")
            if ready:
                return await _collect(run)
        except Exception as error:
            last_error = error
            excused = await _excuse_in_kept_page(run, error)
            if isinstance(error, Fail) and not excused:
                raise
            if isinstance(error, Cooldown):
                pause = error.seconds
            if ready and not excused:
                pause = delays.retry_delay(failures)
                failures += 1
                if failures >= run.options.max_attempts:
                    raise
        profile = run.held.profile
        if profile.review and profile.wanted_by_other(profile.holder, run.held.lease.now()):
            # Only a person can mend the login, and this tab keeps them from the profile.
            raise page_lost()
        if not may_pass(last_error):
            check_poll_timeout(run, last_error)
        await asyncio.sleep(pause)


def may_pass(error: BaseException | None) -> bool:
    """Whether it is trouble with our own storage that waiting can mend, such as a full disk."""
    return isinstance(error, StorageError) and not isinstance(error, DamagedData)


async def _excuse_in_kept_page(run: JobRun, error: Exception) -> bool:
    if run.page_died or (run.page and run.page.is_closed()):
        raise page_lost() from error
    text = clip(run.held.redact(f"{run.phase} raised {summary(error)}"))
    run.held.writer.note("log", run.id, level="warning", text=text)
    try:
        if isinstance(error, NeedsReview | Cooldown):
            await run.readiness.obey(error, run.outages.outage, submitted=True)
        elif may_pass(error):
            await run.readiness.set_back(str(error))
        elif not isinstance(error, NotReady):
            await run.confirm_signed_in()
            return False
    except NotReady:
        pass
    finally:
        run.read_afresh()
    return True
