"""A person at the control room in real Chromium, for the dashboard's and the view's tests."""

import asyncio
import contextlib
import re
import threading
from concurrent.futures import Future

from playwright.sync_api import expect, sync_playwright

from leasewright.browser.chromium.finder import find_browser
from leasewright.web.server import Server
from tests.conftest import LOOPBACK_ONLY
from tests.support import stores

PATIENCE = 90_000
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}


@contextlib.contextmanager
def viewers_browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_browser(None, headless=True), args=[LOOPBACK_ONLY]
        )


@contextlib.contextmanager
def person(browser, link, expected="$^", **options):
    """A signed-in page. On the way out it must have had no error, and asked no other host."""
    origin = "/".join(link.split("/")[:3])
    complaints = []

    def on_console(message):
        # Chromium reports each refusal by the server, which tests provoke on purpose.
        harmless = f"responded with a status of 4|{expected}"
        if message.type == "error" and not re.search(harmless, message.text):
            complaints.append(message.text)

    def on_request(request):
        if not request.url.startswith((f"{origin}/", "data:", "blob:")):
            complaints.append(f"asked for {request.url}")

    with browser.new_context(base_url=origin, **options) as context:
        context.set_default_timeout(PATIENCE)
        context.on("console", on_console)
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        context.on("request", on_request)
        page = context.new_page()
        page.goto(link)
        page.get_by_role("navigation", name="Main").wait_for()
        page.wait_for_load_state()
        yield page
    assert complaints == []


@contextlib.contextmanager
def control_room(browser, client, app=None, **options):
    with Server(client, app=app) as server, person(browser, server.sign_in_url, **options) as page:
        yield page


@contextlib.contextmanager
def in_thread(function, *args, **keywords):
    """A test that fails does not wait for the call, which may then never end."""
    call = Future()

    def run():
        try:
            call.set_result(function(*args, **keywords))
        except BaseException as error:
            call.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    yield call
    thread.join()


def drain(app):
    """On a thread, since Playwright's blocking API keeps an event loop running on this one."""
    with in_thread(asyncio.run, stores.drain(app)) as draining:
        draining.result()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


class Questions(list):
    """What the page has asked. It is told yes, until `answer` is set to False."""

    answer = True

    def __init__(self, page):
        page.on("dialog", self._reply)

    def _reply(self, dialog):
        self.append(dialog.message)
        dialog.accept() if self.answer else dialog.dismiss()


def said(page):
    return page.locator("#toast")


def settled(page):
    """No action is under way, and no button has just moved."""
    expect(page.locator("[aria-busy], [aria-disabled]")).to_have_count(0)


def click_twice(page, name, after):
    """A double click whose second half comes once `after` has been shown, on whatever is there."""
    button = page.get_by_role("button", name=name, exact=True)
    button.hover()
    page.mouse.down()
    page.mouse.up()
    after()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    settled(page)


def tab_to(page, role, name, key="Tab"):
    """By the keyboard alone."""
    target = page.get_by_role(role, name=name, exact=True).first
    target.wait_for()
    for _ in range(150):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press(key)
    raise AssertionError(f"Tab does not reach the {role} {name!r}.")
