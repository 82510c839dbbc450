"""Which events the webhook tells of, and in what words."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

from leasewright.client.client import Client
from leasewright.errors import NotFound
from leasewright.model.records import NEEDS_DECISION, Event, Submission

_TYPES = {
    "succeeded": "job.succeeded",
    "failed": "job.failed",
    "cancelled": "job.cancelled",
    "needs_review": "profile.needs_review",
    "task_paused": "task.paused",
}
KINDS = (*_TYPES, "in_doubt", "route_checked")


def message(client: Client, event: Event) -> str | None:
    """The body, if the event calls for one. Arguments, receipts and results are left out."""
    kind, why = _TYPES.get(event.kind), event.data.get("why")
    if event.kind == "in_doubt" and event.data.get("reason") == NEEDS_DECISION:
        kind = "job.needs_decision"
    elif event.kind == "route_checked":
        kind, why = _route_trouble(client, event)
    if kind is None:
        return None
    data: dict[str, Any] = {"event": event.id, "account": event.account, "profile": event.profile}
    if event.job is not None:
        data |= {"job": event.job, "task": None, "key": None, "reason": event.data.get("reason")}
        data |= {"cost": None, "unit": None, "submissions": []}
        # It may have been pruned while the server was down.
        with suppress(NotFound):
            job = client.jobs.get(event.job)
            data |= {"task": job.task, "key": job.key, "cost": _text(job.cost), "unit": job.unit}
            data["submissions"] = [*map(_submission, job.submissions)]
    if event.kind == "task_paused":
        data |= {name: event.data.get(name) for name in ("task", "phase", "jobs")}
    body = {"version": 1, "type": kind, "timestamp": event.at.isoformat()}
    return json.dumps(body | {"data": data | {"why": why}})


def _text(amount: Decimal | None) -> str | None:
    return None if amount is None else str(amount)


def _submission(made: Submission) -> dict[str, Any]:
    told = {name: getattr(made, name) for name in ("profile", "unit", "refunded", "end", "why")}
    return told | {"cost": _text(made.cost), "intent_at": made.intent_at.isoformat()}


def _route_trouble(client: Client, event: Event) -> tuple[str | None, str | None]:
    if error := event.data.get("error"):
        return "profile.proxy_unreachable", error
    with suppress(NotFound):
        wanted, seen = client.profiles.get(event.profile or "").region, event.data.get("region")
        if wanted and seen and wanted.casefold() != seen.casefold():
            return "profile.region_mismatch", f"it is set to {wanted}, and its exit is in {seen}"
    return None, None
