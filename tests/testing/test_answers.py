"""A test gives the answers beforehand, and its jobs get them in the way that real ones do."""

from decimal import Decimal
from pathlib import Path

import pytest

from leasewright import App, Flow, InvalidInput, NotSubmitted, TimedOut

pytestmark = pytest.mark.quick


@pytest.fixture
def sandbox(leasewright_sandbox):
    return leasewright_sandbox


@pytest.fixture
def app():
    app = App()
    app.starts, app.orders = [], {}

    @app.task
    def colour(job, what: str = "hat", keep_page: bool = False):
        app.starts.append(job.id)
        return job.ask(
            f"Which colour for the {what}?", choices=["red", "blue"], keep_page=keep_page
        )

    @app.task
    async def pick(job):
        files = [await job.save(f"{n}.png", f"picture {n}") for n in (1, 2)]
        best = await job.ask("Which picture?", choices=files)
        job.enqueue(colour)
        return [best.read_text(), await job.ask("Its title?")]

    @app.task
    async def code(job):
        try:
            return (await job.profile.ask("The code"))[::-1]
        except TimedOut:
            return "too late"

    @app.task(name="order")
    class Order(Flow):
        def configure(self, job):
            job.ask("Is the price right?", choices=["yes"])

        def submit(self, job):
            assert job.workspace not in app.orders
            app.orders[job.workspace] = job.ask("Which card?", keep_page=True)
            return job.workspace

        def recover(self, job):
            if job.workspace not in app.orders:
                raise NotSubmitted
            return job.workspace

    return app


@pytest.mark.parametrize(("keep_page", "starts"), [(False, 2), (True, 1)])
def test_a_job_that_lets_go_really_starts_again(sandbox, app, keep_page, starts):
    sandbox.answer("which colour", "blue")
    job = sandbox.run(app, "colour", {"keep_page": keep_page})
    assert (job.result, job.attempts, len(app.starts)) == ("blue", 1, starts)


def test_answers_come_in_turn_the_last_stays_and_a_later_call_counts(sandbox, app):
    sandbox.answer("colour", "red", 2)
    sandbox.answer("shoe", lambda question: None)
    for what in ("hat", "shoe", "coat", "sock"):
        sandbox.enqueue("colour", {"what": what})
    sandbox.set_profile(tabs=1)
    assert [job.result for job in sandbox.drain(app)] == ["red", None, "blue", "blue"]


async def a_title(question):
    return Decimal(question.job)


@pytest.mark.parametrize("best", ["2.png", Path("out/2.png"), lambda asked: asked.choices[1]])
def test_a_file_is_chosen_and_follow_ups_wait_for_a_drain(sandbox, app, best):
    sandbox.answer("picture", best)
    sandbox.answer("title", a_title)
    sandbox.answer("colour", "red")
    assert sandbox.run(app, "pick").result == ["picture 2", "1"]
    sandbox.assert_enqueued("colour")
    assert sandbox.drain(app)[1].result == "red"


def test_with_no_answer_a_job_is_blocked_and_a_wait_times_out(sandbox, app):
    first = sandbox.run(app, "colour")
    assert (first.state, first.reason) == ("blocked", "needs_answer")
    assert sandbox.run(app, "code").result == "too late"

    sandbox.answer("colour", "red")
    sandbox.answer("code", "493817")
    assert sandbox.run(app, "colour").result == "red"
    assert sandbox.client.jobs.get(first.id).state == "blocked"
    assert sandbox.run(app, "code").result == "718394"
    assert sandbox.drain(app)[0].result == "red"


@pytest.mark.parametrize("keep_page", [False, True])
def test_an_answer_that_fits_no_choice_fails_the_test(sandbox, app, keep_page):
    sandbox.answer("colour", "green")
    with pytest.raises(AssertionError, match=r"for the hat\?'. 'green' is not a choice"):
        sandbox.run(app, "colour", {"keep_page": keep_page})
    with pytest.raises(InvalidInput, match="its answer"):
        sandbox.answer("colour")


def test_what_a_function_raises_fails_the_test(sandbox, app):
    sandbox.answer("code", lambda question: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sandbox.run(app, "code")


def test_a_flow_that_asks_recovers(sandbox, app):
    with pytest.raises(AssertionError, match=r"asks 'Is the price right\?'.*sandbox.answer"):
        sandbox.assert_recovers(app, "order")
    sandbox.answer("price", "yes")
    sandbox.answer("card", "gold")
    jobs = sandbox.assert_recovers(app, "order")
    assert app.orders == {job.workspace: "gold" for job in jobs}


def test_an_answer_outlives_a_crash(sandbox, app):
    sandbox.answer("colour", "red", "blue")
    job = sandbox.run(app, "colour", crash_at="after_run")
    assert (job.result, len(app.starts)) == ("red", 3)


def test_a_job_that_never_stops_asking_meets_the_timeout(sandbox):
    app = App()

    @app.task
    def nag(job):
        while job.ask("Enough?") != "yes":
            pass

    sandbox.timeout = 1
    sandbox.answer("Enough", "no")
    with pytest.raises(AssertionError, match="Not done after 1 s"):
        sandbox.run(app, "nag")
