"""A newcomer types the README's commands in order, in a checkout with nothing installed.

Only what is the reader's own has a stand-in: the site, the sheets, the person at the window and an
agent. Each Python block is added to `tasks.py` where the page shows it. Commands in the prose are
not run: `test_packaging.py` starts `leasewright serve` from a plain install, on a free port.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl

import openpyxl
import psutil
import pytest
from playwright.sync_api import sync_playwright

from leasewright.browser.chromium.finder import find_browser
from tests.cli.authoring.test_record import ready
from tests.cli.profiles.test_login import screen  # noqa: F401
from tests.conftest import LOOPBACK_ONLY
from tests.support.manual import BLOCK
from tests.support.programs import require_program

ROOT = Path(__file__).parents[1]
CHECKOUT = ("pyproject.toml", "constraints.txt", "README.md", "LICENSE", "Makefile", ".gitignore")

# The install may have to download every dependency.
pytestmark = pytest.mark.timeout(900)

NOT_RUN = {
    # They would set up a second environment, and the second would run this test. CI runs that one.
    "make demo": "leasewright demo",
    "make test": "pytest",
}
"""With what `make` must say that it would run."""
WINDOWS_INSTALL = ["python -m venv .venv", r".venv\Scripts\activate", "pip install ."]
"""By then the same install has been made in its POSIX spelling."""

FORMS = {
    "/login": ("User", "Sign in", "/account"),
    "/new": ("Text", "Publish", "/posts/{}"),
    "/studio": ("Prompt", "Render", "/renders/{}"),
}
PAGES, SHOTS = ["a", "b", "c", "d"], ["fox", "owl", "elk"]


@pytest.fixture
def own_site():
    """A form at each address of `FORMS`, and what was posted to it. A title names the user."""
    posted = {path: [] for path in FORMS}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            user = self.headers.get("Cookie", "nobody").removeprefix("user=")
            page = f'<!doctype html><title>{self.path} of {user}</title><body style="margin: 5em">'
            if self.path in FORMS:
                label, button, _ = FORMS[self.path]
                page += f'<form method="post"><label>{label} <input name="text"></label>'
                page += f"<button>{button}</button></form>"
            self.answer(200, {"Content-Type": "text/html; charset=utf-8"}, page)

        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            posted[self.path].append(text := dict(parse_qsl(form))["text"])
            cookie = {"Set-Cookie": f"user={text}"} if self.path == "/login" else {}
            location = FORMS[self.path][2].format(len(posted[self.path]))
            self.answer(303, {"Location": location, **cookie})

        def answer(self, status, headers, body=""):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", posted=posted)
        server.shutdown()


@pytest.fixture
def checkout(tmp_path, own_site):
    folder = tmp_path / "checkout"
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in CHECKOUT:
        shutil.copy(ROOT / name, folder)
    sheets = {
        "pages.xlsx": [["url", "Note"], *([f"{own_site.url}/{page}", "mine"] for page in PAGES)],
        "shots.xlsx": [["prompt"], *([shot] for shot in SHOTS)],
    }
    for name, rows in sheets.items():
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(folder / name)
    (folder / "posts.csv").write_text("Text\nOne\nTwo\n")
    return folder


@pytest.fixture
def scratch():
    """Its path is short, to leave room for Chromium's sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def write_program(path, *command):
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def shell(checkout, screen, scratch):  # noqa: F811
    """Starts a line. Neither our own environment nor our source can be reached from it."""
    write_program(scratch / "python3", Path(sys.executable).resolve())
    others = [each for each in os.get_exec_path() if not Path(each, "leasewright").exists()]
    dropped = ("LEASEWRIGHT_HOME", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV")
    env = {name: value for name, value in os.environ.items() if name not in dropped} | {
        "PATH": os.pathsep.join([str(scratch), *others]),
        "DISPLAY": screen,
        "TMPDIR": str(scratch),
        # A release of a dependency must not fail this test overnight.
        "PIP_CONSTRAINT": "constraints.txt",
        # Most modules are never imported. pip takes this spelling for --no-compile.
        "PIP_COMPILE": "0",
        # If the README has not made an environment, nothing is installed into this machine's.
        "PIP_REQUIRE_VIRTUALENV": "1",
    }
    # The Inspector's browser gets the same executable, but none of our flags.
    flags = [LOOPBACK_ONLY, "--remote-debugging-port=0"]
    window = write_program(scratch / "chromium", find_browser(None, headless=False), *flags)
    started = []

    def start(line, *, opens_a_window=False):
        # The PATH that `activate` sets holds for the lines after it.
        kept = scratch / "path"
        kept.touch()
        script = f"set -e\n. {kept}\n{line}\ndeclare -p PATH >{kept}"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        own = {"LEASEWRIGHT_BROWSER": window} if opens_a_window else {}
        options = {"cwd": checkout, "env": env | own, "text": True, "start_new_session": True}
        started.append(subprocess.Popen(["bash", "-c", script], **options, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def window_of(command):
    """The page that the command has opened. On leaving, the person closes it."""
    said = []
    assert any(said.append(line) or "is open" in line for line in command.stderr), said
    for process in psutil.Process(command.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            line = " ".join(process.cmdline())
            if "--user-data-dir=" in line and "--type=" not in line and "--app=" not in line:
                data = line.partition("--user-data-dir=")[2].split()[0]
    port = Path(data, "DevToolsActivePort").read_text().split()[0]
    with sync_playwright() as playwright:
        (context,) = playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}").contexts
        (page,) = (page for page in context.pages if page.url.startswith("http://127.0.0.1"))
        page.set_default_timeout(90_000)
        yield page
        page.close()


def sign_in(command):
    with window_of(command) as page:
        page.get_by_label("User").fill("ada")
        page.get_by_role("button").click()
        page.wait_for_url("**/account")


def do_the_job_once(command):
    with window_of(command) as page:
        ready(page).get_by_label("Text").fill("Hello")
        page.get_by_role("button", name="Publish").click()
        page.wait_for_url("**/posts/*")


def ask_for_the_tools(command):
    me = {"name": "agent", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": me}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=command.stdin, flush=True)
        if "id" in message:
            answer = command.stdout.readline()
            assert answer, command.stderr.read()
    assert {"title", "render"} <= {tool["name"] for tool in json.loads(answer)["result"]["tools"]}


AT_THE_WINDOW = {"leasewright profile login": sign_in, "leasewright record": do_the_job_once}
ATTENDED = AT_THE_WINDOW | {"leasewright mcp": ask_for_the_tools}


def type_in(shell, line):
    """What the line printed."""
    bare = line.partition("#")[0].strip()
    attended = next((start for start in ATTENDED if bare.startswith(start)), None)
    typed = f"{require_program('make')} --dry-run {bare.split()[1]}" if bare in NOT_RUN else line
    command = shell(typed, opens_a_window=attended in AT_THE_WINDOW)
    if attended:
        ATTENDED[attended](command)
    if attended in AT_THE_WINDOW:
        command.wait()  # The end of its input is not what ends it.
    out, err = command.communicate()
    assert command.returncode == 0, f"{line}\n{out}{err}"
    assert NOT_RUN.get(bare, "") in out
    return out


def test_every_command_runs_in_order(shell, checkout, own_site):
    readme = (ROOT / "README.md").read_text().replace("https://example.com", own_site.url)
    printed = {}
    for _, language, code in BLOCK.findall(readme):
        lines = code.replace("\\\n", " ").splitlines()
        if language == "python":
            with (checkout / "tasks.py").open("a") as file:
                print(code, file=file)
        elif language != "text":
            if language == "bat":
                assert lines[:3] == WINDOWS_INSTALL
                del lines[:3]
            printed |= {" ".join(line.split()[:3]): type_in(shell, line) for line in lines}

    assert "/account of ada" in printed["leasewright job show"]
    assert json.loads(printed["leasewright run post.py"])["rehearsed"] is True
    assert sorted(own_site.posted["/new"]) == ["Hello", "One", "Two"]
    assert f"{own_site.url}/posts/3" in (checkout / "posted.csv").read_text()
    renders = own_site.posted["/studio"]
    assert len(renders) == 2 and set(renders) < set(SHOTS) and renders[0] != renders[1]
    headers, *rows = openpyxl.load_workbook(checkout / "done.xlsx").active.values
    answers = [(row[1], row[headers.index("result")]) for row in rows]
    assert answers == [("mine", f"/{page} of ada") for page in PAGES]
