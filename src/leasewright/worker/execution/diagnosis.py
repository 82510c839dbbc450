"""Decides what a failure means: who is to blame, and whether the job may have been submitted."""

import dataclasses

from leasewright.browser.outages import LONGEST_WAIT, TOO_MANY_REQUESTS
from leasewright.errors import (
    Busy,
    Cooldown,
    Fail,
    NeedsReview,
    NotSubmitted,
    OutOfCredit,
    ReceiptError,
    Resubmit,
)
from leasewright.model.records import Cause, Phase
from leasewright.model.values import clip
from leasewright.model.work import AttemptOutcome
from leasewright.worker import delays, evidence
from leasewright.worker.evidence import Failed
from leasewright.worker.execution import phases, polling
from leasewright.worker.execution.readiness import NotReady
from leasewright.worker.execution.run import Interruption, JobRun
from leasewright.worker.page_capture import PageCapture


async def diagnose(run: JobRun, error: BaseException) -> AttemptOutcome:
    """The ending for a run that raised. Its tab is already closed."""
    ending, options = await _diagnose(run, error), run.options
    result_lost = options.keep_page and run.receipt is not None and not ending.resubmit

    if result_lost and not ending.no_retry:
        lost = error if ending.spends_attempt else phases.page_lost()
        ending = await _blame(run, lost, no_retry=True)
    if run.spec.flags.once and run.begun and isinstance(error, Exception) and not ending.failure:
        # It is not run again whoever is to blame, so its error is all that a person will have.
        error.add_note(f"It has one attempt, and so is not run again, although {ending.why}.")
        ending = await _blame(run, error, excused=True)
    blamed = ending.failure is not None and not ending.excused
    if blamed and options.fails_at_once and options.fails_at_once(run.phase, error):
        ending = dataclasses.replace(ending, no_retry=True)
    return dataclasses.replace(
        ending,
        max_attempts=options.max_attempts,
        unsettled=run.unsettled,
        result_lost=result_lost,
        trace_next=bool(options.trace) and (ending.spends_attempt or ending.no_retry),
    )


async def _diagnose(run: JobRun, error: BaseException) -> AttemptOutcome:
    readiness, outage = run.readiness, run.outages.outage
    recovering = run.phase is Phase.RECOVER

    if not isinstance(error, Exception) and run.interruption:
        return _interrupted(run.interruption)
    if isinstance(error, NeedsReview | Cooldown):
        return await _obey(run, error)
    if run.asker.unanswered and not isinstance(error, Fail):
        # Each further attempt, of each job, would have the site send another code.
        why = await readiness.obey(NeedsReview(run.asker.unanswered), None)
        return AttemptOutcome(why=why, excused=True)
    if isinstance(error, Failed) and error.cause is not Cause.POLL_TIMEOUT:
        return await _blame(run, error, no_retry=True, needs_decision=recovering)
    if phases.may_pass(error):
        await readiness.set_back(str(error))
        return dataclasses.replace(await _blame(run, error), excused=True)

    refusal = isinstance(error, Busy | OutOfCredit) and run.receipt is None and not recovering
    if refusal:
        run.payment.heed(error)
        # The site's own status needs no check, which a busy site might turn away as well.
        if isinstance(error, ReceiptError) or (outage and outage.status == TOO_MANY_REQUESTS):
            return await _turned_away(run, error)
    if recovering and isinstance(error, Busy):
        return AttemptOutcome(
            why=str(error), excused=True, delay=_recover_delay(run, error.seconds)
        )

    excuse = await _excuse(run, error)
    # What `submit` read off a sign-in page or an error page is no proof. `recover` can find some.
    misread = (excuse is not None or outage is not None) and Phase.RECOVER in run.spec.steps
    misread = misread or (excuse is not None and run.outages.sent)
    not_submitted = isinstance(error, NotSubmitted) and run.phase is Phase.SUBMIT and not misread
    if excuse:
        return dataclasses.replace(excuse, not_submitted=not_submitted)

    if refusal and (not_submitted or not run.has_intent):
        return await _turned_away(run, error)
    if phases.is_misplaced(run, error):
        return await _blame(run, _wrong_phase(run, error), no_retry=True, needs_decision=recovering)
    if isinstance(error, Resubmit):
        return await _blame(run, error, resubmit=True, refunded=bool(error.refunded))
    if recovering and outage:
        return await _blame(run, error, delay=_recover_delay(run, outage.retry_after))
    if isinstance(error, Fail):
        refunded = bool(error.refunded)
        return await _blame(run, error, no_retry=True, needs_decision=recovering, refunded=refunded)
    if recovering:
        return await _blame(run, error, needs_decision=True)
    if run.phase is Phase.POLL:
        return await _after_failed_poll(run, error)
    delay = max(delays.retry_delay(run.claimed.failures), outage.retry_after if outage else 0)
    return await _blame(
        run, error, spends_attempt=not refusal, not_submitted=not_submitted, delay=delay
    )


def _recover_delay(run: JobRun, at_least: float | None) -> float:
    doubted_for = run.held.lease.now() - (run.claimed.intent_at or 0)
    return max(delays.recover_delay(doubted_for), min(at_least or 0, LONGEST_WAIT))


async def _turned_away(run: JobRun, error: BaseException) -> AttemptOutcome:
    if isinstance(error, OutOfCredit):
        await run.payment.read_balance()
    why = clip(run.held.redact(str(error)))
    return AttemptOutcome(why=why, excused=True, turned_away=True, not_submitted=run.has_intent)


def _wrong_phase(run: JobRun, error: BaseException) -> Failed:
    name = type(error).__name__
    if run.phase is Phase.RUN:
        advice = "is for flows. Raise any other error to try again, or Fail to give up"
    elif run.phase is Phase.RECOVER:
        advice = "says nothing of the submission. Return its receipt, or raise NotSubmitted"
    elif run.receipt is None:
        advice = (
            "is for poll and collect. If the site took nothing, raise NotSubmitted, Busy or "
            "OutOfCredit"
        )
    else:
        advice = (
            "says that the site took nothing, but the job has its receipt. Raise Resubmit to "
            "submit and pay again, Fail to give up, or Cooldown to rest the account"
        )
    said = f" ({error})" if str(error) else ""
    return Failed(Cause.WRONG_PHASE, f"{run.phase} raised {name}{said}. {name} {advice}.")


async def _obey(run: JobRun, signal: NeedsReview | Cooldown) -> AttemptOutcome:
    outage, recovering = run.outages.outage, run.phase is Phase.RECOVER
    if isinstance(signal, Cooldown) and run.phase is Phase.SUBMIT:
        run.warn(
            "Cooldown in submit leaves the job in doubt. If the site took nothing, raise Busy."
        )
    why = await run.readiness.obey(signal, outage, submitted=run.receipt is not None)
    # A rest that is asked for before the receipt does not hold back a job in doubt.
    delay = min(signal.seconds, LONGEST_WAIT) if recovering and isinstance(signal, Cooldown) else 0
    return AttemptOutcome(
        why=why, excused=True, needs_decision=recovering and not outage, delay=delay
    )


async def _excuse(run: JobRun, error: BaseException) -> AttemptOutcome | None:
    """The ending if the browser, the login or the site was at fault, and not the job."""
    if run.browser is not None and (run.page_died or not await run.browser.responsive()):
        if not run.page_died:
            await run.browser.kill()
        return _interrupted(Interruption("its tab or browser crashed", crash=True))
    if isinstance(error, NotReady):
        return AttemptOutcome(why=str(error), excused=True)
    try:
        await run.confirm_signed_in()
    except NotReady as cause:
        return AttemptOutcome(why=str(cause), excused=True)
    return None


def _interrupted(interruption: Interruption) -> AttemptOutcome:
    crash = interruption.crash
    return AttemptOutcome(why=interruption.why, interrupted=crash, excused=not crash, stopped=True)


async def _after_failed_poll(run: JobRun, error: BaseException) -> AttemptOutcome:
    try:
        phases.check_poll_timeout(run, error)
    except Failed as timeout:
        return await _blame(run, timeout, no_retry=True)
    return await _blame(run, error, delay=polling.usual_delay(run))


async def _blame(run: JobRun, error: BaseException, **consequences: float | bool) -> AttemptOutcome:
    if run.sender and run.sender.error and run.receipt is None:
        error.add_note(f"send_once: {run.sender.error}")
    ending = await evidence.record(run.held, run.phase, error, run.capture or PageCapture())
    failure = ending.failure
    assert failure
    if (outage := run.outages.outage) and outage.certain and outage.cause not in failure.message:
        first, newline, rest = failure.message.partition("\n")
        message = f"{first} (Before that, {outage.cause}.){newline}{rest}"
        failure = dataclasses.replace(failure, message=message)
    ending = dataclasses.replace(ending, why=failure.summary, failure=failure)
    return dataclasses.replace(ending, **consequences)  # type: ignore[arg-type]
