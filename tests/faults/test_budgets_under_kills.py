"""SIGKILL, wherever it lands, takes no batch or account past its budget, and loses no charge."""

import json
import signal
from decimal import Decimal

import pytest

from leasewright.worker.execution import run
from tests.chaos import judge
from tests.faults.steps import TTL
from tests.support.processes import Fleet
from tests.support.waiting import until

# Each has a batch of its own, so that every kill comes while others race for the last credits.
CHECKPOINTS = [name for name in run.CHECKPOINTS if name != "after_run"]
ACCOUNTS = {"ada": 6, "ben": 9, "cy": None, "dee": None}
SECONDS, PER_SECOND, BATCH_BUDGET = [2, 1, 2, 1, 3], Decimal("1.5"), 8


class Crew:
    """Four workers. One that has killed itself is replaced."""

    def __init__(self, fleet):
        self._fleet = fleet
        self._workers = [self._start() for _ in range(4)]

    def until(self, condition, what):
        def supervised():
            for number, worker in enumerate(self._workers):
                if worker.exit_code is not None:
                    assert worker.exit_code == -signal.SIGKILL, worker.log
                    self._workers[number] = self._start()
            return condition()

        return until(supervised, timeout=240, what=what)

    def _start(self):
        return self._fleet.start(lease_ttl=TTL)


@pytest.fixture
def fleet(site, db_url, tmp_path):
    logins = {name: site.storage_state(name)["cookies"] for name in ACCOUNTS}
    cookies = {name: {each["name"]: each["value"]} for name, (each,) in logins.items()}
    env = {"SITE": site.url, "COOKIES": json.dumps(cookies), "TAMPER": "die_once"}
    with Fleet("tests.faults.paying", db_url, env=env | {"DEATHS": str(tmp_path)}) as fleet:
        yield fleet
        print(fleet.logs())


@pytest.mark.timeout(600)
def test_four_workers_killed_at_every_checkpoint_keep_to_the_budgets(fleet, site, tmp_path):
    client, budgets = fleet.client, judge.Budgets()
    site.set_price("video", PER_SECOND, per_second=True)
    site.banned_words, site.refund_moderated = {"after_poll 0"}, True
    for name, amount in ACCOUNTS.items():
        client.profiles.add(name, tags=["video"], tabs=2)
        if amount:
            budgets.set_account(client, name, amount)

    def send(batch, seconds, budget):
        rows = [
            {"args": {"prompt": f"{batch} {number}", "seconds": each}, "tag": "video"}
            for number, each in enumerate(seconds)
        ]
        for number, row in enumerate(rows):
            budgets.batch_of[prompt := row["args"]["prompt"]] = batch
            if "resubmit" in batch:
                site.fail(prompt, times=1, refund=number % 2 == 0)
        # The batch must exist to have a budget, and must not run without it.
        client.enqueue("not_run", batch=batch, tag="video")
        budgets.set_batch(client, batch, budget)
        client.enqueue_many("animate", rows, batch=batch)

    def jobs(batch=None):
        return client.jobs.list(task="animate", batch=batch, limit=1_000)

    def at_rest():
        return all(job.final or job.reason == "over_budget" for job in jobs())

    history = site.hold("/history")
    send("after_intent", [2, 2], budget=3)
    crew = Crew(fleet)
    crew.until(lambda: any(visit.path == "/history" for visit in site.requests), "a job in doubt")
    assert (client.batches.get("after_intent").spent, site.ledger) == ({"credits": 3}, [])
    crew.until(lambda: "over_budget" in {job.reason for job in jobs()}, "the other to be blocked")
    history.release()

    for batch in CHECKPOINTS:
        if batch != "after_intent":
            send(batch, SECONDS, BATCH_BUDGET)
    crew.until(lambda: at_rest() and at_rest(), "every job to end or to be blocked")

    assert {each.name for each in tmp_path.glob("died-*")} == {f"died-{at}" for at in CHECKPOINTS}
    assert judge.duplicates(site.submissions) + judge.crossed(site.submissions) == []
    assert budgets.breaches(client, site) == []
    assert client.audit().breaches == []
    assert {job.args["prompt"] for job in jobs() if job.state == "failed"} <= site.banned_words
    for batch in CHECKPOINTS:
        # Nothing that a dead worker had set aside is still held.
        cheapest = min(job.args["seconds"] for job in jobs(batch) if not job.final) * PER_SECOND
        assert client.batches.get(batch).budget_left["credits"] < cheapest
