"""From the recorder's script to a task file. The command's tests have the real recorder."""

import json
import re
import textwrap
from dataclasses import replace
from types import SimpleNamespace
from uuid import UUID

import pytest

from leasewright import Fail
from leasewright.authoring.recording.activity import SOCKET, Action, Visit, Write
from leasewright.authoring.recording.addresses import Address
from leasewright.authoring.recording.reading import read_steps
from leasewright.authoring.recording.recorder import Recording
from leasewright.authoring.recording.task_file import write_task
from leasewright.errors import InvalidInput
from leasewright.model.url_patterns import matched_part
from leasewright.tasks.app import registry_of

pytestmark = pytest.mark.quick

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


def task(*events, passwords=(), plain=(), submit=None):
    """Each is a statement, or what followed the one before it. They are a second apart."""
    steps = [each for each in events if isinstance(each, str)]
    recording = Recording(URL, SCRIPT.format("\n".join(map(indented, steps))))
    for field, text in enumerate([*passwords, *plain]):
        for length in range(len(text)):
            recording.typing.note(field, text[: length + 1], field < len(passwords))
    activity, url = recording.activity, URL
    for second, each in enumerate(events, 1):
        if isinstance(each, Write):
            activity.writes.append(replace(each, at=second * 1000 - 500, answered=second * 1000))
        elif isinstance(each, Visit):
            activity.visits.append(replace(each, at=second * 1000))
            url = each.url
        elif found := re.search(r"\.(?:dbl)?(click|fill|press)\(", each):
            at = second * 1000
            activity.actions.append(Action(found[1], at, url, str(at), appeared=at))
    read = read_steps(recording)
    written = write_task("order", read, submit)
    exec(written.text, scope := {})
    spec = registry_of(scope["app"]).find("order")
    return SimpleNamespace(**written._asdict(), secrets=read.secrets, spec=spec)


def indented(statement):
    return "\n".join(f"    {line}" for line in statement.split("\n"))


def body(written):
    return textwrap.dedent(written.text.partition("):\n")[2]).strip().split("\n")


def test_with_no_steps_the_task_opens_the_page():
    assert body(task()) == body(write_task("order", read_steps(Recording(URL, "")))) == [GOTO]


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
    assert body(written)[0].startswith("raise Fail(")
    assert body(written)[-1].startswith("# Not understood: ")
    assert "short" not in written.text
    assert "Not understood" in written.advice[-1]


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


def click(name, more=""):
    return f'page.get_by_role("button", name="{name}"){more}.click()'


def fill(label, text):
    return f"page.get_by_label({json.dumps(label)}).fill({json.dumps(text)})"


def download(step):
    return f"with page.expect_download() as download_info:\n    {step}"


def form(path="buy"):
    return Write(0, "POST", URL + path, navigates=True, status=303)


def fetch(path="buy", **more):
    return Write(0, "POST", URL + path, status=200, **more)


def visit(path, typed=False):
    return Visit(0, URL + path, loads=True, typed=typed)


def phases(written):
    return " ".join(row.phase for row in written.rows)


BOUGHT = (fill("Prompt", "a red fox"), click("Go"), form(), visit("orders/4812"))


def test_a_page_that_moves_on_by_itself_takes_no_job_to_the_recorded_result():
    reload = visit("orders/4812/done"), f'page.goto("{URL}orders/4812/done")'
    written = task(*BOUGHT, *reload, download(click("Get")))
    assert "4812" not in written.text
    assert 'page.goto(f"{receipt}/done")' in written.text
    assert phases(written) == "configure configure submit collect"


@pytest.mark.parametrize(
    ("later", "code"),
    [
        ((visit("files/4812", True), f'page.goto("{URL}files/4812")'), 'files/{receipt}")'),
        (('page.get_by_text("Order 4812").click()',), 'get_by_text(f"Order {receipt}")'),
        (('page.get_by_text("a red fox").click()',), "get_by_text(self.prompt, exact=True)"),
        (
            (visit("?q=a+red+fox", True), f'page.goto("{URL}?q=a+red+fox")'),
            "?q={quote(self.prompt, safe='')}",
        ),
    ],
)
def test_later_steps_name_the_jobs_own_result(later, code):
    written = task(*BOUGHT, *later, download(click("Get")))
    assert code in written.text
    assert "4812" not in written.text
    assert written.advice == []


@pytest.mark.parametrize(
    "events",
    [
        (*BOUGHT, visit("files/77", True), f'page.goto("{URL}files/77")', download(click("Get"))),
        (*BOUGHT, click("History"), visit("history"), download(click("Get"))),
        (click("Go"), form(), visit("history"), download(click("Get"))),
        (click("Go"), fetch(ids={"id": "77"}), download(click("Get", ".first"))),
        (click("Go"), Write(0, SOCKET, URL)),
        ('page.div >> [.fill("x")', click("Go"), form(), visit("orders/1")),
    ],
)
def test_a_flow_that_could_be_wrong_stops_before_it_pays(events):
    written = task(*events)
    assert "stops at its first line" in written.advice[-1]
    with pytest.raises(Fail, match="delete this line"):
        written.spec.target.model_construct().configure(page=None)


def test_an_assertion_is_the_sign_that_a_socket_does_not_give():
    written = task(
        click("Go"), Write(0, SOCKET, URL), 'expect(page.get_by_text("Ok")).to_be_visible()'
    )
    assert (phases(written), written.advice) == ("configure submit submit", [])


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        # A draft is made before any input, and the last write has no id.
        (
            (click("New"), form("new"), visit("drafts/1"), fill("A", "b"), click("Go"), form()),
            "configure enter enter submit",
        ),
        ((*BOUGHT, click("Like"), fetch("like")), "configure configure submit submit"),
        ((*BOUGHT, download(click("Get")), form("export")), "configure configure submit collect"),
        ((*BOUGHT, click("Leave"), form("logout")), "configure configure submit"),
        (
            (fill("A", "b"), click("Pay"), form(), visit("list"), click("Hide"), form("hide")),
            "configure configure submit submit",
        ),
        (
            (fill("A", "b"), fetch("draft"), click("Go"), fetch("draft"), fetch(), click("Menu")),
            "configure enter submit collect",
        ),
    ],
)
def test_what_may_pay_is_in_submit(events, expected):
    assert phases(task(*events)) == expected


def test_a_sign_in_is_not_the_submission():
    signs_in = fill("Password", "open sesame"), click("Enter"), form("session"), visit("home")
    written = task(*signs_in, click("Go"), fetch(), passwords=["open sesame"])
    assert (phases(written), written.arguments) == ("configure configure enter submit", [])
    assert "sesame" not in written.text


@pytest.mark.parametrize(
    ("submit", "expected"),
    [("2", "configure submit collect"), (" 2 - 3", "configure submit submit"), ("None", "  ")],
)
def test_the_author_may_choose(submit, expected):
    assert phases(task(*BOUGHT, submit=submit)) == expected


@pytest.mark.parametrize("submit", ["0", "4", "3-2", "Go", "", "9" * 5000])
def test_a_choice_that_is_no_step_is_refused(submit):
    with pytest.raises(InvalidInput, match="from 1 to 3"):
        task(*BOUGHT, submit=submit)


@pytest.mark.parametrize("writes", [(), (click("Go"), form(), visit("orders/1"))])
def test_any_label_gives_a_name_and_any_text_an_example(writes):
    labels = [
        "Title:",
        "class",
        "Page",
        "submit",
        "JSON",
        "model name",
        "Größe (cm)",
        "件名",
        "3",
        "3",
    ]
    labels += ["What would you like to make?", "firstName", "str", "quote"]
    text = "a \"b\" {c} \\ \n''' \u2028"
    fills = [
        f"{fill(label, text).replace(').f', f').nth({n}).f')}" for n, label in enumerate(labels)
    ]
    written = task(*fills, *writes)
    assert " ".join(written.arguments) == (
        "title class_value page_value submit_value json_value the_model_name größe 件名 text "
        "text_2 text_3 first_name str_value quote_value"
    )
    schema = written.spec.arguments.schema()
    assert schema["required"] == written.arguments
    assert all(each["examples"] == [text] for each in schema["properties"].values())


def test_a_field_that_is_filled_for_each_item_keeps_each():
    add = 'page.get_by_label("Tag").press("Enter")'
    assert task(fill("Tag", "red"), add, fill("Tag", "fox"), add).arguments == ["tag", "tag_2"]


def test_a_slow_submission_is_given_time():
    waited = [visit("wait")] * 40
    written = task(click("Go"), form(), *waited, visit("orders/1"))
    assert "timeout=130)" in written.text
    assert written.spec.options.lock_timeout == 260


@pytest.mark.parametrize(
    ("before", "recorded", "same", "other"),
    [
        ("new", "u/ada/posts/17", "u/bob/posts/2", "u/ada/posts/"),
        ("new", "posts/my-first-post/edit", "posts/owl/edit", "posts/new"),
        ("new", "r/aXbQ?tab=files", "r/77", "login"),
        ("w.php?id=a&do=edit", "w.php?id=a", "w.php?id=b:c", "w.php?id=a&do=locked"),
        ("form?step=edit", "form?step=done", "form?step=done#top", "form?step=error"),
        ("#/new", "#/jobs/8f3a", "#/jobs/9", "#/login"),
        ("new", "orders/17", "orders/18?tab=1", "orders/declined"),
        ("new", f"jobs/{UUID(int=2**127)}", f"jobs/{UUID(int=7)}", "jobs/failed"),
        ("new", "812", "9", "login"),
        ("new", "thanks", "thanks?x=1", "sorry"),
    ],
)
def test_a_pattern_fits_other_jobs_and_no_other_page(before, recorded, same, other):
    inputs = ["My first post!"]
    pattern = eval(Address(URL + recorded, inputs).pattern(Address(URL + before, inputs)))
    found = [matched_part(pattern, URL + path) is not None for path in (recorded, same, other)]
    assert found == [True, True, False]


def test_a_page_that_was_named_in_the_address_is_an_argument():
    opened = visit("w.php?id=zoo:fox&do=edit", True), f'page.goto("{URL}w.php?id=zoo:fox&do=edit")'
    written = task(*opened, fill("Text", "Red"), click("Save"), form(), visit("w.php?id=zoo:fox"))
    assert (written.arguments, written.taken) == (["name", "text"], {"name": "zoo:fox"})
    assert "w.php?id={quote(self.name, safe='')}&do=edit" in written.text
