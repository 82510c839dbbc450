"""Why a job had to wait for its first start, as far as the events of that time tell."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from leasewright.model.records import AccountRecord, Event, JobRecord, State
from leasewright.model.values import check_rate
from leasewright.web.timeline.timeline import ANSWER_WAIT, QUESTION_ENDS, Segment

# In the order in which they count, if several hold at once.
CAUSES = {
    "postponed": "its start time",
    "paused": "a pause to end",
    "review": "a review",
    ANSWER_WAIT: "a person's answer",
    "cooldown": "a cooldown",
    "over_budget": "room in a budget",
    "out_of_credit": "credit",
    "busy": "a busy site",
    "backing_off": "the browser or the site",
    "pace": "the account's pace",
    "upstream": "other jobs",
    "no_tab": "a free tab",
    "no_browser": "a worker with a free browser",
}
_BEGIN_AND_END = {
    "paused": (
        ("paused", "batch_paused", "task_paused"),
        ("resumed", "batch_resumed", "task_resumed"),
    ),
    "review": (("needs_review",), ("approved",)),
    "no_tab": (("lease_acquired",), ("lease_released", "lease_lost")),
}
_TIMED = {
    "cooldown": ("cooldown", "seconds"),
    "busy": ("busy", "seconds"),
    "setback": ("backing_off", "retry_in"),
}
_PAIRED = [kind for pair in _BEGIN_AND_END.values() for kinds in pair for kind in kinds]
STORE_KINDS = [kind for kind in _PAIRED if kind.startswith(("batch_", "task_"))]
ACCOUNT_KINDS = [
    *(kind for kind in _PAIRED if kind not in STORE_KINDS),
    *_TIMED,
    "claimed",
    "receipt",
    "question_asked",
    *QUESTION_ENDS,
]


def before_start(
    job: JobRecord,
    claim: Event,
    around: Sequence[Event],
    account: AccountRecord | None,
    unpaid: Sequence[Segment] = (),
) -> list[Segment]:
    """`around` are events of the kinds above, oldest first. A segment's activity is a cause."""
    since, started = job.created_at, claim.at
    own = [event for event in around if event.id < claim.id and _concerns(event, job, claim)]
    spans = [*_held_up(own, started), *_paced(own, account, job.id), *unpaid]
    spans += _asked(own, claim.profile)
    spans += [Segment("postponed", since, job.run_at)] if job.run_at else []
    spans += [Segment("upstream", since, started)] if job.after or job.after_batch else []
    return _by_cause(since, started, spans, "no_browser")


def between_attempts(
    segments: Iterable[Segment], claim: Event, around: Sequence[Event], unpaid: Sequence[Segment]
) -> Iterator[Segment]:
    """A bar's segments, with the times that the job was sent back for money or a busy site."""
    busy = (event for event in around if event.kind == "busy" and event.account == claim.account)
    spans = [*_held_up(busy, claim.at), *unpaid]
    for each in segments:
        named = each.activity == State.QUEUED and _by_cause(*each[1:], spans, each.activity)
        yield from named or [each]


def _by_cause(
    since: datetime, until: datetime, spans: list[Segment], otherwise: str
) -> list[Segment]:
    spans = [span for span in spans if span.end > since and span.start < until]
    edges = {edge for span in spans for edge in span[1:] if since < edge < until}
    segments: list[Segment] = []
    for start, end in pairwise(sorted({since, max(since, until), *edges})):
        holding = {span.activity for span in spans if span.start <= start < span.end}
        cause = next((each for each in CAUSES if each in holding), otherwise)
        if segments and segments[-1].activity == cause:
            start = segments.pop().start
        segments.append(Segment(cause, start, end))
    return segments


def _concerns(event: Event, job: JobRecord, claim: Event) -> bool:
    if event.kind in STORE_KINDS:
        own = job.batch if "batch" in event.data else job.task
        return bool(event.data.get("batch", event.data.get("task")) == own)
    of_profile = event.kind in ("paused", "resumed", "needs_review", "approved", "setback")
    return event.account == claim.account and (
        not of_profile or event.profile in (None, claim.profile)
    )


def _held_up(events: Iterable[Event], until: datetime) -> Iterator[Segment]:
    began: dict[tuple[str, int, bool], Event] = {}
    for event in events:
        if event.kind in _TIMED:
            cause, field = _TIMED[event.kind]
            yield Segment(cause, event.at, event.at + timedelta(seconds=event.data[field]))
        for cause, (begin, end) in _BEGIN_AND_END.items():
            whole = event.profile is None
            if event.kind in begin:
                began.setdefault((cause, begin.index(event.kind), whole), event)
            elif event.kind in end and (
                first := began.pop((cause, end.index(event.kind), whole), None)
            ):
                yield Segment(cause, first.at, event.at)
    # A pause that the job's start did not wait out is that of a trial, which let it through.
    for (cause, _, _), first in began.items():
        if not first.data.get("trial"):
            yield Segment(cause, first.at, until)


def _asked(events: Iterable[Event], profile: str | None) -> Iterator[Segment]:
    """The times for which a hook of the profile waited for an answer."""
    since: dict[int, datetime] = {}
    for event in (each for each in events if each.job is None and each.profile == profile):
        if event.kind == "question_asked":
            since[event.data["question"]] = event.at
        elif event.kind in QUESTION_ENDS and event.data["question"] in since:
            yield Segment(ANSWER_WAIT, since[event.data["question"]], event.at)


def _paced(events: Iterable[Event], account: AccountRecord | None, job: int) -> Iterator[Segment]:
    """By the account's limits as they are now."""
    if account is None or not (account.gap or account.rate):
        return
    first: dict[int | None, datetime] = {}
    last: dict[int | None, datetime] = {}
    for event in events:
        if (
            event.job != job
            and event.kind == "claimed"
            and event.data["phase"] in ("run", "configure")
        ):
            first[event.job] = last[event.job] = event.at
        elif event.kind == "receipt" and event.job in first:
            last[event.job] = event.at
    count, period = check_rate(account.rate) if account.rate else (0, 0.0)
    starts = sorted(first, key=first.__getitem__)
    for place, each in enumerate(starts):
        if account.gap:
            yield Segment("pace", first[each], last[each] + timedelta(seconds=account.gap))
        if count and place + 1 >= count:
            yield Segment(
                "pace", first[each], last[starts[place + 1 - count]] + timedelta(seconds=period)
            )
