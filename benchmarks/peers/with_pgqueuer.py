"""PgQueuer on asyncpg and uvloop, with durable tables. It has no keys, so it is the ceiling."""

import sys

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager

from benchmarks.plan import Ledger, read

COUNT_DONE = "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"


async def main(plan, step):
    queries = Queries(AsyncpgDriver(await asyncpg.connect(plan["url"])))
    if step == "prepare":
        await queries.install()
        payloads = [b"%d" % number for number in range(plan["queued"])]
        await queries.enqueue(["no_op"] * len(payloads), payloads, [0] * len(payloads))
        return
    manager, ledger = QueueManager(queries), Ledger(plan)

    @manager.entrypoint("no_op")
    async def no_op(job):
        ledger.note(int(job.payload))

    # As the ceiling it runs on its defaults: batches of 10, and no limit on jobs at once.
    await manager.run()


if __name__ == "__main__":
    uvloop.run(main(read(), sys.argv[1]))
