"""Real `leasewright worker` processes, each with a home of its own, as on separate machines."""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from leasewright import Client
from leasewright.browser.chromium.finder import find_browser
from tests.conftest import LOOPBACK_ONLY
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def send(process, number):
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)


def processes_in(folder):
    """Children inherit their working folder, so this also finds a dead worker's orphans."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder) and is_alive(process):
                found.append(process)
    return found


class WorkerProcess:
    """Its browsers give `LABEL/PID` as their User-Agent, so that a site can tell them apart."""

    def __init__(self, label, folder, command, env):
        self.label = label
        self.folder = folder
        self.home = Path(env["LEASEWRIGHT_HOME"])
        folder.mkdir()
        with (folder / "log").open("wb") as log:
            self._popen = subprocess.Popen(
                command,
                cwd=folder,
                env=env | {"WORKER_LABEL": label},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self._popen.pid

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    @property
    def exit_code(self):
        return self._popen.poll()

    @property
    def is_ready(self):
        return "is ready" in self.log

    def until_logged(self, text):
        def logged():
            exited = self.exit_code is not None
            found = text in self.log
            assert found or not exited, f"Worker {self.label} exited:\n{self.log}"
            return found

        until(logged, what=f"worker {self.label} to log {text!r}")
        return self

    def until_ready(self):
        return self.until_logged("is ready")

    def signal(self, number):
        self._popen.send_signal(number)

    def signal_group(self, number):
        """As a terminal's Ctrl-C does."""
        os.killpg(self.pid, number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def kill(self):
        self._popen.kill()
        self._popen.wait()

    def wait(self, timeout=90):
        return self._popen.wait(timeout)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def browsers(self):
        """With the shell script, if any, that stays as a browser's parent."""
        others = {*self._parts("--type="), *self.drivers(), *self.tunnels()}
        return list(set(self._parts("--leasewright-guard=")) - others)

    def tunnels(self):
        return self._parts("tunnel/process.py")

    def renderers(self):
        return self._parts("--type=renderer")

    def drivers(self):
        return self._parts("run-driver")

    def watchdogs(self):
        return self._parts("watchdog_process.py")

    def _parts(self, mark):
        parts = []
        for process in processes_in(self.folder):
            with suppress(psutil.Error):
                if mark in " ".join(process.cmdline()):
                    parts.append(process)
        return parts


class Fleet:
    """A store and its workers. Leaving the `with` block kills whatever they still have running."""

    def __init__(self, app, db=None, blobs=None, env=None):
        # Short, because the workers' TMPDIR is in it and must have room for Chromium's sockets.
        self.folder = Path(tempfile.mkdtemp(prefix="", dir="/tmp")).resolve()
        self.temp = self.folder / "tmp"
        self.temp.mkdir()
        self.db = db or f"sqlite:///{self.folder / 'store.db'}"
        self.blobs = str(blobs or self.folder / "blobs")
        self.workers = []
        key = secrets.token_hex(32)
        self.client = Client(self.db, home=self.folder / "operator", blobs=self.blobs, key=key)
        self._app = app
        self._env = {
            **{k: v for k, v in os.environ.items() if not k.startswith("LEASEWRIGHT_")},
            "LEASEWRIGHT_DB": self.db,
            "LEASEWRIGHT_BLOBS": self.blobs,
            "LEASEWRIGHT_KEY": key,
            "LEASEWRIGHT_BROWSER": str(self._browser_that_names_itself()),
            "LEASEWRIGHT_BROWSER_ARGS": shlex.quote(LOOPBACK_ONLY),
            "PYTHONPATH": os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(ROOT)])),
            "TMPDIR": str(self.temp),
            **(env or {}),
        }

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for worker in self.workers:
            worker.kill()

        def none_left():
            left = processes_in(self.folder)
            for process in left:
                send(process, signal.SIGKILL)
            return not left

        until(none_left, what="the workers' processes to end")
        self.client.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def env(self):
        """For a command that works on this store."""
        return self._env | {"LEASEWRIGHT_HOME": str(self.folder / "operator")}

    def start(self, *arguments, home=None, env=None, module=None, **options):
        """Start a worker. Keywords become options: `lease_ttl=3` is `--lease-ttl=3`."""
        label = f"w{len(self.workers) + 1}"
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        program = [module] if module else ["leasewright", "worker", self._app]
        command = [sys.executable, "-m", *program, *arguments, *flags]
        home = home or self.folder / f"home-{label}"
        env = self._env | {"LEASEWRIGHT_HOME": str(home)} | (env or {})
        self.workers.append(WorkerProcess(label, self.folder / label, command, env))
        return self.workers[-1]

    def leftovers(self):
        """The processes and temporary files that the workers have now."""
        found = [f"process {process.pid}" for process in processes_in(self.folder)]
        found += map(str, self.temp.iterdir())
        copies = [
            *self.folder.glob("home-*/profiles/*/*"),
            *self.folder.glob("disk-*/*/profiles/*/*"),
        ]
        return found + [str(copy) for copy in copies if copy.name != "idle"]

    def logs(self, lines=40):
        tails = {worker.label: worker.log.splitlines()[-lines:] for worker in self.workers}
        return "\n".join(f"{label}| {line}" for label, tail in tails.items() for line in tail)

    def _browser_that_names_itself(self):
        real = find_browser(os.getenv("LEASEWRIGHT_BROWSER"), headless=True)
        # The name says whether it is the headless shell.
        script = self.folder / real.name
        script.write_text(
            f'#!/bin/sh\nexec {shlex.quote(str(real))} --user-agent="$WORKER_LABEL/$$" "$@"\n'
        )
        script.chmod(0o755)
        return script


def browser_of(visit):
    return visit.headers.get("user-agent", "")


def worker_of(visit):
    """The label of the worker whose browser sent a request."""
    return browser_of(visit).partition("/")[0]
