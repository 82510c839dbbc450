"""Sends the log to standard error, as text or as one JSON object a line."""

import json
import logging
import sys
import time
from datetime import UTC, datetime
from functools import lru_cache

from leasewright.cli.output import inert
from leasewright.lease.log_masking import masked
from leasewright.model.masking import map_leaves
from leasewright.model.secrets import redact

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


@lru_cache(maxsize=1)
def _spell_second(second: int, form: str) -> str:
    return time.strftime(form, time.localtime(second))


class _Text(logging.Formatter):
    def __init__(self, *, brief: bool) -> None:
        if brief:
            super().__init__("%(asctime)s %(message)s", "%H:%M:%S")
        else:
            super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")

    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return _spell_second(int(record.created), str(datefmt))

    def format(self, record: logging.LogRecord) -> str:
        # Indented, a line from a site cannot pass for a record of its own.
        return inert(redact(super().format(record))).replace("\n", "\n    ")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        if record.exc_info:
            line["traceback"] = redact(self.formatException(record.exc_info))
        elif record.exc_text:
            line["traceback"] = redact(record.exc_text)
        extras = {k: v for k, v in vars(record).items() if k not in _STANDARD and k not in line}
        # These are added after the record is made, and so after it was masked.
        plain = json.loads(json.dumps(extras, default=str))
        for name, value in plain.items():
            line[name] = map_leaves(value, lambda x: masked(x) if isinstance(x, str) else x)
        return json.dumps(line)


class _Handler(logging.Handler):
    """Looks up `sys.stderr` each time, because a live display replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except OSError:
            pass  # Whoever read the log has gone, and the work must still end in good order.
        except Exception:
            self.handleError(record)


def configure(log_format: str = "text") -> None:
    """Leasewright's own records from INFO up, and everyone else's from WARNING up."""
    handler = _Handler()
    handler.setFormatter(_Json() if log_format == "json" else _Text(brief=log_format == "brief"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("leasewright").setLevel(logging.INFO)
    logging.captureWarnings(True)
