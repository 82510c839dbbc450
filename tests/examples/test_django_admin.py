"""The Django admin example, judged by Django's database."""

import asyncio

import pytest

from leasewright import Worker
from tests.examples.applications import Django, example, text_file

pytestmark = pytest.mark.timeout(600)

django_admin = example("django_admin")
app = django_admin.app


@pytest.fixture(scope="module")
def server():
    with Django() as running:
        yield running


@pytest.fixture
def django(server, monkeypatch):
    server.reset(monkeypatch)
    return server


def enqueue(sandbox, folder, count):
    for n in range(count):
        title = f"title{n}"
        sandbox.enqueue("add_document", {"title": title, "file": text_file(folder, title)})


def assert_one_object_each(django, jobs):
    assert [(job.state, job.detail) for job in jobs] == [("succeeded", None)] * len(jobs)
    assert django.documents() == {
        job.receipt: (job.args["title"], job.workspace, f"the text of {job.args['title']}")
        for job in jobs
    }
    assert len({job.receipt for job in jobs}) == len(jobs)


def test_forty_jobs_in_four_tabs_each_return_their_own_id(django, leasewright_sandbox, tmp_path):
    leasewright_sandbox.timeout = 500
    enqueue(leasewright_sandbox, tmp_path, 40)
    jobs = leasewright_sandbox.drain(app)

    assert_one_object_each(django, jobs)
    assert [job.result["id"] for job in jobs] == [job.receipt for job in jobs]
    assert len(leasewright_sandbox.assert_lock_contract()) == 40


async def test_a_login_that_expires_under_four_forms(django, leasewright_sandbox, tmp_path):
    enqueue(leasewright_sandbox, tmp_path, 4)
    filled, expired, sign_ins_before = set(), asyncio.Event(), []

    async def expire_when_all_are_filled(boundary, run):
        if boundary == "after_configure" and not expired.is_set():
            filled.add(run.id)
            if len(filled) == 4:
                django.expire_logins()
                sign_ins_before.append(django.sign_ins())
                expired.set()
            await expired.wait()

    worker = Worker(app)
    worker._checkpoint = expire_when_all_are_filled
    await worker.run(drain=True)

    jobs = leasewright_sandbox.client.jobs.list()
    assert_one_object_each(django, jobs)
    assert [django.sign_ins() - 1] == sign_ins_before
    assert [job.attempts for job in jobs] == [1] * 4


def test_crashes_on_both_sides_of_save_leave_one_object(django, leasewright_sandbox, tmp_path):
    args = {"title": "title0", "file": text_file(tmp_path, "title0")}
    crashes = ["after_intent", "after_submit"]
    job = leasewright_sandbox.run(app, "add_document", args, crash_at=crashes)

    assert_one_object_each(django, [job])
