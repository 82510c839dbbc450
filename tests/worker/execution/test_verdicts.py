"""What `recover` and `submit` say counts only when it can be true. The site is the judge."""

import asyncio

import pytest

from leasewright import Flow, NotSubmitted, receipts
from leasewright.worker.execution import phases
from tests.support.generation import Generate, is_signed_in, sign_in
from tests.support.stores import drain, kinds


class AnswerLost(Generate):
    """It never reads its receipt, and takes whatever is not a history for an empty one."""

    async def submit(self, page):
        await super().submit(page)
        raise RuntimeError("the confirmation could not be read")

    async def recover(self, request, job):
        history = await request.get(f"{self.site}/history?workspace={job.workspace}")
        if not (found := history.ok and await history.json()):
            raise NotSubmitted
        return found[0]["url"]


@pytest.fixture
def hooks(app, site):
    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    @app.login
    async def login(page, profile):
        await sign_in(page, site.url, profile.name)


@pytest.mark.parametrize(("guarded", "submissions"), [(True, 1), (False, 2)])
async def test_a_sign_in_page_is_no_empty_history(
    app, client, site, studio, hooks, monkeypatch, guarded, submissions
):
    async def believe(*_, **__):
        pass

    @app.task(name="generate", settle=0, poll_every=0.05)
    class Impatient(AnswerLost):
        async def configure(self, page, job):
            await page.goto(f"{self.site}/compose?workspace={job.workspace}")
            # The sign-in page will never have the field.
            await page.fill("#prompt", self.prompt, timeout=50 if "/login" in page.url else None)

    if not guarded:
        monkeypatch.setattr(phases, "_confirm_verdict", believe)
    site.sign_out_at("/history")
    job = studio("a fox")
    await drain(app)

    assert (len(site.submissions), len(site.sign_ins)) == (submissions, 1)
    assert client.jobs.get(job.id).state == "succeeded"


async def test_with_no_login_hook_the_doubt_waits_for_a_person_to_sign_in(
    app, client, site, studio
):
    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    app.task(name="generate", settle=0)(AnswerLost)
    site.sign_out_at("/history")
    job = studio("a fox")
    await drain(app)

    assert client.profiles.get("studio").reason == "needs_review"
    assert client.jobs.get(job.id).intent_at is not None
    assert "intent_cleared" not in kinds(client, job)
    assert len(site.submissions) == 1


async def test_a_receipt_that_a_twin_holds_leaves_the_job_in_doubt(app, each_client):
    issues, submits = [], []

    @app.task(name="file", settle=0)
    class File(Flow):
        title: str

        async def submit(self):
            submits.append(self.title)
            if len(submits) == 2:
                raise RuntimeError("the request never left")
            issues.append(self.title)
            return {"number": len(issues), "title": self.title}

        async def recover(self):
            return {"title": self.title, "number": issues.index(self.title) + 1}

    each_client.profiles.add("tracker")
    twin, job = (each_client.enqueue("file", {"title": "Bug"}, profile="tracker") for _ in "ab")
    await drain(app)

    job = each_client.jobs.get(job.id)
    assert (job.state, job.reason, job.receipt) == ("in_doubt", "needs_decision", None)
    assert f"the receipt of job {twin.id}" in job.error.message
    assert issues == ["Bug"]


@pytest.mark.parametrize("limit", ["the helper's", "lock_timeout"])
async def test_a_button_that_never_came_spends_an_attempt_and_leaves_no_doubt(
    app, client, site, studio, limit
):
    wait, lock_timeout = (0.2, 60) if limit == "the helper's" else (60, 4)

    @app.task(name="generate", max_attempts=2, lock_timeout=lock_timeout)
    class Renamed(Generate):
        async def submit(self, page):
            button = page.get_by_role("button", name="Create")
            return await receipts.from_redirect(page, button, "**/renders/*", timeout=wait)

    job = studio("a fox")
    await drain(app)

    job = client.jobs.get(job.id)
    assert (job.state, job.reason, job.attempts) == ("failed", "not_submitted", 2)
    assert "Create" in job.error.message
    assert "in_doubt" not in kinds(client, job)


async def test_a_missing_button_proves_nothing_after_another_click(app, client, site, studio):
    @app.task(name="generate", settle=0, poll_every=0.05)
    class Confirming(Generate):
        async def submit(self, page):
            await super().submit(page)
            return await receipts.from_redirect(page, page.locator("#ok"), "**/done", timeout=0.2)

    job = studio("a fox")
    await drain(app)

    assert "in_doubt" in kinds(client, job)
    assert (client.jobs.get(job.id).state, len(site.submissions)) == ("succeeded", 1)


async def test_a_follow_up_whose_key_is_taken_costs_its_parent_nothing(app, each_client):
    @app.task
    async def publish(text: str):
        return text

    @app.task(name="order")
    class Order(Flow):
        async def submit(self):
            return "order 1"

        async def collect(self, job):
            await job.save("paid.txt", "paid for")
            job.enqueue(publish, {"text": "mine"}, key="taken")
            job.enqueue(publish, {"text": "other"}, key="free")
            return "result"

    client = each_client
    client.profiles.add("shop")
    client.enqueue("publish", {"text": "theirs"}, profile="shop", key="taken")
    job = client.enqueue("order", profile="shop")
    await drain(app)

    job = client.jobs.get(job.id)
    assert (job.result, [file.name for file in job.artifacts]) == ("result", ["paid.txt"])
    (warning,) = job.warnings
    assert "follow-up publish was refused" in warning and "taken" in warning
    outcomes = {each.result or each.reason for each in client.jobs.list(task="publish")}
    assert outcomes == {"theirs", "other", "refused"}


async def test_jobs_that_recover_together_share_their_checks(app, client, site, studio, hooks):
    arrived = asyncio.Barrier(3)

    @app.task(name="generate", settle=0, poll_every=0.05)
    class BatchedWrite(AnswerLost):
        async def recover(self, request, job):
            receipt = await super().recover(request, job)
            await arrived.wait()
            job.log.info("found")
            return receipt

    jobs = [studio(f"fox {number}") for number in range(3)]
    await drain(app)

    assert [client.jobs.get(job.id).state for job in jobs] == ["succeeded"] * 3
    history = [event.kind for event in client.events(after=0, limit=1000)]
    assert 1 <= history[history.index("log") :].count("checked") < 3


@pytest.mark.parametrize("page_shown", ["sign-in", "error"])
async def test_a_download_does_not_wait_for_a_link_on_the_wrong_page(
    app, client, site, studio, hooks, monkeypatch, page_shown
):
    monkeypatch.setattr("leasewright.browser.downloads.download._PATIENCE", 0.2)
    collects = []

    @app.task(name="generate", poll_every=0.05, timeout="1h")
    class Unlucky(Generate):
        async def collect(self, page, job, receipt):
            collects.append(receipt)
            if len(collects) == 1 and page_shown == "sign-in":
                site.sign_out("studio")
            elif len(collects) == 1:
                await page.route(receipt, lambda route: route.fulfill(status=502, body="Down"))
            await super().collect(page, job, receipt)

    job = studio("a fox")
    await drain(app)

    job = client.jobs.get(job.id)
    assert (len(job.artifacts), len(collects)) == (1, 2)
    assert job.attempts == (1 if page_shown == "sign-in" else 2)
