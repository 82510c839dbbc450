"""Masks the secrets of held profiles in every log record of this process.

Records are masked as they are made. A filter would miss the loggers and handlers that user code
adds later.
"""

import contextlib
import logging
import threading
import traceback
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from leasewright.model.masking import Mask
from leasewright.model.secrets import Span, hide, places

# A mask lasts as long as any code that can still reach its profile.
_masks: list[weakref.ref[Mask]] = []
_lock = threading.Lock()


class ChangingMask(Mask):
    """For tokens that come and go, too many to compile each. They are masked only as they are."""

    def __init__(self, present: Callable[[], Iterable[str]]) -> None:
        super().__init__()
        self._present = present

    def __bool__(self) -> bool:
        return any(self._present())

    def spans(self, text: str) -> list[Span]:
        return places(text, self._present())


def watch(mask: Mask) -> None:
    global _masks
    with _lock:
        _masks = [*(each for each in _masks if each() not in (None, mask)), weakref.ref(mask)]
        if not isinstance(make := logging.getLogRecordFactory(), _MaskingFactory):
            logging.setLogRecordFactory(_MaskingFactory(make))


def masked(text: str) -> str:
    return hide(text, [span for each in _masks if (mask := each()) for span in mask.spans(text)])


class _MaskingFactory:
    def __init__(self, make: Any) -> None:
        self._make = make

    def __call__(self, *args: Any, **options: Any) -> logging.LogRecord:
        record: logging.LogRecord = self._make(*args, **options)
        if any(each() for each in _masks):
            # Logging never raises into its caller, whatever it was given.
            with contextlib.suppress(Exception):
                _mask_message(record)
            with contextlib.suppress(Exception):
                _mask_traceback(record)
        return record


def _mask_message(record: logging.LogRecord) -> None:
    try:
        message = record.getMessage()
    except (TypeError, ValueError, KeyError):
        # A handler would print the arguments that do not fit the format.
        message = f"{record.msg} {record.args}"
    if (safe := masked(message)) != message:
        record.msg, record.args = safe, ()


def _mask_traceback(record: logging.LogRecord) -> None:
    if record.exc_info and record.exc_info[1]:
        trace = "".join(traceback.format_exception(record.exc_info[1])).rstrip()
        if (safe := masked(trace)) != trace:
            record.exc_info, record.exc_text = None, safe
