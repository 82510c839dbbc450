"""A failure's screenshot and tree show no secret, wherever the page has it. Pixels decide."""

import io
import re
import shlex

from PIL import Image
from pydantic import SecretStr

from leasewright import Fail
from tests.conftest import LOOPBACK_ONLY
from tests.support.stores import drain

SEED = "otpauth://totp/a?secret=GEZDGNBVGY3TQOJQMFRGGZDFMZTWQ2LK&period=300"
# Whatever must not be read is red, and whatever must stay is green.
STYLE = """<style>
  * { font: bold 16px monospace; color: red } ::placeholder { color: red }
  h1 { color: lime } iframe { height: 50px } .digit { width: 1em }
</style>"""
PAGE = f"""{STYLE}<div style="height: 900px"></div><h1>Kept</h1>
<input id="pin"><input id="grouped"><input id="cut" maxlength="6"><input type="number" id="number">
<textarea></textarea><select><option></select><input id="hint"><div contenteditable></div>
<p id="digits">{'<input class="digit">' * 6}</p>
<p id="split"></p><p id="before"></p><div id="open"></div><div id="closed"></div>
<canvas height="30"></canvas><input autocomplete="one-time-code" value="unknown">
<iframe src="/inner" style="transform: translate(40px, 5px) scale(1.2)"></iframe>
<iframe src="OTHER/inner"></iframe><iframe sandbox="allow-scripts" src="/inner"></iframe>
<div style="height: 20000px"></div><iframe loading="lazy" src="/lazy"></iframe>
<script>
  const $ = selector => document.querySelector(selector);
  window.changes = 0;
  function show(password) {{
    $("option").text = $("#hint").placeholder = password;
    $("#split").innerHTML = `<b>${{password.slice(0, 3)}}</b><i>${{password.slice(3)}}</i>`;
    document.styleSheets[0].insertRule(`#before::before {{content: "${{password}}"; color: red}}`);
    for (const mode of ["open", "closed"])
      $("#" + mode).attachShadow({{mode}}).innerHTML =
        `${{password}} <input style="color: red" value="${{password}}">`;
    const pen = $("canvas").getContext("2d");
    pen.fillStyle = "red";
    pen.font = "bold 20px monospace";
    pen.fillText(password, 0, 20);
    new MutationObserver(() => fetch("/changed")).observe(
      $("[contenteditable]"), {{subtree: true, characterData: true, childList: true}});
    scrollTo(0, 900);
  }}
</script>"""


def colours(png):
    """Whether it has anything red, and anything green."""
    seen = [colour for _, colour in Image.open(io.BytesIO(png)).convert("RGB").getcolors(2**24)]
    return tuple(any(each[n] - max(each[1 - n], each[2]) > 120 for each in seen) for n in (0, 1))


async def test_no_secret_is_in_the_picture_or_the_tree(app, client, site, monkeypatch):
    # As in a full Chromium, another site's frame then has a process of its own.
    flags = [LOOPBACK_ONLY, "--site-per-process"]
    monkeypatch.setenv("LEASEWRIGHT_BROWSER_ARGS", shlex.join(flags))
    other = site.url.replace("127.0.0.1", "localhost")
    site.pages |= {"/form": PAGE.replace("OTHER", other), "/inner": f"{STYLE}<input>"}
    seen = {}

    @app.task
    async def pay(page, job, pin: SecretStr, card: SecretStr):
        password, code = job.profile.secret("password"), await job.profile.totp()
        await page.goto(f"{site.url}/form")
        for field in ("#pin", "#number"):
            await page.fill(field, pin.get_secret_value())
        await page.fill("#grouped", "4111 2222 3333 4444")
        for field in ("#cut", "textarea", "[contenteditable]"):
            await page.fill(field, password)
        for field, digit in zip(await page.locator(".digit").all(), code, strict=True):
            await field.fill(digit)
        for frame in page.frames[1:4]:
            await frame.fill("input", password)
        await page.evaluate("document.activeElement.blur()")
        await page.evaluate("show", password)
        page.on("request", lambda request: seen.update(request=request.url))
        seen.update(plain=await page.screenshot(), frames=len(page.frames))
        raise Fail("no")

    client.profiles.add("ann")
    client.profiles.set_secret("ann", "password", "Qx7-horse-Zk9w")
    client.profiles.set_secret("ann", "totp", SEED)
    job = client.enqueue(pay, {"pin": "1500", "card": "4111222233334444"}, profile="ann", app=app)
    await drain(app)

    assert client.jobs.get(job.id).reason == "gave_up"
    assert colours(seen.pop("plain")) == (True, True)
    assert colours(client.jobs.screenshot(job.id)) == (False, True)
    assert seen == {"frames": 5}
    tree = client.jobs.evidence(job.id).tree
    assert 'heading "Kept" [level=1]' in tree
    assert [each for each in ("Qx7", "Zk9w", "horse", "unknown") if each in tree] == []
    assert not re.search(r"\d", re.sub(r"level=1|http:.*", "", tree))


async def test_a_secret_that_cannot_be_covered_leaves_no_picture(app, client, site):
    site.pages[
        "/moving"
    ] = """<h1>Kept</h1><input style="position: fixed; animation: go 60s linear">
        <style>@keyframes go { from { left: 0 } to { left: 60000px } }</style>"""

    @app.task
    async def pay(page, job, typed: bool):
        await page.goto(f"{site.url}/moving")
        if typed:
            fill = "(field, text) => field.value = text"
            await page.locator("input").evaluate(fill, job.profile.secret("password"))
        raise Fail("no")

    client.profiles.add("ann")
    client.profiles.set_secret("ann", "password", "Qx7-horse-Zk9w")
    ids = [client.enqueue(pay, {"typed": typed}, profile="ann").id for typed in (True, False)]
    await drain(app)

    assert [job.error.screenshot for job in client.jobs.get_many(ids)] == [False, True]
    assert "Kept" in client.jobs.evidence(ids[0]).tree
