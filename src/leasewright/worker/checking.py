"""The check and the login hook outside a worker: for a script, a person and `profile check`."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple

from leasewright.backend import Backend
from leasewright.errors import InvalidInput, LeasewrightError, NeedsReview, message_of
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.standalone import hold_profile
from leasewright.model import gate
from leasewright.model.profile_state import Review
from leasewright.model.records import CheckOutcome, CheckRecord
from leasewright.model.values import clip
from leasewright.store.profiles import health, identity, profile_states
from leasewright.tasks.app import Registry
from leasewright.tasks.supply import Step
from leasewright.worker.execution.locks import Locks
from leasewright.worker.execution.readiness import CANNOT_TELL, SIGNED_OUT, NotReady, Readiness

if TYPE_CHECKING:
    from leasewright.browser.chromium.launch import Browser

_UNAPPROVED = "the check found it signed in after a person's visit, and nobody has approved it"


class Finding(NamedTuple):
    passed: bool
    words: str
    """What the check found, in whole sentences but for the last full stop."""


@contextlib.asynccontextmanager
async def readiness_of(
    held: ActiveLease, registry: Registry, locks: Locks | None = None
) -> AsyncIterator[Readiness]:
    """For a lease that runs no queued job."""
    locks = locks or Locks(held.writer, 0)
    readiness = Readiness(held, registry, locks, lambda _: None, lambda _: None)
    try:
        yield readiness
    finally:
        await readiness.stop()


@contextlib.asynccontextmanager
async def signed_in_browser(registry: Registry, held: ActiveLease) -> AsyncIterator[Browser]:
    async with readiness_of(held, registry) as readiness:
        try:
            browser = await readiness.browser()
        except NotReady as cause:
            if readiness.review is None:
                raise NotReady(
                    f"Profile {held.lease.profile} is not ready: {str(cause).rstrip('.')}. "
                    "Try again later."
                ) from None
            block = gate.in_review(held.lease.profile, *readiness.review)
            raise NeedsReview(f"P{str(block)[1:]}") from None
        yield browser
        # Or the third script in a year to need the login hook would be refused it.
        readiness.note_progress()


async def check_visit(readiness: Readiness, check: Step, *, handing_back: bool) -> Finding:
    """Check the login that a person has left. It ends no review, but keeps its reason true."""
    held, write = readiness.held, readiness.held.writer.write
    readiness.review = None
    try:
        passed = await readiness.signed_in(check)
    except LeasewrightError as error:
        cause = clip(held.redact(message_of(error))).rstrip(".")
        if readiness.review is None:
            told = cause if cause.startswith(CANNOT_TELL) else f"{CANNOT_TELL}: {cause}"
            return Finding(False, told)
        await write(health.record_ready)
        await write(health.revise_review, readiness.review)
        return Finding(False, f"It needs review: {cause}")
    await write(health.record_ready)
    if passed:
        if not handing_back:
            await write(health.revise_review, Review(_UNAPPROVED))
        return Finding(True, "The check says that it is signed in")
    signed_out = held.browser.signed_out
    await write(health.revise_review, signed_out(SIGNED_OUT), (identity.WRONG_USER, _UNAPPROVED))
    still = "still " if handing_back else ""
    return Finding(False, signed_out(f"The check says that it is {still}signed out").why)


async def check_profile(
    backend: Backend, name: str, registry: Registry, timeout: float, headless: bool
) -> CheckRecord:
    if registry.checks.find(backend.db.read(profile_states.one, name).tags.split()) is None:
        raise InvalidInput(f"The app has no check for profile {name}. Add one with @app.check.")
    async with (
        hold_profile(backend, name, "profile check", timeout, headless=headless) as held,
        readiness_of(held, registry) as readiness,
    ):
        why = await _check(readiness)
        ended = False
        if why is None or readiness.review:
            ended = await held.writer.write(health.revise_review, readiness.review)
        if why is None:
            outcome = CheckOutcome.PASSED
        else:
            outcome = CheckOutcome.FAILED if readiness.review else CheckOutcome.UNKNOWN
        return CheckRecord(
            profile=name, outcome=outcome, who=readiness.who, detail=why, review_ended=ended
        )


async def _check(readiness: Readiness) -> str | None:
    """Why it did not pass."""
    held = readiness.held
    # A pause or a review does not stop an operator, but a login from the wrong place does harm.
    await held.check_egress()
    if block := gate.check_egress(held.profile, ""):
        return str(block)
    # Whoever asks has probably mended the password, so earlier logins do not count.
    await held.writer.write(health.record_progress)
    try:
        await readiness.browser()
    except NotReady as cause:
        return str(cause)
    await held.writer.write(health.record_progress)
    return None
