"""A batch knows a workbook's rows again, even those that release 1.1 read as bare values."""

import os
import subprocess
import sys

import pytest

from leasewright import Client
from leasewright.errors import Conflict
from tests.support.orders import outcomes
from tests.support.releases import source_or_skip
from tests.support.workbooks import over, png, written

SENDER = """
import asyncio
from leasewright import App, Client, File, Worker

app, client = App(), Client()

@app.task
async def done(no: str, day: str, price: str, photo: File | None = None):
    pass

for name in ("a", "shop"):
    client.profiles.add(name)

def send(task, **options):
    client.enqueue_file(task, "orders.xlsx", profile="a", file_columns=["photo"], **options)

send("pruned", batch="pruned")
client.batches.cancel("pruned")
client.prune(0)
send("done", batch="done")
asyncio.run(Worker(app).run(drain=True))
send("waiting", batch="waiting")
send("keyed", batch="keyed", key_column="no", keep=["no"])
send("skipped", skip_sent=True)
send("plain")
"""


def write(path):
    with written(path, [["no", "profile", "day", "price", "photo"]]) as sheet:
        sheet.write_column("A2", [41, 42], sheet.style(num_format='"INV-"0000'))
        sheet.merge_range("B2:B3", "shop")
        sheet.write_column("C2", [46349, 46350], sheet.style(num_format=31))
        sheet.write_column("D2", [5, 23.7881], sheet.style(num_format="0.00"))
        over(sheet, "E3", png(1))
    return path


def test_no_row_is_sent_twice_and_one_that_waits_gets_what_it_shows(db_url, tmp_path, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_DB", db_url)
    path = write(tmp_path / "orders.xlsx")
    released = os.environ | {"PYTHONPATH": str(source_or_skip(tmp_path, "dc19290"))}
    subprocess.run([sys.executable, "-c", SENDER], check=True, env=released, cwd=tmp_path)

    with Client() as client:

        def send(task, **options):
            sent = client.enqueue_file(task, path, profile="a", file_columns=["photo"], **options)
            return outcomes(sent)

        assert (client.jobs.get(4).state, client.jobs.get(4).profile) == ("succeeded", "a")
        assert send("waiting", batch="waiting") == send("keyed", batch="keyed") == ["replaced"] * 2
        job = client.jobs.get(6)
        shown = {"no": "INV-0042", "day": "2026-11-24", "price": "23.79"}
        assert (job.profile, {name: job.args[name] for name in shown}) == ("shop", shown)
        for _ in range(2):
            for first, name in [(1, "pruned"), (3, "done"), (5, "waiting"), (7, "keyed")]:
                assert send(name, batch=name) == [first, first + 1]
            assert send("skipped", skip_sent=True) == [9, 10]
            assert send("plain", skip_sent=True) == [11, 12]


def test_a_batch_remembers_which_table_it_was_sent(orders):
    with written(orders.folder / "orders.xlsx") as sheet:
        for name, cells in {"March": "A1:A2", "April": "C1:C2"}.items():
            columns = [{"header": "prompt"}]
            sheet.add_table(cells, {"name": name, "columns": columns, "data": [[name]]})
    assert outcomes(orders.send(None, "orders.xlsx", sheet="April")) == ["new"]
    assert outcomes(orders.send(None, "orders.xlsx")) == [1]


async def test_a_new_format_never_makes_a_new_row(orders):
    def send(code):
        with written(orders.folder / "orders.xlsx", [["prompt"]]) as sheet:
            sheet.write("A2", 23.7881, sheet.style(num_format=code))
        return outcomes(orders.send(None, "orders.xlsx"))

    assert send("General") == ["new"]
    await orders.run()
    with pytest.raises(Conflict, match="the row has changed in prompt"):
        send("0.00")
