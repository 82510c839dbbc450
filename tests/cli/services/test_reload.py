"""The code changes under a worker that is a process of its own."""

import importlib.util
import os
import py_compile
import signal
import sys

import pytest

from leasewright.tasks import sources
from leasewright.worker.code_changes import CodeChanges
from tests.support.stores import running, until_state
from tests.support.system import ask_to_stop
from tests.support.waiting import until, until_async

pytestmark = pytest.mark.usefixtures("studio")

APP = """
import asyncio
from pathlib import Path
from leasewright import App, Flow
import steps

app = App()

@app.task(max_attempts=1)
async def version():
    return steps.version()

@app.task(max_attempts=1)
async def broken():
    raise RuntimeError("old selector")

@app.task(name="order", max_attempts=1, lock=None, poll_every=0.2)
class Order(Flow):
    async def submit(self):
        with open("submitted", "a") as marks:
            marks.write(".")
        while Path("hold").exists():
            await asyncio.sleep(0.02)
        return "receipt"

    async def poll(self):
        return steps.version() > 1

@app.task(name="draft", max_attempts=1, poll_every=0.2)
class Draft(Order):
    async def configure(self):
        Path("configuring").touch()
        while Path("hold").exists():
            await asyncio.sleep(0.02)
"""


def steps(version):
    return f"def version():\n    return {version}\n"


class Running:
    def __init__(self, spawn, folder, words):
        self._log = folder / "log"
        with self._log.open("w") as log:
            self.process = spawn(f"worker tasks.py {words}", stderr=log)
        self.says("is ready")

    def count(self, words):
        return self._log.read_text().count(words)

    def says(self, words, times=1):
        def said():
            assert self.process.poll() is None, self._log.read_text()
            return self.count(words) >= times

        until(said, 90, what=words)


@pytest.fixture
def start(spawn, folder):
    (folder / "tasks.py").write_text(APP)
    (folder / "steps.py").write_text(steps(1))
    return lambda words="": Running(spawn, folder, words)


def save_behind_its_bytecode(module, text):
    """With the size and the time that it had, so that Python takes the bytecode for fresh."""
    py_compile.compile(module, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    was = module.stat()
    module.write_text(text)
    os.utime(module, ns=(was.st_atime_ns, was.st_mtime_ns))


def run(client, task):
    return client.jobs.wait(client.enqueue(task, profile="studio").id, 30)


def test_a_worker_says_that_its_code_changed_and_shows_the_line_that_ran(start, client, folder):
    worker = start()
    (folder / "tasks.py").write_text(APP.replace("old selector", "new selector"))
    worker.says("tasks.py changed, and this worker still runs the old code")
    assert 'raise RuntimeError("old selector")' in run(client, "broken").error.traceback
    (folder / "steps.py").write_text(steps(2))
    worker.says("steps.py, tasks.py changed")
    assert (run(client, "version").result, worker.count("changed")) == (1, 2)


def test_a_restart_lets_a_submit_finish_and_outlives_a_bad_save_meanwhile(start, client, folder):
    (folder / "hold").touch()
    ids = [client.enqueue(task, profile="studio").id for task in ("order", "draft")]
    client.profiles.set("studio", tabs=2)
    worker = start("--reload")
    until(lambda: (folder / "submitted").exists() and (folder / "configuring").exists())
    save_behind_its_bytecode(folder / "steps.py", steps(2))
    worker.says("Restarting on the new code")
    (folder / "steps.py").write_text("def version(:")
    (folder / "hold").unlink()

    jobs = client.jobs.wait_all(ids, 30)
    assert [(job.state, job.attempts) for job in jobs] == [("succeeded", 1)] * 2
    assert (folder / "submitted").read_text() == ".."
    assert "lease_lost" not in [event.kind for event in client.events()]
    worker.says("(steps.py, line 1): SyntaxError")


def test_a_bad_save_leaves_the_old_code_running_until_it_is_mended(start, client, folder):
    needs_new_code = client.enqueue("order", profile="studio")
    worker = start("--reload --drain")
    (folder / "draft").write_text("from newer import version\n")
    (folder / "draft").replace(folder / "steps.py")
    worker.says("No module named 'newer'. The old code runs until the next save.")
    assert (run(client, "version").result, worker.count("Restarting")) == (1, 0)

    (folder / "newer.py").write_text(steps(2))
    assert worker.process.wait(90) == 0
    assert client.jobs.get(needs_new_code.id).state == "succeeded"


def test_code_that_fails_only_after_its_trial_waits_for_the_next_save(start, client, folder):
    worker = start("--reload")
    (folder / "steps.py").write_text("open('once', 'x').close()\n")
    worker.says("No job runs until the next save.")
    (folder / "steps.py").write_text(steps(2))
    assert run(client, "version").result == 2


def test_a_signal_during_a_restart_stops_the_worker_and_cuts_no_submit(start, client, folder):
    (folder / "hold").touch()
    job = client.enqueue("order", profile="studio")
    worker = start("--reload")
    until((folder / "submitted").exists)
    (folder / "steps.py").write_text(steps(2))
    worker.says("Restarting on the new code")
    ask_to_stop(worker.process, signal.SIGTERM)
    worker.says("Stopping after")
    # A forced stop would cut the submit within a tenth of a second, and leave it to a person.
    with pytest.raises(TimeoutError):
        client.jobs.wait(job.id, 0.5)
    (folder / "hold").unlink()

    assert worker.process.wait(30) == 0
    assert (client.jobs.get(job.id).receipt, worker.count("is ready")) == ("receipt", 1)


async def test_a_worker_in_your_own_program_shows_the_line_that_ran(client, folder, monkeypatch):
    (folder / "own.py").write_text(APP.replace("import steps", ""))
    spec = importlib.util.spec_from_file_location("own", folder / "own.py")
    monkeypatch.setitem(sys.modules, "own", own := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(own)
    async with running(own.app):
        await until_async(client.workers)
        (folder / "own.py").write_text("")
        failed = await until_state(client, client.enqueue("broken", profile="studio"), "failed")
    assert 'raise RuntimeError("old selector")' in failed.error.traceback


def test_only_a_save_that_has_come_to_rest_with_other_text_is_a_change(tmp_path, monkeypatch):
    path = tmp_path / "tasks.py"
    monkeypatch.setattr(sources, "loaded", {str(path): b"old"})
    changes, reports = CodeChanges(), []
    for text in ["old", None, "old", "old", "", "ne", "new", "new", "new", "new"]:
        path.unlink() if text is None else path.write_text(text)
        reports.append(bool(changes.look()))
    assert reports == [*[False] * 7, True, False, False]
