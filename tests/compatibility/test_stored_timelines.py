"""The events that a release stored are still drawn."""

from tests.compatibility.test_stored_formats import released_store
from tests.web.serving import serving
from tests.web.test_timeline_paging import get

__all__ = ["released_store"]


def test_a_released_stores_waits_are_named_from_its_own_events(released_store, client):
    started = [job for job in client.jobs.list() if job.started_at]
    with serving(client) as api:
        timeline = get(api, "/timeline")
        pages = {job.id: get(api, f"/jobs/{job.id}") for job in started}
    assert [job.id for job in started if f'id="bar-{job.id}"' not in timeline] == []
    paused = [id for id, page in pages.items() if "waiting for a paused profile" in page]
    assert paused == [job.id for job in started if "is paused" in (job.detail or "")] != []
