"""Which steps of an untidy recording a job runs only once, and that any recording gives a file."""

import ast
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leasewright.authoring.recording.activity import SOCKET, Action, Write
from leasewright.authoring.recording.reading import read_steps
from leasewright.authoring.recording.recorder import Recording
from leasewright.cli.authoring import record
from leasewright.errors import LeasewrightError
from tests.authoring.test_recorded_task import (
    BOUGHT,
    SCRIPT,
    URL,
    click,
    download,
    fetch,
    fill,
    form,
    indented,
    phases,
    task,
    visit,
)

pytestmark = pytest.mark.quick

TYPED = fill("A", "b")
REFUSED = replace(fetch(), status=422)
FRAME = Write(0, SOCKET, URL)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        # A try that the page or the site refused, and impatience before or after the write.
        ((TYPED, click("Go"), fill("A", "c"), click("Go"), fetch()), "- - configure submit"),
        ((TYPED, click("Go"), REFUSED, TYPED, click("Go"), fetch()), "- - configure submit"),
        ((TYPED, click("Go"), fetch(), click("Go"), fetch()), "configure - submit"),
        ((TYPED, click("Go"), fetch(), click("Go"), REFUSED), "configure submit -"),
        ((TYPED, click("Go"), fetch(), click("Go")), "configure submit -"),
        # A second order.
        (
            (TYPED, click("Go"), fetch(ids={"id": "1"}), TYPED, click("Go"), fetch()),
            "configure submit submit submit",
        ),
        # Any button but the submission may be pressed twice.
        (
            (click("+"), fetch("cart"), click("+"), fetch("cart"), TYPED, click("Go"), form()),
            "enter enter enter submit",
        ),
        # Nothing says that the first form only leads to the second.
        (
            (TYPED, click("Bestellen"), form(), visit("list"), click("Hide"), form("hide")),
            "configure submit submit",
        ),
        ((click("Buy"), fetch(), TYPED, click("Save"), form("name")), "submit submit submit"),
        # All the site's requests go to one address.
        (
            (TYPED, fetch("api"), click("Go"), fetch("api"), click("Show"), fetch("api")),
            "enter submit submit",
        ),
        ((click("New"), fetch("new"), TYPED, click("Go"), FRAME), "enter enter submit"),
        (
            (
                TYPED,
                'page.get_by_label("A").press("Tab")',
                fetch("draft"),
                click("Preview"),
                fetch("draft"),
                form("edit"),
                click("Save"),
                form("edit"),
            ),
            "configure enter enter submit",
        ),
        # The write came only after the next click.
        ((TYPED, click("Send"), click("Inbox"), fetch()), "configure submit submit"),
        (
            (TYPED, click("Next"), form("next"), download(click("Buy")), form()),
            "configure enter submit",
        ),
        ((TYPED, click("Approve"), form("hours/sign-off")), "configure submit"),
    ],
)
def test_a_job_pays_once_and_only_in_submit(events, expected):
    assert phases(task(*events)).replace("left out", "-") == f"configure {expected}"


def test_a_range_keeps_every_press():
    presses = TYPED, click("Go"), fetch(), click("Go"), fetch()
    assert "--submit 3-4" in task(*presses).advice[0]
    assert phases(task(*presses, submit="3-4")) == "configure configure submit submit"


def test_a_form_with_a_new_password_is_no_sign_in():
    user = fill("Name", "ada"), fill("Key", "open sesame"), fill("Again", "open sesame")
    saved = click("Save"), form("users"), visit("users/7")
    written = task(*user, *saved, click("Done"), form("users/7"), passwords=["open sesame"] * 2)
    assert phases(written).endswith("configure submit submit")


@pytest.mark.parametrize(
    "events",
    [
        (click("New"), form("new"), visit("drafts/771"), click("Draft 771"), TYPED, *BOUGHT[1:]),
        (TYPED, click("Go"), fetch(ids={"id": "123", "file_id": "456"}), click("123 of 456")),
    ],
)
def test_a_step_that_names_the_recorded_job_stops_the_flow(events):
    assert "names what the recording made" in task(*events).advice[-1]


def test_a_file_that_is_named_after_the_receipt():
    written = task(*BOUGHT, download(click("order-4812.pdf")))
    assert 'name=f"order-{receipt}.pdf"' in written.text


def test_a_key_in_the_results_address_is_not_kept():
    shown = replace(visit("?key=s3cret&job=4812"), loads=False)
    events = click("Go"), fetch(ids={"id": "4812"}), click("Open"), shown, download(click("Get"))
    assert "s3cret" not in task(*events).text


def test_text_that_was_cleared_from_the_script_stops_the_task():
    recording = Recording(URL, SCRIPT.format(indented(click("Go"))))
    recording.activity.actions += [
        Action("fill", 1, URL, "#user", names=["user"]),
        Action("fill", 2, URL, "#text", names=["Prompt", "text"]),
        Action("click", 3, URL, "Go", fields="text"),
    ]
    [gap] = read_steps(recording).gaps
    assert "typed into Prompt" in gap


def test_a_fault_of_ours_still_hands_over_the_steps(monkeypatch, tmp_path):
    steps = fill("Key", "open sesame"), click("Go")
    recording = Recording(URL, SCRIPT.format("\n".join(map(indented, steps))))
    recording.typing.note(1, "open sesame", True)
    monkeypatch.setattr("leasewright.authoring.recording.split.choose", lambda *_: {}["sesame"])
    with pytest.raises(LeasewrightError, match="as comments") as raised:
        record._hand_over(None, "order", "main", recording, tmp_path / "order.py")
    text = (tmp_path / "order.py").read_text()
    assert f"# {click('Go')}\n" in text
    assert "sesame" not in text + str(raised.value)
    assert ast.parse(text).body == []


ODD = ["Go", "Buy", "Model 3", "a red fox", "4812", "\ud83d", "{x}", '"', "\\", "'", "\n", "é", " "]
words = st.lists(st.sampled_from([*ODD, "page", "receipt"]), min_size=1, max_size=3).map("".join)
paths = st.sampled_from(
    ["", "orders/4812", "a%20red%20fox", "w?id=Go&x", "#/jobs/4812", "{x}/'\\", "logout", "4812"]
)
locators = st.builds(
    lambda tab, how, text: f"{tab}.{how.format(json.dumps(text))}",
    st.sampled_from(["page"] * 5 + ["page1"]),
    st.sampled_from(
        [
            "get_by_text({})",
            'get_by_role("option", name={})',
            "locator({}).first",
            "get_by_label({})",
        ]
    ),
    words,
)
calls = st.one_of(
    st.builds(
        "{}.{}".format, locators, st.sampled_from(["click()", "dblclick()", 'press("Enter")'])
    ),
    st.builds("{}.fill({})".format, locators, words.map(json.dumps)),
    st.builds(
        "{}.set_input_files({})".format, locators, st.sampled_from(['"a"', '["a", "b"]', "[]"])
    ),
    st.builds(lambda path: f"page.goto({json.dumps(URL + path)})", paths),
)
events = st.one_of(
    calls,
    st.builds("{}.click()".format, locators),
    calls.map(download),
    calls.map("with page.expect_popup() as page1_info:\n    {}".format),
    st.builds("expect({}).to_contain_text({})".format, locators, words.map(json.dumps)),
    st.sampled_from(['page.once("dialog", lambda dialog: dialog.dismiss())', "page1.close()"]),
    st.sampled_from(["page.div >> [.click()", FRAME, REFUSED, fetch(success="ok")]),
    paths.map(form),
    st.builds(lambda path, name: fetch(path, ids={"id": name}), paths, words),
    st.builds(visit, paths, st.booleans()),
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(events, min_size=3, max_size=12), st.sampled_from([None, None, "1", "none"]))
def test_any_recording_gives_a_file_that_uses_each_argument(recorded, submit):
    written = task(*recorded, submit=submit)
    nodes = list(ast.walk(ast.parse(written.text.encode())))
    read = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    read |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    assert set(written.arguments) <= read
