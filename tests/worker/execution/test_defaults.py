"""With no option set, a broken flow stops paying, and what is paid for is still collected."""

import asyncio

import pytest

from leasewright import App, Cooldown, Fail, Flow, NeedsReview
from leasewright.worker import poll_times
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until_async


@pytest.fixture(autouse=True)
def profile(client):
    client.profiles.add("studio")


@pytest.fixture(autouse=True)
def polls_come_at_once(monkeypatch):
    for delay in ("poll_delay", "retry_delay"):
        monkeypatch.setattr(f"leasewright.worker.delays.{delay}", lambda *_: 0)
    # Or a render that outlasts the few milliseconds of the others is next polled after seconds.
    monkeypatch.setattr(poll_times, "plan", lambda *_: poll_times.Plan(None))


class Order(Flow):
    number: int

    async def submit(self):
        return f"r-{self.number}"


class Polled(Order):
    async def poll(self):
        return True


def send(client, count, task="order"):
    rows = [{"args": {"number": number}, "profile": "studio"} for number in range(count)]
    return client.enqueue_many(task, rows)


@pytest.mark.parametrize("base", [Order, Polled])
@pytest.mark.parametrize(
    ("options", "error", "halts"),
    [({}, KeyError, True), ({}, Fail, False), ({"halt_after": None}, KeyError, False)],
)
async def test_a_broken_collect_does_not_pay_for_every_row(client, base, options, error, halts):
    app = App()

    @app.task(name="order", **options)
    class Broken(base):
        async def collect(self):
            raise error("no such link")

    ids = send(client, 40)
    await drain(app)

    paid = sum(job.receipt is not None for job in client.jobs.get_many(ids))
    assert client.tasks()[0].paused == halts
    assert paid in (range(5, 11) if halts else [40])


@pytest.mark.parametrize("asked_in", ["configure", "submit", "run", "poll"])
async def test_only_a_rest_that_a_submitted_job_asks_for_holds_back_the_others(client, asked_in):
    app = App()

    def rest_if(phase, number):
        if (phase, number) == (asked_in, 1):
            raise Cooldown(86_400)

    @app.task(name="order", settle=0)
    class Resting(Order):
        async def configure(self):
            rest_if("configure", self.number)

        async def submit(self):
            rest_if("submit", self.number)
            return await super().submit()

        async def poll(self):
            rest_if("poll", self.number)
            return client.accounts.get("studio").cooldown_until is not None

    @app.task
    async def look():
        rest_if("run", 1)

    paid, _ = send(client, 2)
    client.enqueue(look, profile="studio")
    await drain(app)
    new = client.enqueue(look, profile="studio")

    assert new.reason == "cooldown"
    assert client.jobs.get(paid).state == ("blocked" if asked_in == "poll" else "succeeded")


@pytest.mark.parametrize("error", [Cooldown(0), NeedsReview("look")])
async def test_a_task_with_one_attempt_is_not_run_again_for_any_excuse(client, error):
    app, runs = App(), []

    @app.task(max_attempts=1)
    async def transfer():
        runs.append(1)
        if len(runs) == 1:
            raise error

    job = client.enqueue(transfer, profile="studio")
    await drain(app)
    client.profiles.approve("studio")
    await drain(app)
    assert (client.jobs.get(job.id).state, len(runs)) == ("failed", 1)

    client.jobs.retry(job.id)
    await drain(app)
    assert (client.jobs.get(job.id).state, len(runs)) == ("succeeded", 2)


async def test_a_worker_that_stops_lets_such_a_task_finish(client, monkeypatch):
    app, begun, hurried = App(), [], asyncio.Event()
    monkeypatch.setattr("leasewright.worker.worker.GRACE", 0)
    client.profiles.set("studio", tabs=2)

    @app.task(max_attempts=1)
    async def transfer():
        begun.append(1)
        await hurried.wait()

    @app.task
    async def look():
        begun.append(1)
        try:
            await asyncio.Future()
        finally:
            hurried.set()

    job = client.enqueue(transfer, profile="studio")
    client.enqueue(look, profile="studio")
    async with running(app):
        await until_async(lambda: len(begun) == 2)
    await until_state(client, job, "succeeded")


async def test_resuming_its_task_does_not_start_a_last_try_again(client):
    app = App()

    @app.task(max_attempts=1, halt_after=2)
    async def transfer(number: int):
        raise KeyError(number)

    ids = send(client, 2, "transfer")
    await drain(app)
    assert client.tasks()[0].failed_jobs == ids
    client.resume_task("transfer")
    assert [job.state for job in client.jobs.get_many(ids)] == ["failed"] * 2
