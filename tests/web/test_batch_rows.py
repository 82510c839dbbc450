"""Which rows a batch's page shows, and what it costs to find them."""

import re

import pytest
from sqlalchemy import text

from leasewright.store import files
from leasewright.store.views import batch_views, row_views
from leasewright.store.views.row_views import RowState
from tests.store.db.test_plans import Meter
from tests.store.harness import store
from tests.web.serving import serving
from tests.web.test_large_pages import clicked

__all__ = ["store"]

pytestmark = pytest.mark.quick

ROW = r'id="row-(\d+)"'


def send(store, count, batch="b", **options):
    rows = [{"profile": "studio", "args": {"n": n}, **options} for n in range(count)]
    return store.client.enqueue_many("plain", rows, batch=batch)


def give(store, job, name, role=files.ARTIFACT):
    store.db.write(files.attach, job, role, store.file("content", name))


def test_a_filter_goes_through_the_rows_in_its_state_and_looks_only_so_far(store, monkeypatch):
    ids, held = send(store, 7), store.lease()
    held.claim()
    for job in (ids[0], ids[6]):
        held.end(job, no_retry=True, max_attempts=1)
    held.succeed(ids[1])
    held.end(ids[2], delay=100)
    store.jobs.cancel(ids[2])
    with serving(store.client) as api:

        def pages(state):
            return clicked(api, f"/batches/b?state={state}", ROW)

        assert [*map(pages, RowState)] == [[[1, 7]], [[3]], [[4, 5, 6]], [[2]]]
        monkeypatch.setattr(row_views, "LOOK_AHEAD", 3)
        assert pages("failed") == [[1], [], [7]]
        view = api.get(f"{api.server.url}/batches/b/rows/1?state=failed").text
        assert 'data-next="far"' in view and 'data-previous=""' in view
        for address, status in {"?state=x": 400, f"?after={2**62}": 200, "/rows/8": 404}.items():
            assert api.get(f"{api.server.url}/batches/b{address}").status_code == status


def test_the_previous_page_is_the_one_that_led_here(store):
    send(store, 80)
    with serving(store.client) as api:
        pages = clicked(api, "/batches/b?after=75", ROW, "previous-page")
    assert [page[0] for page in pages] == [76, 51, 26]


def test_only_what_a_job_has_made_and_finished_gives_a_gallery_or_a_zip(store):
    def offers(batch="b"):
        page = api.get(f"{api.server.url}/batches/{batch}").text
        assert ("Download all files" in page) == api.get(f"/batches/{batch}/files").is_success
        return re.findall(r'id="(gallery|all-files|no-files)"', page)

    first, second = send(store, 2)
    third = store.enqueue(batch="b", key="shared")
    (store.backend.settings.home / "c.csv").write_text("job.key\nshared\n")
    sheet = store.backend.settings.home / "c.csv"
    store.client.enqueue_file("plain", sheet, profile="studio", batch="c")
    held = store.lease()
    held.claim()
    for role in (files.INPUT, files.SCREENSHOT):
        give(store, first, "other.png", role)
    give(store, second, "report.pdf")
    give(store, third, "made.png")
    with serving(store.client) as api:
        held.succeed(first)
        assert offers() == offers("c") == ["no-files"]
        held.succeed(second)
        assert offers() == ["all-files"]
        held.succeed(third)
        assert offers() == offers("c") == ["all-files", "gallery"]


def test_the_work_of_finding_rows_does_not_grow_with_the_batch(store, monkeypatch):
    monkeypatch.setattr(row_views, "LOOK_AHEAD", 20)
    monkeypatch.setattr(row_views, "_FILES_SAMPLED", 20)
    step, most, read = Meter(store.db, monkeypatch), [], store.db.read_indexed
    blob, batches = store.file("content").blob, store.client.batches
    done = "UPDATE leasewright_jobs SET state = 'succeeded', finished_at = 1, due_at = NULL"
    saved = "INSERT INTO leasewright_files (job, role, name, blob, size) "
    saved += "SELECT id, 'artifact', 'a.png', :blob, 1 FROM leasewright_jobs WHERE batch = :batch"
    for size in (100, 3_000):
        batch, step.most = f"of{size}", {}
        send(store, size, batch)
        step("no files", read, row_views.files_of, batch, False)
        store.db.write(lambda tx: tx.run(text(done)))
        store.db.write(lambda tx, batch=batch: tx.run(text(saved), blob=blob, batch=batch))
        # PostgreSQL's first read of an index clears it of the rows that have moved.
        read(row_views.files_of, batch, False)
        assert step("files", read, row_views.files_of, batch, False).fetchable
        for state in (None, RowState.FAILED):
            for back in (False, True):
                step(f"{state} {back}", read, row_views.walk, batch, state, 50, 9, backwards=back)
        step("measure", read, batch_views.rows_that_fit, batch, 0, 2, [50, 70])
        step("rows", read, batch_views.rows, batch, 0, 2, [50, 70])
        quote = step("quote", batches.quote_row, batch, 50)
        step("make again", batches.make_again, batch, 50, quote=quote)
        most.append(step.most)
    small, large = most
    assert {name: work for name, work in large.items() if work > 2 * small[name] + 300} == {}
