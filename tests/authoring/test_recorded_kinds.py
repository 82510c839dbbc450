"""Each way in which a site takes a submission: recorded once, then run unchanged twice."""

import json
from html import escape
from urllib.parse import quote

import pytest

from leasewright.demo.site.server import Response, Server, as_json, redirect
from tests.authoring.recording import phases, recording, written
from tests.support.waiting import until_async

TEXT = '<label>Text <textarea name="text" id="text"></textarea></label>'
POST = """<script>
const post = (url, body = text.value) => fetch(url, {method: "POST", body});
const show = (html) => document.body.insertAdjacentHTML("beforeend", html);
</script>"""


class Shop:
    """`/` is the test's page. Each request to `/buy` is paid for, and `answer` answers it."""

    def __init__(self):
        self.pages, self.bought, self.posted = {}, [], []
        self.answer = lambda number: as_json({"id": number})

    def respond(self, request):
        if request.method == "POST":
            self.posted.append(request.path)
        if request.path == "/buy":
            self.bought.append(request.form.get("text") or request.body.decode())
            return self.answer(len(self.bought))
        if request.path.startswith("/files/"):
            return file_with(self.bought[int(request.path.rpartition("/")[2]) - 1])
        page = self.pages.get(request.path, "")
        page = page(request) if callable(page) else page
        if isinstance(page, Response):
            return page
        return Response(f'<!doctype html><body style="margin-top: 6em">{page}{POST}'.encode())


def file_with(text):
    headers = {"Content-Disposition": "attachment; filename=result.txt"}
    return Response(text.encode(), content_type="text/plain", headers=headers)


@pytest.fixture
def shop():
    site = Shop()
    server = Server(0, site.respond)
    site.url = f"http://127.0.0.1:{server.port}"
    yield site
    server.stop()


@pytest.fixture
def record(shop, tmp_path):
    return lambda: recording(tmp_path, f"{shop.url}/")


@pytest.fixture
def run_twice(shop, leasewright_sandbox, tmp_path):
    """Runs the task file for "owl" and "cat", and checks that each was paid for once."""

    async def run(person, more=lambda text: {}, bought=("owl", "cat")):
        task, app = written(person.read, tmp_path)
        before = len(shop.bought)
        jobs = [
            await leasewright_sandbox.run_async(app, "recorded", {"text": text} | more(text))
            for text in ("owl", "cat")
        ]
        assert [(job.state, job.detail) for job in jobs] == [("succeeded", None)] * 2
        assert shop.bought[before:] == list(bought)
        kept = [leasewright_sandbox.read_artifact(j, a.name) for j in jobs for a in j.artifacts]
        return task, jobs, kept

    return run


async def test_a_wiki_whose_page_is_named_in_a_search(shop, record, run_twice):
    def wiki(request):
        name = request.query["id"]
        if request.query.get("do") == "search":
            name = name.lower().replace(" ", "_").replace("ö", "oe")
            return f'<a href="?id={name}&do=edit">:{name}</a> <a href="/">:{name}0</a>'
        if request.query.get("do") != "edit":
            return "<h1>Saved</h1>"
        if "save" in request.form:
            shop.bought.append(f"{name}: {request.form['text']}")
            return redirect(f"/wiki.php?id={quote(name)}")
        field = TEXT.replace("></textarea", f">{request.form.get('text', '')}</textarea")
        previewed = "<h2>So it looks</h2>" * bool(request.form)
        buttons = "<button name=save>Save</button><button>Preview</button>"
        return f"<form method=post>{field}{buttons}</form>{previewed}"

    shop.pages["/wiki.php"] = wiki
    shop.pages["/"] = """<form action="/wiki.php"><label>Search <input name="id"></label>
        <input type="hidden" name="do" value="search"></form>"""
    async with record() as person:
        await person.fill("Search", "Red fox")
        await person.page.keyboard.press("Enter")
        await person(person.page.get_by_role("link", name=":red_fox", exact=True))
        await person.fill("Text", "fx")
        await person.page.keyboard.press("ArrowLeft")
        await person.page.keyboard.type("o")
        await person.press("Preview")
        await person.page.get_by_text("So it looks").wait_for()
        await person.press("Save")
        await person.page.get_by_text("Saved").wait_for()
    task, jobs, _ = await run_twice(
        person, lambda text: {"search": f"Röde {text} 1"}, ["roede_owl_1: owl", "roede_cat_1: cat"]
    )
    assert phases(task)[-3:] == [
        ("configure", "fill Text"),
        ("enter", "click Preview"),
        ("submit", "click Save"),
    ]
    assert jobs[1].result == f"{shop.url}/wiki.php?id=roede_cat_1"
    assert 'Field(examples=["fox"])' in task.text
    assert task.taken == {"search": "Red fox"}


async def test_enter_sends_a_prompt_and_its_file_is_one_of_a_gallery(shop, record, run_twice):
    shop.pages["/"] = lambda _: (
        f"""{TEXT}<script>text.onkeydown = async (event) => {{
          if (event.key !== "Enter") return;
          event.preventDefault();
          const {{id}} = await (await post("/buy")).json();
          setTimeout(show, 300, `<a href="/files/${{id}}?signed=${{Math.random()}}">Get</a>`);
        }}</script>"""
        + "".join(f'<a href="/files/{n + 1}?signed=1">Get</a>' for n in range(len(shop.bought)))
    )
    async with record() as person:
        await person.fill("Text", "fox")
        await person.page.keyboard.press("Enter")
        await person.download(person.page.get_by_text("Get"))
    task, _, kept = await run_twice(person)
    assert kept == [b"owl", b"cat"]
    assert ("submit", "press Enter in Text") in phases(task)


async def test_a_result_that_names_no_job_is_never_an_earlier_one(
    shop, record, leasewright_sandbox, tmp_path
):
    shop.answer = lambda number: as_json({"ok": True})
    link = '<a href="/latest">Get</a>'
    shown = f"post('/buy').then(a => a.json()).then(() => show('{link}'))"
    button = f'<button onclick="{escape(shown)}">Go</button>'
    shop.pages["/"] = lambda _: TEXT + button + link * (len(shop.bought) > 1)
    shop.pages["/latest"] = lambda _: file_with(shop.bought[-1])
    async with record() as person:
        await person.fill("Text", "fox")
        await person.press("Go")
        await person.download(person.page.get_by_text("Get"))
    task, app = written(person.read, tmp_path)
    assert 'field="ok"' in task.text

    job = await leasewright_sandbox.run_async(app, "recorded", {"text": "owl"})
    assert leasewright_sandbox.read_artifact(job, "result.txt") == b"owl"
    # The page now has an earlier result from the start.
    job = await leasewright_sandbox.run_async(app, "recorded", {"text": "cat"})
    assert (job.state, shop.bought) == ("failed", ["fox", "owl"])


async def test_a_confirmed_form_that_comes_back_to_its_page(shop, record, run_twice):
    shop.answer = lambda number: redirect("/")
    shop.pages["/logout"] = lambda _: redirect("/bye")
    shop.pages["/bye"] = "Goodbye"
    shop.pages["/"] = lambda _: (
        f"""<form method="post" action="/buy" onsubmit="return confirm('Sure?')">{TEXT}
        <button>Go</button></form><p>{len(shop.bought)} so far</p>
        <form method="post" action="/logout"><button>Leave</button></form>"""
    )
    async with record() as person:
        person.page.on("dialog", lambda dialog: dialog.accept())
        await person.fill("Text", "fox")
        await person.press("Go")
        await person.page.get_by_text("1 so far").wait_for()
        await person.press("Leave")
        await person.page.get_by_text("Goodbye").wait_for()
    task, _, _ = await run_twice(person)
    assert "status=303" in task.text
    assert shop.posted.count("/logout") == 1


async def test_an_editor_a_hidden_picker_and_a_button_that_acts_when_it_goes_down(
    shop, record, run_twice, tmp_path
):
    shop.answer = lambda number: Response(b"Thanks", content_type="text/plain")
    shop.pages["/"] = """<div id="text" contenteditable role="textbox" aria-label="Text"></div>
    <button id="attach">Attach</button> <button id="go">Go</button> <button id="tip">Tip</button>
    <script>
      let file;
      text.onbeforeinput = (event) => { event.preventDefault(); text.append(event.data) };
      attach.onclick = () => {
        const input = Object.assign(document.createElement("input"), {type: "file"});
        input.onchange = async () => { file = await input.files[0].text(); go.disabled = false };
        input.click();
      };
      go.disabled = true;
      go.onpointerdown = () => post("/buy", text.innerText + file).then(() => {
        show(`<p>Made ${text.innerText}</p>`);
        text.replaceChildren();
      });
      onclick = () => post("/track", "");
    </script>"""

    def attachment(text):
        (path := tmp_path / f"{text}.txt").write_text(f" with {text}.txt")
        return {"attach": path}

    async with record() as person:
        page = person.page
        await person.fill("Text", "fox")
        await until_async(lambda: any("fox" in sight.counts for sight in person.activity.sights))
        async with page.expect_file_chooser() as chooser:
            await person.press("Attach")
        await (await chooser.value).set_files(attachment("fox")["attach"])
        await person.press("Go")
        await page.get_by_text("Made fox").wait_for()
        async with page.expect_response("**/track"):
            await person.press("Tip")
    task, _, _ = await run_twice(person, attachment, ["owl with owl.txt", "cat with cat.txt"])
    assert [does for phase, does in phases(task) if phase == "submit"] == ["click Go"]


async def test_controls_that_never_get_their_click(shop, record, run_twice):
    shop.pages["/"] = f"""<p id="start" role="button" aria-label="Start">Write here</p>
    <button id="menu">Size</button>
    <script>
      let size = "small";
      start.onpointerdown = () => {{ start.remove(); show('{TEXT}') }};
      menu.onpointerdown = () => {{
        document.body.style.pointerEvents = "none";
        show('<button id="large" style="pointer-events: auto">Large</button>');
        large.onclick = () => {{ size = "large"; document.body.style.pointerEvents = "" }};
      }};
    </script>
    <button onclick="post('/buy', size + text.value).then(a => a.json())
      .then(() => show('Done'))">Go</button>"""
    async with record() as person:
        await person(person.page.get_by_label("Start"))
        await person.fill("Text", "fox")
        for name in ("Size", "Large", "Go"):
            await person.press(name)
        await person.page.get_by_text("Done").wait_for()
    await run_twice(person, bought=["largeowl", "largecat"])


async def test_a_row_that_shows_the_text_is_the_receipt(shop, record, run_twice):
    shop.answer = lambda number: Response(b"", 204)
    added = "post('/buy').then(() => show(`<p>Note: ${text.value}</p>`))"
    shop.pages["/"] = f'{TEXT}<button onclick="{added}">Go</button>'
    async with record() as person:
        await person.fill("Text", "fox")
        await person.press("Go")
        await until_async(lambda: any("fox" in sight.counts for sight in person.activity.sights))
    _, jobs, _ = await run_twice(person)
    assert [job.receipt for job in jobs] == ["Note: owl", "Note: cat"]


async def test_two_buttons_that_pay_are_both_in_submit(
    shop, record, leasewright_sandbox, run_twice, tmp_path
):
    shop.pages["/"] = f"""{TEXT}
    <button onclick="post('/buy').then(() => more.hidden = false)">Go</button>
    <button id="more" hidden onclick="post('/buy', 'larger').then(a => a.json())
      .then(() => show('Done'))">Larger</button>"""
    async with record() as person:
        await person.fill("Text", "fox")
        await person.press("Go")
        await person.press("Larger")
        await person.page.get_by_text("Done").wait_for()
    task, _, _ = await run_twice(person, bought=["owl", "larger", "cat", "larger"])
    assert phases(task)[-2:] == [("submit", "click Go"), ("submit", "click Larger")]

    _, app = written(person.read, tmp_path)
    job = await leasewright_sandbox.run_async(
        app, "recorded", {"text": "x"}, crash_at="after_enter"
    )
    assert (job.state, shop.bought.count("x")) == ("succeeded", 1)

    assert phases(written(person.read, tmp_path, "3")[0])[-2:] == [
        ("submit", "click Go"),
        ("collect", "click Larger"),
    ]


async def test_a_result_in_a_new_tab(shop, record, run_twice):
    shop.answer = lambda number: redirect(f"/results?number={number}")
    shop.pages["/results"] = lambda request: f'<a href="/files/{request.query["number"]}">Get</a>'
    shop.pages["/"] = (
        f"<form method=post action=/buy target=_blank>{TEXT}<button>Go</button></form>"
    )
    async with record() as person:
        await person.fill("Text", "fox")
        async with person.page.expect_popup() as popup:
            await person.press("Go")
        await person.download((await popup.value).get_by_text("Get"))
    assert (await run_twice(person))[2] == [b"owl", b"cat"]


async def test_a_button_whose_answer_is_the_file(shop, record, run_twice):
    shop.answer = lambda number: file_with(shop.bought[-1])
    shop.pages["/"] = f"<form method=post action=/buy>{TEXT}<button>Go</button></form>"
    async with record() as person:
        await person.fill("Text", "fox")
        await person.download(person.page.get_by_text("Go"))
    task, _, kept = await run_twice(person)
    assert (task.is_flow, kept) == (True, [b"owl", b"cat"])


async def test_with_no_write_it_is_a_plain_task(shop, record, run_twice):
    query = json.dumps({"query": "query { me }"})
    other = shop.url.replace("127.0.0.1", "localhost")
    shop.pages["/report"] = lambda request: file_with(request.query["text"])
    shop.pages["/"] = f"""<form action="/report">{TEXT}<button type="button" id="go">Go</button>
    <button hidden id="get">Get</button></form><script>go.onclick = async () => {{
      navigator.sendBeacon("/beacon");
      await post("/graphql", {json.dumps(query)});
      await fetch("{other}/count", {{method: "POST", mode: "no-cors"}});
      get.hidden = false;
    }}</script>"""
    async with record() as person:
        await person.fill("Text", "fox")
        await person.press("Go")
        await person.download(person.page.get_by_text("Get"))
    assert sorted(shop.posted) == ["/beacon", "/count", "/graphql"]
    task, _, kept = await run_twice(person, bought=[])
    assert (task.is_flow, kept) == (False, [b"owl", b"cat"])


async def test_a_write_that_the_recorder_missed_is_never_repeated(shop, record, tmp_path):
    # The recorder listens on the document, so it does not hear of this click.
    shop.pages["/"] = f"""{TEXT}<button id="go">Go</button><script>
      addEventListener("click", (event) => {{
        if (event.target !== go) return;
        event.stopPropagation();
        post("/buy").then(() => show("Done"));
      }}, true)</script>"""
    async with record() as person:
        await person.fill("Text", "fox")
        await person.press("Go")
        await person.page.get_by_text("Done").wait_for()
    assert "@app.task(max_attempts=1)\n" in written(person.read, tmp_path)[0].text
    assert "raise Fail(" in written(person.read, tmp_path, "2")[0].text
