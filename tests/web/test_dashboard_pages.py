"""What the pages hold, on each database, and the timeline behind the chart."""

import asyncio
import html
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from leasewright import App, Flow
from leasewright.model.records import Event
from leasewright.web.app import create_app
from leasewright.web.timeline import chart, timeline
from tests.support.stores import drain

TOKEN = "a-token-for-these-tests"
START = datetime(2030, 1, 1, tzinfo=UTC)


def pages_of(client):
    transport = httpx.ASGITransport(create_app(client, TOKEN))
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers)


async def walk(pages, path, pattern):
    """What matches on each page, following the links to the next."""
    found = []
    while path:
        text = (await pages.get(path)).raise_for_status().text
        found.append(re.findall(pattern, text))
        following = re.search(r'rel="next" href="([^"]+)"', text)
        path = following and html.unescape(following[1])
    return found


async def test_lists_are_paged_and_keep_their_filters(each_client):
    names = [f"p{n:03}" for n in range(110)]
    each_client.profiles.add_many(
        {"name": name, "tags": ["even"] if n % 2 == 0 else []} for n, name in enumerate(names)
    )
    ids = each_client.enqueue_many("t", ({"profile": names[n % 2]} for n in range(110)))
    each_client.profiles.pause("p000")

    async with pages_of(each_client) as pages:
        profiles = await walk(pages, "/profiles?search=EVEN", r'id="profile-(\w+)"')
        paused = await walk(pages, "/profiles?show=paused", r'id="profile-(\w+)"')
        jobs = await walk(pages, "/jobs?state=blocked", r'id="job-(\d+)"')
        exports = await walk(pages, "/jobs?state=blocked", r'href="([^"]+)" download')
        exported = (await pages.get(exports[0][0])).raise_for_status().text

    assert profiles == [names[:100:2], names[100::2]]
    assert paused == [["p000"]]
    blocked = [str(id) for id in reversed(ids[::2])]
    assert jobs == [blocked[:50], blocked[50:]]
    assert len(exported.splitlines()) == 1 + len(blocked)


async def test_the_timeline_shows_one_lock_window_at_a_time(each_client):
    app, submitted, everyone = App(), [], asyncio.Event()

    @app.task(name="render", poll_every=0.05)
    class Render(Flow):
        async def submit(self, job):
            submitted.append(job.id)
            if len(submitted) == 35:
                everyone.set()
            return job.id

        async def poll(self):
            return await everyone.wait()

    each_client.profiles.add("studio", tabs=40)
    ids = each_client.enqueue_many("render", [{"profile": "studio"}] * 35)
    await drain(app, concurrency=40)

    async with pages_of(each_client) as pages:
        bars = await walk(pages, "/timeline", r'id="bar-(\d+)"')
        text = (await pages.get("/timeline?account=studio")).text

    assert [sorted(map(int, page)) for page in bars] == [ids]
    assert "held by at most <b>1 job</b>" in text
    assert int(re.search(r"Up to <b>(\d+) results", text)[1]) >= 29


async def test_each_blocked_group_offers_what_clears_it(client):
    client.profiles.add_many([{"name": "a", "account": "team"}, {"name": "b", "region": "DE"}])
    client.accounts.pause("team")
    client.enqueue("t", profile="a")
    client.enqueue("t", profile="b", region="US")
    client.enqueue("t", tag="nobody")

    async with pages_of(client) as pages:
        text = (await pages.get("/")).text

    assert 'data-api="POST /accounts/team/resume"' in text
    assert 'href="/profiles/b#settings"' in text
    assert 'href="/new-profile?tag=nobody"' in text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/jobs/7", 404),
        ("/jobs/seven", 400),
        ("/jobs?state=sleepy", 400),
        ("/jobs?before=99999999999999999999", 400),
        ("/jobs?search=%00%25", 200),
        ("/profiles?show=odd", 400),
        ("/profiles/nobody/sign-in", 404),
        ("/timeline?account=nobody", 404),
        ("/new-job?task=unknown", 200),
        ("/static/routes.py", 404),
    ],
)
async def test_a_bad_address_gets_a_page(client, path, status):
    client.profiles.add("studio")
    async with pages_of(client) as pages:
        answer = await pages.get(path)
    assert answer.status_code == status
    assert answer.headers["content-type"].startswith("text/html")


def build(*rows, now):
    """Each row is seconds, kind, job and data."""
    events = [
        Event(
            id=id,
            at=START + timedelta(seconds=at),
            kind=kind,
            job=job,
            account="studio",
            profile="studio",
            token=1,
            worker="w",
            data=data,
        )
        for id, (at, kind, job, data) in enumerate(rows)
    ]
    return timeline.build(events, START + timedelta(seconds=now))


def spans(bar):
    return [(segment.activity, segment.seconds) for segment in bar.segments]


CRASH = [
    (0, "claimed", 1, {"phase": "configure"}),
    (1, "lock_queued", 1, {"lock": "create"}),
    (3, "lock_acquired", 1, {"lock": "create"}),
    (4, "intent", 1, {}),
    (9, "in_doubt", 1, {}),
    (9, "lease_lost", None, {}),
]


def test_a_crash_ends_the_lock_window_and_leaves_the_job_in_doubt():
    (bar,) = build(*CRASH, now=20).bars
    assert spans(bar) == [
        ("configure", 1),
        ("lock_wait", 2),
        ("enter", 1),
        ("submit", 5),
        ("in_doubt", 11),
    ]
    assert [(window.seconds, window.ended_by) for window in bar.windows] == [(6, "lease")]
    assert bar.outcome is None


def test_the_wait_for_an_answer_is_drawn_whether_or_not_the_job_lets_go():
    (bar,) = build(
        (0, "claimed", 1, {"phase": "run"}),
        (1, "question_asked", 1, {"question": 1}),
        (1, "requeued", 1, {"reason": "needs_answer"}),
        (6, "question_answered", 1, {"question": 1}),
        (8, "claimed", 1, {"phase": "run"}),
        (9, "question_asked", 1, {"question": 2}),
        (12, "question_timed_out", 1, {"question": 2}),
        (16, "succeeded", 1, {}),
        now=20,
    ).bars
    assert spans(bar) == [
        ("run", 1),
        ("needs_answer", 5),
        ("queued", 2),
        ("run", 1),
        ("needs_answer", 3),
        ("run", 4),
    ]


def test_a_resolved_job_waits_and_a_cancelled_one_leaves_a_gap():
    later = [
        (10, "resolved", 1, {"submitted": True}),
        (12, "cancelled", 1, {}),
        (20, "retried", 1, {}),
        (21, "claimed", 1, {"phase": "poll"}),
        (22, "succeeded", 1, {}),
    ]
    (bar,) = build(*CRASH, *later, now=99).bars
    assert spans(bar)[4:] == [("in_doubt", 1), ("waiting", 2), ("waiting", 1), ("poll", 1)]
    assert bar.outcome == "succeeded"


def test_the_chart_would_show_lock_windows_that_overlap():
    second = [(5, "claimed", 2, {"phase": "run"}), (5, "lock_acquired", 2, {"lock": "create"})]
    assert chart.draw(build(*CRASH[:4], *second, now=6)).locks[0].most_at_once == 2


def test_a_standstill_or_a_lull_does_not_squeeze_the_chart():
    def widths(row):
        return {box.kind: round(float(box.width[:-1])) for box in row.boxes}

    drawn = chart.draw(build(*CRASH, now=86_400))
    assert (drawn.seconds, widths(drawn.rows[0])["in_doubt"]) == (86_400, 20)
    next_day = [(86_400, "claimed", 2, {"phase": "run"}), (86_403, "succeeded", 2, {})]
    drawn = chart.draw(build(*CRASH, *next_day, now=90_000))
    assert (len(drawn.folds), widths(drawn.rows[1])) == (2, {"run": 15})
    assert [label for _, label in drawn.ticks] == ["00:00:00", "00:00:05", "01-02 00:00"]


def test_a_job_awaits_no_result_between_two_submissions():
    history = build(
        (0, "claimed", 1, {"phase": "configure"}),
        (1, "receipt", 1, {}),
        (2, "requeued", 1, {}),
        (3, "claimed", 2, {"phase": "configure"}),
        (4, "receipt", 2, {}),
        (5, "succeeded", 2, {}),
        (6, "claimed", 1, {"phase": "configure"}),
        (7, "receipt", 1, {}),
        now=8,
    )
    assert chart.draw(history).most_renders == 1
