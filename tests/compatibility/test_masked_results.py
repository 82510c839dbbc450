"""Release 1.1 stored a result only with its masks. No job may be paid for with one of those."""

import os
import subprocess
import sys

from leasewright import App, Client
from tests.support.releases import source_or_skip
from tests.support.stores import drain

PROGRAM = """
import asyncio
from leasewright import App, Client, Fail, Worker, result_of

app = App()

@app.task
async def quote():
    return {"price": "1234.50", "item": "fox"}

@app.task
async def stars():
    return "***"

@app.task
async def pay(value: str):
    raise Fail("not yet")

with Client() as client:
    client.profiles.add("shop")
    client.profiles.set_secret("shop", "pin", "1234")
    price, rating = (client.enqueue(task, profile="shop") for task in (quote, stars))
    client.enqueue(pay, {"value": result_of(price, "price")}, profile="shop")
    asyncio.run(Worker(app).run(drain=True))
    for value in (result_of(price, "price"), result_of(price, "item"), result_of(rating)):
        client.enqueue(pay, {"value": value}, profile="shop")
"""


async def test_a_job_that_needs_a_masked_result_fails_and_can_be_mended(tmp_path):
    released = os.environ | {"PYTHONPATH": str(source_or_skip(tmp_path / "released", "dc19290"))}
    subprocess.run([sys.executable, "-c", PROGRAM], env=released, check=True)  # noqa: ASYNC221
    app, paid = App(), []

    @app.task
    async def pay(value: str):
        paid.append(value)

    with Client() as client:
        assert client.jobs.retry(3).args == {"value": "***.50"}
        await drain(app)
        for job in client.jobs.get_many([3, 4]):
            assert job.reason == "invalid_arguments" and "job 1 with *** in place" in job.detail
            client.jobs.edit(job.id, {"value": "1234.50"})
            client.jobs.retry(job.id)
        await drain(app)

    assert paid == ["fox", "***", "1234.50", "1234.50"]
