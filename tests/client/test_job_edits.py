"""What `jobs.edit` may change, and what becomes of a job's key, row, files and references."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from leasewright import AsyncClient, Conflict, InvalidInput, NotFound, file_of
from leasewright.client.jobs import edits as job_edits
from leasewright.store import fence
from leasewright.store.changes import edits
from leasewright.store.db import schema
from leasewright.store.runs import claims
from tests.store.harness import store  # noqa: F401
from tests.support.orders import app, outcomes

pytestmark = pytest.mark.quick

# ruff: noqa: F811
on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)


def test_only_a_job_that_the_site_knows_nothing_of_is_edited(store, monkeypatch):
    monkeypatch.setattr(edits, "_PAGE_JOBS", 2)
    monkeypatch.setattr(job_edits, "_AT_A_TIME", 1)
    ids = [store.enqueue("flow", {"n": 0}) for _ in range(8)]
    failed, cancelled, running, doubted, waiting, succeeded, given_up, queued = ids
    held = store.lease()
    held.claim(7)
    held.end(failed, no_retry=True, max_attempts=1)
    held.end(cancelled)
    held.submit(waiting)
    held.intent(doubted)
    held.intent(given_up)
    for id in (doubted, waiting, given_up):
        held.end(id)
    held.succeed(succeeded)
    store.jobs.cancel_many([cancelled, given_up])

    for id in (running, doubted, waiting, succeeded, given_up, 99):
        with pytest.raises(NotFound if id == 99 else Conflict, match=f"ob {id}"):
            store.jobs.edit_many([failed, cancelled, id], {"n": 1})
    assert [job.args for job in store.jobs.list()] == [{"n": 0}] * 8

    done = store.jobs.edit_all({"n": "hunter2"}, task="flow")
    assert (done.jobs, done.need_retry, done.passed_over) == (2, 1, 3)
    assert store.jobs.edit_all(unset=["n"], state="cancelled").jobs == 1
    assert [job.id for job in store.jobs.list() if job.edited] == [queued, cancelled, failed]
    assert store.jobs.events(queued)[-1].data == {"names": ["n"]}
    assert store.jobs.edit_many([queued], {"n": "hunter2"}).unchanged == 1


@on_postgresql
def test_an_edit_that_meets_a_claim_waits_for_it_and_is_refused(store):
    id, held = store.enqueue("flow", {"n": 0}), store.lease()
    claim = held.prepared(claims.claim, held.want())
    with ThreadPoolExecutor(1) as thread:
        with store.uncommitted(fence.commit, held.holder_id.id, [claim]):
            editing = thread.submit(store.jobs.edit, id, {"n": 1})
            store.until_blocked()
        with pytest.raises(Conflict, match="is running"):
            editing.result()
    assert store.jobs.get(id).args == {"n": 0}


@on_postgresql
def test_a_claim_that_meets_an_edit_gets_the_new_arguments_afterwards(store):
    id, held = store.enqueue("flow", {"n": 0}), store.lease()
    with ThreadPoolExecutor(1) as thread:
        with store.uncommitted(edits.edit, [id], job_edits.Edit({"n": 1}, ()).apply, True):
            claiming = thread.submit(held.write, claims.claim, held.want())
            store.until_blocked()
        assert json.loads(claiming.result().jobs[0].args) == {"n": 1}


def test_a_key_gives_the_job_as_it_was_sent_and_as_it_is(store):
    id = store.enqueue(args={"n": 0}, key="k")
    for n in (1, 2):
        store.jobs.edit(id, {"n": n})
    assert [store.enqueue(args={"n": n}, key="k") for n in (0, 2)] == [id, id]
    assert store.jobs.get(id).args == {"n": 2}
    with pytest.raises(Conflict):
        store.enqueue(args={"n": 1}, key="k")


@on_sqlite
def test_skip_sent_still_knows_an_edited_job(orders):
    (row,) = orders.send("prompt\nfox\n", batch=None)
    orders.client.jobs.edit(row.id, {"prompt": "owl"})
    assert outcomes(orders.send(None, batch=None, skip_sent=True)) == [row.id]


async def test_an_edit_outlives_its_sheet_being_sent_again_until_the_row_changes(orders):
    jobs, text = orders.client.jobs, "No,Prompt\n1,fox\n2,cat\n3,bee\n"
    orders.send(text, key_column="No")
    jobs.edit_many([1, 2, 3], {"PROMPT": "owl"}, app=app)
    assert outcomes(orders.send(text)) == [1, 2, 3]
    text = text.replace("cat", "dog")
    assert outcomes(orders.send(text)) == [1, "replaced", 3]
    await orders.run()

    assert orders.column("result.painted") == ["owl", "dog", "owl"]
    assert orders.column("job.edited") == ['{"prompt": "owl"}', "", '{"prompt": "owl"}']
    assert outcomes(orders.send(None, "done.csv")) == [1, 2, 3]
    assert outcomes(orders.send(text.replace("bee", "owl"))) == [1, 2, 3]


@on_sqlite
def test_a_new_value_is_not_read_as_its_column_was(orders):
    text = "No,prompt,size\n1,fox,1.200\n"
    orders.send(text, decimal="comma", keep="No")
    with pytest.raises(InvalidInput, match="size"):
        orders.client.jobs.edit(1, {"size": "2.500"}, app=app)
    orders.client.jobs.edit(1, {"size": "2"})
    assert outcomes(orders.send(text.replace("\n1,", "\n7,"), decimal="comma")) == [1]


async def test_files_and_references_are_replaced(orders):
    client = orders.client
    for name in ("old", "new"):
        (orders.folder / name).write_text(name)
    paint = client.enqueue("paint", {"prompt": "x", "photo": orders.folder / "old"}, profile="a")
    misspelt, replaced = (
        client.enqueue("frame", {"picture": file_of(paint, "pitcure.txt")}, profile="a")
        for _ in range(2)
    )
    async with AsyncClient() as awaited:
        await awaited.jobs.edit(paint.id, {"photo": orders.folder / "new"}, app=app)
    inputs = client._connection.db.read(lambda tx: tx.all(schema.files.select()))
    assert [(each.job, each.size) for each in inputs] == [(paint.id, 3)]
    with pytest.raises(InvalidInput, match=f"does not wait for job {replaced.id}"):
        client.jobs.edit(misspelt.id, {"picture": file_of(replaced)})
    client.jobs.edit(misspelt.id, {"picture": file_of(paint)}, app=app)
    client.jobs.edit(replaced.id, {"picture": orders.folder / "old"}, app=app)
    await orders.run()

    framed = [b"".join(client.jobs.stream(job.id, "framed.txt")) for job in (misspelt, replaced)]
    assert framed == [b"[new]", b"[old]"]
