"""An account's timeline."""

from datetime import datetime

from fastapi import Request, Response

from leasewright.client.client import Client, backend_of
from leasewright.model.records import Event
from leasewright.model.values import clip
from leasewright.store.views import filter_names, money_views, overview, timelines
from leasewright.store.views.past import hindrances
from leasewright.web.api.common import Cursor, TheClient
from leasewright.web.dashboard.rendering import SUGGESTIONS, page_router, render
from leasewright.web.timeline import chart, paging, timeline, waits

router = page_router()


@router.get("/timeline")
def timeline_page(
    request: Request, client: TheClient, account: str = "", before: Cursor = None
) -> Response:
    db = backend_of(client).db
    accounts = sorted({each.account for each in db.read(overview.profile_page, limit=SUGGESTIONS)})
    if not accounts:
        return render(request, "timeline.html", account=None)
    name = account.strip() or _last_at_work(client.events(limit=500), accounts)
    name = db.read(filter_names.meant, "account", clip(name))
    record = client.accounts.get(name)
    history = db.read_indexed(timelines.account_history, name, before, paging.MOST_STARTS)
    drawn, since, until, earlier = paging.page(history, name)
    return render(
        request,
        "timeline.html",
        account=record,
        accounts=accounts,
        units=db.read(money_views.units),
        chart=draw_with_waits(client, drawn, history.events, since, until) if drawn.bars else None,
        partial=history.partial,
        before=before,
        earlier=earlier,
    )


def draw_with_waits(
    client: Client,
    drawn: timeline.Timeline,
    events: list[Event],
    since: datetime | None = None,
    until: datetime | None = None,
) -> chart.Chart:
    """With what each job waited for: before its first attempt, and between attempts and polls."""
    shown = {bar.job for bar in drawn.bars}
    own = [event for event in events if event.job in shown]
    unfinished = any(bar.outcome is None for bar in drawn.bars)
    stored = backend_of(client).db.read_indexed(hindrances.of_jobs, own, unfinished, until)
    return chart.draw(drawn, waits.named(drawn.bars, own, stored), since, until)


def _last_at_work(latest: list[Event], accounts: list[str]) -> str:
    at_work = (event.account for event in reversed(latest) if event.job)
    return next((name for name in at_work if name and name in accounts), accounts[0])
