"""Playwright's real recorder with no window, and the task files that are made of what it saw."""

import contextlib
import itertools
import os
import shlex
from unittest import mock

from playwright.async_api import async_playwright

from leasewright.authoring.recording.reading import read_steps
from leasewright.authoring.recording.recorder import Recording
from leasewright.authoring.recording.task_file import write_task
from leasewright.browser import playwright_internals
from leasewright.browser.chromium.finder import find_browser
from leasewright.tasks.loading import load_app
from tests.conftest import LOOPBACK_ONLY

_numbers = itertools.count()


class Person:
    def __init__(self, page, recording):
        self.page = page
        self.activity = recording.activity
        self.read = None

    async def __call__(self, locator, method="click", *args):
        """A script, unlike a person, can act before the recorder has reached the page."""
        await locator.wait_for(state="attached")
        await locator.page.wait_for_function("!!window.__pw_refreshOverlay")
        # The second answer comes after the one that turns the page's recorder on.
        await locator.page.evaluate("__pw_refreshOverlay(), __pw_recorderState()")
        await getattr(locator, method)(*args)

    async def fill(self, label, text):
        await self(self.page.get_by_label(label))
        await self.page.keyboard.type(text)

    async def press(self, name):
        await self(self.page.get_by_role("button", name=name, exact=True))

    async def download(self, locator):
        async with locator.page.expect_download():
            await self(locator)


@contextlib.asynccontextmanager
async def recording(folder, url, state=None):
    """Gives a person at the page. Afterwards their `read` has the steps."""
    wrapper, script = folder / "chromium", folder / "recording.py"
    # The Inspector's browser gets the same executable, but none of our flags.
    flags = shlex.join([str(find_browser(None, headless=True)), LOOPBACK_ONLY])
    wrapper.write_text(f'#!/bin/sh\nexec {flags} "$@"\n')
    wrapper.chmod(0o755)
    with mock.patch.dict(os.environ, PWTEST_CLI_HEADLESS="1"):
        playwright = await async_playwright().start()
    try:
        browser = await playwright.chromium.launch(executable_path=wrapper)
        context = await browser.new_context(storage_state=state)
        context.set_default_timeout(120_000)
        made = Recording(url)
        await made.typing.watch(context)
        await made.activity.watch(context)
        await playwright_internals.start_recorder(context, script)
        person = Person(await context.new_page(), made)
        await person.page.goto(url)
        yield person
        await made.activity.stop()
        await context.close()
    finally:
        await playwright.stop()
    made.script = script.read_text()
    person.read = read_steps(made)


def written(read, folder, submit=None):
    """The task file, and its app as a worker loads it."""
    task = write_task("recorded", read, submit)
    (path := folder / f"recorded_{next(_numbers)}.py").write_text(task.text)
    print(task.text, *task.rows, *task.advice, sep="\n")
    return task, load_app(str(path))


def phases(task):
    return [(row.phase, row.does) for row in task.rows]
