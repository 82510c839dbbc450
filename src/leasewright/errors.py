"""Every exception that Leasewright raises, and those that a task raises to steer its job."""

import math
from collections.abc import Mapping
from types import MappingProxyType


class LeasewrightError(Exception):
    """The root of our errors. The message is complete: show it without a traceback."""

    rows: Mapping[str, str] = MappingProxyType({})
    """If it refuses rows of a sheet, what is wrong with each, by its place."""


class InvalidInput(LeasewrightError, ValueError):
    """A name, argument, file or setting cannot be used. Nothing was stored."""


class NotFound(LeasewrightError, LookupError):
    """No such job, profile, account, artifact, snapshot or store."""


class Conflict(LeasewrightError):
    """The request does not fit what is stored, such as retrying a job that is running."""


class Forbidden(LeasewrightError):
    """The caller's token does not allow it. Only the server raises this."""


class TimedOut(LeasewrightError, TimeoutError):
    """A wait or a phase ran out of time. The message says what it was waiting for."""


class StorageError(LeasewrightError):
    """The database, the blob store or the disk is down, full or not ours."""


class DamagedData(StorageError):
    """A stored file is missing, fails its checksum or does not decrypt. Waiting will not help."""


class BrowserError(LeasewrightError):
    """No browser could be found, started or reached."""


class ReceiptError(LeasewrightError):
    """A receipt helper found no match, or more than one."""


class LeaseLost(BaseException):
    """The account may now belong to someone else, so stop.

    It is not an `Exception`: a task's `except Exception` must not carry on without the lease.
    """


class Fail(LeasewrightError):
    """Raise it in a task to fail the job with no retry."""


class NeedsReview(LeasewrightError):
    """Raise it in a task to hand the profile to a person. The job is blocked until then."""


class NotSubmitted(LeasewrightError):
    """Raise it in `submit` or `recover` when the site surely did not take the submission."""


class Cooldown(LeasewrightError):
    """Raise it in a task to rest the account. The job is blocked until the time is up."""

    def __init__(self, seconds: float) -> None:
        if not 0 <= seconds < math.inf:
            raise InvalidInput(f"Cooldown takes a number of seconds from 0 up, not {seconds!r}.")
        super().__init__(seconds)
        self.seconds = float(seconds)

    def __str__(self) -> str:
        return f"the site asked for a rest of {self.seconds:g} s"
