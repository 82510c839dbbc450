"""`record` under Xvfb. The person is a second client of the same browser."""

import contextlib
import json
import os
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from leasewright.authoring.recording.kept import load
from leasewright.browser.chromium.finder import find_browser
from leasewright.client.client import backend_of
from leasewright.store.leases import leases
from tests.cli.profiles.test_login import saved_login, screen  # noqa: F401
from tests.conftest import LOOPBACK_ONLY
from tests.support.system import ask_to_stop
from tests.support.waiting import until

PASSWORD = 'ada"s pässword 1815'
PAGE = b"""<!doctype html><body style="margin-top: 5em">
<form method="post" action="/saved">
  <label>User <input name="user"></label>
  <label>Key <input name="key" type="password"></label>
  <button type="button" onclick="key.type = 'text'">Show</button>
  <button>Save</button>
</form>
<a href="/popup" target="_blank">Open</a> <a href="/file" download>Get</a>
<button onclick="confirm('Sure?')">Ask</button>
<button onclick="fetch('/pressed' + location.pathname, {method: 'POST'})">Press</button>"""


@pytest.fixture
def shop():
    """A page at every address, and the list of what was posted."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Set-Cookie", "seen=yes")
            self.end_headers()
            self.wfile.write(PAGE)

        def do_POST(self):
            posts.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", posts=posts)
        server.shutdown()


@pytest.fixture
def start(studio, shop, screen, spawn, folder):  # noqa: F811
    # The Inspector's browser gets the same executable, but none of our flags.
    wrapper = folder / "chromium"
    flags = [str(find_browser(None, headless=False)), LOOPBACK_ONLY, "--remote-debugging-port=0"]
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(flags)} "$@"\n')
    wrapper.chmod(0o755)
    env = os.environ | {"DISPLAY": screen, "LEASEWRIGHT_BROWSER": str(wrapper)}
    return lambda *more: spawn(
        f"record {shop.url}/start --profile studio", *more, env=env, stdin=subprocess.PIPE
    )


@contextlib.contextmanager
def person(command):
    """The two windows. On leaving, no process or temporary file of the command is left."""
    assert any("is open" in line for line in command.stderr)
    family = psutil.Process(command.pid).children(recursive=True)
    browsers = {}
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            line = " ".join(process.cmdline())
            if "--user-data-dir=" in line and "--type=" not in line:
                data = line.partition("--user-data-dir=")[2].split()[0]
                browsers["--app=" in line] = process, data
    with sync_playwright() as playwright:

        def page_of(data, prefix):
            port = Path(data, "DevToolsActivePort").read_text().split()[0]
            address = f"http://127.0.0.1:{port}"
            (context,) = playwright.chromium.connect_over_cdp(address).contexts
            context.on("dialog", lambda dialog: dialog.type == "confirm" and dialog.dismiss())
            return next(page for page in context.pages if page.url.startswith(prefix))

        yield SimpleNamespace(
            page=ready(page_of(browsers[False][1], "http://127.0.0.1")),
            inspector=page_of(browsers[True][1], "https://playwright"),
            browser=browsers[False][0],
        )
    until(lambda: not any(map(runs, family)), what="the command's processes to end")
    scratch = browsers[True][1].partition("/driver-")[0]
    assert not Path(scratch).exists()


def runs(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def ready(page, mode="recording"):
    """A script, unlike a person, can act before the recorder has reached the page."""
    page.wait_for_function("!!window.__pw_refreshOverlay")
    ask = "__pw_refreshOverlay(), __pw_recorderState()"
    until(lambda: page.evaluate(ask)["mode"] == mode)
    return page


def press(page, shop, path):
    page.get_by_role("button", name="Press").click()
    until(lambda: (f"/pressed{path}", b"") in shop.posts)


def replay(text, name):
    """Runs the task's steps on plain Playwright."""
    scope = {}
    exec(text.replace("@app.task\n", ""), scope)
    job = SimpleNamespace(profile=SimpleNamespace(secret={"password": PASSWORD}.get))
    job.download = lambda link: link.click()
    with sync_playwright() as playwright:
        program = find_browser(None, headless=True)
        page = playwright.chromium.launch(executable_path=program, args=[LOOPBACK_ONLY]).new_page()
        page.set_default_timeout(10_000)
        scope[name](page, job, user="ada")
        page.wait_for_url("**/saved")


def test_the_task_does_what_the_person_did(start, shop, client, cli, folder):
    with client.lease("studio"):
        command = start("--to", "order.py", "--name", "order")
        assert "really happens" in command.stderr.readline()
        assert any("Waiting for the lease: account studio is held" in x for x in command.stderr)
    with person(command) as sees:
        page = sees.page
        with page.expect_popup() as popup:
            page.get_by_text("Open").click()
        press(ready(popup.value), shop, "/popup")
        popup.value.close()
        page.get_by_text("Get").click()
        expect(sees.inspector.locator("body")).to_contain_text("expect_download")
        page.get_by_text("Ask").click()
        tab = page.context.new_page()
        tab.goto(f"{shop.url}/tab")
        expect(sees.inspector.locator("body")).to_contain_text("/tab")
        press(ready(tab), shop, "/tab")
        tab.close()
        sees.inspector.get_by_title("Assert visibility").click()
        ready(page, "assertingVisibility").get_by_text("Show").click()
        expect(sees.inspector.locator("body")).to_contain_text("to_be_visible")
        ready(page).get_by_label("User").fill("ada")
        page.get_by_text("Show").click()
        page.get_by_label("Key").press_sequentially(PASSWORD[:6])
        page.keyboard.press("End")
        page.keyboard.type(PASSWORD[6:])
        page.get_by_text("Save").click()
        page.wait_for_url("**/saved")
        page.close()
        out, err = command.communicate()
    assert (command.returncode, out) == (0, ""), err
    assert "class Order(Flow):" in (folder / "order.py").read_text()
    assert "leasewright record --name order --submit STEP --to order.py\n" in err
    assert cli("record --name order --submit none --to order.py").code == 0
    text = (folder / "order.py").read_text()
    assert text.count('fill(job.profile.secret("password"))') == 1
    for part in ("fill(user)", "job.download(", '"dialog"', "to_be_visible"):
        assert part in text
    assert text.endswith('name="Save").click()\n    page.wait_for_url("**/saved")\n')
    kept = backend_of(client).settings.home / "recordings" / "order.sealed"
    assert b"Press" not in kept.read_bytes()
    assert "päss" not in repr(load(backend_of(client), "order"))
    assert "1815" not in text + err
    assert "leasewright profile secret set studio password\n" in err
    assert saved_login(client, folder)[0] == {"seen": -1}

    done, shop.posts[:] = sorted(shop.posts), []
    replay(text, "order")
    assert sorted(shop.posts) == done

    (folder / "order.py").write_text(f"{text}# Mine\n")
    cli("record --name order --submit 2 --to order.py").refused("that you have changed")


def interrupt(command, sees, client):
    sees.inspector.close()
    ask_to_stop(command)


def crash(command, sees, client):
    sees.browser.kill()


def lose_the_lease(command, sees, client):
    # Saving a new cookie finds the loss sooner than the next renewal would.
    sees.page.evaluate("setInterval(() => document.cookie = `now=${Date.now()}`, 50)")
    client._connection.db.write(leases.end_all)


@pytest.mark.parametrize(
    ("end", "code", "words"),
    [(interrupt, 0, ""), (crash, 3, "crashed"), (lose_the_lease, 3, "was lost")],
)
def test_the_last_click_is_kept_however_it_ends(start, shop, client, end, code, words):
    command = start()
    with person(command) as sees:
        press(sees.page, shop, "/start")
        end(command, sees, client)
        command.wait(60)
        out, err = command.communicate()
    assert command.returncode == code, err
    assert words in err
    assert "Traceback" not in err
    configure, _, submit = out.partition("def submit(")
    assert f"page.goto({json.dumps(shop.url + '/start')})\n" in configure
    assert 'page.get_by_role("button", name="Press")' in submit


def test_a_killed_command_leaves_no_window_and_no_password(start):
    command = start()
    with person(command) as sees:
        sees.page.get_by_label("Key").fill(PASSWORD)
        expect(sees.inspector.locator("body")).to_contain_text("1815")
        command.kill()


def test_what_cannot_work_is_refused_before_a_window_opens(cli, client, studio, monkeypatch):
    record = "record http://127.0.0.1:9 --profile"
    client.profiles.add("desk", cdp_url="http://127.0.0.1:9")
    cli(f"{record} desk").refused("attaches to a running browser")
    cli(f"{record} nobody").refused("nobody")
    cli(f"{record} studio --to tasks.py").refused("overwrites nothing")
    cli(f"{record} studio --to missing/new.py").refused("missing is not a folder")
    cli(f"{record} studio --name send-it").refused("send_invoice")
    cli(f"{record} studio --submit 2").refused("Leave out the URL")
    cli("record --submit 2").refused("No recording of a task named recorded")
    cli("record --profile studio").refused("Give the URL")
    cli("record file:///page --profile studio").refused("http or https")
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    cli(f"{record} studio").refused("no display", code=3)
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr("leasewright.browser.chromium.finder.is_shell", lambda _: True)
    cli(f"{record} studio").refused("a headless shell cannot", code=3)
