"""Tasks and `client.run` in a real IPython kernel, judged by what the site saw."""

import os
import re
import zipfile

import pytest
from jupyter_client import KernelManager

from tests.support.processes import ROOT
from tests.support.stores import add_signed_in
from tests.support.waiting import until

PATIENCE = 120
SETUP = """
import asyncio, logging, signal
from leasewright import App, AsyncClient, Client
from tests.support.generation import Generate, SyncGenerate

app, client = App(), Client()

def state():
    loop, root = asyncio.get_running_loop(), logging.getLogger()
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, root.handlers[:], root.level, loop.get_task_factory(), [*vars(loop)]
"""
FLOW = """
@app.task(poll_every=0.05, settle=0)
class Paid(SyncGenerate):
    def enter(self, page):
        page.get_by_role("button", name="{button}").click(timeout={wait})
        page.wait_for_url("**/submit")
"""


class Notebook:
    def __init__(self, manager):
        self.interrupt = manager.interrupt_kernel
        self.kernel = manager.blocking_client()
        self.kernel.start_channels()
        self.kernel.wait_for_ready(PATIENCE)

    def start(self, code, **options):
        self.text, self.error, self.shown, self._idle = "", None, {}, False
        self.red = ""
        self._cell = self.kernel.execute(code, stop_on_error=False, **options)

    def read_until(self, words=None):
        while not (self._idle or (words and words in self.text)):
            message = self.kernel.get_iopub_msg(timeout=PATIENCE)
            if message["parent_header"].get("msg_id") == self._cell:
                content = message["content"]
                self.text += content.get("text", "") + content.get("evalue", "")
                self.red += content["text"] if content.get("name") == "stderr" else ""
                self.error = content.get("ename", self.error)
                self.shown |= content.get("data", {})
                self._idle = content.get("execution_state") == "idle"
        assert not words or words in self.text, self.text

    def end(self, error=None):
        self.read_until()
        assert self.error == error, self.text
        return self.shown.get("text/plain")

    def run(self, code, error=None):
        self.start(code)
        return self.end(error)

    def prompt(self):
        return self.kernel.get_stdin_msg(timeout=PATIENCE)["content"]


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    manager = KernelManager(connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel(cwd=tmp_path)
    try:
        opened = Notebook(manager)
        opened.run(SETUP)
        yield opened
        opened.kernel.stop_channels()
    finally:
        manager.shutdown_kernel(now=True)


def test_a_flow_is_mended_rehearsed_and_interrupted_and_pays_once(notebook, client, site, tmp_path):
    add_signed_in(client, site)
    call = f"run(Paid, dict(site='{site.url}', prompt='fox'), profile='studio', app=app"
    notebook.run("before = state()")
    notebook.run(FLOW.format(button="Carry on", wait=200))

    notebook.run(f"client.{call}, rehearse=True).error")
    assert 'name="Carry on").click(' in notebook.red and notebook.red.count('File "') == 1
    assert re.findall("Page has: (.*)", notebook.red)[0] == 'button "Continue"'
    notebook.run(FLOW.format(button="Continue", wait=None))
    assert "before submit" in notebook.run(f"client.{call}, rehearse=True, trace='t.zip')")
    assert notebook.shown["image/png"].startswith("iVBOR")
    assert "Nothing was submitted" in notebook.text and notebook.red == ""
    assert notebook.run("_.url") == f"'{site.url}/submit'"
    assert zipfile.is_zipfile(tmp_path / "t.zip")
    assert (site.submissions, client.jobs.list()) == ([], [])

    for id, caller, error in [
        (1, "client", "KeyboardInterrupt"),
        (2, "await AsyncClient()", "CancelledError"),
    ]:
        hold = site.hold_submission(after=True)
        notebook.start(f"{caller}.{call}, key='{id}')")
        hold.wait()
        notebook.interrupt()
        notebook.read_until("Stopping after any submit")
        hold.release()
        notebook.end(error)
        assert client.jobs.get(id).receipt == f"{site.url}/renders/{id}"
        assert client.profiles.get("studio").holder is None

    assert notebook.run(f"client.{call}, key='1').state.value") == "'succeeded'"
    assert notebook.run("state() == before") == "True"

    notebook.run("@app.task\ndef blank(page):\n    page.title()\n    raise RuntimeError('no')")
    picture = notebook.run("client.jobs.screenshot(client.run(blank, profile='studio', app=app))")
    assert picture.startswith("<PNG of ") and notebook.shown["image/png"].startswith("iVBOR")
    assert notebook.red.count("Job 3") == 1
    assert (len(site.submissions), client.audit().breaches) == (2, [])


def test_cells_are_run_again_and_questions_are_asked_under_them(notebook, client, tmp_path):
    client.profiles.add("a")
    one = "@app.task\ndef one():\n    return {}\n".format
    result = "client.run('one', profile='a', app=app).result"
    for cell in (one(1), one(1), f"await asyncio.sleep(0)\n{one(2)}"):
        notebook.run(cell)
    assert notebook.run(result) == "2"
    for _ in range(2):
        notebook.run(one(3) + one(4), "InvalidInput")

    (tmp_path / "more.py").write_text(one(5))
    notebook.run("%run -i more.py"), notebook.run("%run -i more.py")
    assert notebook.run(result) == "5"
    notebook.run(one(5))
    (script := tmp_path / "mine.py").write_text(f"from __main__ import app\n{one(6)}")
    notebook.run("%load_ext autoreload\n%autoreload 2\nimport mine")
    script.write_text(f"from __main__ import app\n{one(77)}")
    os.utime(script, (later := script.stat().st_mtime + 10, later))
    assert notebook.run(result) == "77" and "autoreload" not in notebook.text
    notebook.run("%autoreload 0")

    notebook.run("@app.task\ndef ask(job):\n    return job.ask('Which?', choices=['red', 'blue'])")
    asking = "run(ask, profile='a', app=app)"
    for cell in (f"client.{asking}", f"(await AsyncClient().{asking})"):
        notebook.start(f"{cell}.result")
        notebook.prompt(), notebook.kernel.input("green")
        notebook.prompt(), notebook.kernel.input("2")
        assert notebook.end() == "'blue'" and re.search(r"Which\?\s+1\) red", notebook.text)

    for options in ({}, {"allow_stdin": False}):
        notebook.start(f"client.{asking}.result", **options)
        notebook.read_until("No answer can come") if options else notebook.prompt()
        client.questions.answer(until(client.questions.list)[0].id, "red")
        assert notebook.end() == "'red'"

    notebook.start(f"client.{asking}")
    notebook.prompt(), notebook.interrupt()
    notebook.end("KeyboardInterrupt")
    assert (client.jobs.list()[0].state, client.questions.list()) == ("cancelled", [])
