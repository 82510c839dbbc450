"""The site renames a control under a queue of paid jobs."""

from collections import Counter

import pytest

from leasewright import App, Flow, receipts
from tests.support.generation import Generate
from tests.support.stores import drain


def flow_for(site, button="Generate", link="Download"):
    """It waits only briefly for a name that the site has dropped."""
    app = App()

    def seconds(name):
        return 0.05 if name in site.renamed else 30

    class Submits(Flow):
        site: str
        prompt: str

        async def configure(self, page, job):
            await page.goto(f"{self.site}/compose?workspace={job.workspace}")
            await page.fill("#prompt", self.prompt)

        enter = Generate.enter

        async def submit(self, page):
            locator, wait = page.get_by_role("button", name=button), seconds(button)
            return await receipts.from_redirect(page, locator, "**/renders/*", timeout=wait)

    class Collects(Submits):
        poll = Generate.poll

        async def collect(self, page, receipt):
            await page.goto(receipt)
            await page.get_by_role("link", name=link).wait_for(timeout=seconds(link) * 1000)

    polling = {"poll_every": 0.05} if link else {}
    app.task(name="generate", halt_after=5, max_attempts=1, **polling)(
        Collects if link else Submits
    )
    return app


def states(client):
    return Counter((job.state, job.attempts) for job in client.jobs.list())


@pytest.mark.timeout(600)
async def test_a_renamed_button_stops_five_of_100_jobs_and_all_succeed_after_the_mend(
    client, site, studio
):
    for n in range(100):
        studio(f"fox {n}")
    site.renamed["Generate"] = "Create"
    await drain(flow_for(site, link=None))

    (task,) = client.tasks()
    assert task.paused and "in submit" in task.cause and "Generate" in task.cause
    assert 5 <= len(task.failed_jobs) <= 8
    spent = len(task.failed_jobs) - 1
    assert states(client) == {("failed", 1): spent, ("blocked", 0): 100 - spent}
    assert len(site.entries) < 15 and site.submissions == []
    assert 'button "Create"' in client.jobs.evidence(task.failed_jobs[0]).tree

    client.resume_task("generate")
    await drain(flow_for(site, button="Create", link=None))

    assert {job.state for job in client.jobs.list()} == {"succeeded"}
    assert Counter(each.prompt for each in site.submissions) == {f"fox {n}": 1 for n in range(100)}
    assert client.audit().breaches == []


async def test_if_collect_broke_nothing_more_is_paid_for_until_it_is_mended(client, site, studio):
    client.accounts.set("studio", max_pending=2)
    for n in range(10):
        studio(f"fox {n}")
    site.renamed["Download"] = "Save"
    await drain(flow_for(site))
    paid = len(site.submissions)
    assert 5 <= paid <= 7

    client.resume_task("generate")
    await drain(flow_for(site))
    assert "tried first, and failed in collect" in client.tasks()[0].cause
    assert len(site.submissions) == paid

    client.resume_task("generate")
    await drain(flow_for(site, link="Save"))
    assert {job.state for job in client.jobs.list()} == {"succeeded"}
    assert len(site.submissions) == 10
