"""The timeline's pages, against a plain count of what was done."""

import html
import random
import re
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

import pytest
from sqlalchemy import text

from leasewright.store.views import timelines
from leasewright.store.views.past import hindrances
from leasewright.web.timeline import paging
from tests.store.db.test_plans import BACKLOG, MOST_WORK, Meter, fill
from tests.web.serving import serving
from tests.web.timelines import store

__all__ = ["store"]
pytestmark = pytest.mark.quick


def get(api, path):
    return api.get(api.base_url.join(path)).raise_for_status().text


def pages(client):
    """Each page's span, its jobs, and the two figures that it gives."""
    path = "/timeline?account=studio"
    with serving(client) as api:
        while path:
            page = get(api, path)
            span = re.findall(r'<time datetime="([^"]+)"', page[page.index('id="span"') :])[:2]
            at_once = re.search(r"Up to <b>(\d+) result", page)
            yield (
                *(datetime.fromisoformat(html.unescape(each)) for each in span),
                {int(id) for id in re.findall(r'id="bar-(\d+)"', page)},
                int(re.search(r"<h2>(\d+) jobs? on", page)[1]),
                int(at_once[1]) if at_once else 0,
            )
            earlier = re.search(r'rel="next" href="([^"]+)"', page)
            path = earlier and html.unescape(earlier[1])


def a_busy_day(store, seed):
    """Jobs that fail and come again, render for long, and are cancelled and retried."""
    chance, held, submitted = random.Random(seed), store.lease(), set()
    ids = store.client.enqueue_many("flow", [{"profile": "studio"}] * 45)
    cancelled = []
    while store.jobs.list(state="queued", limit=1) or store.jobs.list(state="waiting", limit=1):
        for job in held.claim(chance.randint(1, 9)):
            store.clock.advance(chance.random())
            if job in submitted:
                held.succeed(job)
            elif (luck := chance.random()) < 0.4:
                held.end(job, delay=chance.choice([1, 30, 400]))
            elif luck < 0.5 and job not in cancelled:
                held.end(job)
                store.jobs.cancel(job)
                cancelled.append(job)
            else:
                held.submit(job)
                submitted.add(job)
                held.end(job, delay=chance.choice([5, 60, 900]))
        store.after(chance.choice([1, 5, 200]))
        if cancelled and chance.random() < 0.2 and store.state(cancelled[-1]) == "cancelled":
            store.jobs.retry(cancelled[-1])
    return ids


def lives_and_renders(store, ids):
    lives, renders = defaultdict(list), []
    for job in ids:
        began = receipt = None
        for event in store.jobs.events(job):
            if event.kind in ("claimed", "retried"):
                began = began or event.at
            elif event.kind == "receipt":
                receipt = event.at
            elif event.kind in ("succeeded", "cancelled"):
                lives[job].append((began, event.at))
                renders += [(receipt, event.at)] if receipt else []
                began = None
    return lives, renders


@pytest.mark.parametrize(
    ("db_url", "seed"), [("sqlite", 1), ("sqlite", 2), ("postgresql", 3)], indirect=["db_url"]
)
def test_each_page_has_every_job_of_its_span_and_ends_where_the_next_begins(
    store, monkeypatch, seed
):
    monkeypatch.setattr(paging, "FEWEST_STARTS", 8)
    monkeypatch.setattr(paging, "MOST_STARTS", 16)
    ids = a_busy_day(store, seed)
    lives, renders = lives_and_renders(store, ids)
    found = [*pages(store.client)]

    assert len(found) > 3
    assert all(later[0] == earlier[1] for later, earlier in pairwise(found))
    assert found[-1][0] == store.jobs.get(ids[0]).created_at
    assert found[0][1] == max(end for its in lives.values() for _, end in its)
    for since, until, drawn, count, at_once in found:
        active = {job for job in ids if any(a < until and b > since for a, b in lives[job])}
        moments = [since, *(start for start, _ in renders if since < start < until)]
        most = max(sum(a <= at < b for a, b in renders) for at in moments)
        assert (drawn, count, at_once) == (active, len(active), most)


def test_jobs_that_ran_one_after_another_are_each_on_one_page(store):
    ids, held = store.client.enqueue_many("plain", [{"profile": "studio"}] * 70), store.lease()
    for job in ids:
        held.claim(1)
        held.succeed(job)
    assert [sorted(page[2]) for page in pages(store.client)] == [ids[40:], ids[10:40], ids[:10]]


def test_a_job_that_has_long_been_silent_is_still_drawn(store, monkeypatch):
    monkeypatch.setattr(timelines, "LOOK_BACK", 20)
    put_back, rendering, held = store.enqueue(), store.enqueue("flow"), store.lease()
    held.claim()
    held.end(put_back, delay=9_000)
    held.submit(rendering)
    held.end(rendering, delay=9_000)
    for job in store.client.enqueue_many("plain", [{"profile": "studio"}] * 70):
        held.claim(1)
        held.succeed(job)
    assert all({put_back, rendering} <= page[2] for page in pages(store.client))


def test_what_a_job_did_on_another_account_is_not_counted_here(store):
    store.profiles.set("studio", tags=["art"])
    store.profiles.add("other", tags=["art"])
    job, here, there = store.enqueue("flow", tag="art"), store.lease(), store.lease("other")
    here.claim()
    here.end(job, begun=False)
    there.claim()
    there.submit(job)
    assert [page[2:] for page in pages(store.client)] == [({job}, 1, 0)]


def test_a_page_that_cannot_hold_every_job_says_so(store, monkeypatch):
    monkeypatch.setattr(paging, "MOST_STARTS", 2)
    monkeypatch.setattr(paging, "FEWEST_STARTS", 1)
    store.client.enqueue_many("flow", [{"profile": "studio"}] * 5)
    store.lease().claim()
    with serving(store.client) as api:
        assert 'id="partial"' not in get(api, "/timeline")
        monkeypatch.setattr(timelines, "MOST_JOBS", 3)
        assert 'id="partial"' in get(api, "/timeline")


def test_the_reads_do_not_grow_with_the_history(store, monkeypatch):
    for module in (timelines, hindrances):
        monkeypatch.setattr(module, "LOOK_BACK", 50)
    monkeypatch.setattr(hindrances, "_MOST_STARTS", 20)
    store.accounts.set("studio", max_pending=5)
    fill(store, finished=BACKLOG, asleep=BACKLOG)
    ids, held = [store.enqueue("flow") for _ in range(4)], store.lease()
    for job in held.claim(4):
        held.end(job, delay=100)
    if not store.db.path:
        store.db.write(lambda tx: tx.run(text("ANALYZE")))
    meter = Meter(store.db, monkeypatch)
    history = meter("history", store.db.read_indexed, timelines.account_history, "studio", None, 2)
    meter("causes", store.db.read_indexed, hindrances.of_jobs, history.events, True)
    assert {event.job for event in history.events} - {None} == {*ids}
    assert {step: work for step, work in meter.most.items() if work > MOST_WORK} == {}
