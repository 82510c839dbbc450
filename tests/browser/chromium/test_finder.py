import subprocess
import sys
from pathlib import Path

import pytest

from leasewright.browser.chromium import finder
from leasewright.browser.chromium.finder import find_browser
from leasewright.browser.playwright_internals import browser_revisions
from leasewright.errors import BrowserError


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    monkeypatch.setattr(finder, "_system", "linux")
    monkeypatch.setattr(finder, "_LINUX_PROGRAMS", ())
    monkeypatch.setattr(finder, "_MAC_FOLDERS", (tmp_path / "Applications",))

    def make(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch(0o700)
        return tmp_path / name

    return make


def test_a_shell_is_preferred_without_a_window_and_never_used_with_one(install):
    with pytest.raises(BrowserError, match="playwright install"):
        find_browser(None, headless=True)
    shell = install("bin/chromium-headless-shell")
    with pytest.raises(BrowserError, match="open a window"):
        find_browser(str(shell), headless=False)
    full = install("bin/google-chrome")
    assert find_browser(None, headless=True) == shell
    assert find_browser(str(shell), headless=False) == full
    assert find_browser("google-chrome", headless=True) == full
    with pytest.raises(BrowserError, match="LEASEWRIGHT_BROWSER is 'absent'"):
        find_browser("absent", headless=True)


def test_the_newest_build_is_taken_if_playwright_names_none(install, monkeypatch):
    monkeypatch.setattr(finder.playwright_internals, "browser_revisions", dict)
    for revision in (999, 1200):
        install(f"chromium-{revision}/INSTALLATION_COMPLETE")
        newest = install(f"chromium-{revision}/chrome-linux/chrome")
    assert find_browser(None, headless=False) == newest


def test_playwrights_own_build_comes_first_once_complete(install):
    revision = browser_revisions()["chromium"]
    system = install("bin/chromium")
    own = install(f"chromium-{revision}/chrome-linux64/chrome")
    assert find_browser(None, headless=False) == system
    install(f"chromium-{revision}/INSTALLATION_COMPLETE")
    assert find_browser(None, headless=False) == own


@pytest.mark.parametrize(
    ("system", "programs"),
    [
        ("linux", ["bin/microsoft-edge", "bin/google-chrome"]),
        (
            "darwin",
            [
                "Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
                "Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
            ],
        ),
        (
            "win32",
            [
                "PROGRAMFILES(X86)/Microsoft/Edge/Application/msedge.exe",
                "PROGRAMFILES/Google/Chrome/Application/chrome.exe",
                "LOCALAPPDATA/Google/Chrome/Application/chrome.exe",
            ],
        ),
    ],
)
def test_edge_is_found_where_it_installs_itself_and_chrome_before_it(
    install, monkeypatch, tmp_path, system, programs
):
    monkeypatch.setattr(finder, "_system", system)
    for name in ("LOCALAPPDATA", "PROGRAMFILES", "PROGRAMFILES(X86)"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for program in programs:
        installed = install(program)
        assert find_browser(None, headless=False) == installed


@pytest.mark.parametrize(
    ("system", "caches", "program"),
    [
        ("linux", ".cache", "chrome-linux64/chrome"),
        ("darwin", "Library/Caches", "chrome-mac-arm64/Chrome.app/Contents/MacOS/Chrome"),
        ("win32", "AppData/Local", "chrome-win64/chrome.exe"),
    ],
)
def test_playwrights_build_is_found_in_each_systems_cache(
    install, monkeypatch, tmp_path, system, caches, program
):
    monkeypatch.setattr(finder, "_system", system)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    for name in ("PLAYWRIGHT_BROWSERS_PATH", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    build = f"{caches}/ms-playwright/chromium-{browser_revisions()['chromium']}"
    install(f"{build}/INSTALLATION_COMPLETE")
    own = install(f"{build}/{program}")
    assert find_browser(None, headless=True) == own


def test_a_snap_is_passed_over_for_any_other_browser(install, tmp_path):
    (snap := tmp_path / "bin/chromium").parent.mkdir()
    snap.symlink_to(install("usr/bin/snap"))
    install("bin/chromium-browser").write_text('#!/bin/sh\nexec /snap/bin/chromium "$@"\n')
    install("bin/google-chrome").write_text('#!/bin/sh\nexec flatpak run com.google.Chrome "$@"\n')
    assert find_browser(None, headless=True) == snap

    (edge := install("bin/microsoft-edge")).write_text('#!/bin/sh\nexec /opt/edge "$@"\n')
    assert find_browser(None, headless=True) == edge
    assert find_browser("chromium", headless=True) == snap


def test_the_command_that_gets_a_browser_runs_as_it_is_printed(install):
    with pytest.raises(BrowserError) as raised:
        find_browser(None, headless=True)
    command = str(raised.value).partition("get one with: ")[2]
    said = subprocess.run(f"{command} --dry-run", shell=True, capture_output=True, check=True)
    assert b"chromium-" in said.stdout


def test_commands_without_a_browser_do_not_pay_for_playwright():
    code = (
        "import sys; from leasewright.browser.chromium import finder, folder, watchdog;"
        "from leasewright.browser import egress_check; import leasewright.browser.logins.login;"
        "sys.exit('playwright' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
