import hashlib
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal

import httpx
import pytest
from playwright.async_api import async_playwright, expect

from leasewright.browser.chromium.finder import find_browser
from leasewright.demo.site import PASSWORD, RESULT_NAME, DemoSite, expected_image, reference_image
from leasewright.errors import InvalidInput
from tests.support.faulty_site import FaultySite, large_digest
from tests.support.waiting import until_async


@pytest.fixture
def visitor(site):
    """Returns an HTTP client that is signed in as a user, or not at all."""
    with ExitStack() as clients:

        def visit(user=None):
            client = httpx.Client(base_url=site.url, trust_env=False, verify=False, timeout=60)
            if user:
                [cookie] = site.storage_state(user)["cookies"]
                client.cookies.set(cookie["name"], cookie["value"], cookie["domain"])
            return clients.enter_context(client)

        yield visit


@pytest.fixture
async def new_browser():
    """Returns a context in a browser of its own."""
    async with async_playwright() as playwright:

        async def launch(site, app=False):
            browser = await playwright.chromium.launch(
                executable_path=find_browser(os.environ.get("LEASEWRIGHT_BROWSER"), headless=True),
                args=shlex.split(os.environ["LEASEWRIGHT_BROWSER_ARGS"]),
            )
            return await browser.new_context(
                base_url=site.url, storage_state=site.storage_state("ann", app=app)
            )

        yield launch


async def configure(context, workspace, prompt, reference):
    page = await context.new_page()
    await page.goto(f"/compose?workspace={workspace}")
    file = {"name": "reference.png", "mimeType": "image/png", "buffer": reference}
    await page.set_input_files("#reference", file)
    await page.fill("#prompt", prompt)
    return page


def generate(client, prompt, workspace="w"):
    client.post("/compose", params={"workspace": workspace}, data={"prompt": prompt})
    return client.post("/submit").headers["location"]


async def test_a_saved_draft_becomes_the_expected_image(site, new_browser):
    prompt = "\ngenerate </script><b>a fox</b>\n狐"
    page = await configure(await new_browser(site), "one", prompt, reference_image(1))
    await expect(page.locator("#saved")).to_have_text("Saved.", timeout=60_000)
    await until_async(lambda: any(visit.path == "/draft/prompt" for visit in site.requests))
    await page.reload()
    assert await page.input_value("#prompt") == prompt

    await page.click("text=Continue")
    await page.click("text=Generate")
    await page.wait_for_url("**/renders/*")
    async with page.expect_download() as started:
        await page.get_by_role("link", name="Download").click()
    download = await started.value

    assert download.suggested_filename == RESULT_NAME
    assert (await download.path()).read_bytes() == expected_image(prompt, reference_image(1))
    assert await page.inner_text("#rendered-prompt") == "generate </script><b>a fox</b> 狐"
    assert await page.locator("img").evaluate("i => i.decode().then(() => i.naturalWidth)") == 640
    [submission] = site.submissions
    assert (submission.account, submission.workspace, submission.crossed) == ("ann", "one", False)
    assert submission.reference_digest == hashlib.sha256(reference_image(1)).hexdigest()


async def test_without_a_lock_a_tab_submits_its_neighbours_input(site, new_browser):
    context = await new_browser(site)
    tabs = [await configure(context, name, name, reference_image(1)) for name in ("fox", "owl")]
    for tab in tabs:
        await tab.click("text=Continue")
        await tab.wait_for_url("**/submit")
    for tab in tabs:
        await tab.click("text=Generate")
        await tab.wait_for_url("**/renders/*")
    assert [entry.workspace for entry in site.entries] == ["fox", "owl"]
    seen = [(each.tab, each.prompt, each.crossed) for each in site.submissions]
    assert seen == [("fox", "owl", True), ("owl", "owl", False)]


async def test_browsers_are_told_apart_and_tabs_are_not(new_browser):
    with FaultySite(trace_browsers=True) as site:
        first, second = await new_browser(site), await new_browser(site)
        for context in (first, second, first):
            await (await context.new_page()).goto("/account")
        one, two, one_again = map(site.browser_of, site.requests)
    assert one == one_again != two
    assert None not in (one, two)


def test_signing_in_and_being_signed_out(site, visitor):
    client = visitor()
    assert "Sign out" not in client.get("/account", follow_redirects=True).text
    assert client.post("/login", data={"username": "ann", "password": "no"}).status_code == 403
    response = client.post("/login", data={"username": "ann", "password": PASSWORD})
    assert [cookie.expires for cookie in response.cookies.jar] == [None]
    assert "Sign out" in client.get("/account").text
    assert [sign_in.account for sign_in in site.sign_ins] == ["ann"]

    bob = visitor("bob")
    site.sign_out("ann")
    assert client.get("/history").status_code == 401
    assert bob.get("/history").status_code == 200
    assert [visit.account for visit in site.requests[-2:]] == [None, "bob"]


def test_accounts_share_nothing(site, visitor):
    ann, bob = visitor("ann"), visitor("bob")
    render = generate(ann, "a fox")
    assert bob.get(render).status_code == 404
    assert bob.post("/submit").status_code == 409
    assert bob.get("/history").json() == ann.get("/history?workspace=other").json() == []
    assert [each["url"] for each in ann.get("/history?workspace=w").json()] == [site.url + render]
    assert "9999.00 USD" in ann.get("/billing?currency=USD").text
    assert "10000.00 EUR" in bob.get("/billing").text


def test_renders_finish_out_of_order(site, visitor):
    client = visitor("ann")
    site.render_times["slow"] = 3600
    site.hold_render("held")
    renders = [generate(client, prompt) for prompt in ("slow", "held", "quick")]
    assert [client.get(f"{url}/status").json()["ready"] for url in renders] == [False, False, True]
    assert client.get(f"{renders[0]}/download").status_code == 409
    site.finish_render("held")
    assert client.get(f"{renders[1]}/download").content == expected_image("held")
    assert len({visit.connection for visit in site.requests}) == 1


def test_every_input_has_its_own_image():
    images = {expected_image(prompt, reference_image(n)) for prompt in "ab" for n in range(5)}
    assert len(images) == 10


def test_a_port_in_use_is_reported(site):
    with pytest.raises(InvalidInput, match=f"port {site.port}"), DemoSite(port=site.port):
        pass


def test_a_dropped_submission_is_taken(site, visitor):
    site.drop_submission()
    with pytest.raises(httpx.TransportError):
        generate(visitor("ann"), "a fox")
    assert generate(visitor("ann"), "an owl") == "/renders/2"


@pytest.mark.parametrize(("after", "submitted"), [(False, "an owl"), (True, "a fox")])
def test_a_held_submission_lands_late_or_is_answered_late(site, visitor, after, submitted):
    hold = site.hold_submission(after=after)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(generate, visitor("ann"), "a fox")
        hold.wait()
        visitor("ann").post("/compose?workspace=next", data={"prompt": "an owl"})
        hold.release()
        answer.result()
    assert [each.prompt for each in site.submissions] == [submitted]


def test_a_rotated_login_ends_the_old_one(site, visitor):
    client, stale = visitor("ann"), visitor()
    stale.cookies = httpx.Cookies(client.cookies)
    site.rotate_login("ann")
    statuses = [each.get("/history").status_code for each in (client, client, stale)]
    assert statuses == [200, 200, 401]


def test_a_large_download_is_held_halfway(site, visitor):
    hold = site.hold_large_download()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(visitor().get, "/large?megabytes=4")
        hold.wait()
        finished_early = answer.done()
        hold.release()
    assert not finished_early
    assert hashlib.sha256(answer.result().content).hexdigest() == large_digest(4)


def bearer(site, client, user):
    tokens = site.tokens(user)
    client.headers["Authorization"] = f"Bearer {tokens['token']}"
    return tokens


def test_an_account_runs_dry_in_one_unit_until_it_is_topped_up(site, visitor):
    site.set_price("video", 0.1, "video", per_second=True)
    site.set_balance("ann", 0.5, "video")
    ann = visitor("ann")
    ann.post("/compose", data={"prompt": "a fox", "kind": "video", "seconds": "3"})
    assert [ann.post("/submit").status_code for _ in range(2)] == [303, 402]
    assert [(each.account, each.status) for each in site.refusals] == [("ann", 402)]
    generate(ann, "an image")
    assert (site.taken(unit="video"), site.taken("ann"), site.taken("bob")) == (
        Decimal("0.3"),
        1,
        0,
    )
    ann.post("/billing", data={"unit": "video"})
    assert site.balances("ann") == {"credits": 9999, "video": Decimal("100.2")}


def test_a_balance_that_nobody_set_refuses_nothing(site, visitor):
    ann = visitor("ann")
    assert "Top up" not in ann.get("/billing").text
    site.set_price("image", 10_001)
    generate(ann, "a fox")
    assert site.balance("ann") == -1


def test_renders_in_progress_are_capped_by_account(site, visitor):
    site.max_in_progress, site.retry_after = 1, 7
    site.hold_renders()
    ann = visitor("ann")
    generate(ann, "a fox")
    refused = ann.post("/submit")
    assert (refused.status_code, refused.headers["retry-after"], site.taken()) == (429, "7", 1)
    generate(visitor("bob"), "a fox")
    site.release_renders(1)
    assert [ann.post("/submit").status_code for _ in range(2)] == [303, 429]


def test_a_refund_is_booked_once_when_the_render_ends(site, visitor):
    site.banned_words.add("gore")
    site.fail("flaky", times=1)
    site.hold_renders()
    ann = visitor("ann")
    renders = [generate(ann, prompt) for prompt in ("flaky", "flaky", "Gore")]
    assert (site.taken(), ann.get(f"{renders[0]}/status").json()["status"]) == (3, "rendering")
    site.release_renders()
    ends = [ann.get(f"{url}/status").json() for url in renders]
    assert [(each["status"], each["ready"], each["refunded"]) for each in ends] == [
        ("failed", False, True),
        ("done", True, False),
        ("moderated", False, False),
    ]
    assert [ann.get(f"{url}/download").status_code for url in renders] == [410, 200, 410]
    assert [(each.kind, each.submission) for each in site.ledger[3:]] == [("refund", 1)]
    assert site.taken() == 2


def test_a_refund_that_nobody_looked_at_pays_for_the_next_render(site, visitor):
    site.set_balance("ann", 1)
    site.fail("doomed")
    ann = visitor("ann")
    generate(ann, "doomed")
    assert ann.post("/submit").status_code == 303
    assert site.taken() == 0


def test_the_api_takes_only_a_live_token(site, visitor):
    assert visitor("ann").get("/api/me").status_code == 401
    ann, bob = visitor(), visitor()
    tokens = bearer(site, ann, "ann")
    bearer(site, bob, "bob")
    for bad in ({}, [], {"prompt": "a", "seconds": -1}, {"prompt": "a", "kind": "song"}):
        assert ann.post("/api/renders", json=bad).status_code == 400
    render = ann.post("/api/renders", json={"prompt": "a fox"}).json()
    assert site.requests[-1].account == "ann"
    assert ann.get("/api/renders").json() == [render]
    assert bob.get("/api/renders/1").status_code == 404
    assert visitor().get(render["file"]).content == expected_image("a fox")
    assert visitor().get("/files/1").status_code == 403
    site.expire_tokens("ann")
    assert ann.get("/api/me").status_code == 401
    assert ann.post("/api/refresh", json=tokens).json()["refresh_token"] == tokens["refresh_token"]
    site.rotate_tokens("ann")
    renewed = ann.post("/api/refresh", json=tokens).json()
    assert ann.post("/api/refresh", json=tokens).status_code == 401
    site.sign_out("ann")
    assert ann.post("/api/refresh", json=renewed).status_code == 401


async def test_the_app_renews_its_token_and_shows_a_refusal(site, new_browser):
    site.set_price("video", 2, "video", per_second=True)
    site.set_balance("ann", 10, "video")
    page = await (await new_browser(site, app=True)).new_page()
    await page.goto("/app")
    await page.fill("#prompt", "a fox")
    await page.select_option("#kind", "video")
    await page.fill("#seconds", "4")
    site.rotate_tokens("ann")
    await page.click("text=Generate")
    await expect(page.locator("#balance-video")).to_have_text("2", timeout=60_000)
    receipt = await page.get_attribute("#render-link", "href")
    await page.click("text=Generate")
    await expect(page.locator("#problem")).to_contain_text("Not enough video", timeout=60_000)
    site.sign_out("ann")
    await page.goto(receipt, wait_until="commit")
    await page.fill("#username", "ann")
    await page.fill("#password", PASSWORD)
    await page.click("text=Sign in")
    async with page.expect_download() as download:
        await page.click("text=Download")
    assert (await (await download.value).path()).read_bytes() == expected_image("a fox")
    assert (site.taken(unit="video"), len(site.sign_ins)) == (8, 1)


def test_only_the_latest_texted_code_signs_in_and_only_once(site, visitor):
    codes, client = [], visitor()
    site.phones["ann"] = codes.append

    def verify(page, code):
        ticket = page.text.partition('name="ticket" value="')[2].partition('"')[0]
        return client.post("/login", data={"ticket": ticket, "code": code}).status_code

    login = {"username": "ann", "password": PASSWORD}
    first, second = (client.post("/login", data=login) for _ in range(2))
    assert client.post("/api/login", json=login).status_code == 403
    assert [verify(second, "wrong"), verify(second, codes[1])] == [403, 303]
    assert [verify(first, code) for code in codes] == [403, 403]
    assert len(site.sign_ins) == 1
