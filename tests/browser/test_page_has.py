"""What a failure says that the page has, in the place of a control that is renamed or gone."""

import pytest
from playwright.async_api import Error

from leasewright.model import controls, selectors
from leasewright.model.records import Phase
from leasewright.tasks.missing_button import selector_of
from leasewright.worker import evidence, page_capture
from tests.browser.test_looking import lease

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOP = """<meta charset=utf-8><header><h1><a href=/>Our site</a></h1>
<form role=search><input aria-label=Query><button>Search</button></form></header>
<nav><a href=/saved>Saved pages</a> <a href=/help>Help</a></nav>"""
BUTTONS = """<button>Publish</button><button name=preview>Preview</button><button>Cancel</button>"""
EDITOR = f"""<h1>Editing</h1><p>Write what you like, and then send it off.</p>
<div role=toolbar><button title=Smileys>☺</button><button>Size</button></div>
<form method=post><textarea aria-label=Text></textarea><input name=id type=hidden>
{BUTTONS}</form>"""
CHAT = """<div><button>Neuer Chat</button><button>Speicher</button></div><div><div>
<div contenteditable role=textbox aria-label=Text></div>
<div><button aria-haspopup=menu>Modell</button>
<button aria-label=Anhang><svg height=9></svg></button>
<button style="background: royalblue">Los</button></div></div></div>"""
ADDRESS = """<form method=post><label>Text <input></label><label>Town <input></label>
<label>Land <select><option>A</select></label><label>Note <input></label></form>"""
RESULT = """<h1>Picture 4</h1><a href=/all>All pictures</a> <a href=/files/4.png>Get it</a>"""
VEIL = '<div style="position: fixed; inset: 0; background: #0008">'
LOCKED = "<h1>Page locked</h1><p>Somebody else is editing this page.</p>"


@pytest.fixture(autouse=True)
def quick_captures(monkeypatch):
    async def none(*_, **__):
        return None

    monkeypatch.setattr(page_capture, "_TIMEOUT", 20)
    monkeypatch.setattr(page_capture, "picture", none)


def save(page):
    return page.get_by_role("button", name="Save", exact=True)


@pytest.fixture
def page_has(page, site):
    async def missing(body, find=save, action="click", phase="submit", secrets=(), status=200):
        await page.goto(site.url(body=f"{TOP}<main>{body}</main>", status=status))
        # An address that has the body would name every heading.
        await page.evaluate("history.replaceState(0, '', '/orders')")
        for frame in page.frames:
            for field in await frame.get_by_role("textbox", name="Text").all():
                await field.fill("typed")
        given = ["x"] if action in ("fill", "select_option") else []
        given = [[]] if action == "set_input_files" else given
        with pytest.raises(Error) as raised:
            await getattr(find(page), action)(*given, timeout=30)
        held = lease(*secrets)
        kept = await page_capture.capture(page, [], held)
        assert "[at=" not in kept.tree and "[box=" not in kept.tree
        found = evidence.describe(held, Phase(phase), raised.value, kept).page_has
        # A call that a time limit cuts off has the selector in another spelling.
        wanted = selectors.wanted_by(f"locator({selector_of(find(page))})", action)
        assert controls.likeliest(wanted, Phase(phase), kept.outline) == found
        return found

    return missing


async def test_a_renamed_button_comes_first(page_has):
    publish = ['button "Publish"', 'button "Preview"', 'button "Cancel"']
    assert (await page_has(EDITOR))[:3] == publish
    for find in (
        lambda page: page.locator("#save-button"),
        lambda page: page.get_by_test_id("save"),
        lambda page: page.get_by_text("保存する"),
        lambda page: page.locator("form >> button:has-text('Save')"),
    ):
        found = await page_has(EDITOR, find)
        assert found[0] == publish[0] and not [each for each in found if "heading" in each]

    newsletter = "<form method=post><input aria-label=Mail><button>Subscribe</button></form>"
    assert (await page_has(newsletter + EDITOR))[0] == publish[0]
    assert (await page_has(CHAT))[0] == 'button "Los"'
    clickable = '<input aria-label=Text><div style="cursor: pointer" onclick="">Send</div>'
    assert (await page_has(clickable))[0] == 'text "Send"'
    # The old name lives on in an attribute.
    renamed = EDITOR.replace(">Preview<", ">Try it<")
    preview = await page_has(renamed, lambda page: page.get_by_role("button", name="Preview"))
    assert preview[0] == 'button "Try it"'


async def test_frames_shadow_trees_and_the_selectors_scope_count(page_has):
    framed = f"<button>Outer</button><iframe srcdoc='{EDITOR}'></iframe>"
    found = await page_has(framed, lambda page: save(page.frame_locator("iframe")))
    assert found[0] == 'button "Publish"'
    shadow = f"<button>Outer</button><p-e><template shadowrootmode=open>{EDITOR}</template></p-e>"
    assert (await page_has(shadow))[0] == 'button "Publish"'
    cards = "<div id=post><button>One</button></div><div id=billing><button>Two</button></div>"
    assert (await page_has(cards, lambda page: save(page.locator("#billing"))))[0] == 'button "Two"'


async def test_a_renamed_field_or_link_comes_first(page_has):
    async def first(body, find, action, phase="configure"):
        return (await page_has(body, find, action, phase))[0]

    def city(page):
        return page.get_by_label("City")

    assert await first(ADDRESS, city, "fill") == 'textbox "Town"'
    assert await first(ADDRESS, city, "select_option") == 'combobox "Land"'
    assert await first("<textarea id=body></textarea>", city, "fill") == "textbox #body"
    upload = f"{ADDRESS}<input type=file id=scan hidden>"
    assert await first(upload, city, "set_input_files") == "input[type=file] #scan"
    link = await first(RESULT, lambda p: p.get_by_role("link", name="Download"), "click", "collect")
    assert link == 'link "Get it"'


async def test_the_reason_for_a_missing_control_comes_first(page_has):
    denied = "<h1>Zugriff verweigert</h1><form method=post><input><input type=password><button>OK"
    expired = f"{VEIL}<div role=dialog><h2>Session over</h2><button>Renew</button></div></div>"
    for body, reason in {
        LOCKED: 'heading "Page locked"',
        f"{LOCKED}<textarea readonly>Its text</textarea>": 'heading "Page locked"',
        denied: 'heading "Zugriff verweigert"',
        "<h1>Orders</h1><div role=alert>Out of <b>stock</b></div>": 'alert "Out of stock"',
        "<h1>Orders</h1><p class=error-banner>Try later</p>": 'alert "Try later"',
        f"<button>Save</button>{expired}": 'dialog "Session over"',
        f"<button>Save</button>{VEIL}Wait a moment</div>": 'dialog "Wait a moment"',
        EDITOR.replace("</form>", "<button disabled>Save</button>"): 'button "Save" [disabled]',
        "<h1>Orders</h1><div hidden><button>Save</button></div>": 'button "Save" [hidden]',
    }.items():
        assert (await page_has(body))[0] == reason
    assert (await page_has("<h1>Gone</h1><table><td>1</table>", status=410))[0] == 'heading "Gone"'
    assert 'heading "Page locked"' in (await page_has(f"{LOCKED}<button>Back</button>"))[:2]
    warned = await page_has(f"<p role=alert>Closed on Sunday</p>{EDITOR}")
    assert warned[:2] == ['button "Publish"', 'alert "Closed on Sunday"']


async def test_what_an_ordinary_page_says_is_no_reason(page_has):
    for body in (
        EDITOR.replace(BUTTONS, ""),
        "<h1>Orders</h1><p>Your orders are all listed on this page.</p>",
        f"<h1>On foxes</h1><p>{'They are quick and brown. ' * 40}</p>",
        "<h1>Reports</h1><button>Get all</button>",
        f"{EDITOR}<p role=alert class=alert-success>Welcome back</p><p role=alert hidden>No</p>",
        f"<dialog id=d>{EDITOR}</dialog><script>d.showModal()</script>",
    ):
        found = await page_has(body)
        assert found and all(each.startswith(("button", "link")) for each in found), body


async def test_no_secret_is_shown(page_has):
    secret = "Qx7-horse-Zk9w"
    body = f"""<input type=password value="typed  in secret"><button id={secret}>&nbsp;</button>
    <button>As {secret}</button>
    <p role=alert style="text-transform: uppercase">No {secret}, nor typed  in secret</p>
    <p role=alert>{"a" * 190} <b>Qx7-ho</b><i>rse-Zk9w</i></p>"""
    found = await page_has(body, secrets=[secret])
    assert {'alert "No ***, nor ***"', 'button "As ***"', "button"} <= {*found}
    assert "qx7" not in str(found).lower()


async def test_a_huge_page_or_one_that_breaks_scripts_still_gives_a_list(page_has):
    rows = "<script>document.write('<a href=/a>Row</a><button>Open</button>'.repeat(1200))</script>"
    assert (await page_has(rows + EDITOR))[0] == 'button "Publish"'
    broken = "<script>JSON.stringify = () => '{\"controls\": 7}'</script>"
    assert (await page_has(broken + EDITOR))[0] == 'button "Publish"'
