"""A plain `def` that ran out of time leaves neither its thread nor its job in the worker."""

import contextlib
import gc
import threading
import weakref

import pytest

from tests.support.stores import drain, kinds, running, until_state
from tests.support.waiting import until_async


@pytest.fixture
def outlast(app, client, site, monkeypatch):
    """Runs a function that stays blocked until its job has failed, and then lets it go on."""
    monkeypatch.setattr("leasewright.worker.containment.scope.GRACE", 0.05)
    client.profiles.add("studio")

    async def run(function):
        go, threads, jobs = threading.Event(), [], []

        @app.task(timeout=0.3, max_attempts=1, settle=0)
        def blocks(job):
            threads.append(threading.current_thread())
            jobs.append(weakref.ref(job._target))
            function(job, go.wait)

        def is_freed():
            gc.collect()
            return jobs[0]() is None

        job = client.enqueue(blocks, profile="studio")
        async with running(app):
            assert (await until_state(client, job, "failed")).reason == "timeout"
            go.set()
            await until_async(lambda: not threads[0].is_alive(), what="its thread to end")
        assert [each for each in client.jobs.events(job.id) if "late" in str(each.data)] == []
        return is_freed

    return run


def only_blocks(job, block):
    block()


def cleans_up(job, block):
    try:
        block()
    finally:
        job.log("late")


def holds_a_lock(job, block):
    with job.lock():
        block()


@pytest.mark.parametrize("function", [only_blocks, cleans_up, holds_a_lock])
async def test_a_function_that_comes_back_too_late_is_freed(outlast, function):
    await until_async(await outlast(function), what="the job to be freed")


async def test_a_retry_loop_is_not_resumed_and_keeps_no_thread(outlast):
    tries = []

    def retries(job, block):
        with contextlib.suppress(BaseException):
            block()
        while True:
            tries.append("log")
            with contextlib.suppress(BaseException):
                job.log("late")

    await outlast(retries)
    gc.collect()
    assert tries == ["log"]


async def test_a_retry_loop_in_its_clean_up_ends_too(outlast):
    def retries(job, block):
        try:
            block()
        finally:
            while True:
                with contextlib.suppress(BaseException):
                    job.log("late")

    await outlast(retries)


async def test_its_lock_is_kept_until_its_tab_has_closed(app, client, studio, monkeypatch):
    monkeypatch.setattr("leasewright.worker.containment.scope.GRACE", 0.05)
    go, pages = threading.Event(), []

    @app.task(timeout=0.5, max_attempts=1, settle=0)
    def blocks(page, job):
        pages.append(page._target)
        with job.lock():
            go.wait()

    @app.task
    async def follows(job):
        await until_async(lambda: "lock_acquired" in kinds(client, first))
        async with job.lock():
            go.set()
            return pages[0].is_closed()

    first, second = (client.enqueue(task, profile="studio") for task in (blocks, follows))
    await drain(app)
    assert client.jobs.get(second.id).result is True
