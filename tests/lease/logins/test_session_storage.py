"""A login in session storage reaches new tabs if the profile asks for it, and nothing else does."""

import shutil

import pytest

from leasewright import App, InvalidInput
from leasewright.lease.standalone import hold
from tests.lease.logins.pages import run
from tests.support.stores import drain
from tests.web.serving import serving

TOKEN = "a-token-that-is-long-enough"


async def test_jobs_share_the_token_as_it_changes_and_not_their_drafts(client, site, url, tmp_path):
    app = App()

    @app.task(max_attempts=1)
    async def visit(page, script: str):
        await page.goto(url)
        seen = await page.evaluate("atLoad")
        await page.evaluate(script)
        await page.goto(site.other_origin)
        return seen

    async def seen_by(*scripts):
        jobs = [client.enqueue("visit", {"script": each}, profile="studio") for each in scripts]
        await drain(app)
        return [client.jobs.get(job.id).result for job in jobs]

    client.profiles.add("studio", session_storage=True)
    await run(url, f"sessionStorage.token = '{TOKEN}'")
    rotate = "sessionStorage.draft = 'a fox'; sessionStorage.token = 'ü'"
    assert await seen_by(rotate, "0") == [{"token": TOKEN}, {"token": "ü"}]
    shutil.rmtree(tmp_path / "home" / "profiles")
    assert await seen_by("sessionStorage.clear()", "0") == [{"token": "ü"}, {}]
    assert {seen.path for seen in site.seen} <= {"/", "/favicon.ico"}


def test_a_script_has_it_in_every_tab_and_a_reload_brings_nothing_back(client, url):
    client.profiles.add("studio", session_storage=True)
    with client.lease("studio") as context:
        context.pages[0].goto(url)
        context.pages[0].evaluate("sessionStorage.token = 'one'")
    with client.lease("studio") as context:
        for page in (context.pages[0], context.new_page()):
            page.goto(url)
            assert page.evaluate("atLoad") == {"token": "one"}
        page.evaluate("delete sessionStorage.token; sessionStorage.other = 'two'")
        page.reload()
        assert page.evaluate("atLoad") == {"other": "two"}
    with client.lease("studio") as context:
        context.pages[0].goto(url)
        assert context.pages[0].evaluate("atLoad") == {"other": "two"}


async def test_a_sign_in_is_noted_without_the_option_until_a_check_passes(client, url, tmp_path):
    async def open_tab(held, script="0", **options):
        page = await (await held.browser.open()).new_page(**options)
        await page.goto(url)
        await page.evaluate(script)
        await held.browser.save(page)
        return await page.evaluate("atLoad")

    def lease():
        backend = client._connection.backend()
        return hold(backend, "profile:studio", "a test", gated=False, timeout=60)

    client.profiles.add("studio")
    async with lease() as held:
        await open_tab(held, "sessionStorage.draft = 'a fox'")
        assert held.browser.signed_out("out").hint == ""
        await open_tab(held, f"sessionStorage.token = '{TOKEN}'", signs_in=True)
        assert await open_tab(held) == {}
        assert "profile set studio --session-storage" in held.browser.signed_out("out").hint
        assert TOKEN not in held.redact(f"It sent {TOKEN}")
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.glob("home/*.db*"))

    client.profiles.set("studio", session_storage=True)
    async with lease() as held:
        assert await open_tab(held) == {"token": TOKEN}
        assert held.browser.signed_out("out").hint == ""

    client.profiles.set("studio", session_storage=False)
    async with lease() as held:
        await held.browser.open()
        held.browser.signed_in = True
        await held.browser.save()
        assert held.browser.signed_out("out").hint == ""


def test_the_option_can_be_set_from_everywhere(client, cli, folder):
    (folder / "profiles.csv").write_text("name,Session storage\non,YES\noff,false\nblank,\n")
    assert cli("profile add --from profiles.csv").code == 0
    assert [each.name for each in client.profiles.list() if each.session_storage] == ["on"]
    (folder / "profiles.csv").write_text("name,session_storage\nodd,perhaps\n")
    cli("profile add --from profiles.csv").refused("true or false")
    with pytest.raises(InvalidInput, match="true or false"):
        client.profiles.add("odd", session_storage="no")

    assert cli("profile add studio --session-storage --json").json
    assert "carried to new tabs" in cli("profile show studio").out
    assert cli("profile set studio --tabs 2 --json").json["session_storage"] is True
    assert cli("profile set studio --clear session-storage --json").json["session_storage"] is False
    with serving(client) as api:
        for body in ({"session_storage": True}, {"tabs": 3}):
            assert api.patch("/profiles/studio", json=body).json()["session_storage"] is True
