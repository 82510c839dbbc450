"""The form that edits a job and sends it again, in real Chromium, judged by what the site took."""

import pytest
from playwright.sync_api import expect

from leasewright import App, Fail, result_of
from leasewright.demo.site import reference_image
from tests.support.generation import Generate
from tests.support.stores import add_signed_in
from tests.web.control_room import Questions, control_room, drain, press, said
from tests.web.serving import body, serving

app = App()


@app.task(name="generate", max_attempts=1)
class Picky(Generate):
    price: float = 0

    async def configure(self, page, job):
        if self.prompt.startswith("bad"):
            raise Fail("The site refused the prompt.")
        await super().configure(page, job)

    async def collect(self):
        if self.prompt.startswith("lost"):
            raise Fail("The render failed.")
        return self.price


@app.task
async def note(text: str, size: int = 1):
    if text == "bad":
        raise Fail("no")
    return [text, size]


def edit(page, id, how, **fields):
    page.goto(f"/jobs/{id}")
    page.get_by_role("link", name=f"Edit and {how} again").click()
    for label, text in fields.items():
        page.get_by_label(label, exact=True).fill(text)


def test_rows_are_mended_and_replaced_in_their_batch_and_paid_for_as_asked(
    browser, client, site, tmp_path
):
    def send(*prompts):
        sheet = tmp_path / "orders.csv"
        sheet.write_text("Prompt;Price\n" + "".join(f"{each};1.200\n" for each in prompts))
        options = {"args": {"site": site.url}, "profile": "studio", "decimal": "comma"}
        rows = client.enqueue_file("generate", sheet, batch="march", app=app, **options)
        return [row.id for row in rows]

    add_signed_in(client, site)
    send("bad fox", "lost owl")
    drain(app)
    with control_room(browser, client) as page:
        colleague = page.context.new_page()
        edit(colleague, 1, "send", prompt="cat")
        edit(page, 1, "send", prompt="fox")
        expect(page.locator("#effect")).to_contain_text("changes job 1 itself, in row 2 of march")
        page.get_by_role("button", name="Enqueue").dblclick()
        page.wait_for_url("**/jobs/1")
        press(colleague, "Enqueue")
        expect(colleague.get_by_role("alert")).to_contain_text("Nothing was sent. Job 1 has not")

        for each in (page, colleague):
            edit(each, 2, "pay", prompt="owl")
        expect(page.locator("#effect")).to_contain_text("This pays again: the site took job 2")
        for each in (page, colleague):
            press(each, "Pay again")
            each.wait_for_url("**/jobs/3")
        expect(said(colleague)).to_have_text(
            "Nothing new was sent: this was already sent as job 3."
        )

        page.goto("/jobs/2")
        expect(page.locator("#detail")).to_contain_text("Job 2 was replaced by job 3")
        expect(page.locator(".heading .actions > *")).to_have_count(0)
        page.goto("/new-job?copy_of=2")
        expect(page.locator("#effect")).to_contain_text("already replaced by job 3")
        page.goto("/")
        expect(page.locator("#job-2 .state")).to_contain_text("replaced by job 3")
        expect(page.locator("#failed")).to_have_count(0)
        expect(page.get_by_role("button", name="Retry")).to_have_count(0)

        drain(app)
        assert send("bad fox", "lost owl") == send("fox", "owl") == [1, 3]
        assert [job.result for job in client.jobs.get_many([1, 3])] == [1200, 1200]

        (tmp_path / "hen.png").write_bytes(reference_image(1))
        edit(page, 1, "pay", prompt="hen", price="")
        expect(page.locator("#effect")).to_contain_text("This pays again: job 1 has succeeded")
        page.get_by_label("reference").set_input_files(tmp_path / "hen.png")
        press(page, "Pay again")
        page.wait_for_url("**/jobs/4")
    drain(app)
    copy = client.jobs.get(4)
    assert (copy.batch, copy.result, copy.files) == (None, 0, {"reference": "hen.png"})
    assert sorted(each.prompt for each in site.submissions) == ["fox", "hen", "lost owl", "owl"]


def test_the_form_keeps_what_it_cannot_show_and_waits_for_a_doubt_to_be_settled(browser, client):
    client.profiles.add("a", tags=["a"])
    first = client.enqueue("note", {"text": "fox"}, profile="a")
    client.enqueue("note", {"text": "bad", "size": result_of(first, 1)}, profile="a")
    drain(app)
    waiting = client.enqueue("note", {"text": result_of(first, 0)}, profile="a")
    unknown = client.enqueue("unknown", {"a": 1, "b": 2}, profile="a")
    client.jobs.cancel_many([waiting.id, unknown.id])
    with control_room(browser, client) as page:
        Questions(page)
        edit(page, waiting.id, "send", size="7")
        page.get_by_label("Kind of target").select_option("tag")
        press(page, "Enqueue")
        page.wait_for_url(f"**/jobs/{waiting.id}")
        drain(app)
        edit(page, unknown.id, "send", **{"Arguments, as a JSON object": '{"a": 3}'})
        press(page, "Enqueue")
        page.wait_for_url(f"**/jobs/{unknown.id}")

    client.mark_restored(settle=0)
    with control_room(browser, client) as page:
        Questions(page)
        page.goto("/jobs/2")
        expect(page.locator("#send-again")).to_have_count(0)
        press(page, "It was not submitted: job 2")
        expect(page.locator("#send-again")).to_be_visible()
    waiting, unknown = client.jobs.get_many([waiting.id, unknown.id])
    assert (waiting.result, waiting.tag, unknown.args) == (["fox", 7], "a", {"a": 3})


@pytest.mark.parametrize("key", [None, "second"])
def test_a_programs_copy_of_a_failed_job_leaves_nothing_to_retry(client, key):
    client.profiles.add("a")
    client.enqueue("note", {"text": "bad", "size": 3}, profile="a", batch="march")
    drain(app)
    copy = {"task": "note", "profile": "a", "args": {"text": "fox"}, "copy_of": 1, "key": key}
    with serving(client) as api:
        assert "own batch" in body(api.post("/jobs", json=copy | {"batch": "may"}), 422)["detail"]
        first, second = (api.post("/jobs", json=copy) for _ in range(2))
        other = copy | {"args": {"text": "cat"}, "key": "third"}
        assert "Nothing was sent" in body(api.post("/jobs", json=other), 409)["detail"]
        id = body(first, 201)["id"]
        assert (body(second, 201)["id"], second.headers["Idempotent-Replayed"]) == (id, "true")
        assert body(api.get("/jobs/1"))["replaced_by"] == (key and id)
        assert body(api.post("/jobs/retry?task=note")) == {"jobs": 0}
    drain(app)
    done = client.jobs.list(state="succeeded")
    assert [(job.id, job.batch, job.key, job.result) for job in done] == [
        (id, "march", key, ["fox", 1])
    ]
