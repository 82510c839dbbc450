"""`leasewright demo`, run as a user runs it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psutil
import pytest

from leasewright import Client
from leasewright.demo.site import expected_image, reference_image
from tests.support.waiting import until

# A shell starts background jobs with Ctrl-C ignored, and children inherit that.
MAIN = """
import signal
from leasewright.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
raise SystemExit(main())
"""


@pytest.fixture
def temp():
    """The demo's temp folder. pytest's own is too deep for Chromium's sockets."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture
def start(temp):
    started = []

    def start_demo(*args, before="", **variables):
        process = subprocess.Popen(
            [sys.executable, "-c", before + MAIN, "demo", *args],
            env=os.environ | {"TMPDIR": str(temp), "DEMO_UNDER_TEST": str(temp)} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start_demo
    for process in started:
        process.kill()
        process.communicate()


def processes_under(temp):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            inherited = process.environ().get("DEMO_UNDER_TEST") == str(temp)
            if inherited or str(temp) in " ".join(process.cmdline()):
                found.append(process)
    return found


def read_until(process, pattern):
    for line in process.stdout:
        if found := re.search(pattern, line):
            return found
    raise AssertionError(f"No line matched {pattern}: {process.stderr.read()}")


def test_compare_tells_the_story_and_leaves_the_users_store_alone(start, temp, client, tmp_path):
    client.profiles.add("studio")
    own_job = client.enqueue("generate", {"prompt": "mine"}, profile="studio")
    own_events = client.events()
    demo = start(
        *("--jobs", "4", "--render-seconds", "0", "--compare", "--json"),
        LEASEWRIGHT_DB=f"sqlite:///{tmp_path}/home/leasewright.db",
        LEASEWRIGHT_BLOBS=str(tmp_path / "own-blobs"),
        LEASEWRIGHT_KEY="too short",
    )
    output, story = demo.communicate()

    assert demo.returncode == 0, story
    result = json.loads(output)
    assert (result["batch"]["right_files"], result["batch"]["submissions"]) == (5, 5)
    for number, job in enumerate(result["batch"]["jobs"]):
        expected = expected_image(job["prompt"], reference_image(number))
        assert Path(job["file"]).read_bytes() == expected
    short, none, whole = result["comparison"]
    assert (short["right_files"], whole["right_files"]) == (4, 4)
    assert (none["lock"], none["right_files"] + none["wrong_files"]) == ("none", 4)

    steps = ["Job 5 is blocked: profile second is paused", "Resumed", "Job 5 started by itself"]
    assert sorted(steps, key=story.index) == steps
    assert re.search(r"job  5 second +x+.*█.*\+ *succeeded", story)
    steps = ["Job 4 is blocked: account studio has 0 credits", "Bought 20", "Job 4 found the new"]
    assert sorted(steps, key=story.index) == steps
    assert re.search(r"job  4 studio .*█.*succeeded", story)
    assert "It took 50 credits, and Leasewright counted 50 as spent." in story
    assert "At most 1 job held it at once" in story
    assert f"{result['folder']}/files" in story
    assert "\x1b" not in story

    with Client(home=Path(result["folder"], "lock-whole_job", "home")) as whole_job:
        jobs = sorted(whole_job.jobs.list(), key=lambda job: job.started_at)
        assert all(jobs[n].finished_at <= jobs[n + 1].started_at for n in range(3))
    assert (client.jobs.list(), client.events()) == ([own_job], own_events)
    assert not (tmp_path / "own-blobs").exists()
    until(lambda: not processes_under(temp))


def test_a_charge_that_was_not_counted_fails_the_demo(start):
    sabotage = (
        "from leasewright.demo.site import DemoSite\n"
        "DemoSite.taken = lambda site: 10 * len(site.submissions) + 1"
    )
    demo = start("--jobs", "1", "--render-seconds", "0", before=sabotage)
    output, _ = demo.communicate()

    assert demo.returncode == 1
    assert "It took 21 credits, and Leasewright counted 20 as spent." in output


def test_a_wrong_file_fails_the_demo(start):
    sabotage = (
        "from leasewright.demo.site import routes\n"
        "right = routes.expected_image\n"
        "routes.expected_image = lambda prompt, *rest: right(prompt.replace('alps', 'x'), *rest)"
    )
    demo = start("--jobs", "1", "--render-seconds", "0", before=sabotage)
    output, _ = demo.communicate()

    assert demo.returncode == 1
    assert "Job 1 got a file that no job asked for." in output
    assert "FAILED" in output
    assert "1 of 2 files match" in output


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_stopping_the_demo_leaves_no_process(start, temp, stop, status):
    demo = start("--jobs", "1", "--render-seconds", "600")
    read_until(demo, "Job 1 is submitted")
    assert len(processes_under(temp)) > 3
    os.killpg(demo.pid, stop)
    _, errors = demo.communicate()

    assert (demo.returncode, errors) == (status, "")
    until(lambda: not processes_under(temp))


def test_serve_shows_a_profile_that_needs_a_person(start, temp):
    demo = start("--serve", "--jobs", "2", LEASEWRIGHT_TOKEN="t" * 40)
    address = read_until(demo, r"control room: (\S+)")[1]
    (home,) = temp.glob("leasewright-demo-*/home")
    with Client(home=home) as store:
        until(lambda: len(store.jobs.list(reason="needs_review")) == 2)
    read_until(demo, "Account studio has run dry")
    url, token = address.split("#token=")
    page = httpx.get(url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
    assert "guest" in page.text
    assert "account studio has 0 credits" in page.text.lower()
    assert "t" * 40 not in address
    demo.send_signal(signal.SIGINT)
    demo.communicate()

    assert demo.returncode == 0
    until(lambda: not processes_under(temp))


@pytest.mark.parametrize(
    ("args", "variables", "message"),
    [
        (["--render-seconds", "nan"], {}, "--render-seconds must be from 0"),
        (["--serve", "--json"], {}, "Use it alone"),
        ([], {"LEASEWRIGHT_BROWSER": "no-such-browser"}, "no-such-browser"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(start, temp, args, variables, message):
    demo = start(*args, **variables)
    output, errors = demo.communicate()

    assert demo.returncode != 0
    assert message in " ".join(errors.split())
    assert "Traceback" not in errors
    assert (output, list(temp.iterdir())) == ("", [])
