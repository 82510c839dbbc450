"""A write that keeps SQLite's one lock for longer than a lease holds workers up, and no more."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from leasewright.worker.containment.scope import GRACE
from tests.faults.long_writes import LIMIT
from tests.support.processes import Fleet
from tests.support.waiting import until

TTL = 4
ROWS = 50


@pytest.mark.parametrize("killed", [False, True], ids=["stored", "killed"])
def test_a_sheet_that_outlasts_the_leases_costs_running_jobs_nothing(tmp_path, killed):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("n\n" + "".join(f"{n}\n" for n in range(ROWS)))
    with Fleet("tests.faults.long_writes", env={"SIGNS": str(tmp_path)}) as fleet:
        client, tasks = fleet.client, {"a": "before_intent", "b": "before_receipt", "d": "saving"}
        for name in tasks:
            client.profiles.add(name)
        jobs = [client.enqueue(task, profile=name).id for name, task in tasks.items()]
        fleet.start(lease_ttl=TTL)
        until(lambda: all((tmp_path / task).exists() for task in tasks.values()))

        command = [sys.executable, "-m", "tests.faults.long_writes", str(sheet)]
        with (
            ThreadPoolExecutor() as threads,
            subprocess.Popen(command, env=fleet.env, stdin=subprocess.PIPE) as sender,
        ):
            until((tmp_path / "writing").exists, what="the sender to be halfway")
            other = threads.submit(client.profiles.add, "c")
            outlasted = time.time() + (TTL if killed else LIMIT + GRACE) + 1
            until(lambda: time.time() > outlasted)
            assert (len(client.workers()), len(client.jobs.list())) == (1, len(jobs))
            if killed:
                sender.kill()
        assert other.result().name == "c"

        done = [client.jobs.wait(job, timeout=60) for job in jobs]
        assert [(job.state, job.attempts) for job in done] == [("succeeded", 1)] * 3, fleet.logs()
        assert not {"lease_lost", "in_doubt", "requeued"} & {e.kind for e in client.events()}
        assert len(client.jobs.list(task="row")) == (0 if killed else ROWS)
        again = client.enqueue_file("row", sheet, profile="a", batch="may")
        assert [row.new for row in again] == [killed] * ROWS
