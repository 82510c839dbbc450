"""A wait says what holds it up, and shows progress where a person is looking."""

import asyncio
import itertools
import subprocess
import sys

import pytest
from rich.text import Text

from leasewright import App, AsyncClient, Conflict, TimedOut
from leasewright.client.waiting import wait, watches
from leasewright.store.views import hold_ups
from tests.money.shop import Shop, send
from tests.store.harness import TTL, store
from tests.support.stores import drain, running
from tests.support.system import WINDOWS
from tests.support.terminal import Terminal
from tests.support.waiting import until_async

__all__ = ["store"]

NO_WORKER = "Job 1 is waiting for a worker that knows the task echo. Start one with: leasewright"
PROGRAM = """
import logging, sys, threading
from leasewright import Client
{setup}
client = Client()
client.profiles.add("me")
job = client.enqueue("echo", profile="me", batch="may")
def end():
    input()
    logging.getLogger("mine").warning("a line of my own")
    client.jobs.cancel(job)
threading.Thread(target=end).start()
streams = sys.stdout, sys.stderr
client.{wait}
print("ended", streams == (sys.stdout, sys.stderr))
"""


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(wait, "_QUIET", 0)
    monkeypatch.setattr(watches, "_SEARCH_EVERY", 0)


def said(caplog):
    return [each.getMessage() for each in caplog.records if each.name == "leasewright.client"]


def cause(waiting, *what):
    with pytest.raises(TimedOut) as raised:
        waiting.wait(*what, timeout=0)
    return str(raised.value)


@pytest.mark.quick
def test_a_timeout_names_the_cause_even_if_it_lies_further_up(store):
    first = store.enqueue("fetch", batch="first", run_at=store.from_now(100))
    second = store.enqueue(after=first)
    third = store.enqueue(after=second, batch="last")
    fourth = store.enqueue(after_batch="last")
    lacking = "Job 1 needs a worker that knows the task fetch, and has none. Start one with"
    assert all(lacking in cause(store.jobs, id) for id in (first, second, third, fourth))
    assert cause(store.client.batches, "last").startswith("Not finished after 0 s. Batch last has")
    assert lacking in cause(store.client.batches, "last")

    store.client.batches.pause("first")
    assert "Job 1 is blocked: batch first is paused" in cause(store.jobs, fourth)


@pytest.mark.quick
def test_a_running_job_lacks_a_worker_only_once_its_lease_has_run_out(store):
    job = store.enqueue()
    store.lease().claim()
    assert "worker" not in cause(store.jobs, job)
    store.clock.advance(TTL + 1)
    assert "needs a worker that knows the task plain" in cause(store.jobs, job)


@pytest.mark.quick
def test_a_trial_is_held_up_by_its_own_rows_and_not_by_those_that_it_leaves_out(store, caplog):
    store.client.enqueue_many("plain", [{}] * 30, profile="studio", batch="may", trial=1)
    store.profiles.review("studio", "it shows \x1b[2J a\nchallenge")
    (found,) = store.db.read(hold_ups.of_batch, "may")
    assert found.message.startswith("Job 1 is blocked: profile studio needs")
    assert r"\x1b[2J a challenge" in cause(store.client.batches, "may")

    store.jobs.cancel(1)
    assert store.client.batches.wait("may", 0).trial
    assert said(caplog) == []


@pytest.mark.quick
def test_a_wait_that_ends_for_a_person_says_so(store, caplog):
    done, doubt = (store.enqueue("flow", {"n": n}, batch="may") for n in range(2))
    held = store.lease()
    held.claim()
    held.succeed(done)
    held.intent(doubt)
    held.end(doubt, needs_decision=True)

    store.jobs.wait(done)
    assert said(caplog) == []
    assert store.jobs.wait(doubt).state == "in_doubt"
    store.client.batches.wait("may")
    assert said(caplog) == [store.jobs.get(doubt).detail] * 2


@pytest.mark.quick
@pytest.mark.parametrize("of", ["jobs", "batches"])
async def test_each_hold_up_is_told_once_and_the_wait_goes_on(client, of, at_once, caplog, capsys):
    app = App()

    @app.task
    async def echo(job):
        return [await job.ask("Which?"), await job.ask("And then?", keep_page=True)]

    async def told(words):
        await until_async(lambda: words in "".join(said(caplog)) or waiting.done(), what=words)

    client.profiles.add("me")
    job = client.enqueue(echo, profile="me", batch="may")
    async with AsyncClient() as other:
        waiting = asyncio.create_task(getattr(other, of).wait(job if of == "jobs" else "may"))
        await told(NO_WORKER)
        client.profiles.pause("me")
        await told("profile me is paused")
        client.profiles.review("me")
        client.profiles.resume("me")
        await told("needs review")
        async with running(app):
            await until_async(client.workers)
            client.profiles.approve("me")
            for id in 1, 2:
                await told(f"leasewright question answer {id}")
                client.questions.answer(id, "this")
            await waiting
    assert client.jobs.get(job).result == ["this", "this"]
    # A cause may come back on a machine that is slow enough, but never twice in a row.
    assert len(said(caplog)) == len([*itertools.groupby(said(caplog))]) >= 5
    assert capsys.readouterr() == ("", "")


@pytest.mark.quick
async def test_a_budget_is_named(client, at_once, caplog):
    client.profiles.add("a")
    ids = send(client, [10, 10], batch="may")
    client.batches.set("may", budget=15)
    await drain(Shop().app(cost=10))
    assert "5 left of its budget of 15 credits" in cause(client.jobs, ids[1])
    client.batches.wait("may")
    assert said(caplog) == [client.jobs.get(ids[1]).detail]


@pytest.mark.quick
async def test_a_lease_says_once_that_its_profile_needs_a_person(client, caplog):
    client.profiles.add("me")
    client.profiles.review("me", "it shows \x1b[2J a challenge")
    async with AsyncClient() as other:
        waiting = asyncio.create_task(other.lease("me").__aenter__())
        await until_async(lambda: said(caplog))
        client.profiles.pause("me")
        await until_async(lambda: "is paused" in said(caplog)[-1])
        waiting.cancel()
        await asyncio.wait([waiting])
    review, _ = said(caplog)
    assert review.startswith("Waiting for a lease: profile me needs") and review.isprintable()


def test_without_a_terminal_a_program_writes_only_the_warning():
    program = PROGRAM.format(setup="", wait="jobs.wait(job)")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as process:
        try:
            assert process.stderr.readline().startswith(NO_WORKER)
            assert process.communicate("\n", 60) == ("ended True\n", "a line of my own\n")
        finally:
            process.kill()


@pytest.mark.skipif(WINDOWS, reason="Windows has no pseudo-terminal that Python can open.")
def test_a_terminal_shows_progress_below_the_programs_own_log():
    program = PROGRAM.format(setup="logging.basicConfig()", wait="batches.wait('may')")
    with Terminal(program=("-c", program), env={"TTY_INTERACTIVE": "1"}) as terminal:
        for text in NO_WORKER, "0/1", "1 queued", "echo":
            terminal.expect(text)
        terminal.type("\n")
        # The drawing is erased first, or the next one would erase this line.
        assert terminal.expect("WARNING:mine:a line of my own").count("\x1b[2KWARNING:mine") == 1
        terminal.expect("ended True")
        assert terminal.wait() == 0


@pytest.mark.quick
async def test_a_blocking_wait_does_not_stall_the_worker_that_it_waits_for(client, at_once):
    app = App()
    app.task(name="echo")(lambda: 1)
    client.profiles.add("me")
    async with running(app, name="mine"), AsyncClient() as awaited:
        await until_async(client.workers)
        job = client.enqueue("echo", profile="me", batch="may")
        for waiting, what in (client.jobs, job), (client.batches, "may"):
            with pytest.raises(Conflict, match=r"Worker mine .* AsyncClient"):
                waiting.wait(what, timeout=20)
        assert (await awaited.jobs.wait(job)).result == client.jobs.wait(job).result == 1


def test_a_notebook_shows_the_warning_one_output_that_changes_and_a_short_record(client):
    from jupyter_client.manager import start_new_kernel

    def run(cell):
        seen = []

        def note(message):
            kind, content = message["msg_type"], message["content"]
            if text := content.get("text") or content.get("data", {}).get("text/plain"):
                seen.append((kind, text))
                for job in client.jobs.list(state="queued") if "1 queued" in text else ():
                    client.jobs.cancel(job)
            elif kind in ("display_data", "update_display_data", "error"):
                seen.append((kind, content.get("evalue", "")))

        kernel.execute_interactive(cell, output_hook=note, timeout=120)
        return seen

    client.profiles.add("me")
    manager, kernel = start_new_kernel(startup_timeout=120)
    try:
        run("import asyncio; from leasewright import AsyncClient, Client")
        for id, cell in enumerate(["Client().jobs.wait(1)", "await AsyncClient().jobs.wait(2)"], 1):
            client.enqueue("echo", profile="me")
            seen = run(cell)
            warning = "".join(text for kind, text in seen if kind == "stream")
            assert NO_WORKER[6:] in warning and "await Worker(app)" in warning
            opened, *drawn, cleared, result = (each for each in seen if each[0] != "stream")
            assert (opened, cleared) == (("display_data", ""), ("update_display_data", ""))
            assert drawn and all(kind == "update_display_data" for kind, _ in drawn)
            assert "━  0/1  1 queued" in Text.from_ansi(drawn[0][1]).plain
            assert result[1] == f"<JobRecord id={id} task='echo' state=cancelled profile='me'>"
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
