"""Whatever an action causes is in its answer or a later one, and no call outlasts `--wait`."""

import asyncio
import time

import pytest

from tests.agents.agents import agent
from tests.agents.effects_site import Listener, content_of, serving
from tests.support.waiting import until_async


@pytest.fixture
def buttons():
    with serving() as site:
        yield site


async def test_every_download_is_kept_and_named(fleet, buttons):
    files = fleet.folder / "files"
    (files / "in.txt").write_text("in")
    async with agent(fleet, "--files", files, tasks=None, typescript=1) as someone:
        tab = await Listener.open(someone, f"{buttons.url}/file/opened.csv")
        folder = (await tab.gets("opened.csv")).parent
        assert folder == files / f"job-{tab.id}"
        await tab.call("navigate", url=buttons.url)
        for name, tool, on, arguments in [
            ("form.csv", "click", 'button "Form"', {}),
            ("typed.csv", "type", 'textbox "Search"', {"text": "x", "submit": True}),
            ("chosen.csv", "select", 'combobox "Export"', {"values": ["yes"]}),
            ("converted.csv", "upload", 'button "Convert"', {"paths": ["in.txt"]}),
            ("popup.csv", "click", 'link "New tab"', {}),
            ("blank.csv", "click", 'button "Blank tab"', {}),
            ("framed.csv", "click", 'link "Frame"', {}),
            ("address.csv", "navigate", None, {"url": f"{buttons.url}/file/address.csv"}),
        ]:
            assert "error" not in await tab.call(tool, on, **arguments)
            assert (await tab.gets(name)).read_text() == content_of(name)
            assert buttons.asked.count(f"/file/{name}") == 1
            await tab.until(lambda: tab.seen["title"] == "Buttons")

        (folder / "same.csv").write_text("of another store")
        await tab.call("click", 'button "Two"')
        both = [await tab.gets("same.csv"), await tab.gets("same (2).csv")]
        assert sorted(each.read_text() for each in both) == ["a,1", "b,2"]
        assert (folder / "same.csv").read_text() == "of another store"

        await tab.call("click", 'link "Cut"')
        await tab.hears("the transfer broke off")
        assert not (folder / "cut.csv").exists()

        await tab.call("click", 'link "Slow link"')
        assert "The download of" in str((await tab.call("snapshot"))["unanswered"])
        buttons.gates["link.csv"].set()
        await tab.gets("link.csv")

        await tab.call("click", 'button "Later"')
        buttons.gates["later"].set()
        await until_async((folder / "later.csv").exists)
        assert "later.csv" in str((await tab.call("click", ref="e9999"))["downloads"])

        assert (await tab.call("download", 'button "Form"'))["name"] == "form (2).csv"
        assert "HTTP 404" in (await tab.call("download", 'link "Missing"'))["error"]
        assert (await tab.call("snapshot"))["title"] == "Buttons"

        # The tool's own file is kept once, and the click's other file is not lost.
        assert (await tab.call("download", 'button "Two"'))["state"] == "saved"
        await tab.gets("same (4).csv")
        await tab.gets("same (3).csv")
    kept = {each.name for each in fleet.client.jobs.get(tab.id).artifacts}
    assert kept == {name for name, file in tab.files.items() if file["state"] == "saved"}
    assert len(kept) == 16


async def test_pop_ups_choosers_dialogs_and_failures_are_told(fleet, buttons):
    (fleet.folder / "files" / "in.txt").write_text("in")
    async with agent(fleet, "--files", fleet.folder / "files", tasks=None, typescript=2) as someone:
        tab, *others = [await Listener.open(someone, buttons.url) for _ in range(3)]
        slow = asyncio.gather(
            others[0].call("click", 'button "Pay"'), others[1].call("click", 'button "Disabled"')
        )
        await tab.call("click", 'button "Broken"')
        await tab.hears(f"POST {buttons.url}/status/500 was answered with HTTP 500")
        await tab.hears(f"GET {buttons.url}/drop failed (net::ERR_")

        await tab.call("click", 'button "Convert"')
        await tab.hears("A file chooser opened")
        await tab.call("upload", 'button "Convert"', paths=["in.txt"])
        await tab.gets("converted.csv")

        answer = await tab.call("upload", 'button "Alert"', paths=["in.txt"])
        assert "The click was delivered" in answer["error"]
        assert answer["dialogs"] == ["alert dismissed: No files today"]

        answer = await tab.call("click", 'button "Order"')
        assert answer["unanswered"]["requests"] == [f"POST {buttons.url}/held/order"]
        buttons.gates["order"].set()
        await tab.hears("/held/order was answered with HTTP 200")

        count = tab.ref('button "Count"')
        await tab.call("click", 'button "Open"')
        buttons.gates["open"].set()
        await tab.hears("A pop-up opened", "unlock")
        assert "is of another page" in (await tab.call("click", ref=count))["error"]
        await tab.until(lambda: tab.seen["title"] == "Other")
        assert "error" not in await tab.call("click", 'button "Done"')
        await tab.hears(f"The pop-up at {buttons.url}/other closed")
        await tab.until(lambda: tab.seen["title"] == "Buttons")

        await tab.call("click", 'link "Missing"')
        await tab.hears("/status/404 was answered with HTTP 404")
        await tab.call("navigate", url=buttons.url)
        assert "error" in await tab.call("click", ref=count)
        assert "net::ERR_" in (await tab.call("navigate", url=f"{buttons.url}/drop"))["error"]

        paid, missed = await slow
        assert "That was done, so do not repeat it" in paid["note"]
        assert paid["unanswered"]["requests"] == [f"POST {buttons.url}/held/pay"]
        assert "Nothing was clicked" in missed["error"]
        buttons.gates["pay"].set()
    assert "/count" not in buttons.asked


async def test_a_call_that_runs_out_of_time_says_so_and_its_work_goes_on(fleet, buttons):
    files = fleet.folder / "files"
    fleet.start().until_ready()
    async with agent(fleet, "--files", files, "--wait=3", tasks=None, typescript=1) as someone:
        tab = await Listener.open(someone, buttons.url)

        async def begin(tool, on, sign):
            """Repeat the call for as long as it is too late to be carried out."""

            def begun():
                return sign in buttons.asked or sign in tab.told

            while not begun():
                tab.told = ""
                answer = await tab.call(tool, on)
                await tab.until(lambda: begun() or f"{tool} was not carried out" in tab.told)
            return answer

        async def is_free():
            return "snapshot" in await tab.call("snapshot")

        assert (await begin("download", 'link "Big"', "/slow/big.csv"))["state"] == "in_progress"
        await tab.hears("big.csv")
        await begin("click", 'button "Count"', "/count")
        assert "goes on" in (await tab.call("download", 'link "Big"'))["note"]
        buttons.gates["big.csv"].set()
        await until_async((files / f"job-{tab.id}" / "big.csv").exists)
        await tab.gets("big.csv")
        assert "path" in await tab.call("download", 'link "Big"')
        assert buttons.asked.count("/slow/big.csv") == 1

        # The tab can be used while the site or the page prepares a file, too.
        await begin("download", 'link "Made"', "/held/made.csv")
        await until_async(is_free)
        buttons.gates["made.csv"].set()
        await tab.gets("made.csv")
        await begin("download", 'button "Later"', "/held/later")
        await begin("click", 'button "Alert"', "No files today")
        await until_async(is_free)
        buttons.gates["later"].set()
        await tab.gets("later.csv")
        assert "path" in await tab.call("download", 'button "Later"')
        assert buttons.asked.count("/held/later") == 1

        answer = await begin("click", 'button "Pay"', "/held/pay")
        assert "error" not in answer and "not repeat it" in answer["note"]
        began = time.monotonic()
        queued = await asyncio.gather(*(tab.call("click", 'button "Count"') for _ in range(10)))
        assert time.monotonic() - began < 25
        assert all("not" in each.get("error", each.get("note")) for each in queued)
        buttons.gates["pay"].set()
        await tab.until(lambda: tab.seen["title"] == "Other")
        assert '"done": true' in tab.told or "was answered with HTTP 200" in tab.told
        assert buttons.answered.count("/held/pay") == buttons.asked.count("/count") == 1


async def test_closing_a_tab_or_the_client_cuts_off_nothing(fleet, buttons):
    files = fleet.folder / "files"
    fleet.start().until_ready()
    async with agent(fleet, "--files", files, tasks=None, typescript=1) as someone:
        closed, paying, elsewhere = [await Listener.open(someone, buttons.url) for _ in range(3)]
        await closed.call("click", 'link "Big"')
        await closed.hears("big.csv")
        assert "goes on" in (await closed.call("close_tab"))["note"]
        answer = await elsewhere.call("click", 'button "Pay elsewhere"')
        assert answer["unanswered"]["requests"] == ["The first request of a pop-up"]
        await paying.call("lock")
        clicking = asyncio.create_task(paying.call("click", 'button "Order"'))
        await until_async(lambda: "/held/order" in buttons.asked)
        clicking.cancel()
    # Longer than any tab lingers after its job.
    await asyncio.sleep(8)
    for name in ("order", "window", "big.csv"):
        buttons.gates[name].set()
    for tab in (closed, paying, elsewhere):
        await until_async(lambda id=tab.id: fleet.client.jobs.get(id).state == "succeeded")
    assert sorted(buttons.answered) == ["/held/order", "/held/window"]
    assert (files / f"job-{closed.id}" / "big.csv").read_text() == content_of("big.csv")


async def test_a_download_keeps_its_tab_and_with_no_folder_a_person_gets_it(fleet, buttons):
    async with agent(fleet, "--idle=3", tasks=None, typescript=1) as someone:
        tab = Listener(someone, await someone.call("open_tab", url=f"{buttons.url}/slow/big.csv"))
        await asyncio.sleep(5)
        assert "snapshot" in await tab.call("snapshot")
        buttons.gates["big.csv"].set()
        await tab.hears(f"leasewright job fetch {tab.id}", "close_tab")
    assert [each.name for each in fleet.client.jobs.get(tab.id).artifacts] == ["big.csv"]
