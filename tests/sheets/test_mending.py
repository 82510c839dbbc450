"""Editing a job that has ended and sending it again, judged by what was paid for."""

import asyncio
import datetime
from concurrent.futures import ThreadPoolExecutor

import pytest

from leasewright import App, Client, Fail, File, Flow, file_of, result_of
from leasewright.client.callers import Callers
from leasewright.client.client import backend_of
from leasewright.client.jobs import actions
from leasewright.client.jobs.mending import Changes, send_again, standing_of
from leasewright.errors import Conflict, Forbidden, InvalidInput, NotFound
from leasewright.store.changes import decisions
from leasewright.store.jobs import task_pauses
from leasewright.store.views import attention
from tests.store.harness import Store, at_once
from tests.support import stores
from tests.support.clock import Clock
from tests.support.orders import outcomes


class Shop:
    """A prompt that begins with `bad` fails before it is paid for, and one with `lost` after."""

    def __init__(self, client, folder):
        self.client, self.jobs, self.folder = client, client.jobs, folder
        self.app, self.paid, self.backend = App(), [], backend_of(client)
        client.profiles.add("a", tags=["ours"])
        client.profiles.add("b", tags=["theirs"])
        paid = self.paid

        @self.app.task(name="paint", max_attempts=1)
        class Paint(Flow):
            prompt: str
            price: float = 0
            due: datetime.date | None = None

            async def configure(self):
                if self.prompt.startswith("bad"):
                    raise Fail("The site refused the prompt.")

            async def submit(self, job):
                paid.append(self.prompt)
                return job.workspace

            async def collect(self, job):
                if self.prompt.startswith("lost"):
                    raise Fail("The render failed.")
                await job.save("picture.txt", self.prompt)
                return {"prompt": self.prompt, "price": self.price, "due": str(self.due)}

        @self.app.task
        async def frame(picture: File, title: str):
            return [picture.read_text(), title]

    def send(self, text, **options):
        (self.folder / "orders.csv").write_text(text)
        options = {"profile": "a", "batch": "march", "app": self.app} | options
        return self.client.enqueue_file("paint", self.folder / "orders.csv", **options)

    def run(self):
        asyncio.run(stores.drain(self.app))

    def ended(self, prompt, **options):
        job = self.client.enqueue("paint", {"prompt": prompt}, **{"profile": "a"} | options)
        self.run()
        return job.id

    def again(self, id, prompt=None, *, by=None, seen=None, pay_again=False, **options):
        changes = Changes({"prompt": prompt} if prompt else {}, options=options)
        backend = backend_of(by or self.client)
        return send_again(backend, id, changes, self.app, seen=seen, pay_again=pay_again).id

    def as_token(self, tag):
        callers = Callers(self.client, "the server's own")
        token = self.client.tokens.add(tag, role="operator", tags=[tag])
        return callers.client_for(callers.by_token(token))


@pytest.fixture
def shop(each_client, tmp_path):
    return Shop(each_client, tmp_path)


ONE_DATABASE = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
KEYS = pytest.mark.parametrize(
    ("db_url", "options"),
    [("sqlite", {}), ("postgresql", {"key_column": "Order"})],
    indirect=["db_url"],
)
SHEET = "Order,Prompt\n1,fox\n2,{}\n"


@KEYS
def test_a_failed_row_is_mended_in_its_batch_and_no_sheet_pays_for_it_again(shop, options):
    options = options | {"keep": ["Order"]}
    shop.send(SHEET.format("bad owl"), **options)
    shop.run()
    assert shop.again(2, "owl", priority=5) == 2

    job = shop.jobs.get(2)
    assert (job.state, job.batch, job.priority, job.error) == ("queued", "march", 5, None)
    assert shop.backend.db.read(attention.read).failed == []
    for _ in ("before it has run", "and after"):
        for prompt in ("bad owl", "owl"):
            assert outcomes(shop.send(SHEET.format(prompt), **options)) == [1, 2]
        assert shop.client.batches.retry("march") == 0
        shop.run()
    assert shop.paid == ["fox", "owl"]
    assert shop.client.batches.get("march").counts == {"succeeded": 2}


@KEYS
def test_a_paid_row_is_replaced_only_by_name_and_no_sheet_pays_a_third_time(shop, options):
    options = options | {"keep": ["Order"]}
    shop.send(SHEET.format("lost owl"), **options)
    shop.run()
    shop.client.batches.export("march", earlier := shop.folder / "earlier.csv")
    with pytest.raises(Conflict, match="was submitted, so sending it again pays again"):
        shop.again(2, "owl")
    assert shop.again(2, "owl", pay_again=True) == 3

    old, new = shop.jobs.get_many([2, 3])
    assert (old.state, old.reason, old.replaced_by) == ("failed", "replaced", 3)
    assert old.detail == "Job 2 was replaced by job 3, and will not run again."
    assert (new.batch, new.row, new.edited) == ("march", old.row, ["prompt"])
    for _ in ("before it has run", "and after"):
        for prompt in ("lost owl", "owl"):
            assert outcomes(shop.send(SHEET.format(prompt), **options)) == [1, 3]
        assert outcomes(shop.client.enqueue_file("paint", earlier, batch="march")) == [1, 3]
        shop.run()
    assert sorted(shop.paid) == ["fox", "lost owl", "owl"]
    assert shop.client.batches.get("march").counts == {"succeeded": 2}


@pytest.mark.parametrize("prompt", ["bad", "lost"])
@ONE_DATABASE
def test_a_row_that_was_moved_to_another_profile_stays_known(shop, prompt):
    shop.send(f"Prompt\n{prompt}\n")
    shop.run()
    id = shop.again(1, "owl", profile="b", pay_again=True)
    with pytest.raises(Conflict, match="another version of this row"):
        shop.send("Prompt\nowl\n", profile="a")
    for text in (f"Prompt\n{prompt}\n", "Prompt\nowl\n"):
        assert outcomes(shop.send(text, profile=None)) == [id]
    shop.run()
    assert (shop.jobs.get(id).profile, shop.paid.count("owl")) == ("b", 1)


@ONE_DATABASE
def test_cells_are_still_read_as_their_sheets_were(shop):
    shop.send("Prompt;Price;Due\nbad;1.200;03/04/2026\n", decimal="comma", dates="day-first")
    shop.run()
    send_again(shop.backend, 1, Changes({"prompt": "lost", "price": "1.300"}), shop.app)
    shop.run()
    replacement = shop.again(1, "owl", pay_again=True)
    shop.run()
    copy = shop.again(replacement, pay_again=True)
    shop.run()
    wanted = {"prompt": "owl", "price": 1300, "due": "2026-04-03"}
    assert [job.result for job in shop.jobs.get_many([replacement, copy])] == [wanted] * 2


@ONE_DATABASE
def test_a_copy_of_a_row_that_succeeded_is_new_work_outside_the_batch(shop):
    shop.send("Prompt,job.key\nfox,k\n")
    shop.run()
    with pytest.raises(Conflict, match="has succeeded, so sending it again pays again"):
        shop.again(1)
    seen = standing_of(shop.backend, 1).version
    assert [shop.again(1, seen=seen, pay_again=True) for _ in range(2)] == [2, 2]
    shop.run()

    old, copy = shop.jobs.get_many([1, 2])
    assert (old.key, old.replaced_by, copy.key, copy.batch) == ("k", None, None, None)
    assert shop.paid == ["fox", "fox"]


def test_nothing_runs_a_replaced_job_again(shop):
    old = shop.ended("lost", batch="march")
    db = shop.backend.db
    (problem,) = shop.client.batches.show("march").problems
    db.write(task_pauses.lock, "paint")
    db.write(task_pauses.pause, "paint", "its jobs failed", "collect", [old])
    new = shop.again(old, "owl", pay_again=True)

    for way in (
        lambda: shop.jobs.retry(old),
        lambda: shop.jobs.resolve(old, not_submitted=True),
        lambda: shop.jobs.resolve(old, receipt="another", replace=True),
        lambda: shop.jobs.edit(old, {"prompt": "cat"}),
        lambda: shop.again(old, "cat", pay_again=True),
    ):
        with pytest.raises(Conflict, match=f"replaced by job {new}"):
            way()
    shop.client.resume_task("paint", all=True)
    assert shop.jobs.retry_all(task="paint") == shop.jobs.retry_all(reason="replaced") == 0
    assert shop.client.batches.retry("march") == 0
    assert shop.client.batches.retry("march", cause=problem.cause) == 0
    assert db.write(decisions.retry, [old], ["failed"]) == 0
    assert actions.to_retry(db, {"ids": [old]}, None) == []
    shop.run()

    assert db.read(attention.read).all_clear
    counts = {(each.state, each.reason): each.count for each in shop.jobs.counts()}
    assert counts == {("succeeded", None): 1, ("failed", "replaced"): 1}
    shop.client.mark_restored(settle=0)
    job = shop.jobs.get(old)
    assert (job.state, job.restored, job.replaced_by) == ("failed", False, new)
    assert shop.paid == ["lost", "owl"]


def test_the_key_and_the_waiting_jobs_go_to_the_replacement(shop):
    def frame(job):
        args = {"picture": file_of(job), "title": result_of(job, "prompt")}
        return shop.client.enqueue("frame", args, profile="a").id

    first = shop.ended("lost", key="order-7")
    early = frame(first)
    second = shop.again(first, "lost too", pay_again=True)
    shop.run()
    assert f"it needs job {second}, which failed" in shop.jobs.get(early).detail
    third = shop.again(second, "owl", pay_again=True)
    late = frame(first)
    assert [shop.ended(prompt, key="order-7") for prompt in ("lost", "owl")] == [third] * 2

    assert [job.result for job in shop.jobs.get_many([early, late])] == [["owl", "owl"]] * 2
    assert shop.paid == ["lost", "lost too", "owl"]


@ONE_DATABASE
def test_under_a_new_key_a_new_job_replaces_it_and_keeps_its_waits(shop):
    above = shop.ended("bad")
    middle = shop.client.enqueue("paint", {"prompt": "fox"}, profile="a", key="k", after=above).id
    below = shop.client.enqueue("paint", {"prompt": "cat"}, profile="a", after=middle).id
    shop.jobs.cancel(middle)
    new = shop.again(middle, "owl", key="k2")
    assert shop.again(middle, "owl", key="k2") == new

    assert [job.key for job in shop.jobs.get_many([middle, new])] == ["k", "k2"]
    assert f"it needs job {above}, which failed" in shop.jobs.get(below).detail
    with pytest.raises(Conflict, match=f"replaced by job {new}"):
        shop.jobs.edit(middle, {"prompt": "dog"})
    shop.again(above, "hen")
    shop.run()
    assert shop.paid == ["hen", "owl", "cat"]


@ONE_DATABASE
def test_a_job_that_may_have_been_submitted_must_be_resolved_first(shop):
    failed = shop.ended("bad")
    waiting = shop.client.enqueue("paint", {"prompt": "fox"}, profile="a").id
    shop.client.mark_restored(settle=0)
    shop.jobs.cancel(waiting)
    for id in (failed, waiting):
        with pytest.raises(Conflict, match="could pay twice"):
            shop.again(id, "owl", pay_again=True)
        shop.jobs.resolve(id, not_submitted=True)
        assert shop.again(id, f"owl {id}") == id
    shop.run()
    assert sorted(shop.paid) == ["owl 1", "owl 2"]


@pytest.mark.parametrize("prompt", ["bad", "lost"])
def test_a_double_click_and_a_second_person_pay_once(shop, prompt):
    id = shop.ended(prompt, batch="march")
    seen = standing_of(shop.backend, id).version
    with Client() as other:
        asked = [("owl", shop.client), ("owl", other), ("cat", other), ("cat", shop.client)]
        answers = at_once(
            *(lambda p=p, c=c: shop.again(id, p, by=c, seen=seen, pay_again=True) for p, c in asked)
        )
    shop.run()

    won, lost = (answers[:2], answers[2:]) if "owl" in shop.paid else (answers[2:], answers[:2])
    assert won == [id if prompt == "bad" else id + 1] * 2
    assert [type(each) for each in lost] == [Conflict] * 2
    assert len([each for each in shop.paid if each != "lost"]) == 1


@ONE_DATABASE
def test_a_form_from_before_a_retry_or_a_correction_sends_nothing(shop):
    shop.send("job.key,Prompt\nk,bad\n")
    shop.run()
    seen = standing_of(shop.backend, 1).version
    for change, why in [
        (lambda: shop.jobs.retry(1), "started again"),
        (shop.run, "has changed"),
        (lambda: shop.send("job.key,Prompt\nk,owl\n"), "started again"),
        (shop.run, "has changed"),
    ]:
        change()
        with pytest.raises(Conflict, match=why):
            shop.again(1, "cat", seen=seen, pay_again=True)
    shop.run()
    assert shop.paid == ["owl"]


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_it_waits_for_a_retry_that_is_not_yet_committed(each_client, monkeypatch):
    store = Store(each_client, Clock(monkeypatch))
    store.profiles.add("studio")
    id = store.enqueue("flow", batch="march")
    holding = store.lease()
    holding.claim()
    holding.submit(id)
    holding.end(id)
    store.jobs.cancel(id)
    with ThreadPoolExecutor(1) as thread:
        with store.uncommitted(decisions.retry, [id]):
            sent = thread.submit(
                send_again, backend_of(store.client), id, Changes(), pay_again=True
            )
            store.until_blocked()
        with pytest.raises(Conflict, match="started again"):
            sent.result()
    assert [job.state for job in store.jobs.list()] == ["waiting"]


@pytest.mark.parametrize("prompt", ["bad", "lost"])
def test_a_refused_change_changes_nothing(shop, prompt):
    id = shop.ended(prompt, batch="march")
    shop.client.enqueue("paint", {"prompt": "fox"}, profile="b", batch="march")
    before, ours, theirs = shop.jobs.list(), shop.as_token("ours"), shop.as_token("theirs")
    for error, options in [
        (NotFound, {"by": theirs, "profile": "b"}),
        (Forbidden, {"by": ours, "profile": "b"}),
        (NotFound, {"profile": "nobody"}),
        (InvalidInput, {"profile": "a", "tag": "ours"}),
    ]:
        with pytest.raises(error):
            shop.again(id, "owl", pay_again=True, **options)
    with pytest.raises(InvalidInput, match="price"):
        send_again(shop.backend, id, Changes({"price": "much"}), shop.app, pay_again=True)
    assert shop.jobs.list() == before

    assert shop.jobs.get(shop.again(id, "owl", by=ours, pay_again=True)).batch == "march"
    assert shop.jobs.events(id)[-1].actor == "ours"


@ONE_DATABASE
def test_a_token_cannot_wait_for_a_replacement_that_it_cannot_see(shop):
    id = shop.ended("lost")
    shop.again(id, "owl", profile="b", pay_again=True)
    shop.run()
    with pytest.raises(NotFound):
        shop.as_token("ours").enqueue("paint", {"prompt": result_of(id, "prompt")}, profile="a")
