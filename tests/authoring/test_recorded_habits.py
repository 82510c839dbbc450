"""People mistype, press twice and go back. A job made of that must still pay once."""

import asyncio

from leasewright import AsyncClient
from leasewright.authoring.recording.steps import PROMPT
from leasewright.demo.site.server import as_json, redirect
from leasewright.tasks.loading import load_app
from tests.authoring.recording import phases, written
from tests.authoring.test_recorded_kinds import TEXT, record, run_twice, shop  # noqa: F401
from tests.support.waiting import until_async

# ruff: noqa: F811

FIELD = '<label>Text <input name="text" id="text" minlength="3"></label>'
SENDS = "post('/buy').then(a => a.json()).then(a => show(`<p>Order ${a.id}</p>`))"


async def test_a_form_that_was_refused_twice(
    shop, record, run_twice, leasewright_sandbox, tmp_path
):
    def form(request):
        text = request.form.get("text", "")
        if text.isalpha():
            shop.bought.append(text)
            return "<h1>Thanks</h1>"
        return f"<form method=post>{FIELD}<button>Save</button></form>" + "Letters!" * bool(text)

    shop.pages["/"] = form
    async with record() as person:
        page = person.page
        # The browser refuses the first, and the site the second.
        await person.fill("Text", "f")
        await page.keyboard.press("Enter")
        await page.keyboard.type("0x")
        await person.press("Save")
        await page.get_by_text("Letters!").wait_for()
        await person.fill("Text", "fox")
        await person.press("Save")
        await page.get_by_text("Thanks").wait_for()
        await until_async(lambda: [each.buttons for each in person.activity.sights][-1:] == [[]])
    task, _, _ = await run_twice(person)
    assert task.arguments == ["text"]

    _, app = written(person.read, tmp_path)
    leasewright_sandbox.sign_in({"cookies": [], "origins": []})
    rehearsal = await AsyncClient().run("recorded", profile="test", rehearse=True, app=app)
    assert (rehearsal.error, shop.bought) == (None, ["fox", "owl", "cat"])

    (path := tmp_path / "impatient.py").write_text(task.text.replace("(0)", "(0, timeout=1)"))
    job = await leasewright_sandbox.run_async(load_app(str(path)), "recorded", {"text": "0wl"})
    assert job.state == "in_doubt"


async def test_slow_typing_and_a_slow_choice_of_file_own_their_writes(shop, record, tmp_path):
    shop.pages["/"] = f"""{TEXT}<button id="attach">Attach</button>
    <button onclick="{SENDS}">Go</button><script>
      text.oninput = () => text.value === "fox" && post("/draft").then(() => show("Saved"));
      attach.onclick = () => {{
        const input = Object.assign(document.createElement("input"), {{type: "file"}});
        input.onchange = () => post("/upload").then(() => show("Uploaded"));
        input.click();
      }};
    </script>"""
    (file := tmp_path / "a.txt").write_text("a")
    async with record() as person:
        page = person.page
        await person.fill("Text", "f")
        await asyncio.sleep(PROMPT / 1000)
        await page.keyboard.type("ox")
        await page.get_by_text("Saved").wait_for()
        async with page.expect_file_chooser() as chooser:
            await person.press("Attach")
        await asyncio.sleep(PROMPT / 1000)
        await (await chooser.value).set_files(file)
        await page.get_by_text("Uploaded").wait_for()
        await person.press("Go")
        await page.get_by_text("Order").wait_for()
    task, _ = written(person.read, tmp_path)
    assert ("enter", "fill Text") in phases(task)
    assert 'with page.expect_response("**/upload"):' in task.text


async def test_a_double_click(shop, record, run_twice):
    shop.pages["/"] = f'{TEXT}<button onclick="{SENDS}">Go</button>'
    async with record() as person:
        await person.fill("Text", "fox")
        await person(person.page.get_by_text("Go"), "dblclick")
        await person.page.get_by_text("Order").nth(1).wait_for()
    await run_twice(person)


async def test_the_pages_of_a_form_that_share_one_button(shop, record, run_twice):
    shop.pages["/"] = f"""<p id="one">{TEXT}</p><p id="two" hidden><input name="note"></p>
    <button onclick="if (one.hidden) {SENDS}; one.hidden = true; two.hidden = false">On</button>"""
    async with record() as person:
        await person.fill("Text", "fox")
        await person.press("On")
        await person(person.page.locator("[name=note]"))
        await person.press("On")
        await person.page.get_by_text("Order").wait_for()
    await run_twice(person)


async def test_back_to_a_form_that_is_filled_in(shop, record, run_twice):
    shop.answer = lambda number: redirect(f"/orders/{number}")
    shop.pages["/terms"] = "<h1>Small print</h1>"
    shop.pages["/"] = (
        f"<form method=post action=/buy>{TEXT}<button>Go</button></form><a href=/terms>Terms</a>"
    )
    async with record() as person:
        await person.fill("Text", "fox")
        await person(person.page.get_by_text("Terms"))
        await person.page.get_by_text("Small print").wait_for()
        await person.page.go_back()
        await person.press("Go")
        await person.page.wait_for_url("**/orders/1")
    await run_twice(person)


async def test_a_suggestion_in_a_shadow_root_in_a_frame(shop, record, run_twice):
    shop.pages["/"] = '<iframe src="/frame" height="400"></iframe>'
    shop.pages["/frame"] = f"""<div id="host"></div><button onclick="{SENDS}">Go</button><script>
      const text = {{}}, root = host.attachShadow({{mode: "open"}});
      root.innerHTML = '<label>Text <input></label><p role="option"></p>';
      const [field, option] = root.querySelectorAll("input, p");
      field.oninput = () => option.textContent = field.value + "es";
      option.onclick = () => text.value = option.textContent;
    </script>"""
    async with record() as person:
        frame = person.page.frame_locator("iframe")
        await person.page.frames[1].wait_for_function("!!window.__pw_refreshOverlay")
        await person.page.frames[1].evaluate("__pw_refreshOverlay(), __pw_recorderState()")
        await person(frame.get_by_label("Text"), "press_sequentially", "fox")
        await person(frame.get_by_role("option"))
        await person(frame.get_by_text("Go"))
        await frame.get_by_text("Order").wait_for()
    await run_twice(person, bought=["owles", "cates"])


async def test_a_signed_link_among_others(shop, record, run_twice):
    shop.answer = lambda number: as_json({"id": 1000 + number})
    shop.pages["/get"] = lambda request: redirect(f"/files/{int(request.query['id']) - 1000}")
    shop.pages["/"] = f"""{TEXT}<button id="go">Go</button><script>go.onclick = async () => {{
      const {{id}} = await (await post("/buy")).json();
      show(`<a href="/get?signed=s3cret${{Math.random()}}&id=${{id}}">Get</a>`);
    }}</script>"""
    async with record() as person:
        await person.fill("Text", "fox")
        await person.press("Go")
        await person.download(person.page.get_by_text("Get"))
    task, _, kept = await run_twice(person)
    assert (kept, "s3cret" in task.text) == ([b"owl", b"cat"], False)


async def test_text_that_the_recorder_missed_stops_the_flow(shop, record, tmp_path):
    shop.pages["/"] = f"""{TEXT}<button onclick="{SENDS}">Go</button><script>
      text.onbeforeinput = (event) => {{ event.preventDefault(); text.value += event.data }}
    </script>"""
    async with record() as person:
        await person.fill("Text", "fox")
        await until_async(lambda: any(a.name == "missedText" for a in person.activity.actions))
        await person.press("Go")
        await person.page.get_by_text("Order").wait_for()
    assert 'raise Fail("The recorder missed what you typed into Text' in (
        written(person.read, tmp_path)[0].text
    )
