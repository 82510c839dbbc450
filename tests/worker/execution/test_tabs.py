"""Jobs that share a browser."""

import asyncio

from leasewright import Flow
from leasewright.demo.site import RESULT_NAME, expected_image
from tests.support.generation import Generate
from tests.support.records import in_full
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until_async


async def test_a_cancelled_job_leaves_its_neighbour_navigating(app, client, site, studio):
    @app.task(max_attempts=1)
    async def visit(page, path: str):
        await page.goto(site.url + path)
        return page.url

    holds = [site.hold(path) for path in ("/billing", "/account")]
    doomed, neighbour = (client.enqueue(visit, {"path": h.path}, profile="studio") for h in holds)
    async with running(app):
        for hold in holds:
            await hold.wait_async()
        client.jobs.cancel(doomed.id)
        await until_state(client, doomed, "cancelled")
        holds[1].release()
        assert (await until_state(client, neighbour, "succeeded")).attempts == 1


async def test_renders_that_finish_out_of_order_reach_their_own_jobs(app, client, site, studio):
    app.task(name="generate", poll_every=0.1)(Generate)
    client.profiles.set("studio", tabs=1)
    for prompt in "abc":
        site.hold_render(prompt)
    jobs = {prompt: studio(prompt) for prompt in "abc"}
    async with running(app):
        # With one tab, all three can be submitted only if a waiting job holds none.
        await until_async(lambda: len(site.submissions) == 3)
        for prompt in "cab":
            site.finish_render(prompt)
            await until_state(client, jobs[prompt], "succeeded")

    for prompt, job in jobs.items():
        assert b"".join(client.jobs.stream(job.id, RESULT_NAME)) == expected_image(prompt)


async def test_keep_page_keeps_one_tab_and_its_loss_is_final(app, client, site, studio):
    submits = []

    @app.task(keep_page=True, poll_every=0.01)
    class InPage(Flow):
        lose: bool

        async def submit(self, page):
            submits.append(self.lose)
            await page.evaluate("window.polls = 0")
            return "receipt"

        async def poll(self, page):
            if self.lose:
                await page.close()
            return await page.evaluate("++window.polls") == 3

        async def collect(self, page):
            return await page.evaluate("window.polls")

    kept, lost = (client.enqueue("InPage", {"lose": x}, profile="studio") for x in (False, True))
    await drain(app)
    assert client.jobs.get(kept.id).result == 3
    assert client.jobs.get(lost.id).reason == "page_lost"
    client.jobs.retry(lost.id)
    await drain(app)

    assert client.jobs.get(lost.id).reason == "page_lost"
    assert sorted(submits) == [False, True]


async def test_jobs_have_their_own_tab_and_slot_and_leave_no_tab_behind(app, client, studio):
    together, contexts = asyncio.Barrier(4), []

    @app.task
    async def look(page, job):
        contexts.append(page.context)
        await page.evaluate("name => window.mine = name", job.workspace)
        await together.wait()
        return [job.slot, await page.evaluate("window.mine")]

    jobs = [client.enqueue(look, profile="studio") for _ in range(4)]
    async with running(app):
        results = [(await until_state(client, job, "succeeded")).result for job in jobs]
        left_open = len(contexts[0].pages)

    assert sorted(slot for slot, _ in results) == [0, 1, 2, 3]
    assert [mine for _, mine in results] == [job.workspace for job in jobs]
    assert len(set(contexts)) == 1
    assert left_open <= 1  # The browser's own first tab.


async def test_cookies_never_reach_an_error_or_a_log(app, client, site, studio, caplog):
    caplog.set_level("DEBUG", "leasewright")
    cookies = []

    @app.task(max_attempts=1)
    async def leaky(page, request, job):
        cookies.extend(cookie["value"] for cookie in await page.context.cookies())
        job.log.info("my cookie is %s", cookies[0])
        site.drop("/billing", times=5)
        await request.get(f"{site.url}/billing?api_key=hunter2")

    job = client.enqueue(leaky, profile="studio")
    await drain(app)

    job = client.jobs.get(job.id)
    shown = f"{job.error.message} {in_full(client.events())} {caplog.text}"
    assert "cookie: ***" in job.error.message
    assert cookies[0] not in f"{shown} {in_full(job)}"
    assert "hunter2" not in shown
