"""What a person is told, and how often, as their mail server sees it."""

import asyncio
import subprocess
import sys
import time

import pytest

from leasewright.notify import news, watch
from leasewright.store.db import meta
from leasewright.store.upkeep import after_restore
from leasewright.store.views import concerns
from leasewright.store.views.concerns import Concern, Kind
from leasewright.testing import Sandbox
from leasewright.web.login_server import serve_sign_in
from tests.notify.tasks import app, credits, rows
from tests.support import stores
from tests.support.waiting import until, until_async
from tests.web.paid_work import Shop
from tests.web.paid_work import rows as prompts
from tests.web.serving import serving

pytestmark = pytest.mark.quick


def drain():
    asyncio.run(stores.drain(app))


def send(client, jobs, batch="may", task="act"):
    """A batch would take rows that ask for the same as one."""
    keyed = [job | {"key": f"{time.monotonic_ns()} {n}"} for n, job in enumerate(jobs)]
    return client.enqueue_many(task, keyed, batch=batch)


@pytest.fixture
def client(client):
    client.profiles.add("studio")
    return client


@pytest.fixture
def later(monkeypatch):
    """Moves the clock by which messages are gathered and spaced."""
    skipped, start = [0], watch.Watch.__init__

    def start_later(self, *args):
        start(self, *args)
        self._now += sum(skipped)

    monkeypatch.setattr(watch.Watch, "__init__", start_later)
    return skipped.append


def test_a_batchs_end_is_one_message_with_its_counts_causes_cost_and_link(each_client, mail):
    each_client.profiles.add("other")
    with serving(each_client) as api:
        address = api.server.url
    jobs = prompts("a", "typo 1", "typo 2", "banned", profile="other")
    each_client.enqueue_many("paint", jobs, batch="may")
    Shop().work()
    assert mail.subjects == ["Batch may has ended, with 3 failed jobs"]
    assert mail.texts[0].splitlines() == [
        "Of 4 jobs: 1 succeeded, 3 failed.",
        "It has cost 5 credits.",
        "",
        "Why they failed:",
        "2 jobs: The form refused the prompt.",
        "1 job: The site banned the prompt.",
        "",
        "See it with: leasewright batch show may",
        "",
        f"{address}/batches/may",
    ]


def test_a_batch_ends_again_after_a_retry_or_more_rows_and_never_while_it_waits(client, mail):
    send(client, rows(1, how="fail") + rows(1, how="ask"))
    client.batches.pause("may")
    drain()
    assert mail.subjects == []
    client.batches.resume("may")
    drain()
    assert mail.subjects == ["Batch may needs an answer", "Job 1 of task act in batch may failed"]
    client.questions.answer(1, "that")
    for change in (
        lambda: None,
        lambda: client.batches.retry("may"),
        lambda: send(client, rows(1)),
    ):
        change()
        drain()
        drain()
    assert mail.subjects[2:] == ["Batch may has ended, with 1 failed job"] * 3


def test_a_batch_that_waits_for_a_failed_job_of_another_has_ended(client, mail):
    (first,) = send(client, rows(1, how="fail"))
    send(client, [{"profile": "studio", "after": [first]}], batch="june")
    drain()
    assert {*mail.subjects} == {"Batch june has ended", "Batch may has ended, with 1 failed job"}


@pytest.mark.parametrize("batch", ["may", None])
def test_rows_that_fail_of_one_cause_are_one_message_however_slowly(client, mail, later, batch):
    client.profiles.add("idle")
    client.profiles.pause("idle")
    send(client, rows(1, "idle"), batch)
    for number in (40, 1, 1):
        send(client, rows(number, how="fail") + rows(1), batch)
        drain()
        later(5 * 3600)
    assert mail.subjects == ["40 jobs of task act" + " in batch may" * bool(batch) + " failed"]

    send(client, rows(1, how="fail", text="another cause"), batch)
    drain()
    client.jobs.retry(2)
    drain()
    assert [text.split(".")[0][:3] for text in mail.texts[1:]] == ["Ano", "Row"]


def test_failures_that_all_differ_are_not_a_message_each(client, mail):
    texts = [f"no {a}{b} here" for a in "abcdefg" for b in "abcdefg"]
    for some in (texts[:30], texts[30:40], texts[40:]):
        send(client, [row for text in some for row in rows(1, how="garble", text=text)], None)
        drain()
    assert mail.subjects == ["Jobs have failed, of 21 causes"]


def test_questions_are_one_message_until_all_are_answered(client, mail, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_PUBLIC_URL", "https://jobs.example.com/")
    for number in (30, 5):
        send(client, rows(number, how="ask"))
        drain()
    assert mail.subjects == ["Batch may needs 30 answers"]
    assert mail.texts[0].rstrip().endswith("https://jobs.example.com/questions?batch=may")
    for question in client.questions.list():
        client.questions.answer(question.id, "that")
    send(client, rows(1, how="ask"))
    drain()
    assert mail.subjects[1:] == ["Batch may needs an answer"]
    assert "leasewright question answer 36" in mail.texts[1]


async def test_each_question_for_a_code_goes_out_at_once_and_its_answer_never(
    client, mail, monkeypatch
):
    monkeypatch.setattr(watch, "_BURST", 1)
    send(client, rows(1, how="ask"), None)
    async with stores.running(app):
        for number in (1, 2):
            (job,) = send(client, rows(1, how="code"), None)
            await until_async(lambda n=number: len(mail.mails) == n)
            (question,) = client.questions.list(job=job)
            client.questions.answer(question.id, "493817")
    assert mail.subjects == ["Profile studio needs an answer now"] * 2
    assert "It waits for 10 minutes" in mail.texts[0]
    assert "493817" not in "".join(mail.texts)


def test_what_needs_a_person_is_told_once_and_again_if_it_comes_back(each_client, mail):
    client = each_client
    client.profiles.add_many([{"name": name} for name in ("shop", "desk", "old")])
    client.enqueue_many("act", rows(3, "shop", how="review", text="a challenge"))
    client.enqueue_many("doubtful", rows(2, "desk"))
    client.enqueue_many("broken", rows(4, "desk"))
    client.enqueue("act", profile="old", region="US")
    drain()
    drain()
    assert sorted(mail.subjects) == [
        "2 jobs of task doubtful need a decision",
        "Profile old is in the wrong region",
        "Profile shop needs review",
        "Task broken is paused",
    ]
    review = mail.texts[mail.subjects.index("Profile shop needs review")]
    assert "A challenge" in review
    assert "leasewright profile login shop" in review
    assert "http" not in "".join(mail.texts)

    client.profiles.approve("shop")
    client.resume_task("broken")
    drain()
    assert sorted(mail.subjects[4:]) == ["Profile shop needs review", "Task broken is paused"]


def test_profiles_behind_one_dead_proxy_are_one_message(client, mail, http):
    http.__exit__()
    client.profiles.add_many([{"name": n, "proxy": f"http://{http.address}"} for n in "abcdef"])
    client.enqueue_many("act", [row for name in "abcdef" for row in rows(1, name)])
    drain()
    assert mail.subjects == ["6 profiles cannot reach the network"]


def test_an_account_that_is_tried_again_and_again_is_dry_once_until_it_has_paid(client, mail):
    credits["left"] = 0
    client.enqueue_many("render", rows(3))
    drain()
    drain()
    assert mail.subjects == ["Account studio is out of credit"]
    credits["left"] = 1
    drain()
    assert mail.subjects == ["Account studio is out of credit"] * 2


def test_budgets_are_told_of_each_time_that_they_are_reached(client, mail):
    shop = Shop()
    client.enqueue_many("paint", prompts(*"abcd"), batch="may", budget=2.5)
    shop.work()
    client.batches.set("may", budget=5)
    shop.work()
    client.batches.set("may", budget=None)
    client.accounts.set("studio", budget="7.5/day")
    shop.work()
    shop.work()
    assert mail.subjects == [
        *["Batch may has reached its budget"] * 2,
        "Account studio has reached its budget",
    ]


def test_a_server_tells_of_jobs_that_no_worker_has_taken_for_long(client, mail, later, monkeypatch):
    monkeypatch.setattr(news, "_WORKERS_START_WITHIN", 0)
    client.enqueue("act", profile="studio")
    with serving(client):
        until(lambda: later(60) or mail.mails)
    assert mail.subjects == ["No worker runs task act"]


async def test_a_running_worker_tells_of_failures_once_it_has_gathered_them(client, mail, later):
    ids = send(client, rows(3, how="fail"), None)
    async with stores.running(app):
        await until_async(lambda: all(job.final for job in client.jobs.get_many(ids)))
        assert mail.subjects == []
        await until_async(lambda: later(20) or mail.mails)
    assert mail.subjects == ["3 jobs of task act failed"]


def test_a_cause_that_comes_and_goes_is_told_ever_more_rarely(client, monkeypatch):
    memory, told, flapping = watch.Memory(), [], Concern(Kind.REVIEW, "studio")

    def a_day(tx):
        for minute in range(1, 24 * 60):
            tx.now = 1e9 + minute * 60
            monkeypatch.setattr(concerns, "standing", lambda tx, n=minute % 2: [flapping] * n)
            eye = watch.Watch(tx, memory, [*Kind])
            eye.look_at_all([*Kind])
            told.extend(minute for _ in eye.due([*Kind], at_once=False))

    client._connection.db.read(a_day)
    assert told[:2] == [1, 3]
    assert 24 <= len(told) <= 32


def test_nobody_is_told_of_the_past(client, mail, monkeypatch):
    monkeypatch.delenv("LEASEWRIGHT_NOTIFY")
    send(client, rows(2, how="fail"))
    drain()
    monkeypatch.setenv("LEASEWRIGHT_NOTIFY", mail.url)
    drain()
    assert mail.subjects == []

    # Nor when the setting comes back after a long time.
    client.jobs.cancel(*send(client, rows(1), "june"))
    monkeypatch.setattr(news, "_TOO_OLD_FOR_PEOPLE", 0)
    drain()
    assert mail.subjects == []


def test_a_message_waits_for_its_receiver_unless_its_cause_is_over(client, mail):
    mail.down = True
    send(client, rows(1, how="ask"), None)
    send(client, rows(1))
    drain()
    client.questions.answer(1, "that")
    mail.down = False
    with serving(client):
        until(lambda: mail.mails)
    drain()
    assert mail.subjects == ["Batch may has ended"]


def test_after_a_restore_only_what_still_stands_is_told(client, mail):
    mail.down = True
    send(client, rows(1))
    send(client, rows(1, how="ask"), None)
    drain()
    client.jobs.cancel(*send(client, rows(1), "june"))
    client._connection.db.write(after_restore.mark, 0)
    mail.down = False
    drain()
    assert mail.subjects == ["Task act needs an answer"]


def test_a_store_that_may_be_a_copy_sends_nothing(client, mail, caplog):
    drain()
    client.jobs.cancel(*send(client, rows(1)))
    client._connection.db.write(meta.put, "suspicion", "The database is a copy.")
    with serving(client):
        until(lambda: "Messages are held up" in caplog.text)
    assert mail.subjects == []


def test_a_look_at_a_backlog_takes_no_more_steps_than_one_at_a_few_jobs(client):
    db = client._connection.db

    def steps(tx):
        counted = []
        connection = tx.connection.connection.driver_connection
        connection.set_progress_handler(lambda: counted.append(1), 10)
        assert concerns.batch_end(tx, "may") is None
        assert [each.kind for each in concerns.standing(tx)] == [Kind.NO_WORKER]
        assert not [*concerns.expiring_questions(tx), *concerns.kept_questions(tx)]
        connection.set_progress_handler(None, 0)
        return len(counted)

    send(client, rows(3))
    few = db.read(steps)
    send(client, rows(3_000))
    assert db.read(steps) < few * 1.5


def test_the_test_kit_and_the_sign_in_server_send_nothing(client, mail, receiver):
    with Sandbox() as sandbox:
        sandbox.run(app, "act", {"how": "fail"})
    assert (mail.mails, receiver.calls) == ([], [])

    with serving(client) as api:
        address = api.server.url

    def announce(_):
        client.jobs.cancel(*send(client, rows(1)))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        serve_sign_in(client, "studio", None, announce=announce)
    assert (mail.mails, receiver.calls) == ([], [])
    assert client._connection.db.read(meta.get, meta.ADDRESS) == address


def test_a_worker_without_the_settings_loads_nothing_for_them(client):
    code = (
        "import asyncio, sys; from leasewright import Worker; from tests.notify.tasks import app;"
        "asyncio.run(Worker(app).run(drain=True)); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "leasewright.worker.worker" in loaded
    assert not {"apprise", "requests", "leasewright.notify.sender"} & {*loaded}


def test_the_server_answers_to_its_public_name_and_leaves_it_for_workers(client, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_PUBLIC_URL", "https://jobs.example.com")
    with serving(client) as api:
        paused = api.post("/profiles/studio/pause", headers={"host": "jobs.example.com"})
    assert paused.status_code == 200
    assert client._connection.db.read(meta.get, meta.ADDRESS) == "https://jobs.example.com"
