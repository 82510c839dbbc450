"""Searching, filtering and selecting jobs, in real Chromium."""

from playwright.sync_api import expect

from leasewright import App, Fail
from tests.web.control_room import PHONE, Questions, control_room, drain, press, said, settled

app = App()


@app.task
async def generate(prompt: str):
    if prompt == "bad":
        raise Fail("Le modèle a refusé.")


def add(client, number, task="generate"):
    for _ in range(number):
        client.enqueue(task, {"prompt": "x"}, profile="studio")


def look_for(page, label, words):
    page.get_by_label(label, exact=True).fill(words)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def rows(page):
    return page.locator("tbody tr").evaluate_all("rows => rows.map((row) => row.id)")


def cancelled(client):
    return sorted(job.id for job in client.jobs.list(state="cancelled"))


def test_search_finds_a_row_a_batch_and_a_failure(browser, each_client, tmp_path):
    each_client.profiles.add("studio")
    sheet = tmp_path / "rows.csv"
    sheet.write_text("order,prompt,customer\nSO-77,fox,Müller\nSO-88,bad,Ng\n", encoding="utf-8")
    options = {"profile": "studio", "key_column": "order", "keep": ["order", "customer"]}
    each_client.enqueue_file("generate", sheet, batch="spring_sale", **options)
    each_client.enqueue("generate", {"prompt": "owl"}, profile="studio", batch="springXsale")
    drain(app)
    wanted = {"so-77": [1], "MÜLLER": [1], "Spring_": [2, 1], "REFUSÉ": [2], "prompt": []}
    with control_room(browser, each_client) as page:
        page.goto("/jobs")
        for words, ids in wanted.items():
            look_for(page, "Search jobs", words)
            assert rows(page) == [f"job-{id}" for id in ids], words
        page.goto("/batches")
        look_for(page, "Search batches", "G_S")
        assert rows(page) == ["batch-spring_sale"]
        look_for(page, "Search batches", "autumn")
        expect(page.get_by_text("None has autumn in its name.")).to_be_visible()


def test_a_phones_capitals_list_the_jobs_that_the_button_then_takes(browser, client):
    client.profiles.add("studio")
    add(client, 2)
    with control_room(browser, client, **PHONE) as page:
        Questions(page)
        page.goto("/jobs")
        look_for(page, "Profile", "Studoi")
        expect(page.locator("#unknown")).to_contain_text(
            "no profile 'Studoi'. Did you mean studio?"
        )
        with page.expect_navigation():
            page.get_by_role("link", name="Show profile studio").click()
        look_for(page, "Account", "Studio")
        look_for(page, "Task", "Generate")
        assert rows(page) == ["job-2", "job-1"]

        # A task of that very name comes after the page has listed the other's jobs.
        press(page, "Live")
        add(client, 1, "Generate")
        press(page, "Cancel all that fit")
        expect(said(page)).to_have_text("Cancelled 2 of the jobs.")
    assert cancelled(client) == [1, 2]


def test_select_this_page_is_ticked_only_while_every_row_is(browser, client):
    client.profiles.add("studio")
    add(client, 3)
    with control_room(browser, client) as page:
        Questions(page)
        page.goto("/jobs?state=queued")
        whole = page.get_by_label("Select this page")
        whole.press("Space")
        expect(page.locator("[data-select]:checked")).to_have_count(3)
        page.get_by_label("Select job 2").press("Space")
        expect(whole).not_to_be_checked()
        page.get_by_label("Select job 2").press("Space")
        expect(whole).to_be_checked()

        add(client, 1)
        expect(page.get_by_label("Select job 4")).not_to_be_checked()
        expect(whole).not_to_be_checked()
        client.jobs.cancel(4)
        expect(whole).to_be_checked()

        add(client, 1)
        page.goto("/jobs/1")
        page.go_back()
        expect(page.get_by_label("Select job 5")).not_to_be_checked()
        expect(whole).not_to_be_checked()
        whole.press("Space")
        client.jobs.cancel(5)
        add(client, 1)
        expect(page.get_by_label("Select job 6")).not_to_be_checked()
        settled(page)
        press(page, "Cancel selected")
        expect(page.locator("tbody tr")).to_have_count(1)
        expect(whole).not_to_be_checked()
    assert cancelled(client) == [1, 2, 3, 4, 5]


def test_a_row_that_is_unticked_while_the_server_counts_is_left_alone(browser, client):
    client.profiles.add("studio")
    add(client, 2)
    with control_room(browser, client) as page:
        asked = Questions(page)
        page.goto("/jobs")
        page.get_by_label("Select this page").press("Space")

        def untick(route):
            page.get_by_label("Select job 1").press("Space")
            route.continue_()

        page.route("**/ask/jobs/cancel?*", untick, times=1)
        press(page, "Cancel selected")
        expect(said(page)).to_contain_text("Cancelled")
    assert [each.partition("?")[0] for each in asked] == ["Cancel 1 job"]
    assert cancelled(client) == [2]
