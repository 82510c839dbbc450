"""Procrastinate, with a lock for each key, an async task and a connection for each slot."""

import asyncio
import contextlib
import sys

import procrastinate

from benchmarks.plan import Ledger, read

COUNT_DONE = "SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'"


@contextlib.contextmanager
def sender(url):
    """Yield a function that enqueues one job."""
    app = procrastinate.App(connector=procrastinate.SyncPsycopgConnector(conninfo=url))
    with app.open():
        yield lambda number: app.configure_task("no_op", lock="p0").defer(number=number)


async def main(plan, step):
    slots, ledger = plan["concurrency"], Ledger(plan)
    connector = procrastinate.PsycopgConnector(conninfo=plan["url"], min_size=4, max_size=slots + 1)
    app = procrastinate.App(connector=connector)

    @app.task(name="no_op")
    async def no_op(number):
        ledger.note(number)

    async with app.open_async():
        if step == "work":
            await app.run_worker_async(concurrency=slots, fetch_job_polling_interval=1)
            return
        await app.schema_manager.apply_schema_async()
        jobs = [
            no_op.configure(lock=f"p{number % plan['keys']}").make_new_job(number=number)
            for number in range(plan["queued"])
        ]
        if jobs:
            await app.job_manager.batch_defer_jobs_async(jobs)


if __name__ == "__main__":
    asyncio.run(main(read(), sys.argv[1]))
