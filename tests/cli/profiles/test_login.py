"""`profile login` under Xvfb. The person is a second client of the same browser."""

import json
import os
import re
import signal
import subprocess
import threading

import httpx
import pytest
from playwright.sync_api import sync_playwright

from leasewright import App
from leasewright.authoring.recording.recorder import Recording, record
from leasewright.browser.chromium.launch import Browser
from leasewright.client.client import backend_of
from leasewright.client.connection import run_blocking
from leasewright.demo.site import PASSWORD
from leasewright.errors import BrowserError
from leasewright.profiles.login_window import Window
from tests.support.programs import require_program
from tests.support.system import ask_to_stop
from tests.support.waiting import until_async


@pytest.fixture(scope="module")
def screen():
    command = [require_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        yield f":{int(server.stdout.readline())}"
        server.terminate()


@pytest.fixture
def signed_in(client, studio, site, screen, spawn, folder):
    """The command, and the page on which the person has just signed in."""
    client.profiles.review("studio")
    flags = os.environ["LEASEWRIGHT_BROWSER_ARGS"] + " --remote-debugging-port=0"
    env = os.environ | {"DISPLAY": screen, "LEASEWRIGHT_BROWSER_ARGS": flags}
    login = spawn("profile login studio", f"{site.url}/login", env=env, stdin=subprocess.PIPE)
    assert any("is open" in line for line in login.stderr)
    assert "profile login" in client.profiles.get("studio").holder
    (port_file,) = (folder / "home").rglob("DevToolsActivePort")
    with sync_playwright() as playwright:
        port = port_file.read_text().split()[0]
        (context,) = playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}").contexts
        context.on("dialog", lambda _: None)
        (page,) = (page for page in context.pages if page.url.startswith(site.url))
        page.fill("#username", "ada")
        page.fill("#password", PASSWORD)
        page.press("#password", "Enter")
        page.get_by_text("Sign out").wait_for()
        yield login, page


def saved_login(client, folder):
    client.profiles.export_login("studio", folder / "state.json")
    state = json.loads((folder / "state.json").read_text())
    cookies = {cookie["name"]: cookie["expires"] for cookie in state["cookies"]}
    return cookies, [item for origin in state["origins"] for item in origin["localStorage"]]


def test_closing_the_window_loses_nothing_and_ends_the_review(signed_in, client, folder):
    login, page = signed_in
    page.evaluate("document.cookie = 'last=moment'; localStorage.token = 'late'")
    page.close()
    assert login.wait() == 0, login.stderr.read()
    assert client.profiles.get("studio").ready
    assert len(client.profiles.snapshots("studio")) == 1
    cookies, storage = saved_login(client, folder)
    assert cookies == {"last": -1, "studio_login": -1}
    assert storage == [{"name": "token", "value": "late"}]


def test_the_window_is_not_removed_and_hears_who_waits(signed_in, client, cli, spawn):
    login, _ = signed_in
    cli("profile remove studio").refused("someone is signing in to it (profile login on")
    moving = spawn("profile set studio --account other")
    assert any("close the window: profile set on" in line for line in login.stderr)
    login.communicate("\n")
    assert moving.wait() == 0
    assert client.profiles.get("studio").account == "other"


def test_enter_finishes_too(signed_in, client):
    login, _ = signed_in
    assert login.communicate("\n")[0] == "Saved the login of profile studio.\n"
    assert client.profiles.get("studio").ready


def test_a_signal_saves_the_login_and_keeps_the_review(signed_in, client, folder):
    login, _ = signed_in
    ask_to_stop(login, signal.SIGTERM)
    assert login.wait() == 130
    profile = client.profiles.get("studio")
    assert (profile.reason, profile.holder) == ("needs_review", None)
    assert "studio_login" in saved_login(client, folder)[0]


def test_a_window_that_was_only_opened_signs_nobody_in(client, studio, screen, monkeypatch):
    monkeypatch.setenv("DISPLAY", screen)
    (done := threading.Event()).set()
    assert client.profiles.login("studio", done=done).state == "never_signed_in"


@pytest.mark.parametrize("purpose", ["login", "record"])
def test_a_crash_is_not_taken_for_a_closed_window(
    client, studio, site, screen, monkeypatch, purpose
):
    # Playwright tells of the closed tabs first. Here the news of the browser never follows.
    monkeypatch.setattr(Browser, "_mark_dead", lambda *_: None)
    attend = Window.attend

    async def crash_first(window, url, done):
        await window.browser._kill_processes()
        await until_async(lambda: not window.browser.context.pages)
        return await attend(window, None, done)

    monkeypatch.setattr(Window, "attend", crash_first)
    monkeypatch.setenv("DISPLAY", screen)
    (app := App()).check(lambda: True)
    assert client.profiles.check("studio", app).outcome == "passed"
    client.profiles.review("studio")
    with pytest.raises(BrowserError, match="crashed or was ended from outside"):
        if purpose == "login":
            client.profiles.login("studio")
        else:
            run_blocking(
                record(
                    backend_of(client), "studio", Recording(site.url), threading.Event(), 60, print
                )
            )
    profile = client.profiles.get("studio")
    assert (profile.reason, profile.login) == ("needs_review", "not_yet_checked")


def test_the_remote_view_is_served_on_loopback(studio, site, spawn):
    login = spawn(f"profile login studio {site.url}/login --remote")
    url = next(found[0] for line in login.stdout if (found := re.search(r"http://\S+", line)))
    assert url.startswith("http://127.0.0.1:")
    page, _, token = url.partition("#token=")
    with httpx.Client(trust_env=False, timeout=60) as http:
        assert http.get(page).status_code == 401
        assert http.get(page, headers={"Authorization": f"Bearer {token}"}).status_code == 200
    ask_to_stop(login, signal.SIGTERM)
    assert "Traceback" not in login.communicate()[1]
    assert login.returncode == 130


def test_an_attached_profile_is_signed_in_where_it_runs(cli, client):
    client.profiles.add("desk", cdp_url="http://127.0.0.1:9")
    cli("profile login desk").refused("Sign in there")
