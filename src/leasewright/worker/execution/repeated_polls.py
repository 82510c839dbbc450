"""Says why a poll that was made without a browser has to be made again in one."""

import asyncio
import logging
from collections.abc import Callable

from leasewright import errors
from leasewright.browser.outages import OutageWatch
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.browserless import TAKEN_OVER
from leasewright.model.values import clip
from leasewright.store.views import job_views
from leasewright.worker.evidence import summary

log = logging.getLogger("leasewright.worker")

_REPEATED = "A poll without a browser was made again in the browser"
# An error's text may be new each time, and a job may be polled for hours.
_MOST_WARNINGS = 3
_TURNED_AWAY = (401, 403)
_NOT_ON_PURPOSE = (
    errors.BrowserError,
    errors.Conflict,
    errors.Forbidden,
    errors.InvalidInput,
    errors.NotFound,
    errors.ReceiptError,
    errors.StorageError,
    errors.TimedOut,
)


async def report(
    held: ActiveLease,
    job: int,
    watch: OutageWatch,
    error: Exception | None,
    warn: Callable[[str], None],
) -> None:
    """With no error and no failed request, it is the check that did not pass."""
    turned_away = watch.last is not None and watch.last.status in _TURNED_AWAY
    if error and _steers(error) and not turned_away:
        why, expected = f"it said: {summary(error)}", True
    elif watch.failed:
        why, expected = watch.failed[-1], watch.failed[-1].endswith(TAKEN_OVER)
    elif error:
        why, expected = f"it raised {summary(error)}", False
    else:
        why, expected = 'it said "ready", and the check then found the profile signed out', False
    text = clip(held.redact(f"{_REPEATED}: {why}"))
    if not expected and await _is_news(held, job, text):
        warn(text)
    else:
        log.info("Job %d: %s", job, text, extra={"job": job})


def _steers(error: Exception) -> bool:
    """Whether it is one of those that a task raises to steer its job, such as `Fail`."""
    public = (kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
    named = any(kind is not errors.LeasewrightError for kind in public)
    return named and not isinstance(error, _NOT_ON_PURPOSE)


async def _is_news(held: ActiveLease, job: int, text: str) -> bool:
    try:
        found = await asyncio.to_thread(held.resources.backend.db.read, job_views.get, [job])
    except errors.StorageError:
        return True  # The poll matters more than a warning that is given twice.
    given = [each for record in found for each in record.warnings if each.startswith(_REPEATED)]
    return text not in given and len(given) < _MOST_WARNINGS
