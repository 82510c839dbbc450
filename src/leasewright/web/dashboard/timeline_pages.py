"""An account's timeline."""

import contextlib
from dataclasses import replace
from itertools import chain

from fastapi import Request, Response

from leasewright.client.client import Client, backend_of
from leasewright.client.jobs.filters import Filter, pages
from leasewright.errors import NotFound
from leasewright.model.records import BlockReason, Event
from leasewright.model.values import clip, moment
from leasewright.store.views import filter_names, money_views, overview
from leasewright.web.api.common import Cursor, TheClient
from leasewright.web.dashboard.rendering import SUGGESTIONS, page_router, render
from leasewright.web.timeline import chart, timeline, unpaid, waits

_BARS = 30

router = page_router()


@router.get("/timeline")
def timeline_page(
    request: Request, client: TheClient, account: str = "", before: Cursor = None
) -> Response:
    read = backend_of(client).db.read
    accounts = sorted({each.account for each in read(overview.profile_page, limit=SUGGESTIONS)})
    if not accounts:
        return render(request, "timeline.html", account=None)
    name = account.strip() or _last_at_work(client.events(limit=500), accounts)
    name = read(filter_names.meant, "account", clip(name))
    record = client.accounts.get(name)
    history = read(overview.account_history, name, before, _BARS)
    whole = timeline.build(history.events, moment(history.now))
    drawn = chart.latest_stretch(whole)
    earlier = history.earlier
    shown = {bar.job for bar in drawn.bars}
    events = [event for event in history.events if event.job in shown]
    if len(drawn.bars) < len(whole.bars):
        earlier = min(event.id for event in events if event.kind == "claimed")
    return render(
        request,
        "timeline.html",
        account=record,
        accounts=accounts,
        units=read(money_views.units),
        chart=draw_with_waits(client, drawn, events, name) if drawn.bars else None,
        before=before,
        earlier=earlier,
    )


def draw_with_waits(
    client: Client, drawn: timeline.Timeline, events: list[Event], account: str | None = None
) -> chart.Chart:
    """With what each job waited for, before its bar begins and between its attempts."""
    read, bars = backend_of(client).db.read, {bar.job: bar for bar in drawn.bars}
    claims = sorted((each for each in events if each.kind == "claimed"), key=lambda each: -each.id)
    first = {claim.job: claim for claim in claims}
    began = [event for event in events if event.kind in ("enqueued", "requeued")]
    began += [*first.values(), *claims[:1]]
    accounts = {str(claim.account) for claim in first.values()}
    around = read(overview.before_starts, accounts, began, waits.ACCOUNT_KINDS, waits.STORE_KINDS)
    paces = {}
    for name in {claim.account for claim in first.values()}:
        with contextlib.suppress(NotFound):
            paces[name] = client.accounts.get(str(name))
    paid = {each.job: each for each in sorted(filter(_is_payment, events), key=lambda e: e.id)}
    books = read(overview.before_starts, (), began, (), unpaid.KINDS) if paid else []
    before = {}
    for job in chain.from_iterable(pages(backend_of(client).db, Filter(ids=[*bars]), None)):
        if claim := first.get(job.id):
            short = [*unpaid.spans(paid[job.id], books)] if job.id in paid else []
            if job.reason in (BlockReason.OVER_BUDGET, BlockReason.OUT_OF_CREDIT):
                short.append(bars[job.id].segments[-1]._replace(activity=str(job.reason)))
            before[job.id] = waits.before_start(job, claim, around, paces.get(claim.account), short)
            named = waits.between_attempts(bars[job.id].segments, claim, around, short)
            bars[job.id] = replace(bars[job.id], segments=[*named])
    return chart.draw(drawn._replace(bars=[*bars.values()]), account, before)


def _is_payment(event: Event) -> bool:
    return event.kind == "charged" and event.data["why"] == "intent"


def _last_at_work(latest: list[Event], accounts: list[str]) -> str:
    at_work = (event.account for event in reversed(latest) if event.job)
    return next((name for name in at_work if name and name in accounts), accounts[0])
