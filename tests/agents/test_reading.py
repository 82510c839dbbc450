"""What an agent is shown of a page is true, through the TypeScript client."""

import base64
import html
import io
import json
from urllib.parse import parse_qs, quote

import pytest
from PIL import Image

from leasewright.agents.in_worker.terms import SNAPSHOT_LENGTH
from tests.agents.agents import agent
from tests.browser.site import Site
from tests.worker.test_screenshots import colours

TOKEN = "k3J9+xQ2m/P7vL0aZ8bN4cR6tY=="
WIKI = "\n== Title ==\n\n\n  indented\twith a tab \nno\u00a0break 🦊 ***bold*** <b>&amp;\n" * 600
ORDINARY = [
    "Prior authorization: denied on 3 May",
    "Fortune cookie: 12 boxes left",
    "Signed in as alice.smith since 2026-05-03",
]
LINKS = ["search?keyword=lamps", "books?author=austen", "stores?postcode=10115"]
NOISE = """<body style="margin: 0"><canvas id="noise" style="position: fixed; z-index: -1"></canvas>
<p style="background: white; color: red; font: bold 40px monospace">SECRET</p>
<p style="background: white; color: lime; font: bold 40px monospace">Kept</p>
<script>
  [noise.width, noise.height] = [innerWidth, innerHeight];
  const pen = noise.getContext("2d"), dots = pen.createImageData(innerWidth, innerHeight);
  for (let at = 0; at < dots.data.length; at += 4) {
    const grey = Math.random() * 256;
    dots.data.set([grey, grey, Math.random() * 256, 255], at);
  }
  pen.putImageData(dots, 0, 0);
</script>"""


async def read_all(tab, on):
    parts = [await tab.do("read", on)]
    while "next_start" in parts[-1]:
        parts.append(await tab.do("read", on, start=parts[-1]["next_start"]))
    assert max(len(part["value"]) for part in parts) <= SNAPSHOT_LENGTH
    return "".join(part["value"] for part in parts)


@pytest.fixture
def wiki():
    with Site() as running:
        yield running


async def test_pages_texts_and_pictures_reach_an_agent_as_they_are(fleet, site, wiki):
    fleet.client.profiles.set("studio", viewport="2200x1200")
    paragraphs = "".join(f"<p>{each}</p>" for each in ORDINARY)
    links = "".join(f'<a href="{each}">Go</a>' for each in LINKS)
    site.pages["/plain"] = f"""<title>Cookie: the recipe</title>
        {paragraphs}{links}
        <button onclick="alert('authorization: granted')">Ask</button>
        <script>
          document.cookie = "who=alice.smith";
          document.cookie = "seen=2026-05-03";
          localStorage.last = location.href;
        </script>"""
    site.pages["/secret"] = f"""<script>document.cookie = "fresh={TOKEN}"</script>
        <script>alert("You have " + document.cookie.match(/fresh=[^;]*/))</script>
        <input aria-label="Short" oninput="value = value.slice(0, 2)" onkeydown="fetch('/entered')">
        <p>Yours is {TOKEN}</p><a href="go?t={quote(TOKEN, safe="")}">Go</a>
        <textarea aria-label="Notes">first\nkey {TOKEN}</textarea>"""
    site.pages["/noise"] = NOISE.replace("SECRET", TOKEN)
    site.pages["/wiki"] = f"""<meta charset="utf-8">
        <form method="post" action="{wiki.origin}/save"><textarea name="text" aria-label="Text">
{html.escape(WIKI)}</textarea><button>Save</button></form>"""
    async with agent(fleet, typescript=1) as someone:
        tab = await someone.open(address := f"{site.url}/plain?keyword=lamps")
        assert (tab.seen["url"], tab.seen["title"]) == (address, "Cookie: the recipe")
        assert [each for each in ORDINARY + LINKS if each not in tab.seen["snapshot"]] == []
        assert "masked" not in tab.seen
        assert "authorization: granted" in str(await tab.do("click", 'button "Ask"'))

        seen = await tab.do("navigate", url=f"{site.url}/secret")
        assert "P7vL0" not in json.dumps(seen) and "go?t=***" in seen["snapshot"] and seen["masked"]
        assert "You have fresh=***" in str(seen)
        cut = {"ref": tab.ref('textbox "Short"'), "text": "abcd", "submit": True}
        assert "Enter was not pressed" in await tab.refusal("type", **cut)
        notes = await tab.do("read", 'textbox "Notes"')
        assert notes["value"] == "first\nkey ***" and notes["masked"]
        edit = {"ref": tab.ref('textbox "Notes"'), "text": "second\nkey ***"}
        assert "would overwrite the real value" in await tab.refusal("type", **edit)

        await tab.do("navigate", url=f"{site.url}/noise")
        picture = (await someone.client.call_tool("screenshot", {"tab": tab.name})).content[0]

        await tab.do("navigate", url=f"{site.url}/wiki")
        assert '"\\n== Title ==\\n\\n\\n  indented\\twith' in tab.seen["snapshot"]
        assert "ABRIDGED: call read" in tab.seen["snapshot"]
        text = (await read_all(tab, 'textbox "Text"')).replace("Title", "Heading", 1)
        assert "warning" not in await tab.do("type", 'textbox "Text"', text=text)
        await tab.do("click", 'button "Save"')

    assert "/entered" not in [each.path for each in site.requests]
    (saved,) = wiki.requests("/save")
    sent = parse_qs(saved.body.decode())["text"]
    assert sent == [WIKI.replace("Title", "Heading", 1).replace("\n", "\r\n")]
    image = Image.open(io.BytesIO(raw := base64.b64decode(picture.data)))
    assert len(picture.data) <= 700_000 and 1_000 < image.width <= 2_000
    assert picture.mime_type == Image.MIME[image.format] and colours(raw) == (False, True)
