"""Looking at a page does not change it, and a frame that does not answer costs only its part."""

import asyncio
import html
import io
from types import SimpleNamespace

import pytest
from PIL import Image

from leasewright.agents.in_worker.actions import Actions
from leasewright.browser import lookout, reuse
from leasewright.browser.frames import is_frozen
from leasewright.browser.logins import local_storage
from leasewright.browser.tabs import own_session
from leasewright.model.masking import Mask
from leasewright.web.remote import popups
from leasewright.worker import page_capture
from tests.browser.browsers import on_both
from tests.support.waiting import until_async
from tests.worker.test_screenshots import STYLE, colours

pytestmark = pytest.mark.asyncio(loop_scope="module")
# Only full Chromium gives another site a process of its own, which can freeze alone.
on_full = pytest.mark.parametrize("browser", ["full"], indirect=True)

PDF = "%PDF-1.1\n1 0 obj<</Type/Catalog>>endobj trailer<</Root 1 0 R>>"
CODE = '<input autocomplete="one-time-code" value="{}">'
# It waits for the site and not in a loop, which would take a core from the other tests.
FREEZE = """<script>function freeze() {
    const request = new XMLHttpRequest();
    request.open("GET", "/frozen?wait=thaw", false);
    request.send();
}</script>"""
SPY = """() => {
    window.heard = [];
    new MutationObserver(changes => heard.push(...changes.map(each => each.type))).observe(
        document, {subtree: true, attributes: true, childList: true, characterData: true});
    const kinds = `focus blur input change select selectionchange scroll resize visibilitychange
        keydown keyup`;
    for (const kind of kinds.split(/\\s+/)) addEventListener(kind, () => heard.push(kind), true);
}"""
DRAWN = "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
STATE = """() => [
    [...document.querySelectorAll("input")].map(each => [each.value, each.selectionStart]),
    document.activeElement.id, document.hasFocus(), scrollY, innerWidth, innerHeight,
]"""


@pytest.fixture(autouse=True)
def any_machine_is_quick_enough(monkeypatch):
    monkeypatch.setattr(page_capture, "_TIMEOUT", 20)


def labels(popup):
    return [option["label"] for option in popup.offer["options"]]


def lease(*secrets):
    mask = Mask.of(secrets)
    none = SimpleNamespace(secrets=list)
    login = SimpleNamespace(cookies=[], local_storage={}, session_storage={}, authorizations=none)
    browser = SimpleNamespace(login=login, proxy=None, access=none)
    return SimpleNamespace(mask=mask, known_values=list, redact=mask.text, browser=browser)


def elsewhere(site, **answer):
    return site.url(**answer).replace(site.origin, site.other_origin)


def frame_of(url, attributes=""):
    return f'<iframe {attributes} src="{html.escape(url)}"></iframe>'


def unloaded(site):
    """A frame whose site never answers, and a lazy one."""
    lazy = frame_of(site.url("/lazy", body="<button>Late</button>"), 'loading="lazy"')
    return f'{frame_of(elsewhere(site, wait="never"))}<div style="height: 20000px"></div>{lazy}'


async def show(page, site, body):
    await page.goto(site.url(body=body), wait_until="domcontentloaded")


async def freeze(frame, site):
    before = len(site.requests("/frozen"))
    # Under a trace, Playwright's own call would go on to read the frozen frame.
    session = await own_session(frame)
    await session.send("Runtime.evaluate", {"expression": "setTimeout(freeze)"})

    async def frozen():
        return len(site.requests("/frozen")) > before

    await until_async(frozen)


async def frame_named(page, name):
    await page.frame_locator(f"[name={name}]").locator("input").wait_for()
    return page.frame(name)


@on_both
async def test_a_code_is_masked_in_any_field_and_the_page_notices_nothing(page, site):
    fields = {
        'type="number" autocomplete="one-time-code"': "493817",
        'type="tel" autocomplete="ONE-TIME-CODE"': "582046",
        'autocomplete="section-pay one-time-code webauthn"': "671935",
        'type="search" autocomplete=" One-Time-Code "': "760824",
        'type="email" autocomplete="Current-Password webauthn"': "859713",
        'type="PASSWORD" style="color: black"': "948602",
        # It does not parse, so the field shows it and has no value.
        'type="number" autocomplete="one-time-code" lang="en"': "137-591",
    }
    inputs = "".join(f"<input id=f{n} {each}>" for n, each in enumerate(fields))
    wrapped = '<x-code autocomplete="one-time-code"><input value="226480"></x-code>'
    top = f'{STYLE}<div style="height: 100px"></div><h1>Kept</h1>'
    await show(page, site, f"{top}{inputs}{wrapped}{unloaded(site)}")
    for n, code in enumerate(fields.values()):
        await page.locator(f"#f{n}").press_sequentially(code)
    await page.evaluate("f1.focus(); f1.setSelectionRange(2, 4); scrollTo(0, 50)")
    await page.evaluate(DRAWN)
    await page.evaluate(SPY)
    before = await page.evaluate(STATE)

    kept = await page_capture.capture(page, [], lease())

    await page.evaluate(DRAWN)
    assert await page.evaluate("heard") == []
    assert await page.evaluate(STATE) == before and before[0][0][0] == "493817"
    assert 'heading "Kept"' in kept.tree
    assert [code for code in (*fields.values(), "226480") if code in kept.tree] == []
    assert colours(kept.screenshot) == (False, True)
    assert Image.open(io.BytesIO(kept.screenshot)).size == tuple(before[-2:])

    assert not site.requests("/lazy")
    await page.locator("[loading]").scroll_into_view_if_needed()
    await page.frame_locator("[loading]").get_by_text("Late").click()


@on_both
async def test_frames_without_a_document_are_not_waited_for(page, site, monkeypatch):
    for limit in ("ANSWER_SECONDS", "_FRAME_TIMEOUT"):
        monkeypatch.setattr(f"leasewright.worker.shown_secrets.{limit}", 30)
    inner = site.url(body=f"{STYLE}<h1>Inner</h1>{CODE.format(493817)}{unloaded(site)}")
    frames = [
        frame_of(inner, 'name="inner"'),
        frame_of(site.url(body="<input aria-label=Boxed>"), 'sandbox name="boxed"'),
        frame_of(site.url(wait="never"), "sandbox"),
        frame_of(site.url(status=204)),
        frame_of(site.url("/a.pdf", type="application/pdf", body=PDF)),
    ]
    await show(page, site, f"{STYLE}<h1>Kept</h1>{''.join(frames)}{unloaded(site)}")
    await frame_named(page, "inner")
    await frame_named(page, "boxed")

    kept = await page_capture.capture(page, [], lease("Qx7-horse-Zk9w"))

    assert all(each in kept.tree for each in ('"Kept"', '"Inner"', '"Boxed"'))
    assert "493817" not in kept.tree
    assert colours(kept.screenshot) == (False, True)
    await show(page, site, unloaded(site))
    assert [await is_frozen(each, 30) for each in page.frames] == [False] * 3
    assert not site.requests("/lazy")


@on_full
async def test_a_frozen_frame_and_a_stuck_pop_up_cost_only_their_parts(browser, page, site):
    nested = frame_of(site.url(body=f"{STYLE}{CODE.format(582046)}"), 'name="nested"')
    other = elsewhere(site, body=f"{STYLE}{FREEZE}{CODE.format(493817)}{nested}")
    sound = frame_of(site.url(body="<input aria-label=Sound>"), 'name="sound"')
    drop_down = "<select><option>text<option>call</select>"
    frames = frame_of(other, 'name="other" style="height: 200px"') + sound
    await show(page, site, f"{STYLE}<h1>Kept</h1>{frames}<script>console.error('Oops')</script>")
    frozen, sound = await frame_named(page, "other"), await frame_named(page, "sound")
    await sound.set_content(f"<input aria-label=Sound>{drop_down}")
    actions = Actions(SimpleNamespace(_run=SimpleNamespace(held=lease()), progress=ignore), page)
    async with page.expect_popup() as opening:
        await page.evaluate("url => void open(url)", elsewhere(site, body=FREEZE))
    pop_up = await opening.value
    await pop_up.wait_for_load_state()
    await page.bring_to_front()
    await sound.click("select")
    # The pop-up is of the same site, and so in the same process.
    await freeze(frozen, site)

    kept, seen, offered = await asyncio.gather(
        page_capture.capture(page, [], lease()),
        actions.snapshot(0),
        popups.take_over(page, clicked=True),
    )

    for tree in (kept.tree, seen["snapshot"]):
        assert '"Kept"' in tree and '"Sound"' in tree
        assert "493817" not in tree and "582046" not in tree
    assert "# The pop-up at" in kept.tree and "pop-up does not answer" in seen["note"]
    assert "Oops" in kept.console and "NOT READ: this frame" in seen["snapshot"]
    assert colours(kept.screenshot) == (False, True)
    assert labels(offered) == ["text", "call"]
    site.gates["thaw"].set()
    assert "note" not in await actions.snapshot(0) and actions._page is pop_up


@on_full
async def test_a_frozen_frame_is_covered_under_a_trace_too(page, site):
    other = elsewhere(site, body=f"{STYLE}{FREEZE}{CODE.format(493817)}")
    await show(page, site, f"{STYLE}<h1>Kept</h1>" + frame_of(other, 'name="other"'))
    frozen = await frame_named(page, "other")
    await page.context.tracing.start(snapshots=True)
    await freeze(frozen, site)
    try:
        kept = await page_capture.capture(page, [], lease())
    finally:
        site.gates["thaw"].set()
        await page.context.tracing.stop()

    assert '"Kept"' in kept.tree and colours(kept.screenshot) == (False, True)


def ignore(*_):
    return None


@on_full
async def test_a_frame_that_thaws_or_goes_while_it_is_read_shows_no_code(page, site, monkeypatch):
    slow = elsewhere(site, body=f"{FREEZE}{CODE.format(493817)}")
    await show(page, site, "<h1>Kept</h1>" + frame_of(slow, 'name="slow"'))
    await freeze(await frame_named(page, "slow"), site)
    read = page.aria_snapshot

    async def read_while_things_change(**options):
        site.gates["thaw"].set()
        brief = f"<iframe name=brief srcdoc='{CODE.format(582046)}'></iframe>"
        await page.evaluate("html => document.body.insertAdjacentHTML('beforeend', html)", brief)
        await frame_named(page, "brief")
        whole.append(await read(mode="ai"))
        await page.evaluate("document.querySelector('[name=brief]').remove()")
        return whole[0]

    whole = []
    monkeypatch.setattr(page, "aria_snapshot", read_while_things_change)
    tree = (await page_capture.capture(page, [], lease())).tree

    assert "493817" in whole[0] and "582046" in whole[0]
    assert '"Kept"' in tree and "493817" not in tree and "582046" not in tree


@on_both
async def test_the_remote_view_closes_a_list_unnoticed(page, site):
    await show(page, site, f"<select><option>text<option>call</select>{unloaded(site)}")
    await page.click("select")
    await page.wait_for_selector("select:open")
    await page.evaluate(DRAWN)
    await page.evaluate(SPY)

    assert labels(await popups.take_over(page, clicked=True)) == ["text", "call"]

    await page.wait_for_selector("select:not(:open):focus")
    assert await page.evaluate("heard") == []


@on_full
async def test_the_address_of_a_frozen_frame_is_still_a_sign(page, site, monkeypatch):
    monkeypatch.setattr(lookout, "_TIMEOUT", 0.2)
    sign_in = elsewhere(site, path="/login", body=f"{FREEZE}<input>")
    await show(page, site, frame_of(sign_in, 'name="other"') + unloaded(site))
    await freeze(await frame_named(page, "other"), site)

    sign = await lookout.Lookout([page], checked=False, submitting=False).sign()

    assert sign.wrong_page and "/login" in sign.seen


@on_full
async def test_a_frozen_frame_holds_up_neither_the_login_nor_the_tab(browser, site, monkeypatch):
    monkeypatch.setattr(local_storage, "_FRAME_TIMEOUT", 600)
    monkeypatch.setattr(reuse, "_RESET_TIMEOUT", 600)
    page = await browser.page_for("task")
    other = frame_of(elsewhere(site, body=f"{FREEZE}<input>"), 'name="other"')
    await show(page, site, f"<script>localStorage.token = 'a'</script>{other}{unloaded(site)}")
    await freeze(await frame_named(page, "other"), site)

    saving = browser.local_storage(page)
    saved, kept = await asyncio.gather(saving, browser.reused.keep(page, 1, lambda: True))

    assert (saved, kept) == ({site.origin: {"token": "a"}}, False)
