"""The order of a job's phases, and where its lock begins and ends.

configure | lock: enter, store intent, submit, store receipt | waiting, poll ... | collect
"""

import asyncio
import contextlib
from typing import Any, NamedTuple

from leasewright.browser import lookout, outages
from leasewright.browser.lookout import Lookout, Sign
from leasewright.browser.refusals import Refusals
from leasewright.errors import (
    Busy,
    Cooldown,
    DamagedData,
    Fail,
    LeasewrightError,
    NeedsReview,
    NotSubmitted,
    OutOfCredit,
    ReceiptError,
    Resubmit,
    StorageError,
)
from leasewright.model.records import Cause, Phase
from leasewright.model.url_patterns import address
from leasewright.model.values import clip
from leasewright.model.work import AttemptOutcome
from leasewright.store.jobs import workspaces
from leasewright.worker import delays
from leasewright.worker.evidence import Failed, summary
from leasewright.worker.execution import polling
from leasewright.worker.execution.executor import PhaseExecutor
from leasewright.worker.execution.locks import LockHold
from leasewright.worker.execution.readiness import NotReady
from leasewright.worker.execution.run import JobRun

_FIRST_ERROR, _UNAUTHORIZED = 400, 401
# A site may answer with these about a submission that has failed, and not about the visitor.
_SAYS_IT_HAS_ENDED = (400, 404, 409, 410, 422, 424, 451)


class UnreadHistory(LeasewrightError):
    """A phase met an outage or the wrong page, so what it concluded means nothing."""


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
        try:
            result = await run.call(Phase.RUN)
        except (Busy, OutOfCredit) as refusal:
            await _uphold(run, refusal, "the task said that the site took nothing")
            raise
        # With no check, a task that went to the sign-in page on purpose could never succeed.
        if run.outages.last and run.readiness.checks and not run.is_agents_tab:
            await _confirm_result(run)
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
            return AttemptOutcome(why="it is submitted", delay=await polling.next_delay(run))

    if run.options.keep_page:
        return await _finish_in_kept_page(run)
    if Phase.POLL in run.spec.steps:
        # A job fails only of a poll that came after the check, so its last is in the browser.
        browserless = run.spec.flags.browserless_poll and run.polled_for < run.options.poll_timeout
        ready = await run.poll_browserless() if browserless else None
        if as_usual := ready is None:
            ready = await _call_submitted(run, Phase.POLL)
        await run.reach("after_poll")
        if not ready:
            if as_usual:
                check_poll_timeout(run)
            delay = await polling.next_delay(run)
            return AttemptOutcome(why="its result is not ready", delay=delay, under_way=True)
        polling.end_render(run, ready=True)
    return await _collect(run)


async def _submit(run: JobRun) -> None:
    await run.reserve()
    await run.reach("before_configure")
    await run.call(Phase.CONFIGURE)
    await run.prepare(Phase.ENTER)
    await run.prepare(Phase.SUBMIT)
    await run.reach("after_configure")
    await run.take_place()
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
    return await call_submit(run, checked=run.readiness.checks)


async def call_submit(run: PhaseExecutor, *, checked: bool) -> Any:
    """A site may take a submission and then show its sign-in page, or an error page."""
    await run.prepare(Phase.SUBMIT)
    watch = Lookout(run.outages.pages, checked=checked, submitting=True)
    run.outages.refusals = Refusals()
    async with watch.watching(run.browser.context if run.browser else None):
        try:
            return await run.call(Phase.SUBMIT)
        except NotSubmitted as verdict:
            await _uphold(run, verdict, 'submit said "not submitted"')
            sign, outage = await watch.sign(), run.outages.outage
            if not sign and watch.sent and outage and outage.status != outages.TOO_MANY_REQUESTS:
                sign = Sign(outage.cause, broken=True)
            if sign:
                raise _unbelieved('submit said "not submitted"', sign, checked=checked) from verdict
            run.outages.sent = watch.sent
            raise


async def _uphold(run: PhaseExecutor, verdict: NotSubmitted, said: str) -> None:
    if seen := await run.outages.refusals.uphold(run.outages.pages):
        raise _unbelieved(said, Sign(seen), checked=True) from verdict


async def _recover(run: JobRun) -> AttemptOutcome | None:
    """Store the receipt, or say how the attempt ends without one."""
    await run.widen_intent()
    await run.prepare(Phase.RECOVER)
    watch = Lookout(run.outages.pages, checked=run.readiness.checks, submitting=False)
    async with watch.watching(run.browser.context if run.browser else None):
        try:
            receipt, found = await run.call(Phase.RECOVER), True
        except (Busy, OutOfCredit):
            raise  # They are about the look at the history, and say nothing of the submission.
        except NotSubmitted as verdict:
            receipt, found, history = None, False, _whole_history(run, verdict)
        sign = await watch.sign(found=found)
    await _confirm_verdict(run, sign, found=found)
    if not found:
        absent = history is not None and workspaces.is_absent(run.claimed.workspace, history)
        if not absent and run.take_edited_workspace():
            return await _recover(run)
        why, limit = "the site did not take it", run.options.max_attempts
        return AttemptOutcome(why=why, not_submitted=True, history=history, max_attempts=limit)
    await run.reach("after_recover")
    await run.store_recovered_receipt(receipt)
    return None


def _whole_history(run: JobRun, verdict: NotSubmitted) -> frozenset[str] | None:
    """What the site answered to a search for this one job says nothing of the others."""
    searched = run.outages.last and run.claimed.workspace[1:] in run.outages.last.url
    if verdict.history is None or searched or not run.claimed.restored:
        return None
    return workspaces.stems_in(verdict.history)


async def _confirm_verdict(run: JobRun, sign: Sign | None, *, found: bool) -> None:
    """A sign-in page and an error page both read as an empty history."""
    outage = run.outages.outage
    if outage and (outage.certain or not found):
        raise UnreadHistory(f"recover could not read the site: {outage.cause}.")
    if sign:
        # `diagnosis` runs the check, and if the login was lost, `recover` runs again.
        verdict = "recover returned a receipt" if found else 'recover said "not submitted"'
        raise _unbelieved(verdict, sign, checked=run.readiness.checks)
    await run.confirm_signed_in()


def _unbelieved(verdict: str, sign: Sign, *, checked: bool) -> UnreadHistory:
    message = f"{verdict}, which is not believed, because {sign.seen}."
    if not (checked or sign.broken):
        message += (
            " The profile may be signed out, and the app has no check to tell. "
            "An @app.check would settle such cases."
        )
    return UnreadHistory(message)


async def _confirm_result(run: JobRun) -> None:
    """What was read off a sign-in page is no result. A flow's receipt stays for another try."""
    last = run.outages.last
    if last is None or not (last.status == _UNAUTHORIZED or last.redirected):
        return
    if last.status == _UNAUTHORIZED:
        sign = Sign(f"{address(last.url)} answered {last.status}")
    elif lookout.is_sign_in_address(last.url) or (
        run.page and await lookout.has_password_field(run.page.main_frame)
    ):
        sign = Sign(f"it was sent to sign in at {address(last.url)}")
    else:
        return
    if not run.readiness.checks:
        raise _unbelieved("collect returned a result", sign, checked=False)
    await run.confirm_signed_in()


async def _call_submitted(run: JobRun, phase: Phase) -> Any:
    """A sign-in page and an error page both read as a submission that the site has lost."""
    run.outages.last = None
    try:
        return await run.call(phase)
    except (Resubmit, Fail) as verdict:
        if (isinstance(verdict, Resubmit) or verdict.refunded) and (sign := await _misread(run)):
            said = f"{phase} raised {type(verdict).__name__}"
            raise _unbelieved(said, sign, checked=run.readiness.checks) from verdict
        if phase is Phase.POLL:
            polling.end_render(run, ready=False)
        raise


async def _misread(run: JobRun) -> Sign | None:
    if outage := run.outages.outage:
        return Sign(outage.cause, broken=True)
    checked, read = run.readiness.checks, [run.outages.last]
    if run.page and (shown := run.outages.shown.get(run.page)):
        # Some pages always have a request that is refused, and a check can vouch for those.
        read += [shown.page, shown.latest, *(() if checked else shown.bad.values())]
    for each in filter(None, read):
        if each.status >= _FIRST_ERROR and each.status not in _SAYS_IT_HAS_ENDED:
            return Sign(f"{address(each.url)} answered {each.status}", broken=each.status >= 500)
        if lookout.is_sign_in_address(each.url):
            return Sign(f"it was sent to sign in at {address(each.url)}")
    # A kept tab goes on showing the sign-in form after the login has been mended.
    stale = run.options.keep_page and run.readiness.incidents
    page = run.page if stale or not checked else None
    if page and await lookout.has_password_field(page.main_frame):
        return Sign(f"{address(page.url)} has a password field")
    return None


def is_misplaced(run: JobRun, error: BaseException) -> bool:
    """Whether the flow raised what means nothing in its phase. A receipt helper cannot know it."""
    if isinstance(error, Resubmit):
        return run.receipt is None
    if isinstance(error, ReceiptError):
        return False
    if run.phase is Phase.RECOVER:
        return isinstance(error, OutOfCredit)
    return isinstance(error, NotSubmitted) and run.receipt is not None


async def _collect(run: JobRun) -> Result:
    result = await _call_submitted(run, Phase.COLLECT)
    await _confirm_result(run)
    await run.reach("after_collect", done=True)
    return Result(result)


def check_poll_timeout(run: JobRun, last_error: BaseException | None = None) -> None:
    if run.polled_for >= run.options.poll_timeout:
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
        pause = polling.usual_delay(run)
        try:
            if not ready and (ready := await _call_submitted(run, Phase.POLL)):
                polling.end_render(run, ready=True)
            await run.reach("after_poll")
            if ready:
                return await _collect(run)
            pause = await polling.next_delay(run)
        except Exception as error:
            if run.asker.unanswered:
                raise
            last_error = error
            excused = await _excuse_in_kept_page(run, error)
            if not excused and (isinstance(error, Fail | Resubmit) or is_misplaced(run, error)):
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
