"""Code that waits in place for its answer."""

import asyncio
import contextlib

import pytest

from leasewright import Conflict, TimedOut
from leasewright.worker.execution import running_job
from tests.money.shop import Shop
from tests.questions.steps import asked, standing
from tests.support.records import in_full
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until_async

pytestmark = pytest.mark.quick

LIMIT = 1


@pytest.mark.parametrize("where", ["def", "lock", "submit", "kept poll"])
async def test_the_wait_counts_against_no_time_limit(a, app, where, monkeypatch):
    monkeypatch.setattr(running_job, "GRACE", 0)
    limits, got = {"timeout": LIMIT, "lock_timeout": LIMIT}, []

    def plain(job):
        got.append(job.ask("Well?", keep_page=True))

    async def locked(job):
        async with job.lock():
            got.append(await job.ask("Well?", keep_page=True))

    async def phase(self, job):
        if first := not got:
            got.append(await job.ask("Well?", keep_page=True))
        return where == "submit" or not first

    async def submit(self, job):
        await phase(self, job)
        return "receipt"

    async def ready(self):
        return True

    if where in ("def", "lock"):
        app.task(name="buy", **limits)(plain if where == "def" else locked)
    else:
        methods = {"submit": submit, "poll": ready} if where == "submit" else {"poll": phase}
        options = limits | {"keep_page": True, "poll_timeout": LIMIT}
        app = Shop().app(base=type("Asks", (), methods), **options)
    job = a.enqueue("buy", profile="a")
    async with running(app):
        question = await asked(a)
        await asyncio.sleep(1.3 * LIMIT)  # It is the passing of the limits that is tested.
        assert (standing(a, job), a.jobs.get(job.id).question) == ("running", question.id)
        a.questions.answer(question.id, "yes")
        done = await until_async(lambda: (found := a.jobs.get(job.id)).final and found)
    assert (done.state, done.attempts, got) == ("succeeded", 1, ["yes"])


async def test_the_time_limit_runs_again_after_the_answer(a, app):
    @app.task(timeout=0.3, max_attempts=1)
    async def hang(job):
        await job.ask("Well?", keep_page=True)
        await asyncio.Future()

    job = a.enqueue(hang, profile="a")
    async with running(app):
        a.questions.answer((await asked(a)).id, "yes")
        assert (await until_state(a, job, "failed")).reason == "timeout"


async def test_after_its_wait_it_raises_and_the_question_is_closed(one, app):
    @app.task
    def ask(job):
        try:
            return job.ask("Well?", keep_page=True, wait=0.1)
        except TimedOut as error:
            return str(error)

    job = one.enqueue(ask, profile="a")
    await drain(app)
    assert one.jobs.get(job.id).result.startswith('Nobody answered "Well?" within 0.1')
    assert "question_timed_out" in [each.kind for each in one.jobs.events(job.id)]
    with pytest.raises(Conflict, match="not answered in time"):
        one.questions.answer(1, "yes")


async def test_a_cancel_is_not_taken_for_a_timeout_even_in_submit(one):
    paid = []

    class PaysUnlessTold:
        async def submit(self, job):
            with contextlib.suppress(Exception):
                await job.ask("Stop?", keep_page=True)
            paid.append(1)
            return 1

    job = one.enqueue("buy", profile="a")
    async with running(Shop().app(base=PaysUnlessTold)):
        await asked(one)
        one.jobs.cancel(job.id)
        assert one.questions.list() == []
        await until_state(one, job, "cancelled")
    assert paid == []


async def test_a_question_that_the_code_gives_up_on_is_withdrawn(a, app):
    gone = asyncio.Event()

    @app.task
    async def ask(job):
        asking = asyncio.ensure_future(job.ask("Well?", keep_page=True))
        await asked(a)
        asking.cancel()
        await until_async(lambda: not a.questions.list())
        gone.set()

    a.enqueue(ask, profile="a")
    await drain(app)
    assert gone.is_set() and a.questions.get(1).end == "withdrawn"


async def test_a_code_that_a_job_asks_for_is_masked_and_used_once(one, app, caplog):
    @app.task
    def pay(job):
        code = job.profile.ask("The code from the bank")
        job.log(f"typing {code} and {code.replace(' ', '')}")
        if job.attempt == 1:
            raise RuntimeError(f"{code} was refused")

    job = one.enqueue(pay, profile="a")
    async with running(app):
        one.questions.answer((first := await asked(one)).id, "481 516")
        second = one.questions.answer((await asked(one, after=first.id)).id, "234200")
        await until_state(one, job, "succeeded")
    assert (second.secret, second.answer, second.end) == (True, None, "answered")
    told = [caplog.text, one.events(), one.questions.list(ended=True), one.jobs.get(job.id)]
    assert "typing" in in_full(told)
    assert not any(code in in_full(told) for code in ("481 516", "481516", "234200"))
    rows = one._connection.db.read(
        lambda tx: tx.connection.exec_driver_sql(
            "SELECT answer, answer_sealed FROM leasewright_questions"
        ).all()
    )
    assert [*map(tuple, rows)] == [(None, None)] * 2


async def test_a_code_that_nobody_gives_a_job_is_not_sent_for_again(a, app):
    app.task(name="pay")(lambda job: job.profile.ask("The code", wait=0.1))
    a.profiles.set("a", tabs=1)
    jobs = [a.enqueue("pay", profile="a") for _ in range(3)]
    await drain(app)
    assert len(a.questions.list(ended=True)) == 1
    assert [standing(a, job) for job in jobs] == ["needs_review"] * 3


@pytest.mark.parametrize("keep_page", [False, True])
async def test_a_poll_does_not_send_for_it_again_either(a, keep_page):
    class Confirms:
        async def poll(self, job):
            await job.profile.ask("The code", wait=0.1)

    a.enqueue("buy", profile="a")
    await drain(Shop().app(base=Confirms, keep_page=keep_page, poll_timeout=1))
    assert (len(a.questions.list(ended=True)), a.profiles.get("a").reason) == (1, "needs_review")
