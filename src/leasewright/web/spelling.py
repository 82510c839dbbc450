"""How the pages spell times, sizes and stored values."""

import json
from datetime import UTC, datetime
from typing import Any

from leasewright.model.values import clip

_LONGEST_VALUE = 20_000


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    for limit, unit, size in ((120, "s", 1), (7_200, "min", 60), (172_800, "h", 3_600)):
        if seconds < limit:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds / 86_400:.0f} d"


def from_now(moment: datetime) -> str:
    seconds = (moment - datetime.now(UTC)).total_seconds()
    if abs(seconds) < 1:
        return "now"
    span = duration(abs(seconds)) if abs(seconds) >= 10 else f"{abs(seconds):.0f} s"
    return f"in {span}" if seconds > 0 else f"{span} ago"


def size(number: float) -> str:
    for unit in ("bytes", "KB", "MB"):
        if number < 1024:
            return f"{number:,.0f} {unit}"
        number /= 1024
    return f"{number:,.1f} GB"


def value(stored: Any, length: int = _LONGEST_VALUE) -> str:
    """Text as it is, and anything else as JSON."""
    text = stored if isinstance(stored, str) else json.dumps(stored, ensure_ascii=False, indent=2)
    return clip(text, length)


def pairs(values: dict[str, Any], length: int) -> str:
    """Named values on one line."""
    line = ", ".join(f"{name}: {value(each, length)}" for name, each in values.items())
    return clip(" ".join(line.split()), length)


def words(name: str) -> str:
    return name.replace("_", " ")


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."
