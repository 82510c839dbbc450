"""Lists of jobs, a job's page and the form that enqueues one, in real Chromium."""

import re
from typing import Annotated

import pytest
from playwright.sync_api import expect
from pydantic import Field, SecretStr

from leasewright import App, Fail, File
from leasewright.web.server import Server
from tests.web.control_room import (
    Questions,
    click_twice,
    control_room,
    drain,
    person,
    press,
    said,
    settled,
    tab_to,
)

app = App()


@app.task(max_attempts=1)
async def draw(
    prompt: str,
    copies: Annotated[int, Field(ge=1, le=4)] = 1,
    code: Annotated[str, Field(pattern="^[A-Z]*$")] = "",
    photo: File | None = None,
    pin: SecretStr | None = None,
):
    if prompt.startswith("bad"):
        raise Fail(f"The site refused {prompt}.")
    if prompt == "broken":
        raise RuntimeError("no such button")
    return [prompt, photo and photo.read_text(), pin and len(pin.get_secret_value())]


@app.task
async def sketch(prompt: str): ...


@pytest.fixture
def shop(client):
    """A store whose tasks a worker has offered."""
    client.profiles.add("shop")
    drain(app)
    return client


def add(client, *prompts, **options):
    rows = [{"profile": "shop", "args": {"prompt": prompt}} | options for prompt in prompts]
    return client.enqueue_many("draw", rows)


def states(client):
    return [job.state for job in sorted(client.jobs.list(limit=999), key=lambda job: job.id)]


def test_a_double_click_on_retry_retries_one_job(browser, shop):
    add(shop, "bad 1", "bad 2", "bad 3", "bad 4")
    drain(app)
    with control_room(browser, shop) as page:
        page.goto("/jobs?state=failed")
        click_twice(page, "Retry job 4", lambda: expect(page.locator("#job-4")).to_have_count(0))
        assert states(shop) == ["failed"] * 3 + ["queued"]

        # Nor does a first click count, if it comes as another's action moves the rows.
        clicked = page.evaluate_handle("""() => ({ done: new Promise((resolve) => {
          new MutationObserver((_, watch) => {
            if (document.getElementById("job-3")) return;
            watch.disconnect();
            const click = new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 });
            resolve(document.querySelector("#job-2 button").dispatchEvent(click));
          }).observe(document.body, { childList: true, subtree: true });
        }) })""")
        shop.jobs.retry(3)
        assert clicked.evaluate("({ done }) => done") is False
        settled(page)
    assert states(shop) == ["failed"] * 2 + ["queued"] * 2


def test_a_selection_or_all_that_fit_is_acted_on_once_its_count_is_confirmed(browser, shop):
    add(shop, *[f"bad {n}" for n in range(58)], "bad cat", "fine")
    drain(app)
    with control_room(browser, shop) as page:
        asked = Questions(page)
        page.goto("/jobs")
        press(page, "Retry selected")
        expect(said(page)).to_have_text("Select some jobs first.")
        for id in (60, 59, 58):
            tab_to(page, "checkbox", f"Select job {id}")
            page.keyboard.press("Space")
        tab_to(page, "button", "Retry selected", "Shift+Tab")
        page.keyboard.press("Enter")
        expect(said(page)).to_have_text("Retried 2 of the jobs.")

        page.goto("/jobs?state=failed")
        asked.answer = False
        with page.expect_event("dialog"):
            press(page, "Retry all that fit")
        settled(page)
        assert states(shop).count("failed") == 57
        asked.answer = True
        press(page, "Retry all that fit")
        expect(page.get_by_text("No job fits")).to_be_visible()

        page.goto("/jobs?search=cat")
        press(page, "Cancel all that fit")
        expect(said(page)).to_have_text("Cancelled 1 of the jobs.")
    assert [each.partition("?")[0] for each in asked] == [
        "Retry 2 jobs",
        *["Retry 57 jobs"] * 2,
        "Cancel 1 job",
    ]
    assert states(shop) == ["queued"] * 58 + ["cancelled", "succeeded"]


def test_more_jobs_than_were_confirmed_are_not_touched(browser, shop):
    add(shop, "a", "b")
    with control_room(browser, shop) as page:
        page.on("dialog", lambda dialog: (add(shop, "c"), dialog.accept()))
        page.goto("/jobs?task=draw")
        press(page, "Cancel all that fit")
        expect(said(page)).to_contain_text("3 jobs")
    assert states(shop) == ["queued"] * 3


def test_a_lost_answer_makes_one_job_and_a_reused_key_says_so(browser, shop):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    with control_room(browser, shop, expected="ERR_FAILED") as page:
        page.goto("/new-job?task=draw")
        page.get_by_label("prompt").fill("File: a fox/wolf hybrid")
        page.route("**/api/v1/jobs?*", lose_the_answer, times=1)
        press(page, "Enqueue")
        expect(page.get_by_role("alert")).to_contain_text("it will not be sent twice")
        press(page, "Enqueue")
        page.wait_for_url("**/jobs/1")
        assert len(shop.jobs.list()) == 1

        for notice in ("", re.compile(r"Nothing new was sent: job \d already had this key")):
            page.goto("/new-job?task=draw")
            page.get_by_label("prompt").fill("an owl")
            page.get_by_label("Key").fill("owl")
            press(page, "Enqueue")
            page.wait_for_url("**/jobs/*")
            expect(said(page)).to_have_text(notice)
    assert len(shop.jobs.list()) == 2


def test_search_finds_files_any_case_and_an_id_first(browser, each_client, tmp_path):
    each_client.profiles.add("shop")
    (tmp_path / "Fox.png").write_text("a fox")
    each_client.enqueue("draw", {"prompt": "one", "photo": tmp_path / "Fox.png"}, profile="shop")
    add(each_client, "Émile", "Москва", "100%", "five", *[f"number 5{n}" for n in range(60)])
    wanted = {"fox.png": 1, "émile": 2, "E\u0301MILE": 2, "москва": 3, "0%": 4, "5": 5, "#5": 5}
    with control_room(browser, each_client) as page:
        page.goto("/jobs")
        for words, id in wanted.items():
            page.get_by_label("Search jobs").fill(words)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            rows = page.locator("tbody tr")
            assert rows.first.get_attribute("id") == f"job-{id}", words
            assert rows.count() == 1 or words == "5", words


def test_after_back_the_filter_fits_the_rows(browser, shop):
    add(shop, "bad", "fine")
    drain(app)
    with control_room(browser, shop) as page:
        page.goto("/jobs?state=failed")
        page.get_by_label("State").select_option("succeeded")
        page.get_by_label("Search jobs").fill("fine")
        press(page, "Filter")
        expect(page.locator("#job-2")).to_be_visible()
        page.go_back()
        expect(page.locator("#job-1")).to_be_visible()
        expect(page.get_by_label("State")).to_have_value("failed")
        expect(page.get_by_label("Search jobs")).to_have_value("")


def test_a_failed_job_is_edited_and_sent_again_with_its_file_and_secret(browser, shop, tmp_path):
    (tmp_path / "fox.txt").write_text("a fox")
    add(shop, "broken")
    with control_room(browser, shop) as page:
        page.goto("/new-job?task=draw")
        page.get_by_label("prompt").fill("bad words")
        page.get_by_label("photo").set_input_files(tmp_path / "fox.txt")
        page.get_by_label("pin").fill("hunter2")
        press(page, "Enqueue")
        page.wait_for_url("**/jobs/2")
        drain(app)
        for path in ("/", "/jobs", "/jobs/2", "/new-job?copy_of=2", "/api/v1/jobs/export"):
            text = page.request.get(path).text()
            assert "bad words" in text, path
            assert "hunter2" not in text, path

        page.goto("/jobs")
        expect(page.locator("#job-2 .state")).to_contain_text("The site refused bad words.")
        expect(page.locator("#job-1 .state")).to_contain_text("no such button")
        page.goto("/jobs/2")
        page.get_by_role("link", name="Edit and send again").click()
        expect(page.get_by_label("prompt")).to_have_value("bad words")
        page.get_by_label("prompt").fill("good words")
        press(page, "Enqueue")
        page.wait_for_url("**/jobs/2")
    drain(app)
    assert shop.jobs.get(2).result == ["good words", "a fox", 7]


def test_without_the_app_the_form_keeps_to_the_offered_schema_and_says_why(browser, shop):
    with control_room(browser, shop) as page:
        alert = page.get_by_role("alert")
        page.goto("/new-job?task=draw")
        page.get_by_label("prompt").fill("a fox")
        page.get_by_label("copies").fill("9")
        press(page, "Enqueue")
        expect(page.locator("[data-argument=copies]:invalid")).to_be_focused()
        page.get_by_label("copies").fill("4")
        page.get_by_label("code").fill("abc")
        press(page, "Enqueue")
        expect(alert).to_contain_text(re.compile(r"code.*\^\[A-Z]"))
        page.get_by_label("Not before").fill("12030-01-01T10:00")
        press(page, "Enqueue")
        expect(alert).to_have_text("Not before: give a date whose year has four digits.")

        page.goto("/new-job?task=unknown")
        page.get_by_role("textbox", name="Task").fill("unknown")
        page.get_by_label("Arguments, as a JSON object").fill('["a fox"]')
        press(page, "Enqueue")
        expect(alert).to_contain_text('name each one, as in {"prompt": "a fox"}')
    assert shop.jobs.list() == []


def test_the_form_puts_a_job_in_a_batch_and_behind_others(browser, shop):
    first, second = add(shop, "a fox", "an owl")
    with Server(shop) as server, person(browser, server.sign_in_url) as page:
        page.goto("/new-job?task=sketch")
        page.get_by_label("prompt").fill("both")
        page.get_by_label("Batch", exact=True).fill("posters")
        page.get_by_label("After", exact=True).fill(f"{first}, {second}")
        press(page, "Enqueue")
        page.wait_for_url(f"**/jobs/{second + 1}")
        page.goto("about:blank")
    job = shop.jobs.get(second + 1)
    assert (job.batch, job.after) == ("posters", [first, second])


def test_the_form_keeps_what_was_typed_through_a_chip_a_restart_and_a_new_sign_in(browser, shop):
    first = Server(shop).__enter__()
    with person(browser, first.sign_in_url) as page:
        page.goto("/new-job?task=sketch")
        page.get_by_label("prompt").fill("a long prompt")
        page.get_by_label("Priority").fill("7")
        page.get_by_role("link", name="draw").click()
        page.get_by_label("copies").fill("2")
        first.__exit__()
        with Server(shop, port=int(first.url.rpartition(":")[2])):
            assert page.request.get("/").ok
            page.context.clear_cookies()
            press(page, "Enqueue")
            with page.expect_popup() as opened:
                page.get_by_role("link", name="Sign in again").click()
            opened.value.get_by_label("Token").fill(first.token)
            opened.value.keyboard.press("Enter")
            opened.value.get_by_role("navigation", name="Main").wait_for()
            opened.value.close()
            press(page, "Enqueue")
            page.wait_for_url("**/jobs/1")
            page.goto("about:blank")
    job = shop.jobs.get(1)
    assert (job.task, job.priority) == ("draw", 7)
    assert job.args == {"prompt": "a long prompt", "copies": 2}


def test_a_job_shows_what_it_waits_for_and_what_waits_for_it(browser, shop):
    first = add(shop, *map(str, range(25)))
    (middle,) = add(shop, "middle", after=first)
    (last,) = add(shop, "last", after=[middle])
    with control_room(browser, shop) as page:
        page.goto(f"/jobs/{middle}")
        expect(page.locator("#downstream tbody th")).to_have_text([f"{last} draw"])
        seen = page.locator("#upstream tbody .id").all_inner_texts()
        with page.expect_navigation():
            page.locator("#upstream").get_by_role("link", name="Next page").click()
        seen += page.locator("#upstream tbody .id").all_inner_texts()
    assert seen == [*map(str, first)]
