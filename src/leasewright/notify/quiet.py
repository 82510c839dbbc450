"""Keeps the libraries that send a message out of the log.

At some level each of them writes the URL, which holds a password or a token. Their records are
dropped as they are made, since a filter would have to know every logger and handler.
"""

import contextlib
import logging
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

_STATUS = re.compile(r"\berror=(\d{3})\b")

_troubles: ContextVar[list[str] | None] = ContextVar("troubles", default=None)


@contextlib.contextmanager
def logs() -> Iterator[list[str]]:
    """The list gets what the dropped records said of a failure, in words that are not theirs."""
    troubles: list[str] = []
    token = _troubles.set(troubles)
    try:
        if logging.makeLogRecord({}).levelno != -1:
            logging.setLogRecordFactory(_QuietFactory(logging.getLogRecordFactory()))
        yield troubles
    finally:
        _troubles.reset(token)


def describe(error: BaseException) -> str:
    """The kind of error that began it. Its text may have the URL."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    code = getattr(error, "smtp_code", None)
    return type(error).__name__ + (f" {code}" if isinstance(code, int) else "")


class _QuietFactory:
    def __init__(self, make: Any) -> None:
        self._make = make

    def __call__(self, *args: Any, **options: Any) -> logging.LogRecord:
        record: logging.LogRecord = self._make(*args, **options)
        if (troubles := _troubles.get()) is None:
            return record
        with contextlib.suppress(Exception):
            if record.levelno >= logging.WARNING:
                if status := _STATUS.search(record.getMessage()):
                    troubles.append(f"the answer was {status[1]}")
                elif error := sys.exception():
                    troubles.append(describe(error))
        # No handler has so low a level.
        record.levelno, record.msg, record.args = -1, "", ()
        record.exc_info = record.exc_text = None
        return record
