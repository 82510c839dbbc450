"""Each use of Playwright's private parts works, and fails clearly where the part is gone."""

import asyncio
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import Playwright, expect, sync_playwright

import leasewright
from leasewright import BrowserError
from leasewright.browser import playwright_internals as internals
from leasewright.browser.chromium.driver import Driver
from leasewright.browser.chromium.finder import find_browser

CHANGED = r"Playwright [\d.]+ has changed, and Leasewright cannot "


def test_no_other_module_touches_them():
    private = re.compile(r"_impl\b|_impl_obj|PWTEST_|browsers\.json")
    source = Path(leasewright.__file__).parent
    users = [path.name for path in source.rglob("*.py") if private.search(path.read_text())]
    assert users == ["playwright_internals.py"]


def test_a_joined_browser_gives_the_path_of_a_download(client, site):
    client.profiles.add("me")
    with client.lease("me") as context:
        page = context.new_page()
        page.set_content(f'<a download href="{site.file(body="mine")}">get</a>')
        with page.expect_download() as waiting:
            page.click("a")
        assert waiting.value.path().read_text() == "mine"


def test_a_connection_with_no_remote_flag_is_refused():
    browser = SimpleNamespace(_impl_obj=SimpleNamespace(_connection=SimpleNamespace()))
    with pytest.raises(BrowserError, match=CHANGED + "lend a browser"):
        internals.treat_as_local(browser)


def test_the_running_playwright_is_found_by_its_loop():
    with sync_playwright() as playwright:
        assert internals.running_on(asyncio.get_running_loop()) is playwright
    changed = Playwright.__new__(Playwright)
    with pytest.raises(BrowserError, match=CHANGED + "join"):
        internals.running_on(None)
    del changed


async def test_the_notes_of_a_shared_browser_stay_in_our_folder_and_are_removed(scratch):
    driver = Driver(scratch)
    try:
        program = find_browser(None, headless=True)
        browser = await (await driver.running()).playwright.chromium.launch(executable_path=program)
        endpoint = (await browser.bind("test"))["endpoint"]
        assert Path(endpoint).is_relative_to(scratch)
        assert list(scratch.glob("driver-*/bound/*"))
        internals.remove_bind_notes(scratch)
        assert not list(scratch.glob("driver-*/bound/*"))
    finally:
        await driver.close()


async def test_a_context_with_no_recorder_is_refused(tmp_path):
    """`tests/cli/authoring/test_record.py` runs the real one, on a screen."""
    context = SimpleNamespace(_impl_obj=SimpleNamespace())
    with pytest.raises(BrowserError, match=CHANGED + "open its recorder"):
        await internals.start_recorder(context, tmp_path / "script.py")


def test_the_timeout_of_expect_is_read():
    own = type(expect)()
    own.set_options(timeout=70)
    assert internals.timeout_of(own) == 70
    with pytest.raises(BrowserError, match=CHANGED + "run `expect`"):
        internals.timeout_of(object())


def test_the_browsers_revisions_are_read(monkeypatch, tmp_path):
    assert internals.browser_revisions()["chromium"].isdecimal()
    (tmp_path / "browsers.json").write_text(json.dumps({"builds": []}))
    monkeypatch.setattr(internals, "package_folder", lambda: tmp_path)
    with pytest.raises(BrowserError, match=CHANGED + "find the browser"):
        internals.browser_revisions()


def test_a_request_context_whose_fetch_takes_other_arguments_is_refused():
    requests = SimpleNamespace(_impl_obj=SimpleNamespace(_inner_fetch=lambda url, options: None))
    with pytest.raises(BrowserError, match=CHANGED + "add headers"):
        internals.wrap_fetch(requests, None)


@pytest.mark.parametrize(
    "use",
    [
        lambda changed: internals.on_listeners(changed, "download", print),
        lambda changed: internals.send_at_once(changed, "Browser.getVersion", {}),
        internals.file_name_of,
    ],
)
def test_an_attached_browser_is_refused_without_what_protects_its_owner(use):
    with pytest.raises(BrowserError, match=CHANGED):
        use(SimpleNamespace(_impl_obj=SimpleNamespace()))
