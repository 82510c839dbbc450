import json
import subprocess
import sys
from pathlib import Path

import playwright
import pytest

from leasewright.browser import finder
from leasewright.browser.finder import find_browser
from leasewright.errors import BrowserError


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    monkeypatch.setattr(finder, "_MAC_APPS", ())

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


def test_playwrights_own_build_comes_first_once_complete(install):
    listed = Path(playwright.__file__).parent / "driver/package/browsers.json"
    builds = json.loads(listed.read_text())["browsers"]
    revision = next(build["revision"] for build in builds if build["name"] == "chromium")
    system = install("bin/chromium")
    own = install(f"chromium-{revision}/chrome-linux64/chrome")
    assert find_browser(None, headless=False) == system
    install(f"chromium-{revision}/INSTALLATION_COMPLETE")
    assert find_browser(None, headless=False) == own


def test_commands_without_a_browser_do_not_pay_for_playwright():
    code = (
        "import sys; from leasewright.browser import finder, folder, login, route_check, watchdog;"
        "sys.exit('playwright' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
