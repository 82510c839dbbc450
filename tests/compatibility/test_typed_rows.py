"""Cells that release 1.1 read in another way are still the rows that it stored."""

import asyncio
import json
import os
import subprocess
import sys
from datetime import datetime
from decimal import Decimal

from leasewright import App, Client
from tests.support.releases import source_or_skip
from tests.support.stores import drain

SHEET = 'at,price,prices\n20260331,"2,5","[""1.200""]"\n46112,1.200,\n'
LINES = [{"args": {"at": "31.03", "price": "1.200", "prices": ["1.200"]}}]
SENDER = """
import asyncio
from leasewright import App, Client, Worker

app = App()

@app.task
async def book(**cells):
    return "paid"

client = Client()
client.profiles.add("a")
for name in ("rows.csv", "rows.jsonl"):
    client.enqueue_file("book", name, profile="a", batch=name)
asyncio.run(Worker(app).run(drain=True))
client.enqueue_file("book", "rows.csv", profile="a", batch="waiting")
"""

app = App()


@app.task
async def book(at: datetime, price: Decimal, prices: list[str] | None = None):
    return f"{at} {price}"


def test_no_row_runs_again_and_those_that_wait_are_read_anew(tmp_path):
    (tmp_path / "rows.csv").write_text(SHEET)
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, LINES)))
    env = os.environ | {"PYTHONPATH": str(source_or_skip(tmp_path / "released", "dc19290"))}
    subprocess.run([sys.executable, "-c", SENDER], check=True, env=env, cwd=tmp_path)

    with Client() as client:
        sent = [
            (row.id, row.new, row.replaced)
            for name in ("rows.csv", "rows.jsonl")
            for row in client.enqueue_file("book", tmp_path / name, profile="a", batch=name)
        ]
        assert sent == [(id, False, False) for id in (1, 2, 3)]
        asyncio.run(drain(app))
        *finished, read, refused = reversed(client.jobs.list())

    assert [job.result for job in finished] == ["paid"] * 3
    assert read.result == "2026-03-31 00:00:00 2.5"
    assert "'46112' is a number" in refused.error.message
