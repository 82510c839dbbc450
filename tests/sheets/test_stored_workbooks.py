"""A batch's workbook lives as long as its jobs, and is written back in flat memory."""

import tracemalloc
from pathlib import Path

import openpyxl
import pytest

from leasewright import Client, Conflict, InvalidInput
from leasewright.backend import Backend
from leasewright.store.upkeep import pruning
from tests.support.workbooks import rewrite, written

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


def send(orders, *prompts, **options):
    book = openpyxl.Workbook()
    for row in [("No", "prompt"), *enumerate(prompts)]:
        book.active.append(row)
    book.create_sheet("Prices")
    book.save(orders.folder / "orders.xlsx")
    return orders.send(None, "orders.xlsx", key_column="No", **options)


def is_given_back(client, path, batch="march"):
    client.batches.export(batch, path)
    return "Prices" in openpyxl.load_workbook(path).sheetnames


def blobs(orders):
    return [*Path(orders.client._connection.backend().blobs.location).glob("??/*")]


@pytest.fixture
def prune(orders, monkeypatch):
    monkeypatch.setattr("leasewright.upkeep.pruning._SHORTEST_GRACE", 0)
    return lambda: orders.client.prune(0)


def test_only_the_latest_is_kept_and_it_goes_with_the_last_job(orders, prune):
    client, out = orders.client, orders.folder / "done.xlsx"
    send(orders, "fox", "owl")
    send(orders, "fox", "cat")
    client.jobs.cancel(1)
    assert (prune().blobs, len(blobs(orders))) == (1, 1)
    assert is_given_back(client, out)

    # It has no job of its own.
    send(orders, "fox", "cat", batch="april", skip_sent=True)
    assert prune().blobs == 0 and is_given_back(client, out, "april")

    client.batches.cancel("march")
    pruned = prune()
    assert (pruned.jobs, pruned.blobs, blobs(orders)) == (2, 2, [])


def test_one_that_is_sent_while_its_batch_is_pruned_stays(orders, prune, monkeypatch):
    send(orders, "fox")
    orders.client.batches.cancel("march")
    db = orders.client._connection.db
    write = type(db).write

    def send_first(self, change, *args):
        if change is pruning.remove_workbooks:
            send(orders, "fox", "owl")
        return write(self, change, *args)

    monkeypatch.setattr(type(db), "write", send_first)
    assert prune().jobs == 1
    assert is_given_back(orders.client, orders.folder / "done.xlsx")


def test_it_is_in_a_backup_and_its_loss_leaves_a_plain_table(orders, tmp_path, caplog, monkeypatch):
    send(orders, "fox")
    key = (tmp_path / "home" / "key").read_text().strip()
    monkeypatch.setenv("LEASEWRIGHT_KEY", key)
    backup = orders.client.backup(tmp_path / "backup")
    assert backup.blobs == orders.client.check_backup(backup.folder).blobs == 1
    with Client(f"sqlite:///{tmp_path / 'other.db'}", home=tmp_path / "other") as other:
        other.restore(backup.folder)
        assert is_given_back(other, tmp_path / "done.xlsx")

    blobs(orders)[0].unlink()
    assert not is_given_back(orders.client, tmp_path / "done.xlsx")
    assert "missing or damaged" in caplog.text


@on_sqlite
async def test_a_send_that_is_refused_or_only_tried_stores_none(orders):
    orders.send("No,prompt\n0,paid", key_column="No")
    await orders.run()
    with pytest.raises(Conflict):
        send(orders, "owl")
    send(orders, "paid", dry_run=True)
    assert blobs(orders) == []


@on_sqlite
def test_a_workbook_that_is_saved_during_its_send_is_refused(orders, monkeypatch):
    upload = Backend.upload_batch

    def save_first(backend, batch):
        openpyxl.Workbook().save(orders.folder / "orders.xlsx")
        return upload(backend, batch)

    monkeypatch.setattr(Backend, "upload_batch", save_first)
    with pytest.raises(InvalidInput, match="was saved while it was read"):
        send(orders, "fox")
    assert orders.client.jobs.list() == []


@on_sqlite
def test_memory_does_not_grow_with_the_workbook(orders, monkeypatch):
    monkeypatch.setattr("leasewright.store.views.paging.PAGE_BYTES", 200_000)

    def peak(count):
        rows = [["prompt"], *([f"{number} {'x' * 20_000}"] for number in range(count))]
        with written(path := orders.folder / "orders.xlsx", rows):
            pass
        rewrite(path, {}, {"kept.txt": "the user's"})
        orders.send(None, path, batch=f"of{count}")
        tracemalloc.start()
        try:
            assert orders.client.batches.export(f"of{count}", orders.folder / "done.xlsx") == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            assert b"kept.txt" in (orders.folder / "done.xlsx").read_bytes()

    # The larger has 5 MB more text.
    assert peak(350) - peak(100) < 2_000_000
