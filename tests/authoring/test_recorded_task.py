"""From the recorder's script to a task file. The command's tests have the real recorder."""

import json
import textwrap

import pytest

from leasewright.authoring.recording.recorder import Recording
from leasewright.authoring.recording.task_file import write_task

URL = "https://shop.example/"
GOTO = f'page.goto("{URL}")'
SECRET = 'job.profile.secret("password")'
SCRIPT = """import re
from playwright.sync_api import Playwright, sync_playwright, expect


def run(playwright: Playwright) -> None:
    browser = playwright.chromium.launch(headless=False)
    context = browser.new_context()
{}

    # ---------------------
    context.close()
    browser.close()


with sync_playwright() as playwright:
    run(playwright)
"""


def task(*steps, passwords=(), plain=()):
    recording = Recording(URL, SCRIPT.format("\n".join(f"    {step}" for step in steps)))
    for field, text in enumerate([*passwords, *plain]):
        for length in range(len(text)):
            recording.typing.note(field, text[: length + 1], field < len(passwords))
    written = write_task("order", recording)
    compile(written.text, "order.py", "exec")
    return written


def body(written):
    return textwrap.dedent(written.text.partition("):\n")[2]).strip().split("\n")


def test_with_no_steps_the_task_opens_the_page():
    assert body(task()) == body(write_task("order", Recording(URL, ""))) == [GOTO]


def test_after_clear_the_persons_tab_is_still_the_jobs_page():
    written = task(
        'page.goto("about:blank")',
        'page1.goto("https://shop.example/cart")',
        'page1.get_by_text("é page1").filter(has=page1.get_by_text(re.compile(r"^a$"))).click()',
        "page2 = context.new_page()",
        'page2.goto("chrome://new-tab-page/")',
        "page1.close()",
        "page.close()",
    )
    assert written.text.startswith("import re\n")
    assert body(written) == [
        'page.goto("https://shop.example/cart")',
        'page.get_by_text("é page1").filter(has=page.get_by_text(re.compile(r"^a$"))).click()',
    ]


def test_a_sites_text_is_unchanged():
    text = json.dumps('a\u2028 "b" {name}\n    context.close()', ensure_ascii=False)
    step = f"page.get_by_text({text}).click()"
    assert body(task(step)) == [GOTO, step]


@pytest.mark.parametrize("selector", ["div >> [", "locator(print(1))", 'evaluate("1")'])
def test_a_selector_that_was_not_quoted_stays_a_comment(selector):
    written = task(f'page.{selector}.fill("short")', passwords=["short"])
    assert body(written)[1].startswith("# Not understood: ")
    assert "short" not in written.text
    assert "Not understood" in written.advice[0]


def test_each_password_has_one_name():
    written = task(
        'page.locator("#old").fill("fir")',
        'page.locator("#old").press("Alt+s")',
        'page.locator("#old").fill("first")',
        'page.locator("#new").fill("second")',
        'page.locator("#again").fill("second")',
        'expect(page.locator("#old")).to_have_value("fir")',
        'page.goto("https://shop.example/first")',
        passwords=["first", "second", "second"],
    )
    assert written.secrets == ["password", "password_2"]
    assert body(written)[1:] == [
        f'page.locator("#old").fill({SECRET})',
        'page.locator("#new").fill(job.profile.secret("password_2"))',
        'page.locator("#again").fill(job.profile.secret("password_2"))',
        f'expect(page.locator("#old")).to_have_value({SECRET})',
        'page.goto("https://shop.example/first")',
    ]


def test_a_password_is_taken_out_of_addresses_and_snapshots():
    tree = '- textbox "A: b": /open sesame \\d+/\n- textbox:\n  - /placeholder: x\n  - text: sesame'
    written = task(
        'page.goto("https://shop.example/?key=open+sesame+42&go")',
        f'expect(page.locator("form")).to_match_aria_snapshot({json.dumps(tree)})',
        passwords=["open sesame 42"],
    )
    bare = json.dumps('- textbox "A: b"\n- textbox:\n  - /placeholder: x')
    assert body(written) == [
        f"page.goto('https://shop.example/?key=' + {SECRET} + '&go')",
        f'expect(page.locator("form")).to_match_aria_snapshot({bare})',
    ]
