"""`leasewright run`, as a process of its own."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import ROOT
from tests.support.stores import add_signed_in, kinds
from tests.support.system import ask_to_stop
from tests.support.waiting import until

TASKS = """
import asyncio, os, sys, time
from pathlib import Path
from leasewright import App, Flow, NotSubmitted, receipts
from leasewright.lease import heartbeat
from leasewright.worker.containment import preemption
from tests.support.generation import Generate, SyncGenerate

heartbeat.STUCK_AFTER = preemption.LONGEST_BLOCK = float(os.environ.get("STUCK_AFTER", 120))
app = App()

@app.task(name="generate", poll_every=0.05, settle=0)
class Paid(SyncGenerate):
    button: str = "Generate"
    trouble: str = ""

    def enter(self, page):
        super().enter(page)
        print("entered")
        if self.trouble == "hangs":
            Path("entered").touch()
            time.sleep(60)
        elif self.trouble:
            raise eval(self.trouble)

    def submit(self, page):
        button = page.get_by_role("button", name=self.button)
        return receipts.from_redirect(page, button, "**/renders/*")

    def collect(self, page, job, receipt):
        super().collect(page, job, receipt)
        return {"prompt": self.prompt}

@app.task(name="debugged", timeout=1, lock_timeout=1, poll_timeout=1, poll_every=0.05)
class Debugged(Generate):
    async def enter(self, page):
        breakpoint()
        await super().enter(page)

@app.task
def plain():
    pass

@app.task(name="unready", poll_every=0.05)
class Unready(Flow):
    async def submit(self):
        return "paid"

    async def poll(self):
        return False

@app.task(max_attempts=1)
async def once():
    Path("begun").touch()
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.5)  # Long enough for a stop to reach it.
    return "done"
"""


@pytest.fixture
def run(spawn, folder, client, site, monkeypatch):
    (folder / "tasks.py").write_text(TASKS)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    add_signed_in(client, site)

    def start(words="", task="generate", **options):
        new = f"{task} --profile studio --arg site={site.url} --arg prompt=fox" if task else ""
        return spawn(f"run tasks.py {new} {words}", **options)

    return start


def finish(process, typed=None):
    out, err = process.communicate(typed, timeout=120)
    return process.returncode, out and json.loads(out), err


def read_until(stream, text):
    seen = ""
    while text not in seen:
        line = stream.readline()
        assert line, seen
        seen += line
    return seen


def test_it_waits_for_a_worker_then_runs_its_own_job_and_no_other(run, spawn, client, site):
    first = client.enqueue(
        "generate", {"site": site.url, "prompt": "owl", "trouble": ""}, profile="studio"
    )
    hold = site.hold_submission()
    worker = spawn("worker tasks.py --name busy", stdout=subprocess.DEVNULL)
    hold.wait()
    process = run("--trace trace.zip")
    said = read_until(process.stderr, "Waiting")
    queued = client.enqueue("plain", profile="studio")
    hold.release()

    code, result, rest = finish(process)
    assert (code, result) == (0, {"prompt": "fox"}), said + rest
    assert "held by busy" in said
    phases = [line.split()[1] for line in rest.splitlines() if len(line.split()) == 2]
    assert phases == ["configure", "enter", "submit", "poll", "collect"]
    assert client.jobs.wait_all([first.id, queued.id], 60)
    by_run = [e.job for e in client.events(limit=999) if e.kind == "claimed" and e.worker != "busy"]
    assert by_run == [own := client.jobs.list(search="fox")[0].id] * 2
    assert kinds(client, client.jobs.get(own)).count("claimed") == 2
    with zipfile.ZipFile("trace.zip") as trace:
        assert b"/renders/2" in b"".join(map(trace.read, trace.namelist()))
    assert worker.poll() is None and client.audit().breaches == []


@pytest.mark.parametrize("trouble", ["", "NotSubmitted()", "SystemExit(0)"])
def test_a_rehearsal_submits_nothing_and_stores_no_job(run, client, site, trouble):
    code, result, err = finish(run(f"--rehearse --arg trouble={trouble}"))

    assert (len(site.entries), site.submissions, client.jobs.list()) == (1, [], [])
    if trouble:
        assert code == 1 and "failed in enter" in err and f"{site.url}/submit" in err
    else:
        assert (code, result["url"]) == (0, f"{site.url}/submit"), err
        assert Path(result["screenshot"]).read_bytes().startswith(b"\x89PNG")
        assert 'button "Generate"' in Path(result["tree"]).read_text()
    assert client.audit().breaches == []


@pytest.mark.parametrize("end", ["interrupt", "kill"])
def test_a_job_that_run_leaves_unsubmitted_is_not_left_for_a_worker(run, cli, client, site, end):
    process = run("--arg trouble=hangs --lease-ttl 3")
    until(Path("entered").exists)
    ask_to_stop(process) if end == "interrupt" else process.kill()
    assert (process.wait(60) == 130) == (end == "interrupt")
    with client.lease("studio") if end == "kill" else open(os.devnull):  # noqa: PTH123
        assert [job.state for job in client.jobs.list()] == ["cancelled"]
    assert site.submissions == []


def test_a_wrong_selector_costs_one_attempt_and_the_stored_job_can_be_tried_again(
    run, client, site
):
    site.renamed["Generate"] = "Create"
    client.enqueue("generate", profile="studio", run_at="2999-01-01T00:00Z")
    client.pause_task("generate")
    code, _, err = finish(run("--timeout 2"))

    job = client.jobs.list()[0]
    assert (code, job.state, job.attempts) == (1, "failed", 1), err
    assert "after 2 s" in job.detail and "Generate" in job.detail and site.url in job.detail
    assert 'Page has    button "Create"' in err and f"--job {job.id}" in err

    site.renamed.clear()
    assert finish(run(f"--job {job.id} --rehearse", task=None))[0] == 0
    assert (client.jobs.get(job.id), site.submissions) == (job, [])
    assert finish(run(f"--job {job.id}", task=None))[:2] == (0, {"prompt": "fox"})
    assert len(site.submissions) == 1 and client.tasks()[0].paused


def test_a_breakpoint_outlasts_the_lease_and_every_timeout(run, client, site, monkeypatch):
    monkeypatch.setenv("STUCK_AFTER", "1")
    process = run("--lease-ttl 4", "debugged", stdin=subprocess.PIPE)
    read_until(process.stderr, "await super().enter")
    first = client.profiles.get("studio").lease_expires_at
    until(lambda: (client.profiles.get("studio").lease_expires_at - first).total_seconds() > 5)

    code, _, err = finish(process, "continue\n")
    assert code == 0, err
    assert "A worker would stop it after 1 s" in err and "SIGINT" not in err
    assert len(site.submissions) == 1


def test_what_cannot_run_is_refused_before_anything_is_stored(run, cli, client, site):
    new = f"run tasks.py generate --arg site={site.url}"
    cli(f"{new} --profile studio").refused("prompt is missing")
    cli(f"{new} --arg prompt=a --profile nobody").refused("nobody")
    cli(f"{new} --job 1").refused("job edit 1")
    cli("run tasks.py plain --profile studio --rehearse").refused("plain task")
    cli("run tasks.py --job 7").refused("no job 7")
    client.profiles.pause("studio")
    cli("run tasks.py plain --profile studio").refused("profile resume studio")
    assert client.jobs.list() == []


def test_the_same_key_gives_the_same_job(run, client):
    for _ in range(2):
        code, _, err = finish(run("plain --profile studio --key k", task=None))
    assert (code, len(client.jobs.list())) == (0, 1) and "already succeeded" in err


@pytest.mark.parametrize("halt", ["pause", "cancel"])
def test_a_submitted_job_that_is_halted_is_reported_and_not_refused(run, client, halt):
    process = run("unready --profile studio", task=None)
    said = read_until(process.stderr, "poll")
    client.profiles.pause("studio") if halt == "pause" else client.jobs.cancel(1)

    code, _, err = finish(process)
    assert code == 1, said + err
    job = client.jobs.get(1)
    assert (job.state, job.receipt) == ("blocked" if halt == "pause" else "cancelled", "paid")
    assert job.detail in " ".join(err.split())


def test_a_first_stop_lets_a_task_with_one_attempt_finish_as_a_worker_does(run, client):
    process = run("once --profile studio", task=None)
    until(Path("begun").exists)
    ask_to_stop(process)
    read_until(process.stderr, "Stopping")
    Path("go").touch()
    assert finish(process)[:2] == (0, "done")
