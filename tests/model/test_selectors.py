"""Reading what a selector asks for, and ranking a tree that was stored without a layout."""

import pytest

from leasewright.model import controls
from leasewright.model.records import Boundary, Cause, Evidence, Failure, Phase
from leasewright.model.selectors import wanted_by, words

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("selector", "role", "name", "marks"),
    [
        ('get_by_role("button", name="Say \\"hi\\"").first', "button", 'Say "hi"', ""),
        ('get_by_role("link", name=re.compile(r"^Save\\s", re.IGNORECASE))', "link", "Save", ""),
        ("""locator('internal:role=button[name="\\\\u4fdd"i] >> nth=0')""", "button", "保", ""),
        ('get_by_placeholder("Town")', "textbox", "Town", ""),
        ("""locator('internal:attr=[placeholder="Town"i]')""", "textbox", "Town", ""),
        ('get_by_test_id("saveButton")', "", "", "save button"),
        ("""locator("form > input[type=submit][value='Go on']")""", "button", "Go on", ""),
        ('locator("textarea#wiki__text.big")', "textbox", "", "wiki text big"),
        ('locator("button").filter(has_text="a >> b")', "button", "a >> b", ""),
        ('locator("button >> text=Save")', "button", "Save", ""),
        ("""locator("//form//button[text()='Save']")""", "button", "Save", ""),
        ("""locator("xpath=//a[contains(., 'Next')]")""", "link", "Next", ""),
    ],
)
def test_a_selector_gives_its_role_name_and_marks(selector, role, name, marks):
    wanted = wanted_by(selector)
    assert (wanted.role, wanted.name, words(wanted.marks)) == (role, name, words(marks))


def test_earlier_steps_say_where_it_is():
    wanted = wanted_by('locator("#pay").content_frame.get_by_role("dialog").get_by_text("OK")')
    assert wanted.in_frame and words(wanted.around) == {"pay", "dialog"}


@pytest.mark.parametrize("selector", ["", "***", 'locator("a', "(" * 5_000, '["' * 5_000, "f(x)"])
def test_a_selector_that_is_cut_short_or_masked_is_no_error(selector):
    assert not wanted_by(selector).name


def test_a_failure_of_an_earlier_release_is_ranked_from_its_tree():
    tree = """- banner:
  - button "Search"
- main:
  - button "Cancel"
  - 'button "草稿を保存: it''s"'
  - button:
    - text: Inside
"""
    failure = Failure(
        phase=Phase.SUBMIT,
        boundary=Boundary.SHARED_WINDOW,
        cause=Cause.TIMEOUT,
        message="",
        selector='get_by_role("button", name="保存する")',
    )
    names = ["草稿を保存: it's", "Cancel", "Inside", "Search"]
    found = controls.page_has(failure, Evidence(tree=tree, console=[], requests=[]))
    assert found == [f'button "{name}"' for name in names]
    assert controls.page_has(failure, None) == []
