"""A person answers questions in the control room, in real Chromium."""

import asyncio
import logging

from playwright.sync_api import expect

from leasewright.agents.jobs import AgentsJobs, NeedsPerson
from leasewright.agents.permissions import Permissions
from leasewright.agents.task_tools import TaskTools
from leasewright.agents.tool import Call
from tests.support.processes import Fleet
from tests.support.waiting import until
from tests.web.asking import CODE, app, asked, signing_in, site_with_a_code, waiting_in_place
from tests.web.control_room import (
    PHONE,
    control_room,
    drain,
    in_thread,
    person,
    press,
    said,
    settled,
)
from tests.web.serving import serving
from tests.web.test_people import holder_of

HOSTILE = "<img src=x onerror=alert(1)>\u202egnp.exe" + "w" * 150


def shown(page, question):
    """Once it takes an answer."""
    card = page.locator(f"#question-{question.id}")
    expect(card).to_be_visible()
    # Until the page's script has run, nothing is marked as disabled.
    page.wait_for_load_state("domcontentloaded")
    expect(card.locator("ol[aria-disabled]")).to_have_count(0)
    return card


def answers(client):
    return [each.answer for each in client.questions.list(ended=True)]


def refreshed(page):
    page.evaluate("live.refresh({always: true})")


def told_to_an_agent(client, id):
    jobs = AgentsJobs(client, Permissions(["studio"], None, []), lambda: None, 0)
    get_job = TaskTools(signing_in, jobs).tools(set())[0]
    with in_thread(asyncio.run, get_job.run(Call({"id": id}, "agent"))) as call:
        assert isinstance(call.exception(), NeedsPerson)
    return str(call.exception())


def test_a_login_code_is_typed_on_the_overview_of_a_phone(browser, caplog):
    caplog.set_level(logging.DEBUG, "leasewright")
    with (
        site_with_a_code() as site,
        Fleet("tests.web.asking:signing_in", env={"SITE": site.url}) as fleet,
        serving(client := fleet.client) as api,
    ):
        client.profiles.add("studio")
        ids = client.enqueue_many("greet", [{"profile": "studio"}] * 2)
        worker = fleet.start()
        with person(browser, api.server.sign_in_url, **PHONE) as page:
            urls = []
            page.on("request", lambda request: urls.append(request.url))
            card = page.locator(".question")
            expect(card).to_contain_text("Profile studio asks, and holds up 2 jobs")
            expect(card).to_contain_text("It expires in 10 min")
            expect(page.locator("#blocked-needs_answer, #questions, #all-clear")).to_have_count(0)
            assert client.jobs.get(ids[1]).reason == "needs_answer"
            for id in ids:
                assert "profile studio waits for the answer" in told_to_an_agent(client, id)
                assert "data-secret" in api.get(f"{api.server.url}/jobs/{id}").text
            field = card.get_by_role("textbox")
            expect(field).to_be_in_viewport(ratio=1)
            expect(field).to_have_attribute("autocomplete", "one-time-code")
            assert card.locator("img").evaluate("it => it.decode().then(() => it.naturalWidth)")
            operator = holder_of(client, api.server, "operator")
            assert operator.get("/api/v1/questions/1/picture").status_code == 403
            assert "/picture" not in operator.get("/").text

            field.fill(CODE)
            page.goto("/workers")
            page.go_back()
            expect(field).to_have_value("")

            field.tap()
            page.keyboard.type(CODE[:3])
            client.profiles.add("another")
            client.profiles.review("another", "look")
            expect(page.locator("#in-review")).to_be_visible()
            page.keyboard.type(CODE[3:])
            settled(page)
            page.get_by_role("button", name="Send").tap()
            expect(card).to_have_count(0)
            assert [client.jobs.wait(id).result for id in ids] == ["Welcome"] * 2
            seen = [page.content(), *urls]
        paths = ["/events?limit=1000", "/questions?ended=true", "/jobs", "/profiles"]
        seen += [api.get(path).text for path in paths]
        seen += [operator.get(path).text for path in ("/questions/1", f"/jobs/{ids[1]}")]
        assert "Answered by server token." in seen[-2]
        assert "waiting for the answer to a login&#39;s question" in seen[-1]
        assert "asks" in worker.log
        assert CODE not in "".join([*seen, worker.log, caplog.text])
        assert site.codes_sent == 1


def test_going_through_pictures_by_keyboard(browser, client):
    client.profiles.add("studio")
    names = ["fox", "owl", "elk", "bee", "cod"]
    questions = asked(client, "pick", *({"prompt": each} for each in names), batch="may")
    prompts = [client.jobs.get(each.job).args["prompt"] for each in questions]
    (other,) = asked(client, "ask", {})
    with control_room(browser, client) as page:
        page.get_by_role("link", name="Answer the questions of pick in may").click()
        card = shown(page, questions[0])
        expect(card).to_contain_text(f"Row {questions[0].row} of batch may")
        expect(card).to_contain_text(f"prompt: {prompts[0]}")
        expect(page.locator("#left")).to_have_text("5 left")
        for button in card.get_by_role("button").all():
            expect(button).to_be_in_viewport(ratio=1)
        ahead = page.locator(f"#question-{questions[1].id} img")
        until(lambda: ahead.evaluate_all("all => all.filter(it => it.naturalWidth).length") == 4)

        # The key stays down until the next question would take it.
        page.keyboard.down("2")
        shown(page, questions[1])
        page.keyboard.down("2")
        page.keyboard.up("2")
        settled(page)
        # The second half of a double press comes in the moment that the next one appears.
        page.evaluate("""document.addEventListener("ended", () => queueMicrotask(() => setTimeout(
            () => document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "3"}))
        )), {once: true})""")
        page.keyboard.press("3")
        shown(page, questions[2])
        expect(page.locator("#left")).to_have_text("3 left")
        assert answers(client)[:3] == [f"{prompts[0]}-2.png", f"{prompts[1]}-3.png", None]

        page.keyboard.press("ArrowLeft")
        expect(shown(page, questions[1])).to_contain_text("Answered by server token")
        page.keyboard.press("ArrowRight")
        shown(page, questions[2])
        page.keyboard.press("ArrowRight")
        shown(page, questions[3])

        # Someone else is first, once unknown to the page, and once after it has heard.
        press(page, "Live")
        winner = client.questions.answer(questions[3].id, choice=1).answered_by
        page.keyboard.press("4")
        expect(said(page)).to_contain_text(f"already been answered by {winner}")
        card = shown(page, questions[4])
        client.questions.answer(questions[4].id, choice=1)
        refreshed(page)
        expect(card).to_contain_text(f"Answered by {winner}")
        page.keyboard.press("4")
        expect(said(page)).to_contain_text(f"your answer was not taken. Answered by {winner}")

        shown(page, questions[2])
        page.keyboard.press("4")
        expect(page.get_by_text("No question is open here")).to_be_visible()
    drain(app)
    results = [client.jobs.get(each.job).result for each in questions]
    assert results == [f"{each}-{n}.png" for each, n in zip(prompts, [2, 3, 4, 1, 1], strict=True)]
    assert client.questions.get(other.id).open


def test_a_question_whose_pictures_have_not_come_takes_no_answer(browser, client):
    client.profiles.add("studio")
    (question,) = asked(client, "pick", {"prompt": "fox"})
    with control_room(browser, client) as page:
        held = []
        page.route("**/files/*", lambda route: held.append(route))
        page.goto("/questions", wait_until="domcontentloaded")
        # Long enough for any other question.
        page.locator("#queue").evaluate(
            "it => new Promise(done => it.addEventListener('refreshed', done))"
        )
        page.keyboard.press("1")
        expect(said(page)).to_contain_text("still loading")
        for route in held:
            route.continue_()
        shown(page, question)
        page.keyboard.press("2")
        expect(page.locator("#last")).to_have_text("Job 1: fox-2.png")


def test_typed_answers_many_choices_and_choices_that_are_numbers(browser, client):
    client.profiles.add("studio")
    rows = [{}, {"choices": ["5", "1", "2"]}, {"choices": [f"size {n}" for n in range(1, 13)]}]
    typed, numbers, many = (asked(client, "ask", each)[0] for each in rows)
    with control_room(browser, client) as page:
        page.goto("/questions")
        field = shown(page, typed).get_by_role("textbox")
        page.keyboard.type("1 fox")
        refreshed(page)
        page.keyboard.press("Shift+Enter")
        press(page, "Skip")
        shown(page, numbers)
        page.keyboard.press("1")
        shown(page, many)
        page.keyboard.type("12")
        page.keyboard.press("Enter")
        expect(field).to_have_value("1 fox\n")
        expect(page.locator("#left")).to_have_text("1 left")
        page.keyboard.type("2 owls")
        page.keyboard.press("Enter")
        expect(page.locator("#none")).to_be_visible()
    assert answers(client) == ["1 fox\n2 owls", "1", "size 12"]


def test_hostile_text_stays_text_and_every_kind_of_file_fits_a_phone(browser, client):
    client.profiles.add("studio")
    files = ["<b>.html", "a.svg", "clip.mp4", "song.mp3", "w" * 200 + ".txt"]
    args = {"text": HOSTILE, "choices": [HOSTILE, "no"], "show": files}
    ended, kept = asked(client, "ask", args, args, batch="may")
    client.questions.answer(ended.id, choice=1)
    with (
        waiting_in_place(client, "ask", **args, keep_page=True) as held,
        control_room(browser, client, **PHONE) as page,
    ):
        paths = [f"/{kind}/{id}" for kind in ("questions", "jobs") for id in (1, 2)]
        for path in (f"/questions/{kept.id}", *paths, "/"):
            page.goto(path)
            assert "<img src=x" in page.inner_text("main"), path
            assert "\u202e" not in "".join(page.locator(".question").all_inner_texts()), path
            assert page.locator("main :is(img, script, iframe, object)").count() == 0, path
            for text_size in ("100%", "200%"):
                page.evaluate("size => document.documentElement.style.fontSize = size", text_size)
                assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        card = shown(page, held)
        expect(card.locator("video[controls], audio[controls]")).to_have_count(2)
        with page.expect_download() as download:
            card.get_by_role("link", name="Download").nth(1).tap()
        assert download.value.suggested_filename == "a.svg"
        settled(page)
        press(page, "no")
        assert client.jobs.wait(held.job).result == "no"
