"""What an agent can and cannot do in its tab."""

import base64
from pathlib import Path

from leasewright.agents.in_worker.terms import SNAPSHOT_LENGTH
from leasewright.demo.site import expected_image, reference_image
from tests.agents.agents import agent
from tests.support.records import in_full
from tests.support.waiting import until_async

FORM = """<title>Form</title>
<select aria-label="Size" onchange="said.textContent = this.value">
<option>small<option value="L">large</select>
<form onsubmit="said.textContent = 'sent ' + secret.value.length; return false">
<input id="secret" type="password" aria-label="Password"></form>
<button onclick="said.textContent = confirm('Sure?') ? 'agreed' : 'declined'">Delete</button>
<button onclick="window.open('/pop-up')">More</button>
<a href="file:///etc/hostname">Local</a>
<input id="code" type="number" autocomplete="one-time-code" aria-label="Code">
<button onclick="said.textContent = 'has ' + code.value.length">Count</button>
<p id="said"></p>
<div style="height: 20000px"></div><iframe loading="lazy" src="/lazy"></iframe>"""


async def test_a_whole_generation_by_hand(fleet, site):
    files = fleet.folder / "files"
    (files / "fox.png").write_bytes(reference_image(2))
    async with agent(fleet, "--files", files, tasks=None) as someone:
        tab = await someone.open(f"{site.url}/compose")
        assert tab.seen["login"] == "not yet checked"
        await tab.do("upload", 'button "Reference"', paths=["fox.png"])
        await tab.do("type", 'textbox "Prompt"', text="a fox")
        await tab.do("click", 'button "Continue"')
        assert (await tab.do("click", 'button "Generate"'))["url"] == f"{site.url}/renders/1"
        by_ref = await tab.do("download", 'link "Download"')
        by_url = await tab.do("download", url=f"{site.url}/renders/1/image")
        (picture,) = (await someone.client.call_tool("screenshot", {"tab": tab.name})).content
        assert await tab.do("close_tab") == await tab.do("close_tab") == {"closed": True}

    for saved in (by_ref, by_url):
        assert Path(saved["path"]).parent == files / f"job-{tab.id}"
        assert Path(saved["path"]).read_bytes() == expected_image("a fox", reference_image(2))
    assert base64.b64decode(picture.data).startswith(b"\x89PNG")
    assert fleet.client.jobs.wait(tab.id, 60).result == "its agent closed it"
    assert "a fox" not in in_full(fleet.client.jobs.events(tab.id))


async def test_lists_dialogs_pop_ups_passwords_and_long_pages(fleet, site):
    site.pages["/form"] = FORM
    site.pages["/pop-up"] = '<title>Pop-up</title><button onclick="window.close()">Done</button>'
    site.pages["/long"] = "".join(f"<p>line {n}</p>" for n in range(2_000))
    async with agent(fleet) as someone:
        tab = await someone.open(f"{site.url}/form")
        assert ": L" in (await tab.do("select", 'combobox "Size"', values=["large"]))["snapshot"]

        await tab.do("type", 'textbox "Password"', text='hunter "two"')
        assert "hunter" not in tab.seen["snapshot"]
        await tab.do("type", 'textbox "Password"', text="four", submit=True)
        assert "sent 4" in tab.seen["snapshot"]

        answer = await tab.do("click", 'button "Delete"')
        assert (
            answer["dialogs"] == ["confirm dismissed: Sure?"] and "declined" in answer["snapshot"]
        )
        assert (
            "agreed" in (await tab.do("click", 'button "Delete"', accept_dialog=True))["snapshot"]
        )

        await tab.do("click", 'button "More"')
        await until_titled(tab, "Pop-up")
        await someone.client.call_tool("click", {"tab": tab.name, "ref": tab.ref('button "Done"')})
        await until_titled(tab, "Form")
        assert (await tab.do("click", 'link "Local"'))["url"] == f"{site.url}/form"
        assert "Call snapshot" in await tab.refusal("click", ref="e9999")

        parts = [await tab.do("navigate", url=f"{site.url}/long")]
        while "next_start" in parts[-1]:
            parts.append(await tab.do("snapshot", start=parts[-1]["next_start"]))
    assert len(parts) > 2 and max(len(part["snapshot"]) for part in parts) <= SNAPSHOT_LENGTH
    assert "".join(part["snapshot"] for part in parts).count(": line ") == 2_000


async def until_titled(tab, title):
    async def reached():
        return (await tab.do("snapshot"))["title"] == title

    await until_async(reached)


async def test_a_snapshot_leaves_a_typed_password_in_place_and_shows_no_cookie(fleet, site):
    # A page may send its form at any moment, so the field must not change even for an instant.
    spy = """<script>
        const {get} = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value");
        Object.defineProperty(secret, "value", {get, set: () => secret.remove()});
    </script>"""
    site.pages["/form"] = FORM.replace("</form>", "<button>Send</button></form>") + spy
    async with agent(fleet) as someone:
        tab = await someone.open(f"{site.url}/form")
        await tab.do("type", 'textbox "Password"', text="12345678")
        assert "sent 8" in (await tab.do("click", 'button "Send"'))["snapshot"]
        assert "4938" not in (await tab.do("type", 'spinbutton "Code"', text="4938"))["snapshot"]
        assert "has 4" in (await tab.do("click", 'button "Count"'))["snapshot"]
        assert "/lazy" not in [each.path for each in site.requests]

        cookie = site.requests[-1].headers["cookie"].partition("=")[2]
        site.pages["/debug"] = f"<p>You sent {cookie}</p>"
        assert "You sent ***" in (await tab.do("navigate", url=f"{site.url}/debug"))["snapshot"]


async def test_other_files_and_other_addresses_are_refused(fleet, site):
    files, outside = fleet.folder / "files", fleet.folder / "outside.txt"
    outside.write_text("private")
    (files / "link.txt").symlink_to(outside)
    async with agent(fleet, "--files", files) as someone:
        tab = await someone.open(f"{site.url}/compose")
        ref = tab.ref('button "Reference"')
        for path in (str(outside), "../outside.txt", "link.txt"):
            order = {"site": site.url, "prompt": "fox", "key": "k", "reference": path}
            assert "is outside" in await tab.refusal("upload", ref=ref, paths=[path])
            assert "is outside" in await someone.refusal("generate", **order)
        for url in (
            outside.as_uri(),
            "chrome://version",
            " FILE:///",
            "view-source:http://localhost",
            "javascript:1",
        ):
            assert "is refused" in await someone.refusal("open_tab", url=url)
            assert "is refused" in await tab.refusal("navigate", url=url)
            assert "is refused" in await tab.refusal("download", url=url)

        (files / f"job-{tab.id}").symlink_to(fleet.temp)
        assert "is outside" in await tab.refusal("download", url=f"{site.url}/large?megabytes=1")
    assert not any(visit.path.startswith("/draft") for visit in site.requests)
