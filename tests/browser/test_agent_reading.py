"""The snapshot, `read` and `type` on the many kinds of text that a page has."""

import base64
import io
import re

import pytest
from PIL import Image

from leasewright.agents.in_worker.reading import Reader
from leasewright.agents.in_worker.terms import SNAPSHOT_LENGTH
from leasewright.errors import InvalidInput, LeasewrightError
from tests.browser.test_looking import lease

pytestmark = pytest.mark.asyncio(loop_scope="module")

SECRET = "Qx7-horse-Zk9w"
LINES = "one\n\n  two\tthree "
QUOTED = '"one\\n\\n  two\\tthree "'


@pytest.fixture(autouse=True)
def any_machine_is_quick_enough(monkeypatch):
    for module in ("worker.shown_secrets", "worker.page_tree", "agents.in_worker.tree"):
        monkeypatch.setattr(f"leasewright.{module}.ANSWER_SECONDS", 30)
    monkeypatch.setattr("leasewright.worker.shown_secrets._FRAME_TIMEOUT", 30)


class View:
    def __init__(self, page, *secrets):
        self.page, self.reader = page, Reader(lease(*secrets))

    async def show(self, body):
        await self.page.set_content(body)
        return (await self.snapshot())["snapshot"]

    async def snapshot(self, start=0):
        return await self.reader.snapshot(self.page, start)

    async def read(self, selector, start=0):
        return await self.reader.read(self.page.locator(selector), selector, start)

    async def type(self, selector, text, submit=False):
        return await self.reader.fill(self.page.locator(selector), text, to_submit=submit)


async def test_the_snapshot_keeps_lines_long_names_and_an_editors_text(page):
    view = View(page)
    tree = await view.show(f"""<textarea aria-label=Top>{LINES}</textarea>
        <iframe srcdoc="<textarea aria-label=Framed>{LINES}</textarea>"></iframe>
        <div><template shadowrootmode=open><textarea aria-label=Shadow>{LINES}</textarea></template>
        </div>
        <pre><code>if a:\n    <span>b</span>()</code></pre>
        <p>Main Street 1<br>10115 Berlin <a href=map>Map</a></p>
        <div contenteditable role=textbox aria-label=Rich>first<div><br></div><div>last</div></div>
        <a href=long>{"word " * 200}end</a>""")

    for name in ("Top", "Framed"):
        (ref,) = re.findall(rf'textbox "{name}" \[ref=(\w+)\]: {re.escape(QUOTED)}', tree)
        assert (await view.reader.read(page.get_by_ref(ref), ref, 0))["value"] == LINES
    for text in ('"if a:\\n    b()"', '"Main Street 1\\n10115 Berlin"', '"first\\n\\nlast"'):
        assert text in tree
    assert "word end" in tree


async def test_a_plain_page_has_playwrights_own_tree(page):
    tree = await View(page).show("""<h2>Title</h2><a href=next style="cursor: pointer">Next</a>
        <input type=checkbox checked aria-label=Yes><input placeholder=Find aria-label=Q value=12>
        <select><option>small<option selected>large</select><button disabled>No</button>
        <p>Note: some <em>text</em></p>""")

    assert tree == await page.aria_snapshot(mode="ai")


async def test_read_gives_each_kind_of_value(page):
    view = View(page)
    await view.show("""<input id=line value=" a  b "><input id=box type=checkbox>
        <select><option value=S>small<option value=L selected>large</select>
        <pre>\n\na\n\tb\n</pre><div id=host></div><iframe></iframe>
        <div id=text>a\n  b<p style="text-transform: uppercase">c<br>d</p><i hidden>e</i>
        <table><tr><td>f<td>g</table></div>
        <div id=rich contenteditable><p>a <b>b</b></p><p><br></p><p>c</p></div>
        <div class=monaco-editor><textarea>part</textarea></div>
        <script>host.attachShadow({mode: "open"}).innerHTML = "<p>in<br>side</p>"</script>""")

    wanted = {"#line": " a  b ", "pre": "\na\n\tb\n", "#text": "a b\nc\nd\nf\tg"}
    wanted |= {"#rich": "a b\n\nc", "#host": "in\nside"}
    assert {each: (await view.read(each))["value"] for each in wanted} == wanted
    assert await view.read("select") == {"value": "L", "length": 1, "selected": ["large"]}
    assert (await view.read("#box"))["checked"] is False
    assert "formatting" in (await view.read("#rich"))["warning"]
    assert "may not be all" in (await view.read("textarea"))["warning"]
    with pytest.raises(InvalidInput, match="is a frame"):
        await view.read("iframe")


async def test_type_is_exact_or_says_that_it_was_not(page):
    view = View(page)
    await view.show("""<input id=short maxlength=3 value=old>
        <input id=cut oninput="value = value.slice(0, 2)">
        <input id=upper oninput="value = value.toUpperCase()">
        <div id=kept contenteditable style="white-space: pre-wrap">old</div>
        <div id=loose contenteditable>old</div>
        <textarea oninput="window.heard = value" onchange="window.changed = value"></textarea>""")

    for text, why in [("four", "takes 3 characters"), ("🦊🦊", "has 4"), ("a\nb", "line break")]:
        with pytest.raises(InvalidInput, match=why):
            await view.type("#short", text)
    assert await page.input_value("#short") == "old"
    with pytest.raises(LeasewrightError, match=r"from character 3 on.*Enter was not pressed"):
        await view.type("#cut", "abcd", submit=True)
    assert "did not take" in (await view.type("#upper", "abc", submit=True))["warning"]

    for text in (LINES, "\na\n", ""):
        assert await view.type("#kept", text) == {}
        assert (await view.read("#kept"))["value"] == text
    assert "did not take" in (await view.type("#loose", "a   b"))["warning"]
    assert await view.type("textarea", long := "line 🦊\n" * 5_000) == {}
    await page.focus("#short")
    assert await page.evaluate("[heard, changed]") == [long, long]


async def test_a_short_password_is_masked_in_its_field_and_no_further(page):
    view = View(page)
    tree = await view.show("""<p>Only four left</p><a href=four>four seasons</a>
        <label><input type=checkbox> Use <input id=short type=password value=four></label>
        <input type=password value=hunter22><p>hunter22 is weak</p>""")

    assert "Only four left" in tree and '"four seasons"' in tree and tree.count("four") == 3
    assert "hunter22" not in tree
    assert (await view.read("#short"))["value"] == "***"
    with pytest.raises(InvalidInput, match="overwrite the real value"):
        await view.type("#short", "***")


async def test_a_password_stays_masked_when_a_form_puts_it_in_the_address(page, site):
    view = View(page)
    form = """<form><input name=a type=password value="pre filled/9"><input name=body value=four!>
        <input name=b type=password><button>Go</button></form>"""
    await page.goto(site.url(body=form))
    await view.snapshot()
    await view.type("[name=b]", "four")
    async with page.expect_navigation():
        await page.click("button")

    seen = await view.snapshot()

    assert seen["url"] == f"{site.origin}/?a=***&body=four%21&b=***" and seen["masked"]
    assert "four!" in seen["snapshot"]


async def test_no_part_has_a_piece_of_a_secret_and_no_mask_is_typed_back(page):
    view, filler = View(page, SECRET, "1234"), "." * (SNAPSHOT_LENGTH - 7)
    tree = await view.show(f"""<textarea id=long>{filler}{SECRET} and more</textarea>
        <textarea id=notes>***a***\nkey {SECRET.upper()}\nb</textarea><textarea id=other></textarea>
        <p>Invoice INV-1234, PIN 1234</p><div id=split><p>Qx7-ho<p>rse-Zk9w</div>""")

    assert "Invoice INV-1234, PIN ***" in tree and "Zk9w" not in tree
    first = await view.read("#long")
    rest = await view.read("#long", first["next_start"])
    assert first["value"] + rest["value"] == f"{filler}*** and more"
    assert (await view.read("#split"))["value"] == "***"
    assert (await view.read("#notes"))["value"] == "***a***\nkey ***\nb"
    for field, text in [("#notes", "changed ***"), ("#other", "a copy\nkey ***")]:
        with pytest.raises(InvalidInput, match="overwrite the real value"):
            await view.type(field, text)
    with pytest.raises(InvalidInput, match="abridged"):
        await view.type("#long", re.search(r"\.+… \[.*?\]", tree)[0])
    assert await view.type("#other", "***a***") == {}


async def test_parts_fit_together_or_say_why_not(page, site):
    view = View(page)
    lines = "".join(f"<p>{n} {'word ' * 2_000}</p>" for n in range(60))
    await view.show(f"<h1>Old</h1>{lines}<p>The end</p><textarea>{'a' * 30_000}</textarea>")
    assert "The end" in (await view.snapshot(590_000))["snapshot"]
    with pytest.raises(InvalidInput, match="nothing starts at 900,000"):
        await view.snapshot(900_000)

    start = (await view.snapshot())["next_start"]
    second = await view.snapshot(start)
    await page.evaluate("document.querySelector('h1').textContent = 'Much longer'")
    again = await view.snapshot(start)
    assert again.pop("changed") and again == second

    start = (await view.read("textarea"))["next_start"]
    await page.evaluate("document.querySelector('textarea').value = '語'.repeat(30000)")
    with pytest.raises(InvalidInput, match="has changed"):
        await view.read("textarea", start)
    assert 20_000 < len((await view.read("textarea"))["value"].encode()) < 26_000
    await page.goto(site.url(body="Other"))
    with pytest.raises(InvalidInput, match="another page"):
        await view.snapshot(start)


async def test_a_picture_is_shrunk_on_a_page_that_may_run_no_script(page):
    await page.set_viewport_size({"width": 600, "height": 3_840})
    headers = {
        "content-type": "text/html",
        "content-security-policy": "sandbox; default-src 'none'",
    }
    await page.route("**/*", lambda route: route.fulfill(body="<h1>Tall</h1>", headers=headers))
    await page.goto("http://localhost/tall")

    picture = await View(page).reader.screenshot(page)

    assert picture.keys() == {"image", "mime_type"} and picture["mime_type"] == "image/png"
    assert Image.open(io.BytesIO(base64.b64decode(picture["image"]))).size == (300, 1_920)
