"""A sign-in page, a 401 and a 502 all read as a render that the site has lost."""

import itertools
from collections import Counter

import pytest

from leasewright import App, Fail, Flow, Resubmit
from leasewright.demo.site.server import Response, redirect
from tests.money.site_steps import PRICE, add_accounts, assert_books_agree, paid_for, short_waits
from tests.support.stores import drain

__all__ = ["add_accounts", "short_waits"]

TROUBLES = {
    "sign-in": lambda: redirect("/login"),
    "401": lambda: Response(b"<h1>Who are you?</h1>", 401),
    "502": lambda: Response(b"<h1>Bad gateway</h1>", 502),
}
FETCH = "url => fetch(url).then(answer => answer.text())"


def make_app(site, checked):
    app, polls = App(), Counter()

    class Hasty(Flow):
        """Its prompt says what goes wrong, and what it raises when it sees no finished render."""

        prompt: str

        async def submit(self, request, job):
            form = {"prompt": self.prompt}
            await request.post(f"{site.url}/compose?workspace={job.workspace}", form=form)
            render = (await request.post(f"{site.url}/submit")).url
            if trouble := TROUBLES.get(self.prompt.split()[0]):
                site.answer(f"{render.removeprefix(site.url)}/status", *self.answers(trouble))
            return f"{render}/status"

        def answers(self, trouble):
            return [trouble()]

        def judge(self, text):
            if '"done"' not in text:
                raise (Fail if "Fail" in self.prompt else Resubmit)("it is gone", refunded=True)
            return True

    def task(name, **options):
        return app.task(name=name, cost=PRICE, poll_every=0.05, **options)

    @task("request")
    class ByRequest(Hasty):
        def answers(self, trouble):
            return [trouble(), trouble()]  # The poll may be made without a browser first.

        async def poll(self, request, receipt):
            return self.judge(await (await request.get(receipt)).text())

    @task("page")
    class InCollect(Hasty):
        async def collect(self, page, receipt):
            await page.goto(receipt)
            self.judge(await page.content())

    @task("script")
    class ByScript(Hasty):
        async def poll(self, page, receipt):
            await page.goto(f"{site.url}/region")
            return self.judge(await page.evaluate(FETCH, receipt))

    @task("kept_page", keep_page=True)
    class Kept(Hasty):
        """The tab gets its answer before the first poll, and asks again only before the fourth."""

        async def submit(self, page, request, job):
            receipt = await super().submit(request, job)
            await self.load(page, receipt)
            return receipt

        async def load(self, page, receipt):
            await page.goto(receipt)

        async def poll(self, page, receipt):
            polls[receipt] += 1
            if polls[receipt] == 4:
                await self.load(page, receipt)
            return self.judge(await page.content())

    @task("kept_script", keep_page=True)
    class KeptScript(Kept):
        async def configure(self, page):
            await page.goto(f"{site.url}/region")

        async def load(self, page, receipt):
            text = await page.evaluate(FETCH, receipt)
            await page.evaluate("text => document.body.textContent = text", text)

    if checked:

        @app.check
        async def signed_in(request):
            return "Sign out" in await (await request.get(f"{site.url}/account")).text()

    return app


@pytest.mark.parametrize("checked", [False, True], ids=["no check", "check"])
async def test_a_verdict_on_the_wrong_page_is_not_believed(client, site, add_accounts, checked):
    site.set_price("image", PRICE)
    add_accounts(client, "ann", tabs=4)
    tasks = ["request", "page", "script", "kept_page", "kept_script"]
    verdicts = itertools.cycle(["Fail", "Resubmit"] if checked else ["Resubmit", "Fail"])
    prompts = []
    for task, trouble in itertools.product(tasks, TROUBLES):
        prompts.append(f"{trouble} {next(verdicts)} {task}")
        client.enqueue(task, {"prompt": prompts[-1]}, profile="ann")
    site.fail(true := "true Resubmit", times=1)
    client.enqueue("kept_page", {"prompt": true}, profile="ann")
    await drain(make_app(site, checked))

    ends = {job.args["prompt"]: job.state for job in client.jobs.list()}
    found = {prompt: (ends[prompt], times) for prompt, times in paid_for(site).items()}
    assert found == dict.fromkeys(prompts, ("succeeded", 1)) | {true: ("succeeded", 2)}
    assert_books_agree(client, site)


async def test_a_kept_tab_that_was_signed_out_is_not_believed_after_the_login(
    client, site, add_accounts
):
    """The page draws its sign-in form by script, and still shows it once the check passes again."""
    app, polls = make_app(site, checked=True), []

    @app.login
    async def sign_in(request):
        await request.post(f"{site.url}/login", form={"username": "ann", "password": "demo"})

    @app.task(name="drawn", cost=1, keep_page=True, poll_every=0.05)
    class Drawn(Flow):
        async def submit(self, page, request):
            await request.post(f"{site.url}/compose", form={"prompt": "a fox"})
            await page.goto(f"{site.url}/region")
            return (await request.post(f"{site.url}/submit")).url

        async def poll(self, page):
            polls.append(page)
            if len(polls) == 1:
                site.sign_out("ann")
                await page.set_content("<input type=password>")
            if len(polls) < 4:
                raise Resubmit("it is gone")
            return True

    add_accounts(client, "ann")
    job = client.enqueue("drawn", profile="ann")
    await drain(app)
    assert (client.jobs.get(job.id).state, paid_for(site)) == ("succeeded", {"a fox": 1})
    assert len(site.sign_ins) == 1
