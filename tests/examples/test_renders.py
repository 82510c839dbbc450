"""The example with balances, a cap, moderation and refunds, judged by the site's books."""

import asyncio
import csv
import runpy
import shlex
from decimal import Decimal
from pathlib import Path

from leasewright.cli import main
from leasewright.demo.site import expected_image
from tests.examples.applications import EXAMPLES
from tests.money.site_steps import PRICE, assert_books_agree, events, paid_for, renders, short_waits
from tests.support.leasing import visits
from tests.support.stores import running
from tests.support.waiting import until_async

__all__ = ["renders", "short_waits"]

FAILURES = {"a knot": "no_result", "gore at dusk": "gave_up"}


def test_it_has_under_forty_lines():
    assert len((EXAMPLES / "renders.py").read_text().splitlines()) < 40


def test_a_sheet_goes_over_three_accounts(each_client, site, renders, tmp_path, monkeypatch):
    client, story = each_client, runpy.run_path(str(EXAMPLES / "renders_site.py"))
    story["set_up"](site, tmp_path)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    for line in story["__doc__"].splitlines():
        if line.startswith("    leasewright worker"):
            asyncio.run(work(client, site, renders.app))
        elif line.startswith("    leasewright"):
            assert not main(shlex.split(line)[1:]), line

    jobs = {job.args["prompt"]: job for job in client.jobs.list()}
    rows = list(csv.DictReader(Path("done.csv").read_text("utf-8-sig").splitlines()))
    assert paid_for(site) == {row["prompt"]: 1 for row in rows} | {"a knot": 3, "a glass fox": 2}
    for row in rows:
        prompt, job = row["prompt"], jobs[row["prompt"]]
        assert job.attempts == len(job.submissions) == paid_for(site)[prompt]
        assert job.cost == Decimal(0 if prompt == "a knot" else PRICE)
        if prompt in FAILURES:
            assert (job.state, job.reason, row["job.files"]) == ("failed", FAILURES[prompt], "")
        else:
            assert Path("pictures", row["job.files"]).read_bytes() == expected_image(prompt, b"")
    batch = client.batches.get("march")
    pictures = sum(each.outcome == "done" for each in site.submissions)
    assert batch.counts["succeeded"] == pictures == len(list(Path("pictures").rglob("*.png"))) == 10
    assert batch.spent == {"credits": site.taken()} == {"credits": 110}
    assert_books_agree(client, site)
    assert {each.status for each in site.refusals} == {429}
    assert {each.account for each in site.submissions} == {"ann", "bob", "cy"}
    assert [job.warnings for job in jobs.values() if job.warnings] == []


async def work(client, site, app):
    """The second worker finds one render under way, and no browser open."""

    def unfinished():
        return [(job.args["prompt"], job.state) for job in client.jobs.list() if not job.final]

    site.hold_renders()
    site.hold_render("a lighthouse")
    async with running(app):
        await until_async(lambda: site.refusals, what="the cap to be met")
        site.release_renders()
        await until_async(lambda: unfinished() == [("a lighthouse", "waiting")], timeout=150)

    [last] = [each for each in site.submissions if each.prompt == "a lighthouse"]
    path, launches = f"/api/renders/{last.id}", len(events(client, "browser_started"))
    before = len(visits(site, path))
    async with running(app):
        await until_async(lambda: len(visits(site, path)) >= before + 2, what="polls")
        assert len(events(client, "browser_started")) == launches > 0
        assert {each.account for each in visits(site, path)} == {last.account}
        site.finish_render("a lighthouse")
        await until_async(lambda: not unfinished())
