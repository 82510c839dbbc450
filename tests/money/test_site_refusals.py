"""What a worker makes of the 429s and 401s that `receipts.from_response` meets."""

import asyncio

import pytest

from leasewright import App, Busy, Flow, receipts
from leasewright.browser import tabs
from leasewright.browser.request_filter import RequestFilter
from leasewright.demo.site.server import as_json, redirect
from tests.money.site_steps import (
    PRICE,
    add_accounts,
    app_of,
    assert_books_agree,
    events,
    paid_for,
    renders,
    short_waits,
)
from tests.support.leasing import visits
from tests.support.stores import drain, running
from tests.support.waiting import until_async

__all__ = ["add_accounts", "renders", "short_waits"]

# It tries again after a pause, if it is given one.
SEND = """async ([path, method, prompt, pause]) => {
    const headers = {Authorization: `Bearer ${localStorage.token}`};
    const body = method === "GET" ? undefined : JSON.stringify({prompt});
    const send = async () => {
        const answer = await fetch(path, {method, headers, body});
        if (answer.status === 429 && pause !== null) setTimeout(send, pause);
        await answer.text();
    };
    send();
}"""

INSIST = """sender => {
    const insist = (url, token) => setInterval(() => fetch(url, {
        method: "POST", headers: {Authorization: `Bearer ${token}`}, body: '{"prompt": "a fox"}',
    }).catch(() => {}), 1);
    const call = [`${origin}/api/renders`, localStorage.token];
    if (sender === "page") return insist(...call);
    const code = `(${insist})(...${JSON.stringify(call)}); postMessage(0)`;
    window.worker = new Worker(URL.createObjectURL(new Blob([code])));
    return new Promise(started => worker.onmessage = () => started());
}"""


def too_many():
    return as_json({"error": "Not now."}, 429)


def posts(site):
    return [each for each in visits(site, "/api/renders") if each.method == "POST"]


@pytest.mark.parametrize("retry_after", [3, None])
async def test_no_tab_submits_while_the_account_is_busy(
    client, site, renders, add_accounts, retry_after
):
    site.max_in_progress, site.retry_after = 0, retry_after
    add_accounts(client, "ann", tabs=3)
    for number in range(3):
        client.enqueue("render", {"prompt": f"fox {number}"}, profile="ann")
    async with running(renders.app):
        until = await until_async(lambda: client.accounts.get("ann").busy_until)
        site.max_in_progress = None
        await until_async(lambda: len(client.jobs.list(state="succeeded")) == 3)

    assert events(client, "busy")[0].data["seconds"] == (retry_after or 2)
    assert min(each.time for each in posts(site)[1:]) >= until.timestamp()
    assert ({job.attempts for job in client.jobs.list()}, site.taken()) == ({1}, 3 * PRICE)
    assert_books_agree(client, site)


def refuse_each_prompt_once(site):
    refused, respond = set(), site.take

    def refuse_each_once(account, draft, tab):
        site.max_in_progress, site.retry_after = None if draft.prompt in refused else 0, 1
        refused.add(draft.prompt)
        return respond(account, draft, tab)

    site.take = refuse_each_once


async def test_a_page_that_tries_again_by_itself_pays_once(client, site, renders, add_accounts):
    """Its second request comes at once, while the helper listens, or as the tab is closing."""

    class Impatient(renders.Render):
        def submit(self, page):
            call = ["/api/renders", "POST", self.prompt, int(self.prompt)]
            return receipts.from_response(
                page, lambda: page.evaluate(SEND, call), "/api/renders", field="id"
            )

    refuse_each_prompt_once(site)
    add_accounts(client, "ann", tabs=1)
    pauses = ["0", "60", "200"]
    for pause in pauses:
        client.enqueue("render", {"prompt": pause}, profile="ann")
    await drain(app_of(Impatient, settle=0.5))

    assert paid_for(site) == dict.fromkeys(pauses, 1)
    assert [job.state for job in client.jobs.list()] == ["succeeded"] * 3
    assert len(site.refusals) == 3
    assert_books_agree(client, site)


@pytest.mark.parametrize("sender", ["page", "worker"])
async def test_a_refused_tab_sends_nothing_while_it_closes(
    client, site, renders, add_accounts, monkeypatch, sender
):
    close, refused, insisted = tabs.close_surely, set(), []

    async def insist_and_close(page):
        if page in refused:
            insisted.append(await page.evaluate(INSIST, sender))
        await close(page)

    class Refused(renders.Render):
        async def submit(self, page):
            refused.add(page)
            call = ["/api/renders", "POST", self.prompt, None]
            await receipts.from_response(page, lambda: page.evaluate(SEND, call), "/api/renders")

    site.max_in_progress, site.retry_after = 0, 0
    add_accounts(client, "ann", tabs=1)
    monkeypatch.setattr(tabs, "close_surely", insist_and_close)
    client.enqueue("render", {"prompt": "a fox"}, profile="ann")
    async with running(app_of(Refused)):
        await until_async(lambda: len(insisted) >= 5)
    assert len(posts(site)) == len(refused)


def send_twice_and_give_up(page):
    for _ in range(2):
        with page.expect_response("**/api/renders"):
            page.evaluate(SEND, ["/api/renders", "POST", "a fox", None])
    raise Busy(1)


@pytest.mark.parametrize("kind", ["flow", "task"])
async def test_a_refusal_is_not_believed_once_the_page_has_tried_again(
    client, site, renders, add_accounts, kind
):
    class Hasty(renders.Render):
        def submit(self, page):
            send_twice_and_give_up(page)

    def hasty(page, prompt: str):
        page.goto(f"{site.url}/app")
        send_twice_and_give_up(page)

    if kind == "flow":
        app = app_of(Hasty, settle=0.5)
    else:
        (app := App()).task(name="render", max_attempts=1)(hasty)
    refuse_each_prompt_once(site)
    add_accounts(client, "ann")
    id = client.enqueue("render", {"prompt": "a fox"}, profile="ann").id
    async with running(app):
        await until_async(lambda: client.jobs.get(id).finished_at or len(site.submissions) > 1)

    assert paid_for(site) == {"a fox": 1}
    if kind == "flow":
        assert client.jobs.get(id).state == "succeeded"
    else:
        assert "/api/renders again after it was refused" in client.jobs.get(id).error.message


async def test_a_refusal_stands_if_the_second_try_is_refused_too(
    client, site, renders, add_accounts
):
    class Hasty(renders.Render):
        def submit(self, page):
            send_twice_and_give_up(page)

    site.max_in_progress = 0
    add_accounts(client, "ann")
    id = client.enqueue("render", {"prompt": "a fox"}, profile="ann").id
    async with running(app_of(Hasty)):
        await until_async(lambda: events(client, "intent_cleared"))
    assert events(client, "busy")
    assert client.jobs.get(id).attempts == 0


async def test_a_refusal_is_not_believed_if_the_tab_cannot_be_held(
    client, site, renders, add_accounts, monkeypatch
):
    async def fail(self):
        raise TimeoutError

    monkeypatch.setattr(RequestFilter, "install", fail)
    site.max_in_progress = 0
    add_accounts(client, "ann")
    id = client.enqueue("render", {"prompt": "a fox"}, profile="ann").id
    async with running(app_of(renders.Render, settle=600)):
        await until_async(lambda: client.jobs.get(id).error or events(client, "busy"))
    assert events(client, "intent_cleared") == []
    job = client.jobs.get(id)
    assert job.state == "in_doubt"
    assert "could not be kept from trying again" in job.error.message


async def test_a_401_and_the_pages_renewal_give_the_receipt(client, site, renders, add_accounts):
    class Slow(renders.Render):
        def enter(self, page):
            site.expire_tokens("ann")

    add_accounts(client, "ann")
    job = client.enqueue("render", {"prompt": "a fox"}, profile="ann")
    await drain(app_of(Slow))

    assert [each.account for each in posts(site)] == [None, "ann"]
    assert (client.jobs.get(job.id).state, paid_for(site)) == ("succeeded", {"a fox": 1})
    assert events(client, "in_doubt") == []


@pytest.mark.parametrize("written", ["def", "async def"])
async def test_which_429_says_that_the_site_took_nothing(client, site, add_accounts, written):
    def ask(page, path, method="POST"):
        return receipts.from_response(
            page, lambda: page.evaluate(SEND, [path, method, "", None]), path, field="id"
        )

    # The calls that each job makes, by phase.
    calls = {
        "redirected": {"submit": [("/moves",)]},
        "reading": {"submit": [("/read", "GET")]},
        "second": {"submit": [("/fine",), ("/second",)]},
        "configured": {"configure": [("/fine",)], "submit": [("/configured",)]},
        "collecting": {"submit": [("/fine",)], "collect": [("/collecting",)]},
    }
    site.answer("/fine", *(as_json({"id": number}) for number in range(1, 9)))
    site.answer("/moves", redirect("/moved"))
    for path in ("/moved", "/read", "/second", "/configured", "/collecting"):
        site.answer(path, too_many(), as_json({"id": path}))
    site.pages["/blank"] = "<p>Nothing"

    class Plain(Flow):
        case: str

        def configure(self, page):
            page.goto(f"{site.url}/blank")
            self.call(page, "configure")

        def submit(self, page):
            return self.call(page, "submit")

        def collect(self, page):
            page.goto(f"{site.url}/blank")
            return self.call(page, "collect")

        def call(self, page, phase):
            return [ask(page, *each) for each in calls[self.case].get(phase, ())]

    class Awaiting(Flow):
        case: str

        async def configure(self, page):
            await page.goto(f"{site.url}/blank")
            await self.call(page, "configure")

        async def submit(self, page):
            return await self.call(page, "submit")

        async def collect(self, page):
            await page.goto(f"{site.url}/blank")
            return await self.call(page, "collect")

        async def call(self, page, phase):
            # Each in a task of its own, as `asyncio.wait_for` runs it.
            wanted = calls[self.case].get(phase, ())
            return [await asyncio.create_task(ask(page, *each)) for each in wanted]

    add_accounts(client, "ann")
    for case in calls:
        client.enqueue("render", {"case": case}, profile="ann")
    await drain(app_of(Plain if written == "def" else Awaiting, settle=0))

    jobs = {job.args["case"]: job for job in client.jobs.list()}
    assert {case: (job.state, job.attempts, job.cost) for case, job in jobs.items()} == {
        "redirected": ("in_doubt", 1, PRICE),
        "reading": ("in_doubt", 1, PRICE),
        "second": ("in_doubt", 1, PRICE),
        "configured": ("succeeded", 1, PRICE),
        "collecting": ("succeeded", 2, PRICE),
    }
    assert [len(visits(site, path)) for path in ("/moves", "/read", "/second")] == [1, 1, 1]
    assert len(events(client, "busy")) == 1
