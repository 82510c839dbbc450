"""A job that lets go of everything until its question is answered."""

import asyncio
import contextlib
import enum
import itertools

import pytest

from leasewright import Client, Conflict, Fail, File, Flow, NotSubmitted, Resubmit, Worker
from tests.money.shop import Shop
from tests.questions.steps import answer_and_drain, standing
from tests.support.clock import Clock
from tests.support.records import in_full
from tests.support.stores import drain

pytestmark = pytest.mark.quick


def pick(job, stills: list[File]):
    best = job.ask("Which one shall be animated?", choices=stills)
    job.enqueue("buy", {"item": best.read_text()})


async def pick_async(job, stills: list[File]):
    best = await job.ask("Which one shall be animated?", choices=stills)
    job.enqueue("buy", {"item": best.read_text()})


@pytest.mark.parametrize("task", [pick, pick_async])
async def test_the_second_step_is_paid_for_on_the_chosen_file(one, stills, task):
    app = (shop := Shop()).app()
    app.task(name="pick")(task)
    job = one.enqueue("pick", {"stills": stills}, tag="shop", batch="march")
    await drain(app)
    blocked, (question,) = one.jobs.get(job.id), one.questions.list(batch="March")
    assert (blocked.state, blocked.reason, blocked.attempts) == ("blocked", "needs_answer", 0)
    assert blocked.question == question.id and f"question answer {question.id}" in blocked.hint
    assert (question.job, question.row, question.expires_at) == (job.id, 1, None)
    third = question.choices[2].file
    assert b"".join(one.questions.stream(question.id, third.sha256)) == b"picture still-3"
    assert one.batches.get("march").pending == 1 and not shop.sales

    await answer_and_drain(one, app, "still-3.png")
    assert shop.items == ["picture still-3"]
    assert (one.jobs.get(job.id).attempts, one.audit().breaches) == (1, [])


async def test_open_questions_hold_no_lease_and_no_pending_slot(one):
    class Choose:
        async def collect(self, job):
            return await job.ask("Good?", choices=["yes", "no"])

    app = (shop := Shop()).app(base=Choose)
    one.accounts.set("a", max_pending=2)
    ids = one.enqueue_many("buy", [{"profile": "a", "args": {"item": f"{n}"}} for n in range(9)])
    await drain(app)
    account = one.accounts.get("a")
    assert (len(one.questions.list()), account.pending, account.holder) == (9, 0, None)
    assert one.profiles.get("a").backlog == 9
    for question in one.questions.list():
        one.questions.answer(question.id, choice=1 + question.job % 2)
    await drain(app)
    assert [one.jobs.get(id).result for id in ids] == [["yes", "no"][id % 2] for id in ids]
    assert len(shop.sales) == 9


async def test_days_of_waiting_use_up_no_poll_timeout(a, monkeypatch):
    ready = iter([False, True])

    class Confirm:
        async def poll(self, job):
            await job.ask("Go on?")
            return next(ready)

    clock, app = Clock(monkeypatch), Shop().app(base=Confirm, poll_timeout=60)
    job = a.enqueue("buy", profile="a")
    await drain(app)
    clock.advance(3 * 86_400)
    await answer_and_drain(a, app, "yes")
    assert standing(a, job) == "succeeded"


async def test_a_job_in_doubt_may_ask_and_stays_in_doubt(a):
    class Unsure:
        async def submit(self):
            raise RuntimeError("no answer")

        async def recover(self, job):
            if await job.ask("Is it on the site?", choices=["yes", "no"]) == "no":
                raise NotSubmitted
            return 1

    app = Shop().app(base=Unsure)
    job = a.enqueue("buy", profile="a")
    await drain(app)
    found = a.jobs.get(job.id)
    assert (found.state, found.reason) == ("in_doubt", "needs_answer")
    assert "question 1" in found.detail
    a.jobs.resolve(job.id, receipt=1)
    assert a.questions.list() == [] and a.questions.get(1).end == "withdrawn"


async def test_lists_keep_asking_jobs_apart_from_the_rest_of_their_lane(one, app):
    app.task(name="ask")(lambda job: job.ask("Well?"))
    first = one.enqueue("ask", profile="a")
    await drain(app)
    second = one.enqueue("ask", profile="a")
    assert [job.id for job in one.jobs.list(state="queued")] == [second.id]
    assert [job.id for job in one.jobs.list(reason="needs_answer")] == [first.id]


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_no_except_of_the_task_goes_on_without_the_answer(a, app, kind):
    went_on = []

    def plain(job):
        with contextlib.suppress(Exception):
            job.ask("Pay?")
        went_on.append(1)

    async def awaited(job):
        with contextlib.suppress(Exception):
            await job.ask("Pay?")
        went_on.append(1)

    app.task(name="ask")(plain if kind == "def" else awaited)
    job = a.enqueue("ask", profile="a")
    await drain(app)
    assert (standing(a, job), went_on, a.jobs.get(job.id).warnings) == ("needs_answer", [], [])


async def test_each_ask_of_a_loop_or_a_gather_has_its_own_answer(a, app):
    @app.task
    async def ask(job):
        while not (number := await job.ask("How many?")).isdecimal():
            pass
        return [number, *await asyncio.gather(job.ask("Colour?"), job.ask("Size?"))]

    job = a.enqueue(ask, profile="a")
    await drain(app)
    for value in ("three", "3", "red", "XL"):
        await answer_and_drain(a, app, value)
    assert (a.jobs.get(job.id).result, a.jobs.get(job.id).warnings) == (["3", "red", "XL"], [])


async def test_the_choice_itself_comes_back_in_whatever_order_it_is_offered(a, app):
    Size = enum.Enum("Size", {"SMALL": "small", "LARGE": "large"})
    orders = iter([[5, Size.LARGE, Size.SMALL], [Size.SMALL, 5, Size.LARGE]])
    app.task(name="ask")(lambda job: job.ask("Which?", choices=next(orders)).name)
    job = a.enqueue("ask", profile="a")
    await drain(app)
    await answer_and_drain(a, app, "Large")
    assert a.jobs.get(job.id).result == "LARGE"


@pytest.mark.parametrize("changing", ["text", "choices", "show", "files"])
async def test_an_answer_counts_only_for_what_the_person_saw(a, app, changing):
    prices = itertools.count(10, 90)

    @app.task
    async def approve(job):
        price = f"{next(prices)}"
        cart = await job.save("cart.txt", price)
        options = {"choices": {"choices": [price]}, "show": {"show": [cart]}}
        options["files"] = {"choices": [cart]}
        return await job.ask(f"Pay {price * (changing == 'text')}?", **options.get(changing, {}))

    job = a.enqueue(approve, profile="a")
    await drain(app)
    await answer_and_drain(a, app, {"choices": "10"}.get(changing, "1"))
    assert standing(a, job) == "needs_answer" and "asks again" in a.jobs.get(job.id).warnings[0]
    await answer_and_drain(a, app, {"choices": "100"}.get(changing, "1"))
    assert standing(a, job) == "invalid_question" and "keep_page=True" in a.jobs.get(job.id).detail
    assert a.questions.list() == []
    a.jobs.retry(job.id)
    await drain(app)
    assert standing(a, job) == "needs_answer"


async def test_results_that_are_stamped_at_each_download_are_still_the_same_choices(a):
    stamps = itertools.count()

    class Choose:
        async def collect(self, job):
            files = [await job.save(f"{n}.png", f"{n} {next(stamps)}") for n in "abc"]
            return files.index(await job.ask("Best?", choices=files))

    app, job = Shop().app(base=Choose), a.enqueue("buy", profile="a")
    await drain(app)
    await answer_and_drain(a, app, "b.png")
    assert a.jobs.get(job.id).result == 1


class Approved:
    async def configure(self, job):
        if await job.ask("Pay?", choices=["yes", "no"]) == "no":
            raise Fail("not approved")


async def test_bad_rows_between_jobs_that_wait_for_answers_do_not_pause_the_task(a):
    class SomeAreBad:
        async def configure(self, job):
            assert self.item != "bad"
            await job.ask("Pay?")

    a.profiles.set("a", tabs=1)
    a.enqueue_many("buy", [{"profile": "a", "args": {"item": n}} for n in ["bad", "good"] * 7])
    await drain(Shop().app(base=SomeAreBad, max_attempts=1))
    assert (len(a.questions.list()), a.tasks()[0].paused) == (7, False)


async def test_a_resumed_task_does_not_wait_for_a_trial_by_a_job_that_asks(a):
    class Choose:
        async def collect(self, job):
            assert not broken
            await job.ask("Good?")

    broken, app = True, (shop := Shop()).app(base=Choose, halt_after=1)
    a.enqueue("buy", profile="a")
    await drain(app)
    assert a.tasks()[0].paused
    broken = False
    a.enqueue("buy", profile="a")
    a.resume_task("buy")
    await drain(app)
    assert (len(shop.sales), len(a.questions.list())) == (2, 2)


async def test_an_approval_pays_for_one_submission(a):
    app = (shop := Shop()).app(base=Approved)
    shop.endings["item"] = [Resubmit("it failed")]
    job = a.enqueue("buy", profile="a")
    await drain(app)
    await answer_and_drain(a, app, "yes")
    assert (len(shop.sales), standing(a, job)) == (1, "needs_answer")
    await answer_and_drain(a, app, "yes")
    assert (len(shop.sales), standing(a, job)) == (2, "succeeded")


@pytest.mark.parametrize("answered", [False, True])
@pytest.mark.parametrize("way", ["edit", "sheet"])
async def test_other_arguments_are_asked_about_afresh(a, tmp_path, way, answered):
    app, sheet = (shop := Shop()).app(base=Approved), tmp_path / "rows.csv"

    def send(price):
        sheet.write_text(f"id,price\nfirst,{price}\n")
        return a.enqueue_file("buy", sheet, profile="a", batch="b", key_column="id", app=app)

    send(10)
    await drain(app)
    if answered:
        a.questions.answer(1, "yes")
    a.jobs.edit(1, {"price": 900}) if way == "edit" else send(900)
    assert (standing(a, 1), a.questions.list()) == ("queued", [])
    await drain(app)
    assert ([each.id for each in a.questions.list()], shop.sales) == ([2], [])


async def test_a_cancelled_jobs_question_goes_and_a_retry_asks_again(one):
    app, job = (shop := Shop()).app(base=Approved), one.enqueue("buy", profile="a")
    await drain(app)
    one.jobs.cancel(job.id)
    assert one.questions.list() == []
    assert "question_withdrawn" in [each.kind for each in one.jobs.events(job.id)]
    one.jobs.retry(job.id)
    await drain(app)
    with pytest.raises(Conflict, match="Question 1 was withdrawn"):
        one.questions.answer(1, "yes")
    await answer_and_drain(one, app, "no")
    one.jobs.retry(job.id)
    await drain(app)
    await answer_and_drain(one, app, "yes")
    assert len(shop.sales) == 1


async def test_a_retry_keeps_a_choice_and_asks_again_for_what_was_typed(a, app):
    @app.task
    def ask(job):
        return job.ask("Which?", choices=["fox", "owl"]) * int(job.ask("How many?"))

    job = a.enqueue(ask, profile="a")
    await drain(app)
    await answer_and_drain(a, app, "owl")
    await answer_and_drain(a, app, "two")
    assert (standing(a, job), len(a.questions.list(ended=True))) == ("error", 2)
    a.jobs.retry(job.id)
    await drain(app)
    assert (await answer_and_drain(a, app, "2")).text == "How many?"
    assert a.jobs.get(job.id).result == "owlowl"


@pytest.mark.parametrize("where", ["enter", "submit", "lock", "after lock", "once", "kept page"])
async def test_a_job_that_could_not_start_over_must_keep_its_page(a, app, where):
    async def ask(job):
        await job.ask("Well?")

    async def locked(job):
        async with job.lock():
            if where == "lock":
                await ask(job)
        await ask(job)

    async def phase(self, job):
        await ask(job)

    if "lock" in where:
        app.task(name="buy")(locked)
    elif where == "once":
        app.task(name="buy", max_attempts=1)(ask)
    else:
        base = type("Asks", (), {where.replace("kept page", "collect"): phase})
        app = Shop().app(base=base, keep_page=where == "kept page")
    job = a.enqueue("buy", profile="a")
    await drain(app)
    found = a.jobs.get(job.id)
    assert "Pass keep_page=True" in found.error.message and found.state == "failed"
    assert a.questions.list(ended=True) == []


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"question": " "}, "must be some text"),
        ({"question": "?" * 4001}, "up to 4,000 characters"),
        ({"choices": []}, "choices are empty"),
        ({"choices": "yes"}, "takes a list as choices"),
        ({"choices": {"yes", "no"}}, "takes a list as choices"),
        ({"choices": itertools.count()}, "up to 100"),
        ({"choices": [None]}, "A choice is a text"),
        ({"choices": [""]}, "1 to 4,000 characters"),
        ({"show": ["cart.png"]}, "shows files"),
        ({"wait": "soon"}, "wait must be a time"),
    ],
)
async def test_a_bad_question_fails_its_job_with_the_cause(a, app, options, complaint):
    app.task(name="ask", max_attempts=2)(lambda job: job.ask(**{"question": "Well?"} | options))
    job = a.enqueue("ask", profile="a")
    await drain(app)
    assert complaint in a.jobs.get(job.id).error.message


async def test_a_secret_is_masked_in_the_question_and_the_job_gets_it_whole(a, app, tmp_path):
    a.profiles.set_secret("a", "password", "hunter2hunter2")
    (file := tmp_path / "hunter2hunter2.txt").write_text("text")

    @app.task
    def ask(job):
        secret = job.profile.secret("password")
        return job.ask(f"Use {secret}?", choices=["no", secret], show=[file]) == secret

    job = a.enqueue(ask, profile="a")
    await drain(app)
    assert "hunter2" not in in_full(await answer_and_drain(a, app, "2"))
    assert a.jobs.get(job.id).result is True


async def test_questions_and_their_files_outlive_pruning_and_go_with_their_jobs(one, app, stills):
    app.task(name="ask")(lambda job: job.ask("Which?", choices=stills).name)
    one.enqueue("ask", profile="a")
    await drain(app)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leasewright.upkeep.pruning._SHORTEST_GRACE", 0)
        assert one.prune(0).blobs == 0
        await answer_and_drain(one, app, "1")
        assert one.prune(0).blobs == 4
    assert one.questions.list(ended=True) == []


def restored(client, backup, tmp_path, monkeypatch):
    """A client of a new store on SQLite, which workers then use."""
    client.close()
    monkeypatch.setenv("LEASEWRIGHT_HOME", str(tmp_path / "new"))
    monkeypatch.delenv("LEASEWRIGHT_DB", raising=False)
    (new := Client()).restore(backup, settle=0)
    return new


@pytest.mark.parametrize("again", ["1", "3"])
@pytest.mark.parametrize("asker", ["task", "collect"])
async def test_after_a_restore_the_same_choice_is_not_paid_for_twice_and_another_is_not_mistaken(
    one, tmp_path, monkeypatch, asker, again
):
    # Names like these do not tell one follow-up from another.
    names = [f"{n}f3a9c1e7b2d4.png" for n in range(4)]

    async def choose(job):
        files = [await job.save(name, name) for name in names]
        job.enqueue("animate", {"still": await job.ask("Best?", choices=files)})

    class Draw:
        async def collect(self, job):
            await choose(job)

    class Animate(Flow):
        still: File

        async def submit(self, job):
            paid[job.workspace] = self.still.read_text()
            return job.workspace

        async def collect(self, receipt):
            return paid[receipt]

        async def recover(self, job):
            if job.workspace not in paid:
                raise NotSubmitted
            return job.workspace

    paid, app = {}, Shop().app(base=Draw)
    app.task(choose)
    app.task(name="animate", settle=0)(Animate)
    one.enqueue("choose" if asker == "task" else "buy", profile="a")
    await drain(app)
    one.backup(tmp_path / "backup")
    await answer_and_drain(one, app, "1")

    with restored(one, tmp_path / "backup", tmp_path, monkeypatch) as new:
        (question,) = new.questions.list()
        shown = b"".join(new.questions.stream(1, question.choices[0].file.sha256))
        assert (question.id, question.restored, shown) == (1, True, names[0].encode())
        await answer_and_drain(new, app, again)
        assert new.jobs.list(task="animate")[0].result == names[int(again) - 1]
    assert len(paid) == len({"1", again})


async def test_a_flow_that_was_approved_after_the_backup_is_found(one, tmp_path, monkeypatch):
    app, job = (shop := Shop()).app(base=Approved), one.enqueue("buy", profile="a")
    await drain(app)
    one.backup(tmp_path / "backup")
    await answer_and_drain(one, app, "yes")
    with restored(one, tmp_path / "backup", tmp_path, monkeypatch) as new:
        await drain(app)
        await answer_and_drain(new, app, "yes")
        assert (standing(new, job), len(shop.sales)) == ("succeeded", 1)
        assert "on an earlier answer" in new.jobs.get(job.id).warnings[0]
        new.enqueue("buy", profile="a")
        await drain(app)
        # A link to a question of the lost time must not lead to another.
        assert new.questions.list()[0].id > 1_000


async def test_a_crash_after_the_answer_does_not_ask_again(a):
    app, job = (shop := Shop()).app(base=Approved), a.enqueue("buy", profile="a")
    await drain(app)
    a.questions.answer(1, "yes")
    worker, crashes = Worker(app), ["after_configure"]

    async def crash(name, run):
        if name in crashes:
            run.held.validity.end(crashes.pop())
            run.held.validity.ensure()

    worker._checkpoint = crash
    await worker.run(drain=True)
    assert (standing(a, job), len(shop.sales), crashes) == ("succeeded", 1, [])
