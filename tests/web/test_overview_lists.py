"""Each list of the overview says how long it is, and leads to all of it."""

import re

import pytest

from leasewright import Failure
from leasewright.store.db.schema import profiles
from leasewright.store.views import attention
from leasewright.web.dashboard import store_pages
from tests.store.harness import store
from tests.web.serving import serving
from tests.web.test_large_pages import clicked

__all__ = ["store"]

pytestmark = pytest.mark.quick

NUMBERS = range(1, 14)


def jobs_that_end(store, **ending):
    ids, held = [store.enqueue("flow") for _ in NUMBERS], store.lease()
    held.claim()
    failure = Failure(phase="poll", boundary="after_receipt", cause="error", message="no page")
    for id in ids:
        held.intent(id)
        held.receipt(id, f"r{id}")
        held.end(id, failure=failure, **ending)


def failed(store):
    jobs_that_end(store, no_retry=True)
    return "failed", r'id="failed-(\d+)"', "13 jobs failed"


def polls(store):
    jobs_that_end(store, delay=1_000, max_attempts=9)
    return "failing-polls", r'id="polling-(\d+)"', "13 submitted jobs whose last try failed"


def unserved(store):
    for n in NUMBERS:
        store.enqueue(f"t{n}")
    return (
        "unserved",
        r'task=t(\d+)"',
        "13 jobs cannot go on until someone starts a worker for these 13 tasks",
    )


def paused(store):
    for n in NUMBERS:
        store.enqueue(f"t{n}")
        store.client.pause_task(f"t{n}")
    return "paused-tasks", r'id="paused-task-t(\d+)"', "13 tasks are paused"


def blocked(store):
    for n in NUMBERS:
        store.enqueue(tag=f"g{n}")
    return "blocked-no_profile", r'tag=g(\d+)"', "And 3 more"


def troubled(store):
    # Those with a dead proxy come first by name, and are not backing off.
    names = [f"a{n}" for n in range(100)] + [f"p{n}" for n in NUMBERS]
    store.profiles.add_many({"name": name} for name in names)
    for start, values in (("a", {"route_error": "no"}), ("p", {"trouble": "no", "retry_at": 4e9})):
        change = profiles.update().where(profiles.c.name.startswith(start)).values(values)
        store.db.write(lambda tx, change=change: tx.run(change))
    return "troubled", r'id="trouble-p(\d+)"', "13 profiles cannot get ready"


@pytest.mark.parametrize("make", [failed, polls, unserved, paused, blocked, troubled])
def test_a_long_list_has_its_count_and_pages_with_all_of_it(store, monkeypatch, make):
    monkeypatch.setattr(store_pages, "PAGE", 5)
    name, item, words = make(store)
    with serving(store.client) as api:
        html = api.get(f"{api.server.url}/").text
        assert words in html and f'href="/?only={name}"' in html
        assert len({*re.findall(item, html)}) <= attention.SHOWN
        # What lies beyond the count's limit is reached too.
        monkeypatch.setattr(attention, "MOST_COUNTED", 2)
        pages = clicked(api, f"/?only={name}", item)
    assert [len(page) for page in pages] == [5, 5, 3]
    assert sorted(each for page in pages for each in page) == [*NUMBERS]
