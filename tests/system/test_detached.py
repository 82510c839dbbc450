"""A process that outlives the one that started it, and the lock that shows that it runs."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from leasewright.system import files, processes
from tests.support.processes import is_alive
from tests.support.system import WINDOWS, posix_only, windows_only
from tests.support.waiting import until

pytestmark = pytest.mark.quick

# It answers only when asked, which shows that it lives at that time.
WORKER = """
import os, time
from leasewright.system import files
lock, give_up = files.try_lock("lock"), time.monotonic() + 600
print("ready", flush=True)
while not os.path.exists("question") and time.monotonic() < give_up:
    time.sleep(0.02)
print("alive", flush=True)
"""
SERVER = """
import os, pathlib, sys
from leasewright.system import processes
os.set_inheritable(os.dup(1), True)
input()
here = pathlib.Path.cwd()
log, arguments = here / "log", ["-c", sys.argv[1]]
print(processes.start_detached(arguments, log, folder=here, environment=os.environ), flush=True)
input()
"""
REPORTER = """
import json, os, sys
facts = [os.getpid(), sys.prefix, os.getcwd(), sys.argv[1:], sys.stdin.read()]
print(json.dumps(facts), flush=True)
print(json.dumps([os.getenv("GIVEN"), os.getenv("WITHHELD")]), file=sys.stderr)
"""
FAMILY = """
import pathlib, subprocess, sys, time
from leasewright.system import processes
child = subprocess.Popen([sys._base_executable, "-ISc", "import time; time.sleep(600)"])
family = processes.Family(child.pid, pathlib.Path.cwd())
family.end()
child.wait(60)
print("ready", flush=True)
time.sleep(600)
"""
HOLDER = """
import os, subprocess, sys, time
from leasewright.system import files
assert files.try_lock("lock") is not None
if sys.argv[1] == "fork":
    if not os.fork():
        print(os.getpid(), flush=True)
        time.sleep(600)
else:
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    subprocess.Popen([sys._base_executable, "-ISc", code], stdout=sys.stdout, close_fds=False)
input()
"""


@contextmanager
def python(folder, *arguments, program=sys.executable, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([program, "-c", *arguments], cwd=folder, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def is_locked(path):
    if (descriptor := files.try_lock(path)) is not None:
        os.close(descriptor)
    return descriptor is None


def logged(folder, text):
    until(lambda: text in (folder / "log").read_text(), what=f"{text!r} in the log")


@contextmanager
def worker_of(server, folder):
    server.stdin.write(b"\n")
    worker = psutil.Process(int(server.stdout.readline()))
    try:
        logged(folder, "ready")
        yield worker
    finally:
        with suppress(psutil.Error):
            worker.kill()


def assert_outlives(server, worker, folder):
    server.wait(60)
    assert processes.is_readable(server.stdout.fileno(), 60), "The server's output is still open."
    assert server.stdout.read() == b""
    assert is_locked(folder / "lock")
    (folder / "question").touch()
    logged(folder, "alive")
    until(lambda: not is_alive(worker))


def kill_tree(server):
    root = psutil.Process(server.pid)
    for process in [*root.children(recursive=True), root]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_it_gets_this_python_and_what_it_is_given_and_appends_to_the_log(tmp_path, monkeypatch):
    (folder := tmp_path / "Jörg's 狐 folder").mkdir()
    (log := folder / "log").write_text("earlier\n")
    words = ["two words", 'a"b\\', "", "$HOME %PATH% 狐"]
    environment = os.environ | {"GIVEN": "ö=狐 🦊"}
    monkeypatch.setenv("WITHHELD", "1")
    monkeypatch.chdir(tmp_path)
    pid = processes.start_detached(
        ["-c", REPORTER, *words], log.relative_to(tmp_path), folder=folder, environment=environment
    )
    until(lambda: log.read_text().count("\n") == 3)
    earlier, output, errors = log.read_text().splitlines()
    assert earlier == "earlier"
    assert json.loads(output) == [pid, sys.prefix, str(folder), words, ""]
    assert json.loads(errors) == ["ö=狐 🦊", None]


def test_a_missing_folder_is_an_error(tmp_path):
    for log, folder in [(tmp_path / "no/log", tmp_path), (tmp_path / "log", tmp_path / "no")]:
        with pytest.raises((FileNotFoundError, NotADirectoryError)):
            processes.start_detached(["-c", ""], log, folder=folder, environment=os.environ)


def test_it_outlives_a_kill_of_the_servers_tree(tmp_path):
    with python(tmp_path, SERVER, WORKER) as server, worker_of(server, tmp_path) as worker:
        kill_tree(server)
        assert_outlives(server, worker, tmp_path)


@posix_only("process groups")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL", "SIGHUP"])
def test_it_outlives_a_signal_to_the_servers_group(tmp_path, name):
    # Under nohup, the server would inherit an ignored SIGHUP.
    mortal = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"
    with (
        python(tmp_path, mortal + SERVER, WORKER, start_new_session=True) as server,
        worker_of(server, tmp_path) as worker,
    ):
        assert os.getsid(worker.pid) == worker.pid
        assert not psutil.Process(server.pid).children()
        os.killpg(server.pid, signal.Signals[name])
        assert_outlives(server, worker, tmp_path)


@contextmanager
def server_in_a_job(folder, *code, children_leave=False, launcher=True):
    """The job is there before the server runs. The launcher nests one of its own in it."""
    import _winapi

    from leasewright.system.windows import api

    suspended = 4
    with python(
        folder,
        *code,
        program=sys.executable if launcher else sys._base_executable,
        env=os.environ | ({} if launcher else {"__PYVENV_LAUNCHER__": sys.executable}),
        creationflags=suspended,
    ) as server:
        job = api.job_around(server.pid, None, children_leave=children_leave)
        psutil.Process(server.pid).resume()
        yield server, lambda: _winapi.CloseHandle(job)


@windows_only
@pytest.mark.parametrize(
    ("children_leave", "launcher"),
    [(True, True), (False, True), (False, False)],
    ids=["node", "python-sdk", "python-sdk-without-launcher"],
)
def test_it_outlives_the_clients_job_object(tmp_path, children_leave, launcher):
    job = server_in_a_job(
        tmp_path, SERVER, WORKER, children_leave=children_leave, launcher=launcher
    )
    with job as (server, close), worker_of(server, tmp_path) as worker:
        assert worker not in psutil.Process().children(recursive=True)
        close()
        assert_outlives(server, worker, tmp_path)


@windows_only
def test_with_no_ancestor_outside_the_job_it_still_starts_and_can_have_jobs_of_its_own(tmp_path):
    alone = SERVER.replace("input()", "processes._own_ancestors = list; input()", 1)
    with (
        server_in_a_job(tmp_path, alone, FAMILY) as (server, close),
        worker_of(server, tmp_path) as worker,
    ):
        close()
        until(lambda: not is_alive(worker))


def test_a_lock_is_had_by_one_descriptor_at_a_time_and_leaves_the_file_readable(tmp_path):
    held = files.try_lock(path := tmp_path / "lock")
    os.write(held, b"note")
    assert is_locked(path)
    assert is_locked(path), "Looking must not end the lock."
    assert path.read_bytes() == b"note"
    os.close(held)
    until(lambda: not is_locked(path))
    assert path.read_bytes() == b"note"


@pytest.mark.parametrize("child", ["program"] if WINDOWS else ["program", "fork"])
def test_a_lock_ends_with_its_process_though_a_child_lives_on(tmp_path, child):
    with python(tmp_path, HOLDER, child) as holder:
        orphan = psutil.Process(int(holder.stdout.readline()))
        try:
            assert is_locked(tmp_path / "lock")
            orphan.parent().kill()
            until(lambda: not is_locked(tmp_path / "lock"), 30)
            assert is_alive(orphan)
        finally:
            orphan.kill()
