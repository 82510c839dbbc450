"""Nothing runs on the wrong account, or on one account twice at once. The site is the judge."""

import asyncio
import json
import threading

import pytest

from leasewright import App, AsyncClient, InvalidInput, NeedsReview
from leasewright.probe.api import probe_page
from leasewright.store.profiles import identities
from tests.support.faulty_site import FaultySite
from tests.support.generation import Generate, is_signed_in, sign_in
from tests.support.records import in_full
from tests.support.stores import add_signed_in, drain, kinds
from tests.worker.execution.test_verdicts import AnswerLost


@pytest.fixture
def hooks(app, site):
    @app.check
    async def check(page):
        return await is_signed_in(page, site.url) and f" {await page.inner_text('#user')}\n"

    @app.login
    async def login(page):
        await sign_in(page, site.url, "ann")


def generate(client, site):
    return client.enqueue("generate", {"site": site.url, "prompt": "a fox"}, profile="studio")


def paths(site):
    return {visit.path for visit in site.requests}


async def test_no_job_runs_on_the_wrong_account_until_it_is_put_right(app, client, site, hooks):
    app.task(name="generate", poll_every=0.05)(Generate)
    add_signed_in(client, site, user="bob", identity="ANN")
    job = generate(client, site)
    await drain(app)

    assert (paths(site), site.sign_ins) == ({"/account"}, [])
    blocked = client.jobs.get(job.id)
    assert (blocked.reason, blocked.attempts) == ("needs_review", 0)
    assert "must be signed in as 'ANN', and is signed in as 'bob'" in blocked.detail

    site.sign_out("bob")
    client.profiles.approve("studio")
    await drain(app)
    assert [each.account for each in site.submissions] == ["ann"]


@pytest.mark.parametrize("mend", ["Have the check return", "Add an @app.check"])
async def test_an_identity_that_nothing_proves_stops_jobs(app, client, site, mend):
    async def check():
        return True

    if mend.startswith("Have"):
        app.check(check)
    app.task(name="generate", poll_every=0.05)(Generate)
    add_signed_in(client, site, identity="studio")
    job = generate(client, site)
    await drain(app)

    assert site.requests == []
    assert mend in client.jobs.get(job.id).detail


async def test_a_new_identity_holds_for_the_next_job_of_a_running_lease(app, client, site, hooks):
    @app.task
    async def visit(page, path: str):
        await page.goto(site.url + path)
        await asyncio.to_thread(client.profiles.set, "studio", identity="ann")

    add_signed_in(client, site, user="bob")
    for path in ("/billing", "/compose"):
        client.enqueue("visit", {"path": path}, profile="studio")
    await drain(app)

    assert paths(site) == {"/account", "/billing"}
    assert client.profiles.get("studio").reason == "needs_review"


async def test_another_accounts_history_is_no_empty_history(app, client, site, hooks):
    @app.task(name="generate", settle=0, max_attempts=2)
    class Switched(AnswerLost):
        async def recover(self, request, job):
            form = {"username": "bob", "password": "demo"}
            await request.post(f"{site.url}/login", form=form)
            return await super().recover(request, job)

    add_signed_in(client, site, user="ann", identity="ann")
    job = generate(client, site)
    await drain(app)

    assert [each.account for each in site.submissions] == ["ann"]
    assert "intent_cleared" not in kinds(client, job)
    assert "'bob'" in client.profiles.get("studio").review


@pytest.fixture
def named(app):
    """A check that reads the name from the site in the profile's secret, and a task to run."""

    @app.check
    async def check(request, profile):
        page = await (await request.get(f"{profile.secret('site')}/account")).text()
        return page.partition('id="user">')[2].partition("<")[0]

    @app.task
    async def bill(request, job):
        await request.get(f"{job.profile.secret('site')}/billing")


def add(client, site, name, user, **options):
    add_signed_in(client, site, name, user, **options)
    client.profiles.set_secret(name, "site", site.url)


async def run_on(app, client, *names):
    jobs = [client.enqueue("bill", profile=name) for name in names]
    await drain(app)
    return [client.jobs.get(job.id).state for job in jobs]


def billed(site):
    return [visit.account for visit in site.requests if visit.path == "/billing"]


async def switch(client, site, user, tmp_path):
    (state := tmp_path / "state.json").write_text(json.dumps(site.storage_state(user)))
    await asyncio.to_thread(client.profiles.import_login, "studio", state)


async def test_the_first_name_is_the_identity_until_a_person_changes_it(
    app, each_client, site, named, tmp_path
):
    client = each_client
    add(client, site, "studio", "ann")
    await run_on(app, client, "studio")
    assert client.profiles.get("studio").identity == "ann"

    await switch(client, site, "bob", tmp_path)
    assert await run_on(app, client, "studio") == ["blocked"]
    client.profiles.approve("studio")
    await drain(app)
    assert billed(site) == ["ann"]
    assert "profile set studio --clear identity" in client.profiles.get("studio").hint

    client.profiles.set("studio", identity=None)
    await drain(app)
    assert (billed(site), client.profiles.get("studio").identity) == (["ann", "bob"], "bob")


async def test_a_learned_identity_does_not_stop_an_app_that_has_no_check(app, client, site, named):
    add(client, site, "studio", "ann")
    await run_on(app, client, "studio")
    other = App()

    @other.task
    async def bill(request):
        await request.get(f"{site.url}/billing")

    assert await run_on(other, client, "studio") == ["succeeded"]


async def test_a_token_is_compared_but_never_kept_and_true_is_a_way_out(app, client):
    tokens = ["eyJhbGciOiJIUzI1NiJ9.first", "eyJhbGciOiJIUzI1NiJ9.second"]
    answers = [tokens[0], tokens[0], tokens[1], True]
    app.check(lambda: answers.pop(0))
    client.profiles.add("studio")

    found = [await asyncio.to_thread(client.profiles.check, "studio", app) for _ in range(4)]

    assert [each.outcome for each in found] == ["passed", "passed", "failed", "passed"]
    assert "only the user's name, or True" in found[2].detail
    assert client.profiles.get("studio").ready
    assert "eyJ" not in in_full([found, client.profiles.get("studio"), client.events(after=0)])


async def test_one_user_under_two_accounts_goes_to_review_once(app, client, site, named):
    with FaultySite() as other_site:
        add(client, site, "old", "ann")
        add(client, site, "new", "ann")
        add(client, site, "spare", "ann", account="old")
        add(client, other_site, "elsewhere", "ann")
        # The newer one is the first to be checked, and still the one to be asked about.
        assert await run_on(app, client, "new") == ["succeeded"]
        assert await run_on(app, client, "old", "spare", "elsewhere") == ["succeeded"] * 3

    assert [each.name for each in client.profiles.list() if each.review] == ["new"]
    assert "profile set new --account old" in client.profiles.get("new").hint
    client.profiles.approve("new")
    assert await run_on(app, client, "new") == ["succeeded"]


async def test_twins_that_two_workers_check_at_one_moment(
    app, each_client, site, named, monkeypatch
):
    client, together, twins = each_client, threading.Barrier(2, timeout=60), identities.twins

    def in_step(tx, user):
        together.wait()
        return twins(tx, user)

    add(client, site, "old", "ann")
    add(client, site, "new", "ann")
    jobs = [client.enqueue("bill", profile=name) for name in ("old", "new")]
    with monkeypatch.context() as patch:
        patch.setattr(identities, "twins", in_step)
        await asyncio.gather(drain(app, browsers=1), drain(app, browsers=1))

    assert [client.jobs.get(job.id).state for job in jobs] == ["succeeded", "blocked"]
    assert [each.kind for each in client.events(after=0)].count("needs_review") == 1
    await asyncio.to_thread(client.profiles.set, "new", account="old")
    await drain(app)
    assert billed(site) == ["ann", "ann"]


async def test_a_script_and_the_page_probe_keep_to_the_identity(app, client, site, named, tmp_path):
    add(client, site, "studio", "ann")
    async with AsyncClient() as script:
        async with script.lease("studio", app=app):
            pass
        await switch(client, site, "bob", tmp_path)
        with pytest.raises(NeedsReview, match="'bob'"):
            async with script.lease("studio", app=app):
                pass

    client.profiles.approve("studio")
    report = await probe_page(client, f"{site.url}/compose", "#prompt", profile="studio", app=app)
    assert "'bob'" in report.doubts[0]
    assert client.profiles.get("studio").reason == "needs_review"

    client.profiles.set("studio", identity="ann")
    with pytest.raises(InvalidInput, match="no check"):
        await probe_page(client, f"{site.url}/compose", "#prompt", profile="studio")
    assert paths(site) == {"/account"}
