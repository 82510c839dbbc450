"""A browser's name in the place of a CDP URL, and what is said when it cannot be reached."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

import psutil
import pytest

from leasewright import Conflict, InvalidInput
from leasewright.browser import attached, playwright_internals
from leasewright.browser.everyday import consent, discovery
from leasewright.errors import BrowserError
from leasewright.model.channels import CHANNELS
from leasewright.upkeep import doctor
from tests.web.serving import body, serving

pytestmark = pytest.mark.quick

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="The lock is a symbolic link.")


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    for name in ("XDG_CONFIG_HOME", "CHROME_CONFIG_HOME", "CHROME_USER_DATA_DIR", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def test_the_names_and_folders_are_those_in_playwrights_source(home, monkeypatch):
    source = (playwright_internals.package_folder() / "lib" / "coreBundle.js").read_text("utf-8")
    table = source.partition("channelToDefaultUserDataDir = ")[2].partition("]);")[0]
    theirs = re.findall(r'\["([\w-]+)", \{(.*?)\}\]', table, re.DOTALL)
    assert [name for name, _ in theirs] == list(CHANNELS)
    for name, lines in theirs:
        for line in lines.strip().splitlines():
            system, *parts = re.findall(r'"([^"]+)"', line)
            monkeypatch.setattr(discovery, "_system", system)
            below = [".config"] * (system == "linux")
            assert discovery.data_folder(name) == Path(home, *below, *parts)


def test_variables_move_the_folder_in_playwrights_order(monkeypatch):
    monkeypatch.setattr(discovery, "_system", "linux")
    for variable, folder in [
        ("XDG_CONFIG_HOME", "google-chrome"),
        ("CHROME_CONFIG_HOME", "google-chrome"),
        ("CHROME_USER_DATA_DIR", ""),
    ]:
        monkeypatch.setenv(variable, f"/{variable}")
        assert discovery.data_folder("chrome") == Path("/", variable, folder)


def test_a_name_is_taken_in_any_case_by_the_client_a_table_and_http(client, tmp_path):
    for name in CHANNELS:
        assert client.profiles.add(name, cdp_url=f" {name.upper()} ").cdp_url == name
        client.profiles.set(name, cdp_url=None)
    (table := tmp_path / "profiles.csv").write_text("name,cdp_url\nlisted,Chrome-Beta\n")
    assert client.profiles.add_from_file(table)[0].cdp_url == "chrome-beta"
    with serving(client) as api:
        added = api.post("/profiles", json={"name": "desk", "cdp_url": "MSEdge"})
        assert body(added, 201)["cdp_url"] == "msedge"
        changed = api.patch("/profiles/desk", json={"cdp_url": "remote-debugging://chrome"})
        assert body(changed)["cdp_url"] == "chrome"


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("edge", "Did you mean msedge?"),
        ("Microsoft Edge", "Did you mean msedge?"),
        ("edge-beta", "Did you mean msedge-beta?"),
        ("Google Chrome", "Did you mean chrome?"),
        ("chromium", "needs the URL of its debugging port."),
        ("127.0.0.1:9222/hunter2", "msedge-canary."),
    ],
)
def test_a_near_miss_is_told_what_to_write(client, given, advice):
    with pytest.raises(InvalidInput, match="one of these browsers: chrome, ") as refused:
        client.profiles.add("desk", cdp_url=given)
    assert str(refused.value).endswith(advice) and "hunter2" not in str(refused.value)


def test_the_profiles_of_one_browser_have_one_account(each_client):
    profiles = each_client.profiles
    profiles.add("shop", cdp_url="chrome")
    profiles.add("wiki", cdp_url="chrome", account="shop")
    profiles.add("mail", cdp_url="msedge")
    for attempt in (
        lambda: profiles.add("third", cdp_url="CHROME"),
        lambda: profiles.set("mail", cdp_url="chrome"),
        lambda: profiles.set("wiki", account="apart"),
    ):
        with pytest.raises(Conflict, match="the account shop"):
            attempt()
    assert profiles.set("mail", cdp_url="chrome", account="shop").account == "shop"
    assert profiles.set("wiki", cdp_url=None, account="apart").account == "apart"


@on_posix
async def test_doctor_and_a_job_say_the_same_of_what_to_switch_on(client, monkeypatch):
    client.profiles.add("desk", cdp_url="chrome")
    folder = discovery.data_folder("chrome")
    switch = 'chrome://inspect/#remote-debugging in it, and turn on "Allow remote debugging'

    async def found():
        checks = await asyncio.to_thread(doctor.run_checks)
        return next(each for each in checks if each.name == "browser of desk")

    async def refused(*words):
        with pytest.raises(BrowserError) as error:
            await consent.address_of("chrome")
        assert await found() == doctor.Check("browser of desk", "problem", str(error.value))
        assert all(each in str(error.value) for each in (socket.gethostname(), *words))

    await refused("never run it", str(folder), switch)
    folder.mkdir(parents=True)
    await refused("not running", switch)
    state = {"devtools": {"remote_debugging": {"user-enabled": True}}}
    (folder / "Local State").write_text(json.dumps(state))
    await refused("not running. Start it.")
    (folder / "Last Version").write_text("143.0.7499.4")
    await refused("version 143. Update it to 144")
    (folder / "Last Version").write_text("144.0.7559.3")
    idle = subprocess.Popen([sys.executable, "-c", "open(0).read()"], stdin=subprocess.PIPE)  # noqa: ASYNC220
    with idle, socket.create_server(("127.0.0.1", 0)) as server:
        port, file = server.getsockname()[1], folder / "DevToolsActivePort"
        file.write_text(f"{port}\n/devtools/browser/1-a")
        # The browser runs, and another program has the port that it once had.
        (lock := folder / "SingletonLock").symlink_to(f"a-host-{idle.pid}")
        await refused("remote debugging is off", switch)
        lock.unlink()
        lock.symlink_to(f"a-host-{os.getpid()}")
        assert (await found()).status == "ok"
        file.write_bytes(b"\xff\n")
        await refused("remote debugging is off")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_on_windows_the_browser_is_known_by_its_programs_folder(monkeypatch):
    def process(pid, program, *flags, user=psutil.Process().username()):  # noqa: B008
        facts = {"exe": program, "name": PurePosixPath(program).name, "username": user}
        facts["cmdline"] = [program, *flags]
        return SimpleNamespace(pid=pid, **{k: (lambda v=v: v) for k, v in facts.items()})

    chrome = "/Program Files/Google/Chrome/Application/chrome.exe"
    running = [
        process(1, chrome, "--type=renderer"),
        process(2, chrome, "--user-data-dir=other"),
        process(3, chrome, user="someone else"),
        process(4, "/Program Files/Microsoft/Edge/Application/msedge.exe"),
        process(5, chrome),
    ]
    monkeypatch.setattr(discovery, "_system", "win32")
    monkeypatch.setattr(psutil, "process_iter", lambda: running)
    folders = [None, None, None, *map(discovery.data_folder, ("msedge", "chrome"))]
    assert [discovery.folder_of(each.pid) for each in running] == folders


def test_with_no_folder_chosen_a_download_goes_to_the_desktops_own(home):
    assert attached._downloads_folder(os.getpid()) == home / "Downloads"
    (home / ".config").mkdir()
    (home / ".config" / "user-dirs.dirs").write_text('XDG_DOWNLOAD_DIR="$HOME/Descargas"\n')
    assert attached._downloads_folder(os.getpid()) == home / "Descargas"
