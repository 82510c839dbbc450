"""A row is the same row by every way that it can arrive."""

import json
import subprocess
import sys

import pytest

from leasewright import Conflict, InvalidInput
from tests.store.harness import at_once
from tests.support.orders import outcomes

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


def many(orders, *args, batch="march", **fields):
    rows = [{"args": each, "profile": "a", **fields} for each in args]
    return orders.client.enqueue_many("paint", rows, batch=batch)


async def test_a_cell_that_is_run_twice_adds_its_rows_once(orders, caplog):
    rows = [{"prompt": "fox"}, {"prompt": "fox"}, {"prompt": "owl", "size": 1}]
    first = many(orders, *rows)
    assert len(set(first)) == 3 and many(orders, *rows) == first
    assert "Batch march had 3 rows already" in caplog.text
    await orders.run()
    again = many(orders, *reversed(rows), rows[0], batch="MARCH")
    assert again[:3] == [first[2], first[0], first[1]] and again[3] not in first
    await orders.run()
    orders.client.prune(0)
    assert many(orders, *rows) == first
    assert orders.client.jobs.list() == []


def test_senders_of_the_same_rows_at_once_add_them_once(orders):
    sent = at_once(*[lambda: many(orders, *({"prompt": f"p{n % 40}"} for n in range(50)))] * 3)
    assert sent[0] == sent[1] == sent[2] and orders.client.batches.get("march").total == 50


@on_sqlite
def test_rows_that_differ_in_route_file_wait_or_batch_are_other_work(orders):
    client, photo = orders.client, orders.folder / "p.png"
    client.profiles.add("b")
    fox = {"prompt": "fox"}
    ids = many(orders, fox) + many(orders, fox, profile="b") + many(orders, fox, batch="april")
    ids += many(orders, fox, after=ids[0]) + many(orders, fox, region="US")
    for content in ("one", "two"):
        photo.write_text(content)
        ids += many(orders, fox | {"photo": photo})
    assert len(set(ids)) == 7


@on_sqlite
def test_rows_may_name_their_own_batches(orders):
    rows = [{"args": {"prompt": "fox"}, "profile": "a", "batch": b} for b in ("x", None, "X", "y")]
    first = orders.client.enqueue_many("paint", rows)
    again = orders.client.enqueue_many("paint", rows)
    assert first == [1, 2, 3, 4] and again == [1, 5, 3, 4]
    assert {each.name: each.rows for each in orders.client.batches.list()} == {"x": 2, "y": 1}


async def test_each_single_job_is_a_row_that_a_later_sheet_knows(orders):
    def one(prompt, **options):
        fields = {"profile": "a", "batch": "march"} | options
        return orders.client.enqueue("paint", {"prompt": prompt}, **fields).id

    ids = [one("fox"), one("fox"), one("owl", key="k")]
    assert len(set(ids)) == 3
    with pytest.raises(Conflict, match="The key 'k' belongs to job"):
        one("cat", key="k")
    await orders.run()
    orders.client.prune(0)
    assert outcomes(orders.send("prompt\nfox\nfox\nowl\nfox")) == [*ids, "new"]


@on_sqlite
def test_a_key_gives_its_job_in_another_batch_however_its_values_are_spelled(orders):
    ids = many(orders, {"prompt": "fox", "size": 2}, key="k")
    assert outcomes(orders.send("job.key,prompt,size\nk,fox,2", batch="april")) == ids


@on_sqlite
def test_a_row_is_the_same_with_or_without_a_key_that_its_task_may_take(orders):
    ids = [row.id for row in orders.send("No,prompt\n1,fox\n2,owl", key_column="No", app=None)]
    assert many(orders, {"no": "1", "prompt": "fox"}, {"prompt": "owl"}) == ids
    again = orders.send("No,prompt\n1,fox", batch=None, skip_sent=True, app=None)
    assert outcomes(again) == ids[:1]


@on_sqlite
def test_a_programs_row_has_the_key_that_its_batchs_key_column_gives(orders):
    orders.send("No,prompt\n1,fox", key_column="No", map={"No": "size"})
    assert many(orders, {"size": 1, "prompt": "owl"}, {"size": 2, "prompt": "fox"}) == [1, 2]
    assert orders.client.jobs.get(1).args == {"size": 1, "prompt": "owl"}
    assert outcomes(orders.send("No,prompt\n1,owl\n2,cat")) == [1, "replaced"]


@on_sqlite
async def test_every_way_knows_the_rows_of_every_other(orders):
    (orders.folder / "p.png").write_text("photo")
    typed = [{"prompt": "fox", "size": 1, "photo": None}, {"prompt": "7"}]
    typed[1]["photo"] = orders.folder / "p.png"
    ids = many(orders, *typed)
    lines = [{"args": typed[0]}, {"args": {"prompt": "7"}, "files": {"photo": "p.png"}}]
    for _ in range(2):
        assert outcomes(orders.send("Photo,PROMPT,Size\n,fox,1\nP.PNG,7,", profile=None)) == ids
        assert outcomes(orders.send("\n".join(map(json.dumps, lines)), "o.jsonl")) == ids
        assert many(orders, *typed) == ids
        assert orders.client.jobs.get(ids[0]).args == typed[0]
        await orders.run()


@on_sqlite
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_programs_rows_are_corrected_in_their_export(orders, suffix):
    client = orders.client
    client.profiles.add("b")
    (photo := orders.folder / "elsewhere.png").write_text("photo")
    args = {"n": 2.0, "third": 1 / 3, "on": True, "tags": {"b": [1], "a": "é"}, "no": None, "e": ""}
    ids = many(orders, args | {"prompt": "fox", "photo": photo}, key="k")
    ids += many(orders, {"prompt": "owl"}, profile="b", priority=3)
    photo.unlink()
    export = orders.export(f"done.{suffix}")
    assert outcomes(orders.send(None, export.name, profile=None, app=None)) == ids
    text = orders.export().read_text("utf-8-sig").replace("fox", "cat").replace("owl", "bee")
    assert outcomes(orders.send(text, profile=None, app=None)) == ["replaced"] * 2
    first, second = map(client.jobs.get, ids)
    assert first.args == args | {"prompt": "cat"} and first.files == {"photo": "elsewhere.png"}
    assert (first.key, first.profile, second.profile, second.priority) == ("k", "a", "b", 3)


@on_sqlite
async def test_a_programs_failed_row_is_corrected_by_its_key_or_its_types(orders):
    ids = many(orders, {"prompt": "bad"}, key="k") + many(orders, {"prompt": 7})
    await orders.run()
    assert orders.column("job.state") == ["failed", "failed"]
    assert many(orders, {"prompt": "fox"}, key="k") + many(orders, {"prompt": "7"}) == ids
    await orders.run()
    assert orders.column("result.painted") == ["fox", "7"]
    with pytest.raises(Conflict, match="Row 1: the row has changed in prompt"):
        many(orders, {"prompt": "owl"}, key="k")


async def test_a_row_is_known_as_it_was_sent_and_as_it_was_edited(orders):
    ids = [row.id for row in orders.send("prompt\nbad\nowl")]
    orders.client.jobs.edit(1, {"prompt": "fox"})
    for _ in range(3):
        for text in ("prompt\nbad\nowl", "prompt\nfox\nowl"):
            assert outcomes(orders.send(text)) == ids
        assert many(orders, {"prompt": "fox"}) == [1]
        assert outcomes(orders.send("prompt\nfox", batch=None, skip_sent=True)) == [1]
        if orders.client.jobs.list(state="queued"):
            await orders.run()
            assert orders.client.jobs.get(1).result == {"painted": "fox"}
        else:
            orders.client.prune(0)


@on_sqlite
async def test_an_old_copy_neither_undoes_a_correction_nor_pays_for_the_row_again(orders):
    orders.send("prompt\nfxo")
    orders.send(orders.export().read_text("utf-8-sig").replace("fxo", "fox"))
    with pytest.raises(Conflict, match="row 2: the batch has another version of this row"):
        orders.send("prompt\nfxo")
    await orders.run()
    with pytest.raises(Conflict, match="has succeeded"):
        orders.send("prompt\nfxo")
    assert orders.column("result.painted") == ["fox"]


@on_sqlite
async def test_a_correction_that_adds_a_row_beside_a_failed_one_says_so(orders, caplog):
    orders.send("prompt\nfox\nbad")
    await orders.run()
    orders.send("prompt\nfox\nbad\nowl")
    assert "lacks" not in caplog.text
    assert outcomes(orders.send("prompt\nfox\ngood\nowl")) == [1, "new", 3]
    assert "lacks 1 failed or waiting row of its batch (3)" in caplog.text


SENDER = """
import sys
from leasewright import Client
from leasewright.backend import Backend

def wait_and_upload(self, new, upload=Backend.upload_batch):
    print("ready", flush=True)
    sys.stdin.readline()
    return upload(self, new)

Backend.upload_batch = wait_and_upload
db, path, batch = sys.argv[1:]
with Client(db=db) as client:
    client.enqueue_file("paint", path, profile="a", batch=batch or None, skip_sent=True)
"""


@pytest.mark.parametrize("names", [("one", "two"), ("one", "")])
def test_two_processes_that_skip_what_was_sent_add_each_row_once(orders, db_url, names):
    path = orders.folder / "orders.csv"
    path.write_text("prompt\n" + "".join(f"p{n % 1400}\n" for n in range(1500)))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    senders = [
        subprocess.Popen([sys.executable, "-c", SENDER, db_url, path, name], **pipes)
        for name in names
    ]
    # Both have read all that they can outside their transactions.
    assert [each.stdout.readline().strip() for each in senders] == [b"ready"] * 2
    for each in senders:
        each.stdin.close()
    for each in senders:
        with each:
            assert each.wait() == 0
    assert len(orders.client.jobs.list(limit=5000)) == 1500


async def test_skip_sent_knows_the_rows_of_any_batch_for_ever(orders):
    ids = [*many(orders, {"prompt": "fox", "size": 1}), orders.send("prompt\nowl")[0].id]
    ids += [orders.send("prompt\ncat", batch=None, skip_sent=True)[0].id]
    await orders.run()
    orders.client.prune(0)
    text = "prompt,size\nfox,1\nowl,\ncat,\ncat,"
    assert outcomes(orders.send(text, batch="april", skip_sent=True)) == [*ids, "new"]
    assert outcomes(orders.send(text, batch=None, skip_sent=True, dry_run=True))[:3] == ids


@on_sqlite
def test_skip_sent_knows_a_row_whatever_it_waits_for(orders):
    (first,) = orders.send("prompt\nfox")
    (second,) = orders.send("prompt\nowl", batch=None, after=[first.id])
    for waits in ({}, {"after_batch": "march"}):
        again = orders.send("prompt\nfox\nowl", batch=None, skip_sent=True, **waits)
        assert outcomes(again) == [first.id, second.id]


@on_sqlite
def test_skip_sent_knows_a_row_that_was_corrected_in_the_batch_that_has_its_job(orders):
    orders.send("prompt\nfxo")
    assert outcomes(orders.send("prompt\nfxo", batch="april", skip_sent=True)) == [1]
    orders.send(orders.export().read_text("utf-8-sig").replace("fxo", "fox"))
    for skip_sent in (True, False):
        assert outcomes(orders.send("prompt\nfox", batch="april", skip_sent=skip_sent)) == [1]
    assert orders.client.batches.get("april").rows == 1


@on_sqlite
def test_skip_sent_tells_two_orders_for_the_same_thing_apart_by_their_keys(orders):
    first = orders.send("No,prompt\n17,fox\n18,fox", key_column="No")
    options = {"key_column": "No", "batch": "april", "skip_sent": True}
    again = orders.send("No,prompt\n19,fox\n18,fox\n17,owl", **options)
    assert outcomes(again) == ["new", first[1].id, "new"]


def edit(orders, id, prompt):
    orders.client.jobs.edit(id, {"prompt": prompt})


def correct(orders, id, prompt):
    orders.send(f"prompt,job.id\n{prompt},{id}")


@pytest.mark.parametrize("change", [edit, correct])
def test_every_batch_that_has_a_job_knows_what_it_is_changed_to(orders, change):
    orders.send("prompt\nfox")
    orders.send("prompt\nfox", batch="april", skip_sent=True)
    change(orders, 1, "owl")
    orders.send("prompt\nfox", batch="may", skip_sent=True)
    for batch in ("april", "may"):
        assert outcomes(orders.send("prompt\nowl", batch=batch)) == [1]
    change(orders, 1, "cat")
    for batch in ("april", "may"):
        assert many(orders, {"prompt": "cat"}, batch=batch) == [1]
    assert len(orders.client.jobs.list()) == 1


@on_sqlite
@pytest.mark.parametrize("first", [{"batch": None}, {"key": "k", "batch": "april"}])
def test_a_batch_knows_an_edit_of_a_job_that_it_got_by_a_key_or_from_no_batch(orders, first):
    orders.client.enqueue("paint", {"prompt": "fox"}, profile="a", **first)
    orders.send(f"prompt,job.key\nfox,{first.get('key', '')}", skip_sent="key" not in first)
    edit(orders, 1, "owl")
    assert outcomes(orders.send("prompt\nowl")) == [1]


@on_sqlite
@pytest.mark.parametrize("pruned", [False, True])
async def test_a_row_leaves_an_edited_job_to_its_rival_if_it_can_have_another(orders, pruned):
    orders.send("prompt\nfox\nfox")
    orders.send("prompt\nfox", batch="april", skip_sent=True)
    edit(orders, 1, "owl")
    if pruned:
        await orders.run()
        orders.client.prune(0)
    for batch in ("april", "april", "may", None, "march"):
        assert outcomes(orders.send("prompt\nfox\nowl", batch=batch, skip_sent=True)) == [2, 1]
    assert orders.client.batches.get("april").rows == 2


@on_sqlite
def test_an_edit_may_be_copied_to_either_of_two_identical_rows(orders):
    orders.send("prompt,By\nfox,Ann\nfox,Bo", keep="By")
    edit(orders, 1, "owl")
    assert outcomes(orders.send("prompt,By\nfox,Ann\nowl,Bo")) == [2, 1]


@on_sqlite
@pytest.mark.parametrize("change", [edit, correct])
@pytest.mark.parametrize("batch", ["march", "april", None])
def test_a_job_goes_to_the_row_that_asks_for_what_it_now_does(orders, change, batch):
    orders.send("prompt\nfox")
    change(orders, 1, "owl")
    options = {"batch": batch, "skip_sent": batch != "march"}
    assert outcomes(orders.send("prompt\nfox\nowl", **options)) == ["new", 1]
    assert outcomes(orders.send("prompt\nfox\nowl", **options)) == [2, 1]
    assert [orders.client.jobs.get(id).args["prompt"] for id in (1, 2)] == ["owl", "fox"]


@on_sqlite
def test_a_job_that_had_its_key_from_skip_sent_is_left_to_its_rival_too(orders):
    options = {"batch": None, "skip_sent": True}
    orders.send("prompt\nfox", **options)
    edit(orders, 1, "owl")
    assert outcomes(orders.send("prompt\nfox\nowl", **options)) == ["new", 1]
    assert outcomes(orders.send("prompt\nfox\nowl", **options)) == [2, 1]
    assert [orders.client.jobs.get(id).args["prompt"] for id in (1, 2)] == ["owl", "fox"]


@on_sqlite
@pytest.mark.parametrize("batch", ["march", "april"])
def test_a_row_keeps_its_edited_job_if_its_rival_has_one(orders, batch):
    orders.send("prompt\nfox")
    orders.send("prompt\nowl", batch=batch)
    edit(orders, 1, "owl")
    assert outcomes(orders.send("prompt\nfox\nowl", skip_sent=True)) == [1, 2]


@on_sqlite
def test_a_programs_row_takes_no_job_from_a_row_of_another_batch(orders):
    many(orders, {"prompt": "fox"})
    edit(orders, 1, "owl")
    rows = [("fox", "march"), ("owl", "april"), ("owl", "MARCH")]
    rows = [{"args": {"prompt": prompt}, "profile": "a", "batch": name} for prompt, name in rows]
    assert orders.client.enqueue_many("paint", rows) == [2, 3, 1]


@on_sqlite
def test_an_export_is_read_by_its_jobs_arguments_until_a_worker_offers_the_task(orders):
    orders.send("prompt,Note\nfox,x", keep_extra=True)
    many(orders, {"prompt": "owl", "size": 2})
    text = orders.export().read_text("utf-8-sig")
    rows = orders.send(text.replace("owl", "cat"), app=None)
    assert outcomes(rows) == [1, "replaced"] and rows[1].args == {"prompt": "cat", "size": 2}
    with pytest.raises(InvalidInput, match="No worker has offered"):
        orders.send("prompt,Checked\nfox,yes", app=None)
