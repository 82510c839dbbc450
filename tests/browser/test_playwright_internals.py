"""Each use of Playwright's private parts works. `later_playwright/` has them changed."""

import re
from pathlib import Path

import pytest

import leasewright
from leasewright.browser import playwright_internals as internals
from leasewright.browser.chromium.driver import Driver
from leasewright.tasks.missing_button import selector_of
from tests.browser.browsers import Launcher

REPOSITORY = Path(__file__).parents[2]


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


def test_later_releases_are_allowed_and_the_constraints_keep_the_tested_one():
    assert re.search(r'"playwright>=[\d.]+",', (REPOSITORY / "pyproject.toml").read_text())
    assert f"playwright=={internals.TESTED}" in (REPOSITORY / "constraints.txt").read_text().split()


async def test_every_feature_works_and_a_shared_browser_leaves_no_note(scratch):
    driver = Driver(scratch)
    try:
        async with Launcher(driver, scratch) as launch:
            browser = await launch()
            context, playwright = browser.context, browser.playwright
            features = internals.FEATURES
            assert [
                f.name for f in features if not await f.works(context, playwright=playwright)
            ] == []
            assert await browser.cookies() == []
            assert Path(await internals.share(playwright, context, scratch)).is_relative_to(scratch)
            [notes] = scratch.glob("driver-*/bound")
            assert not list(notes.iterdir())
    finally:
        await driver.close()


@pytest.mark.parametrize(
    ("spelled", "selector"),
    [
        ("<Locator frame=<Frame url='/?token=1'> selector=\"a[b='c']\">", "\"a[b='c']\""),
        ("<Locator selector='#pay' frame=<Frame url='/?token=1'>>", "'#pay'"),
        ("Locator('#pay', in '/?token=1')", "'...'"),
    ],
)
def test_no_spelling_of_a_locator_gives_its_frames_address_away(spelled, selector):
    assert selector_of(type("Locator", (), {"__repr__": lambda _: spelled})()) == selector
