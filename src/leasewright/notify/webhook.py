"""The webhook: signed POSTs that tell another program of events.

Arguments, answers, receipts and results are left out.
"""

import base64
import hmac
import json
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import httpx

from leasewright.backend import Backend
from leasewright.errors import InvalidInput, NotFound
from leasewright.model.records import NEEDS_DECISION, Event, JobRecord, State, Submission
from leasewright.model.values import moment
from leasewright.notify import quiet
from leasewright.store.db import meta
from leasewright.store.db.transaction import Tx
from leasewright.store.profiles import profile_states
from leasewright.store.views import batch_views, job_views, questions
from leasewright.store.views import events as event_views
from leasewright.store.views.concerns import Concern, Kind

_ANSWER_SECONDS = 15.0
_SHORTEST_SECRET = 24
_MAKE_ONE = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'
_TYPES = {
    "succeeded": "job.succeeded",
    "failed": "job.failed",
    "cancelled": "job.cancelled",
    "needs_review": "profile.needs_review",
    "task_paused": "task.paused",
    "question_asked": "question.asked",
}
_CONCERNS = {
    Kind.BATCH_END: "batch.finished",
    Kind.BATCH_BUDGET: "batch.over_budget",
    Kind.CREDIT: "account.out_of_credit",
}


class Webhook:
    label = "the webhook"
    is_person = False
    kinds: Collection[Kind] = tuple(_CONCERNS)
    events: Collection[str] = (*_TYPES, "in_doubt", "route_checked")
    at_once = 8

    def __init__(self, url: str, secret: str | None) -> None:
        if secret is None:
            raise InvalidInput(f"The webhook needs LEASEWRIGHT_WEBHOOK_SECRET. {_MAKE_ONE}")
        self._url, self._key = _url(url), _key(secret)

    def outbox_name(self, backend: Backend) -> str:
        return meta.WEBHOOK

    def of_events(self, tx: Tx, events: Sequence[Any]) -> list[tuple[int, str]]:
        told = [
            (event, *found)
            for event in (event_views.record(row) for row in events if row.kind in self.events)
            if (found := _type_of(tx, event))
        ]
        # A job may have been pruned while nobody was sending.
        ids = {row.job for row in events if row.task and row.kind in self.events}
        by_id = {job.id: job for job in job_views.get(tx, [*ids])} if ids else {}
        return [
            (event.id, _body(type, event.at, _data(tx, event, by_id) | {"why": why}))
            for event, type, why in told
        ]

    def of_concerns(self, tx: Tx, found: list[Concern], event: int) -> list[str]:
        bodies = []
        for each in found:
            data: dict[str, Any] = {"event": event, "account": None, "profile": None}
            data |= _batch(tx, each.batch) if each.batch else {"account": each.name}
            data |= {"unit": each.detail} if each.detail else {}
            data["why"] = each.why or None
            bodies.append(_body(_CONCERNS[each.kind], moment(tx.now), data))
        return bodies

    def send(self, id: str, body: str, address: str | None) -> str | None:
        """It is signed as the Standard Webhooks specification has it. No redirect is followed."""
        sent_at = int(time.time())
        signature = hmac.digest(self._key, f"{id}.{sent_at}.{body}".encode(), "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(sent_at),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            with (
                quiet.logs(),
                self._http.stream("POST", self._url, content=body, headers=headers) as answer,
            ):
                return None if answer.is_success else f"the answer was {answer.status_code}"
        except httpx.TimeoutException:
            return f"no answer in {_ANSWER_SECONDS:g} s"
        except httpx.HTTPError as error:
            return quiet.describe(error)

    def send_test(self, address: str | None) -> str | None:
        body = _body("test", moment(time.time()), {})
        return self.send(f"msg_test_{secrets.token_hex(6)}", body, address)

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(timeout=_ANSWER_SECONDS, headers={"user-agent": "leasewright"})


def _url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise InvalidInput("LEASEWRIGHT_WEBHOOK_URL must be a whole http or https URL.")


def _key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_SECRET:
        raise InvalidInput(
            f"LEASEWRIGHT_WEBHOOK_SECRET must be {_SHORTEST_SECRET} or more bytes in base64. "
            f"{_MAKE_ONE}"
        )
    return key


def _body(type: str, at: datetime, data: dict[str, Any]) -> str:
    return json.dumps({"version": 1, "type": type, "timestamp": at.isoformat(), "data": data})


def _type_of(tx: Tx, event: Event) -> tuple[str, str | None] | None:
    """With its `why`, if the event calls for a message."""
    if event.kind in _TYPES:
        return _TYPES[event.kind], event.data.get("why")
    if event.kind == "in_doubt":
        undecided = event.data.get("reason") == NEEDS_DECISION
        return ("job.needs_decision", event.data.get("why")) if undecided else None
    if error := event.data.get("error"):
        return "profile.proxy_unreachable", error
    with suppress(NotFound):
        wanted, seen = profile_states.one(tx, event.profile or "").region, event.data.get("region")
        if wanted and seen and wanted.casefold() != seen.casefold():
            return "profile.region_mismatch", f"it is set to {wanted}, and its exit is in {seen}"
    return None


def _data(tx: Tx, event: Event, jobs: Mapping[int, JobRecord]) -> dict[str, Any]:
    data: dict[str, Any] = {"event": event.id, "account": event.account, "profile": event.profile}
    of_job = dict.fromkeys(("job", "task", "key", "batch", "row"))
    if event.job is not None:
        data |= of_job | {"job": event.job, "reason": event.data.get("reason")}
        data |= {"cost": None, "unit": None, "submissions": []}
        if job := jobs.get(event.job):
            data |= {name: getattr(job, name) for name in ("task", "key", "batch", "row", "unit")}
            data |= {"cost": _text(job.cost), "submissions": [*map(_submission, job.submissions)]}
    if event.kind == "task_paused":
        data |= {name: event.data.get(name) for name in ("task", "phase", "jobs")}
    elif event.kind == "question_asked":
        data = of_job | data | _question(tx, event.data["question"])
    return data


def _question(tx: Tx, id: int) -> dict[str, Any]:
    data: dict[str, Any] = {"question": id, "text": None, "choices": []}
    data |= {"secret": False, "expires_at": None}
    with suppress(NotFound):
        asked = questions.one(tx, id)
        return data | {
            "text": asked.text,
            "choices": [each.text for each in asked.choices],
            "secret": asked.secret,
            "expires_at": asked.expires_at and asked.expires_at.isoformat(),
        }
    return data


def _batch(tx: Tx, name: str) -> dict[str, Any]:
    batch = batch_views.get(tx, name)
    return {
        "batch": name,
        "rows": batch.rows,
        "total": batch.total,
        "counts": {state: batch.counts[state] for state in State},
        "spent": {unit: str(amount) for unit, amount in batch.spent.items()},
        "budget": {unit: str(amount) for unit, amount in batch.budget.items()},
    }


def _text(amount: Decimal | None) -> str | None:
    return None if amount is None else str(amount)


def _submission(made: Submission) -> dict[str, Any]:
    told = {name: getattr(made, name) for name in ("profile", "unit", "refunded", "end", "why")}
    return told | {"cost": _text(made.cost), "intent_at": made.intent_at.isoformat()}
