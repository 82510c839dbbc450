"""DBOS, with a partition for each key and one workflow at a time in each."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS, DBOSClient

from benchmarks.plan import Ledger, read

COUNT_DONE = "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'"
# It fills its slots only when it polls, so its default of 1 s would cap it at 16 jobs a second.
POLL_EVERY = 0.005


def main(plan, step):
    ledger = Ledger(plan)
    DBOS(config={"name": "bench", "application_version": "1", "system_database_url": plan["url"]})

    @DBOS.workflow(name="no_op")
    def no_op(number):
        ledger.note(number)

    DBOS.launch()
    if step == "work":
        DBOS.register_queue(
            "jobs",
            partition_concurrency=1,
            worker_concurrency=plan["concurrency"],
            polling_interval_sec=POLL_EVERY,
        )
        threading.Event().wait()
    DBOS.destroy()
    client = DBOSClient(system_database_url=plan["url"], application_name="bench")

    def enqueue(number):
        options = {"workflow_name": "no_op", "queue_name": "jobs", "app_version": "1"}
        client.enqueue(options | {"queue_partition_key": f"p{number % plan['keys']}"}, number)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(enqueue, range(plan["queued"])))
    client.destroy()


if __name__ == "__main__":
    main(read(), sys.argv[1])
