"""How the pages spell times, sizes, amounts and stored values."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from leasewright.model import money
from leasewright.model.questions import QuestionEnd, QuestionRecord, has_numbers
from leasewright.model.records import Event
from leasewright.model.values import clip

_LONGEST_VALUE = 20_000
_PERIODS = {"1m": "minute", "1h": "hour", "1d": "day", "7d": "week"}
_CHARGES = {
    "intent": "as it began to submit",
    "found": "for a submission that was found on the site",
    "corrected": "to match what the site took",
    "refunded": "since the site refunded it",
    "not_submitted": "since the site took nothing",
}
_QUESTION_EVENTS = {
    "question_asked": "asked a person",
    "question_answered": "answered",
    "question_withdrawn": "no longer asks",
    "question_timed_out": "had no answer in time",
}
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")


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


def amount(number: Decimal | int, unit: str = "") -> str:
    return money.spell(Decimal(number), unit)


def amounts(by_unit: Mapping[str, Decimal]) -> str:
    return ", ".join(amount(number, unit) for unit, number in by_unit.items())


def allowance(budget: str, unit: str) -> str:
    """An account's budget, which its record has as `200/1d`."""
    number, _, period = budget.partition("/")
    return f"{amount(Decimal(number), unit)} per {_PERIODS.get(period, period)}"


def told(event: Event) -> tuple[str, str]:
    """What happened to a job, and the particulars."""
    data = event.data
    if event.kind == "charged":
        change = Decimal(data["amount"])
        what, side = ("given back", "to") if change < 0 else ("charged", "on")
        where = f"{side} account {data['account']}, {_CHARGES[data['why']]}"
        return what, f"{amount(abs(change), data['unit'])} {where}"
    if event.kind == "resubmitted" and data.get("by_hand"):
        return "to be paid for again", "asked for by a person"
    if event.kind == "resubmitted":
        refund = "refunded it" if data.get("refunded") else "kept the payment"
        return "to be submitted again", f"the site gave no result, and {refund}"
    # The page names an actor by itself, and a command has none.
    by = f" by {data['by']}" if "by" in data and not event.actor else ""
    if event.kind == "dismissed":
        return f"dismissed{by}", ""
    if event.kind in _QUESTION_EVENTS:
        return _QUESTION_EVENTS[event.kind] + by, f"question {data['question']}"
    return words(event.kind), pairs(data, 300)


def ending(question: QuestionRecord) -> str:
    if question.end is QuestionEnd.ANSWERED:
        return f"Answered by {question.answered_by}"
    if question.end is QuestionEnd.TIMED_OUT:
        return "Nobody answered it in time"
    return "It was withdrawn, since its job was cancelled or changed, or its worker has stopped"


def choice_keys(question: QuestionRecord) -> list[str]:
    """What to type for each choice. Among choices that are numbers, 2 must not choose "5"."""
    texts = [each.text.strip() for each in question.choices]
    if has_numbers(texts):
        return [each if has_numbers([each]) and texts.count(each) == 1 else "" for each in texts]
    return [str(place) for place in range(1, len(texts) + 1)]


def in_order(text: str) -> str:
    """Without the marks by which a text could read as another, or turn round what follows it."""
    return _REORDERING.sub("", text)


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
