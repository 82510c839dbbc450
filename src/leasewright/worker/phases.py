"""The order of a job's phases, and where its lock begins and ends.

configure | lock: enter, store intent, submit, store receipt | waiting, poll ... | collect
"""

import asyncio
import contextlib
import json
import time
from typing import Any, NamedTuple

from leasewright.errors import (
    Cooldown,
    Fail,
    InvalidInput,
    LeasewrightError,
    NeedsReview,
    NotSubmitted,
)
from leasewright.model import limits
from leasewright.model.records import Cause, Phase
from leasewright.model.values import clip, to_json
from leasewright.model.work import Ending
from leasewright.store import runs
from leasewright.worker import delays
from leasewright.worker.evidence import Failed, summary, timed_out
from leasewright.worker.locks import Window
from leasewright.worker.run import Interrupted, Interruption, Run

_LONGEST_SHOWN_RECEIPT = 500


class Result(NamedTuple):
    value: Any


async def perform(run: Run) -> Result | Ending:
    """Take the job as far as it can go now. What the user's code raises passes through."""
    if not run.spec.traits.flow and run.has_intent:
        why = f"it was submitted as a flow, and {run.spec.name} is now a plain task"
        return Ending(why=why, needs_decision=True, no_retry=True, max_attempts=1)
    run.validate()
    if not run.spec.traits.flow:
        result = await run.call(Phase.RUN)
        await _checkpoint(run, "after_run")
        return Result(result)

    if run.receipt is None:
        if not run.has_intent:
            await _submit(run)
        elif Phase.RECOVER in run.spec.steps:
            await _recover(run)
        else:
            return Ending(why="the flow has no recover phase", needs_decision=True)
        run.account.readiness.note_progress()
        await run.save_login()
        await run.reach("after_receipt")
        if Phase.POLL in run.spec.steps and not run.options.keep_page:
            return wait_for_next_poll(run, "it is submitted")

    if run.options.keep_page:
        return await _finish_in_kept_page(run)
    if Phase.POLL in run.spec.steps:
        ready = await run.call(Phase.POLL)
        await run.reach("after_poll")
        if not ready:
            check_poll_timeout(run)
            return wait_for_next_poll(run)
    return await _collect(run)


async def _submit(run: Run) -> None:
    await run.reach("before_configure")
    await run.call(Phase.CONFIGURE)
    await run.prepare(Phase.ENTER)
    await run.prepare(Phase.SUBMIT)
    await run.reach("after_configure")
    name = run.options.lock
    lock = run.account.locks.hold(name, run.id) if name else contextlib.nullcontext(Window())
    async with lock as window:
        try:
            async with run.lock_timeout() if name else contextlib.nullcontext():
                receipt = await _enter_and_submit(run)
            await run.reach("after_submit")
            await _store_receipt(run, receipt, recovered=False)
        except BaseException as error:
            await _leave_window(run, error)
            raise
        window.ended_by = "receipt"
    run.protected = False


async def _enter_and_submit(run: Run) -> Any:
    await run.reach("before_enter")
    await run.call(Phase.ENTER)
    await run.reach("after_enter")
    run.protected = True
    # From here on the store may hold the intent, whatever we get to hear of it.
    run.has_intent, entering, run.phase = True, run.phase, Phase.SUBMIT
    settle = run.options.settle
    if refusal := await run.held.writer.write(
        runs.store_intent, run.id, run.held.revision, settle, job=run.id
    ):
        run.has_intent, run.phase = False, entering
        run.interruption = run.interruption or Interruption(refusal)
        raise Interrupted
    await run.reach("after_intent")
    return await run.call(Phase.SUBMIT)


async def _leave_window(run: Run, error: BaseException) -> None:
    """Close the tab before the lock is released: a pending click can still fire."""
    if run.has_intent:
        on_the_wire = not isinstance(error, NotSubmitted)
    else:
        # A late request of a cut-off `enter` would switch the draft under the next job.
        cut_off = isinstance(error, asyncio.CancelledError) or timed_out(error)
        on_the_wire = run.unsettled = run.phase is Phase.ENTER and (cut_off or run.page_died)
    try:
        await run.abandon_page()
    finally:
        if on_the_wire:
            run.account.locks.shut_for(run.options.settle)


async def _recover(run: Run) -> None:
    receipt = await run.call(Phase.RECOVER)
    await run.reach("after_recover")
    await _store_receipt(run, receipt, recovered=True)


async def _store_receipt(run: Run, receipt: Any, *, recovered: bool) -> None:
    if receipt is None or receipt is False or receipt in ("", [], {}):
        raise InvalidInput(
            f"{run.phase} returned {receipt!r}, which is no receipt. Return what identifies the "
            "submission on the site, or raise NotSubmitted if the site surely did not take it."
        )
    text = to_json("The receipt", receipt, limits.RECEIPT_BYTES)
    harmless = len(text) <= _LONGEST_SHOWN_RECEIPT and run.held.redact(text) == text
    shown = json.loads(text) if harmless else None
    stored = run.held.writer.submit(runs.store_receipt, run.id, text, shown, recovered, job=run.id)
    run.receipt, run.phase = text, Phase.POLL
    run.claimed = run.claimed._replace(polling_since=run.held.lease.now())
    await stored


async def _collect(run: Run) -> Result:
    result = await run.call(Phase.COLLECT)
    await _checkpoint(run, "after_collect")
    return Result(result)


async def _checkpoint(run: Run, boundary: str) -> None:
    # Not `reach`: work that is done is worth storing, even for a job that was told to stop.
    if run.account.checkpoint:
        await run.account.checkpoint(boundary, run)


def wait_for_next_poll(run: Run, why: str = "its result is not ready") -> Ending:
    lease = run.held.lease
    since = run.claimed.polling_since or lease.now()
    delay = delays.poll_delay(run.options, lease.profile, lease.now(), since)
    return Ending(why=why, delay=delay)


def _waited(run: Run) -> float:
    now = run.held.lease.now()
    return now - (run.claimed.polling_since or now)


def check_poll_timeout(run: Run, last_error: BaseException | None = None) -> None:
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


async def _finish_in_kept_page(run: Run) -> Result:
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
        except Fail:
            raise
        except Exception as error:
            last_error = error
            excused = await _excuse_in_kept_page(run, error)
            if isinstance(error, Cooldown):
                pause = error.seconds
            if ready and not excused:
                pause = delays.retry_delay(failures)
                failures += 1
                if failures >= run.options.max_attempts:
                    raise
            run.followups.clear()
        check_poll_timeout(run, last_error)
        await asyncio.sleep(pause)


async def _excuse_in_kept_page(run: Run, error: Exception) -> bool:
    readiness, failed_at = run.account.readiness, time.monotonic()
    if run.page_died or (run.page and run.page.is_closed()):
        raise page_lost() from error
    text = clip(run.held.redact(f"{run.phase} raised {summary(error)}"))
    run.held.writer.note("log", run.id, level="warning", text=text)
    if isinstance(error, NeedsReview | Cooldown):
        await readiness.obey(error)
        return True
    if isinstance(error, LeasewrightError) or run.browser is None:
        return False
    logins_before, run.logins_at_start = run.logins_at_start, readiness.logins
    return await readiness.true_cause(logins_before, failed_at) is not None
