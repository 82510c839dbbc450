"""What the control room asks before an action, and whose backlog a job is in."""

import re

import pytest
from playwright.sync_api import expect

from leasewright import App
from tests.store.harness import store
from tests.support import stores
from tests.support.generation import is_signed_in
from tests.web.control_room import Questions, control_room, drain, press, said, settled
from tests.web.serving import body, caller, serving

__all__ = ["store"]

US_ONLY = {"tag": "shops", "region": "US"}


def ask(page, button):
    settled(page)
    with page.expect_event("dialog") as shown:
        press(page, button)
    settled(page)
    return shown.value.message


def standing(client):
    return [job.reason or job.state for job in client.jobs.list()]


def test_jobs_are_not_left_to_a_profile_in_another_region(browser, client):
    client.profiles.add("us1", tags=["shops"], region="US")
    client.profiles.add("de1", tags=["shops"], region="DE")
    client.enqueue_many("look", [US_ONLY] * 3)
    with control_room(browser, client) as page:
        asked, addresses = Questions(page), []
        asked.answer = False
        page.on("request", lambda request: addresses.append(request.url))
        page.goto("/profiles")
        expect(page.get_by_role("link", name="3 jobs waiting for us1")).to_be_visible()
        page.get_by_role("link", name="0 jobs waiting for de1").click()
        expect(page.get_by_text("No job fits")).to_be_visible()

        page.goto("/profiles/us1")
        for button in ("Pause us1", "Send to review us1"):
            assert ask(page, button).endswith("? 3 jobs will be blocked until then.")
        assert ask(page, "Remove us1").endswith("undone. 3 jobs will be blocked.")
        changes = [
            ("Tags", "", "3 jobs will be blocked for want of that tag"),
            ("Identity", "bob", "finds 'bob' signed in. 3 jobs would then be blocked."),
            ("Proxy", "http://ann:hunter2@127.0.0.1:9", "3 jobs would then be blocked."),
        ]
        for label, value, words in changes:
            field = page.get_by_label(label, exact=True)
            was = field.input_value()
            field.fill(value)
            assert words in ask(page, "Save")
            field.fill(was)
        assert "hunter2" not in " ".join([*addresses, *asked])
        assert standing(client) == ["queued"] * 3

        page.get_by_label("Region", exact=True).fill("DE")
        asked.answer = True
        press(page, "Save")
        expect(said(page)).to_have_text("Saved us1.")
    assert asked[-1] == (
        "Change us1? 3 jobs will be blocked, "
        "each because it needs region US, and profile us1 is in DE."
    )
    assert standing(client) == ["region_mismatch"] * 3


@pytest.mark.parametrize("signed_in", [False, True])
def test_only_a_profile_with_a_login_is_said_to_take_over(browser, client, site, signed_in):
    app = App()

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    @app.task
    async def look(page): ...

    stores.add_signed_in(client, site, "us1", tags=["shops"])
    if signed_in:
        stores.add_signed_in(client, site, "us2", tags=["shops"])
    else:
        client.profiles.add("us2", tags=["shops"])
    client.enqueue_many("look", [{"tag": "shops"}] * 3)
    with control_room(browser, client) as page:
        asked = Questions(page)
        page.goto("/profiles/us1")
        press(page, "Pause us1")
        expect(said(page)).to_have_text("Paused us1.")
    drain(app)
    if signed_in:
        assert asked[0].endswith("? 3 jobs will be left to other profiles.")
        assert [(job.state, job.profile) for job in client.jobs.list()] == [
            ("succeeded", "us2")
        ] * 3
    else:
        assert "3 jobs will be left with no profile that is known to work" in asked[0]
        assert "us2 was never signed in" in asked[0] and "goes to review" in asked[0]
        assert client.profiles.get("us2").reason == "needs_review"
        assert len(client.jobs.list(state="blocked")) == 3


@pytest.fixture
def api(store):
    with serving(store.client) as api:
        yield api


def words(api, path, **changes):
    address = f"{api.server.url}/ask{path}"
    return body(api.post(address, json=changes) if changes else api.get(address))["words"]


@pytest.mark.quick
def test_a_change_asks_only_if_it_has_an_effect(api, store):
    here = "/profiles/studio/change"
    assert words(api, here, identity="ann", region="US", proxy="http://127.0.0.1:9") is None
    job = store.enqueue("flow")
    assert words(api, here, tabs=2, locale="de", region="US", tags=["new"], account="new") is None
    refused = api.post(f"{api.server.url}/ask{here}", json={"locale": "no such"})
    assert "is not a locale" in refused.json()["detail"]

    held = store.lease()
    assert held.claim() == [job]
    assert words(api, here, tabs=2, tags=["new"], region="US") is None
    stopped = "? 1 running job will go on, but begin no submit."
    assert words(api, "/profiles/studio/pause").endswith(stopped)
    assert words(api, here, locale="de").endswith(stopped)
    store.profiles.set("studio", locale="de", identity="ann")
    assert held.intent(job) == "the settings of profile studio changed"
    assert "unless its next check finds 'bob' signed in" in words(api, here, identity="bob")


@pytest.mark.quick
def test_a_resume_counts_only_the_jobs_that_go_on(api, store):
    store.profiles.add("second", account="studio")
    for name in ("studio", "second", "second"):
        store.enqueue(profile=name)
    store.profiles.review("second")
    store.accounts.pause("studio")
    said = words(api, "/accounts/studio/resume")
    assert "1 job will no longer be blocked" in said and "2 jobs will stay blocked" in said


@pytest.mark.quick
def test_a_retry_says_how_each_job_goes_on_and_which_cannot(api, store):
    store.profiles.add("gone")
    ids = [store.enqueue("flow", profile=name) for name in ("gone", *["studio"] * 4)]
    gone, held = store.lease("gone"), store.lease()
    assert gone.claim() + held.claim(3) == ids[:4]
    for holder, id in zip([gone, held, held], ids, strict=False):
        holder.submit(id)
    held.intent(ids[3])
    gone.release()
    held.release()
    assert words(api, "/jobs/cancel?task=flow").startswith("Cancel 5 jobs?")
    assert body(api.post("/jobs/cancel?task=flow"))["jobs"] == 5
    store.profiles.remove("gone")

    asked = body(api.get(f"{api.server.url}/ask/jobs/retry?state=cancelled"))
    assert re.findall(r"\d+ jobs? \w+ \w+", asked["words"]) == [
        "1 job will start",
        "2 jobs will ask",
        "1 job will be",
        "1 job cannot go",
    ]
    assert asked["words"].startswith("Retry 4 jobs?")
    assert body(api.post("/jobs/retry", params={"state": "cancelled", **asked["query"]})) == {
        "jobs": 4
    }
    assert [*map(store.state, ids)] == ["cancelled", "waiting", "waiting", "in_doubt", "queued"]
    assert api.get(f"{api.server.url}/ask/jobs/retry?state=cancelled").status_code == 409


@pytest.mark.quick
def test_a_token_with_tags_learns_nothing_of_another_account(api, store):
    store.profiles.add("ours", tags=["ours"])
    store.enqueue(profile="ours")
    store.accounts.pause("studio")
    assert "account studio is paused" in words(api, "/profiles/ours/change", account="studio")
    token = store.client.tokens.add("ann", role="admin", tags=["ours"])
    with caller(api.server.url, headers={"Authorization": f"Bearer {token}"}) as ann:
        assert "1 job will be blocked" in body(ann.get("/ask/profiles/ours/pause"))["words"]
        assert ann.post("/ask/profiles/ours/change", json={"account": "studio"}).status_code == 403
