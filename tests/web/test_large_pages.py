"""Lists of large jobs, events and questions come in pages of a bounded size, and lack nothing."""

import asyncio
import re
import tracemalloc

import pytest

from leasewright import AsyncClient
from leasewright.store.db.schema import jobs
from leasewright.store.views import events, job_views, paging
from leasewright.web.dashboard import job_pages
from tests.store.harness import store
from tests.web.asking import asked
from tests.web.serving import body, emit, serving

__all__ = ["store"]

pytestmark = pytest.mark.quick

TEXT = "x" * 1_000


@pytest.fixture
def api(store, monkeypatch):
    """A page is full with the third item that has `TEXT`."""
    monkeypatch.setattr(paging, "PAGE_BYTES", 2_500)
    with serving(store.client) as api:
        yield api


def followed(api, path):
    """The ids on each page, as far as `next` leads to any."""
    pages, path = [], f"/api/v1{path}"
    while path and (page := body(api.get(api.server.url + path)))["items"]:
        pages.append([each["id"] for each in page["items"]])
        path = page["next"]
    return pages


def clicked(api, path, item, link="next-page"):
    """The same for a page of the control room, whose items' numbers match a pattern."""
    pages = []
    while path:
        html = api.get(api.server.url + path).raise_for_status().text
        pages.append([*dict.fromkeys(map(int, re.findall(item, html)))])
        found = re.search(rf'id="{link}"[^>]* href="([^"]*)"', html)
        path = found and found[1].replace("&amp;", "&")
    return pages


def test_large_jobs_come_a_few_at_a_time(api, store):
    first = store.enqueue(batch="b")
    for number in range(7):
        store.enqueue(args={"n": number, "text": TEXT}, batch="b", after=[first])
    newest_first = [[8, 7, 6], [5, 4, 3], [2, 1]]
    for query in ("limit=1000", "state=queued&batch=b"):
        assert followed(api, f"/jobs?{query}") == newest_first
    assert followed(api, "/jobs?limit=2") == [[8, 7], [6, 5], [4, 3], [2, 1]]
    assert clicked(api, "/jobs", r'href="/jobs/(\d+)"') == newest_first
    waiting = clicked(api, "/jobs/1", r'href="/jobs/([2-9])"', "next-downstream")
    assert waiting == [[2, 3, 4], [5, 6, 7], [8]]
    assert clicked(api, "/batches/b", r'id="row-(\d+)"') == [[1, 2, 3, 4], [5, 6, 7], [8]]
    # A caller that asks for a list takes a short one for the last.
    assert len(store.jobs.list(limit=8)) == 8


def test_a_job_that_is_larger_than_a_page_has_one_to_itself(api, store):
    for _ in range(2):
        store.enqueue(args={"text": TEXT * 5})
    assert followed(api, "/jobs") == [[2], [1]]


def test_the_servers_memory_does_not_grow_with_the_results(api, store):
    store.client.enqueue_many("plain", [{"profile": "studio"}] * 40)
    store.db.write(lambda tx: tx.run(jobs.update().values(result=f'"{TEXT * 200}"')))
    api.get("/jobs", params={"limit": 1})
    tracemalloc.start()
    try:
        assert body(api.get("/jobs", params={"limit": 1_000}))["next"]
        assert tracemalloc.get_traced_memory()[1] < 20 * 200 * len(TEXT)
    finally:
        tracemalloc.stop()


def test_the_clients_read_large_jobs_a_few_at_a_time(api, store, monkeypatch, tmp_path):
    ids = [store.enqueue(args={"text": TEXT}) for _ in range(7)]
    read, records = [], job_views.records
    monkeypatch.setattr(
        job_views, "records", lambda tx, rows: read.append(len(rows)) or records(tx, rows)
    )

    async def first():
        async with AsyncClient(store.backend.settings.db) as client:
            return await anext(client.jobs.iterate())

    assert asyncio.run(first()).id == ids[-1] and read == [3]
    assert store.jobs.export(tmp_path / "jobs.jsonl", ids) == 7 and read == [3, 3, 3, 1]


def test_large_events_come_a_few_at_a_time(api, store):
    job = store.enqueue()
    start = store.client.events()[-1].id
    for _ in range(7):
        emit(store.client, "log", job, level="INFO", text=TEXT)
    ids = [each.id for each in store.client.events(after=start)]
    assert followed(api, f"/events?after={start}") == [ids[:3], ids[3:6], ids[6:]]
    assert followed(api, "/events") == [ids[-3:]]
    assert [each["id"] for each in body(api.get(f"/jobs/{job}/events"))] == [start, *ids]


def test_large_questions_come_a_few_at_a_time(api, store):
    asked(store.client, "ask", *({"text": f"{number} {TEXT}"} for number in range(4)))
    assert followed(api, "/questions") == [[1, 2, 3], [4]]


def test_a_jobs_page_reads_only_the_lines_of_its_log_that_it_shows(api, store, monkeypatch):
    job, read, record = store.enqueue(), [], events.record
    for number in range(5):
        emit(store.client, "log", job, level="INFO", text=f"line-{number}")
    monkeypatch.setattr(job_pages, "_LINES", 2)
    monkeypatch.setattr(events, "record", lambda row: read.append(row.kind) or record(row))
    assert clicked(api, f"/jobs/{job}", r"line-(\d)", "next-log") == [[3, 4], [1, 2], [0]]
    assert read.count("log") == 5
