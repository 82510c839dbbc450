"""Decides what a failure means: who is to blame, and whether the job may have been submitted."""

import dataclasses
import time

from leasewright.errors import (
    Cooldown,
    DamagedData,
    Fail,
    NeedsReview,
    NotSubmitted,
    StorageError,
)
from leasewright.model.records import Phase
from leasewright.model.work import Ending
from leasewright.worker import delays, evidence, phases
from leasewright.worker.evidence import Failed, Sight
from leasewright.worker.readiness import NotReady
from leasewright.worker.run import Interruption, Run


async def judge(run: Run, error: BaseException) -> Ending:
    """The ending for a run that raised. Its tab is already closed."""
    ending = await _judge(run, error)
    if run.options.keep_page and run.receipt is not None and not ending.no_retry:
        lost = error if ending.spends_attempt else phases.page_lost()
        ending = await _blame(run, lost, no_retry=True)
    return dataclasses.replace(
        ending, max_attempts=run.options.max_attempts, unsettled=run.unsettled
    )


async def _judge(run: Run, error: BaseException) -> Ending:
    readiness, failed_at = run.account.readiness, time.monotonic()
    in_doubt = run.has_intent and run.receipt is None
    not_submitted = in_doubt and isinstance(error, NotSubmitted)
    recovering = run.phase is Phase.RECOVER

    if not isinstance(error, Exception) and run.interruption:
        return _interrupted(run.interruption)
    if isinstance(error, NotReady):
        return Ending(why=str(error), excused=True)
    if isinstance(error, NeedsReview | Cooldown):
        return Ending(why=await readiness.obey(error), excused=True, needs_decision=recovering)
    if isinstance(error, Fail):
        return await _blame(run, error, no_retry=True, needs_decision=recovering)
    if isinstance(error, StorageError) and not isinstance(error, DamagedData):
        await readiness.set_back(str(error))
        return dataclasses.replace(await _blame(run, error), excused=True)
    if not_submitted and recovering:
        return Ending(why="the site did not take it", not_submitted=True)

    if run.browser is not None:
        if run.page_died or not await run.browser.responsive():
            if not run.page_died:
                await run.browser.kill()
            crash = _interrupted(Interruption("its tab or browser crashed", crash=True))
            return dataclasses.replace(crash, not_submitted=not_submitted)
        if cause := await readiness.true_cause(run.logins_at_start, failed_at):
            return Ending(why=cause, excused=True, not_submitted=not_submitted)

    if recovering:
        return await _blame(run, error, needs_decision=True)
    if run.phase is Phase.POLL:
        return await _after_failed_poll(run, error)
    return await _blame(
        run,
        error,
        spends_attempt=True,
        not_submitted=not_submitted,
        delay=delays.retry_delay(run.claimed.failures),
    )


def _interrupted(interruption: Interruption) -> Ending:
    crash = interruption.crash
    return Ending(why=interruption.why, interrupted=crash, excused=not crash)


async def _after_failed_poll(run: Run, error: BaseException) -> Ending:
    try:
        phases.check_poll_timeout(run, error)
    except Failed as timeout:
        return await _blame(run, timeout, no_retry=True)
    return await _blame(run, error, delay=phases.wait_for_next_poll(run).delay)


async def _blame(run: Run, error: BaseException, **consequences: float | bool) -> Ending:
    if run.sender and run.sender.error and run.receipt is None:
        error.add_note(f"send_once: {run.sender.error}")
    failure, screenshot = await evidence.record(run.held, run.phase, error, run.sight or Sight())
    ending = Ending(why=failure.message.partition("\n")[0], failure=failure, screenshot=screenshot)
    return dataclasses.replace(ending, **consequences)  # type: ignore[arg-type]
