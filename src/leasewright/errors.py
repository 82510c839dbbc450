"""Every exception that Leasewright raises, and those that a task raises to steer its job."""

import math
from collections.abc import Iterable, Mapping
from datetime import timedelta
from types import MappingProxyType
from typing import Self


class Hint(str):
    """What to do at a terminal, with what the control room says in its place.

    A plain string will do where a page needs no words, since it has a button.
    """

    page: str
    options: tuple[str, ...]
    """The options that would settle it, for a form to mark or a command to supply."""

    def __new__(cls, terminal: str, page: str = "", options: Iterable[str] = ()) -> Self:
        self = super().__new__(cls, terminal)
        self.page, self.options = page, tuple(options)
        return self

    @classmethod
    def of(cls, *hints: str) -> Self:
        """All of them as one, and each once."""
        distinct = [hint for hint in dict.fromkeys(hints) if hint]
        rich = [hint for hint in distinct if isinstance(hint, Hint)]
        pages = dict.fromkeys(hint.page for hint in rich if hint.page)
        return cls(" ".join(distinct), " ".join(pages), (o for hint in rich for o in hint.options))


def with_hint(message: str, hint: str | None) -> str:
    if not hint:
        return message
    stop = "" if message.endswith((".", "?", "!")) else "."
    # After a list of rows, it would read as a part of the last one.
    gap = "\n" if "\n" in message else " "
    return f"{message}{stop}{gap}{hint}"


def without_hint(text: str, hint: str | None) -> str:
    return text.removesuffix(hint).rstrip() if hint else text


class LeasewrightError(Exception):
    """The root of our errors. Its text is complete, so show it without a traceback."""

    hint: str = ""
    """The end of its text, if that names a command or an option that would help."""

    rows: Mapping[str, str] = MappingProxyType({})
    """If it refuses rows of a sheet, what is wrong with each, by its place."""

    def __init__(self, *args: object, hint: str = "") -> None:
        super().__init__(*args)
        if hint:
            self.hint = hint

    def __str__(self) -> str:
        return with_hint(super().__str__(), self.hint)


def message_of(error: BaseException) -> str:
    """What happened, without the hint."""
    return without_hint(str(error), hint_of(error))


def hint_of(error: object) -> str:
    return error.hint if isinstance(error, LeasewrightError) else ""


def placed(place: str | None, error: LeasewrightError) -> LeasewrightError:
    """The same error, said of a row, a cell or an argument."""
    return type(error)(f"{place}: {message_of(error)}", hint=error.hint) if place else error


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
    """Raise it in a task to fail the job with no retry.

    After the receipt, `refunded=True` says that the site has given the price back.
    """

    refunded = False

    def __init__(self, *args: object, refunded: bool = False, hint: str = "") -> None:
        super().__init__(*args, hint=hint)
        self.refunded = refunded


class Resubmit(LeasewrightError):
    """Raise it in `poll` or `collect` when the site has ended the submission with no result.

    The job spends an attempt, and submits and pays again. With `refunded=True`, the site has given
    the price of this submission back.
    """

    refunded = False

    def __init__(self, why: str = "the site gave no result", refunded: bool = False) -> None:
        super().__init__(why)
        self.refunded = refunded


class NeedsReview(LeasewrightError):
    """Raise it in a task to hand the profile to a person. The job is blocked until then."""


class NotSubmitted(LeasewrightError):
    """Raise it in `submit` or `recover` when the site surely did not take the submission.

    `recover` may give the profile's `history`: a text with the workspace of every submission of
    this flow since `job.intent_at`. After a restore, that answers for the other jobs too.
    """

    history: str | None = None

    def __init__(self, *args: object, hint: str = "", history: str | None = None) -> None:
        super().__init__(*args, hint=hint)
        if not isinstance(history, str | None):
            raise InvalidInput(f"The history must be one text, not a {type(history).__name__}.")
        self.history = history


def _wait(name: str, given: float | timedelta | str | None) -> float | None:
    """Text may be a Retry-After header, or the site's words in place of a time."""
    if isinstance(given, str):
        return float(given) if given.strip().isdecimal() else None
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if seconds is not None and not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
        raise InvalidInput(f"{name} takes a number of seconds from 0 up, not {given!r}.")
    return seconds


def _refusal(said: str, given: object, seconds: float | None) -> str:
    if seconds is not None:
        return f"{said} for {seconds:g} s"
    return f"{said}: {given}" if given else said


class Busy(NotSubmitted):
    """Raise it before the receipt when the site took nothing, and says "not now".

    The account submits nothing for so many seconds, or else backs off. No attempt is spent.
    """

    def __init__(self, seconds: float | timedelta | str | None = None) -> None:
        super().__init__(seconds)
        self.seconds = _wait("Busy", seconds)

    def __str__(self) -> str:
        return _refusal("the site is busy", self.args[0], self.seconds)


class OutOfCredit(NotSubmitted):
    """Raise it before the receipt when the site took nothing, since the account cannot pay.

    The job goes to another account if it can, or waits for credit, which may be known to come in
    `resets_in` seconds. No attempt is spent.
    """

    def __init__(self, resets_in: float | timedelta | str | None = None) -> None:
        super().__init__(resets_in)
        self.resets_in = _wait("OutOfCredit", resets_in)

    def __str__(self) -> str:
        return _refusal("the account is out of credit", self.args[0], self.resets_in)


class Cooldown(LeasewrightError):
    """Raise it in a task to rest the account. The job is blocked until the time is up."""

    def __init__(self, seconds: float) -> None:
        if not 0 <= seconds < math.inf:
            raise InvalidInput(f"Cooldown takes a number of seconds from 0 up, not {seconds!r}.")
        super().__init__(seconds)
        self.seconds = float(seconds)

    def __str__(self) -> str:
        return f"the site asked for a rest of {self.seconds:g} s"
