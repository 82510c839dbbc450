"""A sheet's way through the control room, in real Chromium."""

import csv
import hashlib
import io
import os
import re
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from playwright.sync_api import expect

from leasewright import App, Fail, File
from leasewright.demo.site import reference_image
from leasewright.web.server import Server
from tests.web.control_room import Questions, control_room, drain, person, press, said, tab_to

DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, data] of files) dataTransfer.items.add(new File([Uint8Array.from(data)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture
def app(client):
    return painter(client)


def painter(client):
    app = App()
    app.broken = {"a shop": "The shop is shut.", "mauve": "There is no such colour."}

    @app.task(max_attempts=1)
    async def paint(
        job, prompt: str, photo: File | None = None, size: int = 1, due: date | None = None
    ):
        if prompt in app.broken:
            raise Fail(app.broken[prompt])
        await job.save("picture.png", photo or b"")
        return {"painted": prompt}

    client.profiles.add("studio", tags=["art"])
    drain(app)
    return app


def drop(page, files):
    page.evaluate(DROP, [[name, list(content)] for name, content in files.items()])


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return download.value.suggested_filename, io.BytesIO(download.value.path().read_bytes())


def test_an_operator_takes_a_sheet_from_a_drop_to_its_download(browser, any_store):
    client, app = any_store, painter(any_store)
    prompts = ["a fox", "an owl", "a shop", "mauve", "a shop"]
    rows = [f"00{n};{prompt};fox.png;{{}};<b>Zoë</b>\n" for n, prompt in enumerate(prompts)]
    sheet = ("No;Scene;Photo;Size;Client\n" + "".join(rows)).format
    token = client.tokens.add("ann", role="operator", tags=["art"])

    with Server(client) as server, person(browser, f"{server.url}/#token={token}") as page:
        asked, verdict = Questions(page), page.locator("#verdict")
        page.goto("/new-batch")
        drop(page, {"March orders.csv": sheet(1, "big", 3, 4, 5).encode()})
        expect(page.locator("tr.wrong").first).to_be_visible()
        page.get_by_label("What the column Scene gives").select_option("prompt")
        expect(page.locator("tr.wrong").first).to_contain_text("fox.png")
        expect(verdict).to_contain_text("5 of the 5 rows cannot be sent")
        drop(page, {"fox.png": reference_image(1)})
        expect(verdict).to_contain_text("1 of the 5 rows cannot be sent")
        expect(page.locator("tr.wrong")).to_contain_text("size")
        press(page, "Start")
        expect(page.get_by_role("alert")).to_contain_text("size")
        assert client.jobs.list() == []

        drop(page, {"March orders.csv": sheet(1, 2, 3, 4, 5).encode()})
        expect(verdict).to_have_text("All 5 rows can be sent.")
        page.get_by_label("Column that tells the rows apart").select_option("No")
        page.get_by_label("Rows in the trial").fill("2")
        press(page, "Start")
        page.wait_for_url("**/batches/March-orders")
        expect(page.locator("#summary")).to_contain_text("There are no files yet.")
        drain(app)
        expect(page.locator("#summary")).to_contain_text("2 of 5 jobs ended")
        expect(page.locator(".tile")).to_contain_text(["Row 2", "Row 3", *["No picture yet"] * 3])
        page.locator("#row-2 .tile").click()
        large = page.get_by_role("img", name="picture.png of row 2").element_handle()
        page.wait_for_function("image => image.naturalWidth > 0", arg=large)
        expect(page.locator("#viewer dd")).to_contain_text(["000", "a fox", "<b>Zoë</b>"])
        press(page, "Make again (no price)")
        expect(page.locator("#viewer-said")).to_contain_text("sent again, as job 6")
        drain(app)
        expect(page.locator("#stage img")).to_have_attribute("src", re.compile("/jobs/6/"))
        press(page, "Close")
        page.get_by_role("link", name="Table").click()
        expect(page.locator("#row-2 td")).to_contain_text(
            ["succeeded", "a fox", "000", "a fox", "fox.png", "1", "<b>Zoë</b>"]
        )
        thumbnail = page.get_by_role("img", name="picture.png of row 2").element_handle()
        page.wait_for_function("image => image.naturalWidth > 0", arg=thumbnail)

        press(page, "Run the rest March-orders")
        expect(said(page)).to_contain_text("Resumed")
        drain(app)
        expect(page.locator("#failures li b")).to_have_text(["2 jobs", "1 job"])
        del app.broken["a shop"]
        press(page, "Retry these like row 4")
        expect(page.locator("#failures li")).to_have_count(1)
        drain(app)

        page.get_by_role("link", name="Send a corrected sheet").click()
        drop(page, {"b.csv": sheet(1, 2, 3, 4, 5).replace("mauve", "red").encode()})
        drop(page, {"fox.png": reference_image(1)})
        expect(verdict).to_have_text("All 5 rows can be sent.")
        press(page, "Start")
        expect(said(page)).to_have_text("New rows: 0. Replaced: 1. Sent before: 4.")
        drain(app)
        expect(page.get_by_role("heading", level=1)).to_contain_text("done")

        name, content = downloaded(page, "Download the sheet")
        lines = content.read().decode("utf-8-sig").splitlines()
        assert name == "March-orders.csv"
        assert [*csv.reader(lines, delimiter=";")][4][:5] == [
            "003",
            "red",
            "fox.png",
            "4",
            "<b>Zoë</b>",
        ]
        with zipfile.ZipFile(downloaded(page, "Download all files")[1]) as archive:
            assert [*map(archive.read, archive.namelist())] == [reference_image(1)] * 5
    assert [each.partition("?")[0] for each in asked][1:] == ["Retry 2 jobs"]


def test_a_workbook_is_sent_by_keyboard_and_its_rows_are_paged(browser, client, app, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Orders of May"], [], ["Prompt", "Note"], *([f"p{n}", n] for n in range(60))]:
        book.active.append(row)
    book.save(tmp_path / "may.xlsx")

    with control_room(browser, client) as page:
        # Playwright asks Chromium to report choosers when the first listener comes, and does not
        # wait for the answer. A key that is pressed at once can reach the page before that.
        page.on("filechooser", lambda _: None)
        for name in ("Batches", "Send a sheet"):
            tab_to(page, "link", name)
            with page.expect_navigation():
                page.keyboard.press("Enter")
        tab_to(page, "button", "Drop a sheet and its files here, or choose them")
        with page.expect_file_chooser() as choosing:
            page.keyboard.press("Space")
        choosing.value.set_files(tmp_path / "may.xlsx")
        expect(page.locator("#verdict")).to_have_text("All 60 rows can be sent.")
        tab_to(page, "button", "Start")
        page.keyboard.press("Enter")
        page.wait_for_url("**/batches/may")
        expect(page.locator("#rows tbody tr")).to_have_count(25)
        tab_to(page, "link", "Next page")
        page.keyboard.press("Enter")
        expect(page.locator("#rows tbody th")).to_have_text([*map(str, range(29, 54))])
        name, content = downloaded(page, "Download the sheet")
    assert name == "may.xlsx"
    assert ("p59", 59) in [row[:2] for row in openpyxl.load_workbook(content).active.values]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty|no rows"),
        ("prompt\nZoë\n".encode("cp1252"), "UTF-8"),
        (b"prompt,due\na fox,03/04/2030\n", "2030-04-03 (day first)"),
    ],
)
def test_a_sheet_that_cannot_be_read_says_why_and_names_no_command(
    browser, client, app, content, words
):
    with control_room(browser, client) as page:
        page.goto("/new-batch")
        drop(page, {"a.csv": content})
        expect(page.locator("#verdict.bad")).to_be_visible()
        text = page.inner_text("#preview")
    assert any(each in text for each in words.split("|")), text
    assert "--" not in text
    assert "/tmp" not in text


def stored(client, batch=None):
    jobs = sorted(client.jobs.list(batch=batch), key=lambda job: job.id)
    return [{**job.args, **job.files} for job in jobs]


def prompts(client, batch=None):
    return [args["prompt"] for args in stored(client, batch)]


def send(client, app, path, text, **options):
    path.write_text(text)
    options = {"batch": path.stem, "profile": "studio", "app": app} | options
    return client.enqueue_file("paint", path, **options)


def checked(page, words="can be sent"):
    expect(page.locator("#preview:not([aria-busy]) #verdict")).to_contain_text(words)


def start(page, batch):
    press(page, "Start")
    page.wait_for_url(f"**/batches/{batch}")


def refused(page, words):
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text(words)
    expect(page.locator("[aria-busy]")).to_have_count(0)


def test_the_page_says_that_rows_wait_after_a_finished_trial(browser, client, app, tmp_path):
    send(client, app, tmp_path / "orders.csv", "prompt\na fox\n", trial=1)
    drain(app)
    with control_room(browser, client) as page:
        Questions(page)
        page.goto("/new-batch?batch=orders&task=paint")
        drop(page, {"orders.csv": b"prompt\na fox\nan owl\n"})
        checked(page)
        expect(page.locator("#outcome")).to_contain_text("wait until you choose “Run the rest”")
        start(page, "orders")
        press(page, "Run the rest orders")
        expect(said(page)).to_contain_text("Resumed")


def test_a_sheet_joins_a_batch_only_when_asked_to_and_as_the_page_said(
    browser, client, app, tmp_path
):
    march = "No,Scene\n1,a fox\n2,an owl\n3,a hen\n"
    send(client, app, tmp_path / "orders.csv", march, key_column="No", map={"Scene": "prompt"})
    april = {"orders.csv": b"No,Scene\n1,a fox\n2,a cat\n4,a dog\n5,an elk\n"}

    with control_room(browser, client) as page:
        page.goto("/new-batch")
        drop(page, april)
        checked(page, "There is a batch orders already")
        expect(page.locator("#counts")).to_have_text("New rows: 2. Replaced: 1. Sent before: 1.")
        expect(page.locator("#beside")).to_contain_text("row 4")
        refused(page, "There is a batch orders already")
        press(page, "Make a new batch, orders-2")
        checked(page)
        expect(page.get_by_label("Column that tells the rows apart")).to_have_value("No")
        start(page, "orders-2")
        assert prompts(client, "orders") == ["a fox", "an owl", "a hen"]
        assert prompts(client, "orders-2") == ["a fox", "a cat", "a dog", "an elk"]

        # The name is typed and Start is pressed before the page has said that the batch exists.
        page.goto("/new-batch")
        drop(page, {"april.csv": april["orders.csv"]})
        page.get_by_label("What the column Scene gives").select_option("prompt")
        checked(page)
        page.get_by_label("Name of the batch").evaluate("""(field) => {
          field.value = "Orders";
          field.dispatchEvent(new Event("input", { bubbles: true }));
          field.form.requestSubmit();
        }""")
        expect(page.get_by_role("alert")).to_contain_text("the preview has just changed")
        expect(page.locator("#counts")).to_have_text("New rows: 2. Replaced: 1. Sent before: 1.")

        send(client, app, tmp_path / "orders.csv", "No,Scene\n4,a bee\n")
        refused(page, "has changed since")
        expect(page.locator("#counts")).to_have_text("New rows: 1. Replaced: 2. Sent before: 1.")
        assert prompts(client, "orders") == ["a fox", "an owl", "a hen", "a bee"]
        start(page, "orders")
    assert prompts(client, "orders") == ["a fox", "a cat", "a hen", "a dog", "an elk"]
    assert not client.batches.get("orders").paused


def test_no_refusal_undoes_what_was_set(browser, client, app):
    sheet = b"No,Scene,Bild,Size\n1,a fox,fox.png,XL\n"
    with control_room(browser, client) as page:
        page.goto("/new-batch")
        drop(page, {"a.csv": sheet, "fox.png": reference_image(1)})
        for header, gives in {"Scene": "prompt", "Bild": "photo", "Size": ""}.items():
            page.get_by_label(f"What the column {header} gives").select_option(gives)
        page.get_by_label("Column that tells the rows apart").select_option("No")
        checked(page)

        page.get_by_label("Send it to").fill("nobody")
        checked(page, "nobody")
        page.get_by_label("Send it to").fill("studio")
        drop(page, {"b.csv": b""})
        checked(page, "empty")
        press(page, "Remove b.csv")
        page.get_by_label("Name of the batch").fill("May orders")
        checked(page, "not a valid batch name")
        expect(page.get_by_label("What the column Bild gives")).to_have_value("photo")
        refused(page, "not a valid batch name")
        press(page, "Call it May-orders")
        checked(page)
        expect(page.get_by_label("Column that tells the rows apart")).to_have_value("No")
        start(page, "May-orders")
    assert stored(client) == [{"prompt": "a fox", "photo": "fox.png"}]


@pytest.mark.parametrize(
    ("label", "suggested", "typed"),
    [
        ("Name of the batch", "april", "may"),
        ("Send it to", "studio", "other"),
        ("Rows in the trial", "3", "5"),
    ],
)
def test_a_late_suggestion_does_not_join_what_is_typed(
    browser, client, app, tmp_path, label, suggested, typed
):
    send(client, app, tmp_path / "march.csv", "prompt\na fox\n", profile=None, tag="art")
    with control_room(browser, client) as page:
        page.goto("/new-batch")
        drop(page, {"march.csv": b"prompt\na fox\n"})
        checked(page, "There is a batch march already")
        field = page.get_by_label(label)
        expect(field).not_to_have_value(suggested)
        field.select_text()
        drop(page, {"april.csv": b"prompt\nan owl\n"})
        expect(field).to_have_value(suggested)
        page.keyboard.type(typed)
        assert field.input_value() == typed


def test_start_does_not_send_to_a_route_that_was_not_shown(browser, client, app):
    with control_room(browser, client) as page:
        page.goto("/new-batch")
        drop(page, {"a.csv": b"prompt\na fox\n"})
        checked(page)
        expect(page.get_by_label("Send it to")).to_have_value("studio")
        client.profiles.remove("studio")
        client.profiles.add("private")
        # In one step, so that Start comes before the next preview.
        page.get_by_label("Name of the batch").evaluate(
            "it => { it.dispatchEvent(new Event('input', { bubbles: true })); "
            "it.form.requestSubmit(); }"
        )
        expect(page.get_by_role("alert")).to_contain_text("the preview has just changed")
        expect(page.get_by_label("Send it to")).to_have_value("private")
    assert client.jobs.list() == []


def test_the_preview_refuses_what_start_would(browser, client, app, tmp_path):
    client.profiles.add("theirs")
    client.profiles.add("second", tags=["art"])
    send(client, app, tmp_path / "done.csv", "No,Prompt\n1,a fox\n", key_column="No")
    drain(app)
    send(client, app, tmp_path / "private.csv", "Prompt\nsecret\n", profile="theirs")
    token = client.tokens.add("ann", role="operator", tags=["art"])
    rows = "".join(f"p{n},{'big' if n == 1_100 else 1}\n" for n in range(1_200))

    with Server(client) as server, person(browser, f"{server.url}/#token={token}") as page:
        page.goto("/new-batch")
        page.get_by_label("Send it to").fill("studio")
        drop(page, {"a.csv": f"Prompt,Size\n{rows}".encode()})
        checked(page, "1 of the 1,200 rows cannot be sent")
        expect(page.locator("#preview tbody th").last).to_have_text("1102")
        drop(page, {"private.csv": b"No,Prompt\n1,a fox\n"})
        checked(page, "cannot be used for a batch")
        press(page, "Call it private-2")
        checked(page)
        page.get_by_label("Send it to").fill("theirs")
        expect(page.locator("#verdict.bad")).to_be_visible()
        page.get_by_label("Send it to").fill("second")
        page.get_by_label("Name of the batch").fill("done")
        expect(page.locator("#preview")).to_contain_text("where it runs")
        refused(page, "where it runs")
    assert prompts(client) == ["a fox", "secret"]


def test_a_corrected_export_needs_nothing_again(browser, client, tmp_path):
    app = App()

    @app.task(max_attempts=1)
    async def paint(
        job, prompt: str, photo: File, files: str = "", state: str = "", painted: str = ""
    ):
        if prompt == "mauve":
            raise Fail("There is no such colour.")
        await job.save("picture.png", photo)
        return {"painted": prompt}

    client.profiles.add("studio", tags=["art"])
    (tmp_path / "fox.png").write_bytes(reference_image(1))
    text = "Scene,Photo,State name\na fox,fox.png,Ohio\nmauve,fox.png,Utah\n"
    options = {"map": {"Scene": "prompt"}, "file_columns": ["Photo"], "keep_extra": True}
    send(client, app, tmp_path / "march.csv", text, profile=None, tag="art", **options)
    drain(app)

    with control_room(browser, client) as page:
        page.goto("/batches/march")
        book = openpyxl.load_workbook(downloaded(page, "Download for Excel")[1])
        book.active["A3"] = "red"
        book.save(tmp_path / "mended.xlsx")
        page.get_by_role("link", name="Send a corrected sheet").click()
        page.wait_for_load_state()
        page.locator("#chosen").set_input_files(tmp_path / "mended.xlsx")
        expect(page.locator("#counts")).to_have_text("New rows: 0. Replaced: 1. Sent before: 1.")
        expect(page.get_by_label("Send it to")).to_have_value("art")
        expect(page.locator("#preview thead select")).to_have_count(3)
        expect(page.locator("th", has_text="job.files")).to_contain_text("not sent")
        start(page, "march")
    drain(app)
    assert stored(client) == [{"prompt": each, "photo": "fox.png"} for each in ("a fox", "red")]
    assert {(job.state, job.tag) for job in client.jobs.list()} == {("succeeded", "art")}


def test_files_that_change_or_share_a_name_are_never_taken_silently(browser, client, app, tmp_path):
    sheet, picture = tmp_path / "march.csv", tmp_path / "zoë.png"
    picture.write_bytes(reference_image(1))
    options = {"key_column": "No", "file_columns": ["Photo"]}
    send(client, app, sheet, "No,Prompt,Photo\n1,a fox,zoë.png\n", **options)

    def save(path, content):
        path.write_bytes(content)
        os.utime(path, (0, path.stat().st_mtime + len(content)))

    with control_room(browser, client, expected="ERR_UPLOAD_FILE_CHANGED") as page:
        # As on a host that is reached by plain http.
        page.add_init_script("delete Crypto.prototype.subtle")
        page.goto("/new-batch?batch=march&task=paint")
        for size in (0, 55, 56, 64, (1 << 22) + 1):
            digest = page.evaluate("size => sha256(new Blob([new Uint8Array(size).fill(7)]))", size)
            assert digest == hashlib.sha256(b"\7" * size).hexdigest()
        chosen, counts = page.locator("#chosen"), page.locator("#counts")
        chosen.set_input_files([sheet, picture])
        expect(counts).to_have_text("New rows: 0. Replaced: 0. Sent before: 1.")

        save(picture, reference_image(2))
        refused(page, "zoë.png was saved again after you chose it")
        chosen.set_input_files(picture)
        expect(counts).to_have_text("New rows: 0. Replaced: 1. Sent before: 0.")

        save(sheet, sheet.read_bytes().replace(b"a fox", b"an owl"))
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.get_by_role("alert")).to_contain_text("march.csv was saved again")
        chosen.set_input_files(sheet)
        expect(page.locator("#have")).to_contain_text("The new march.csv took the place")

        for name in ("zoë.png", "ZOE\u0308.PNG"):
            drop(page, {name: reference_image(3)})
            expect(page.get_by_text("Another file has this name too.")).to_have_count(2)
            refused(page, "Two files")
            page.get_by_role("button", name="Remove zo").nth(1).click()
        checked(page)
        start(page, "march")
    drain(app)
    [job] = client.jobs.list()
    assert job.args == {"prompt": "an owl"}
    client.batches.fetch("march", tmp_path / "out")
    assert [*map(Path.read_bytes, (tmp_path / "out").rglob("*.png"))] == [reference_image(2)]


def test_each_way_to_read_a_workbook_is_settled_on_the_page(browser, client, app, tmp_path):
    (tmp_path / "fox.png").write_bytes(reference_image(1))
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for month in ("May", "June"):
            sheet = book.add_worksheet(month)
            sheet.write_row(0, 0, ["Prompt", "Photo", "Size", "Due"])
            sheet.write_row(1, 0, [month, None, 2, "03/04/2030"])
            sheet.write_row(2, 0, ["filtered out"])
            sheet.embed_image(1, 1, str(tmp_path / "fox.png"))
            sheet.set_row(2, options={"hidden": True})
            sheet.set_column(2, 2, options={"hidden": True})

    with control_room(browser, client) as page:
        marked = page.locator("[aria-invalid]")
        page.goto("/new-batch")
        page.locator("#chosen").set_input_files(tmp_path / "a.xlsx")
        checked(page, "'May', 'June'")
        marked.fill("June")
        checked(page, "('Size'): it is hidden")
        page.get_by_label("What the column Size gives").select_option("size")
        checked(page, "row 3 is hidden")
        assert "--" not in page.inner_text("#preview")
        marked.select_option("skip")
        expect(page.locator("tr.wrong")).to_contain_text("day first")
        marked.select_option("day-first")
        checked(page)
        start(page, "a")
        drain(app)
        expect(page.get_by_role("heading", level=1)).to_have_text("Batch a done")
        expect(page.get_by_role("button", name="Run the rest")).to_have_count(0)
    [job] = client.jobs.list()
    assert (job.args["prompt"], job.args["size"], [*job.files]) == ("June", "2", ["photo"])
