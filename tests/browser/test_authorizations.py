"""Whose `Authorization` headers are noted, where a person uses the browser too."""

import json

import pytest

from leasewright.browser.logins.authorizations import MOST_ORIGINS, Authorizations
from leasewright.browser.logins.login import read_storage_state
from leasewright.errors import InvalidInput

CALL = "authorization => fetch('/api', {headers: {authorization}}).then(() => {})"
on_the_shared_loop = pytest.mark.asyncio(loop_scope="module")


@on_the_shared_loop
async def test_a_persons_own_tabs_are_not_read(browser, page, site):
    (noted := Authorizations()).watch(browser.context, {page})
    for tab, header in ((page, "Bearer ours"), (await browser.new_page(), "Bearer theirs")):
        await tab.goto(site.origin)
        await tab.evaluate(CALL, header)
    assert noted.latest() == {site.origin: "Bearer ours"}


@on_the_shared_loop
async def test_a_new_sign_in_leaves_none_of_the_last_users_tokens(browser, page, site):
    noted = Authorizations()
    noted.replace(before := {site.origin: "Bearer ann", site.other_origin: "Bearer ann too"})
    noted.expect_another_user()
    noted.watch(browser.context, None)
    await page.goto(site.origin)
    await page.evaluate(CALL, "Bearer ann")
    assert noted.latest() == before
    await page.evaluate(CALL, "Bearer bob")
    assert noted.latest() == {site.origin: "Bearer bob"}


@pytest.mark.parametrize(
    ("header", "origins", "cause"),
    [
        ("Bearer hush\r\nHost: other", 1, "at origins.0.authorization"),
        ("Bearer " + "hush" * 5000, 1, "at origins.0.authorization"),
        ("Bearer hush", MOST_ORIGINS + 1, "more than 50 origins"),
    ],
    ids=["two lines", "too long", "too many"],
)
def test_an_import_refuses_what_cannot_be_kept(tmp_path, header, origins, cause):
    held = [
        {"origin": f"http://localhost:{n + 1}", "authorization": header} for n in range(origins)
    ]
    (path := tmp_path / "state.json").write_text(json.dumps({"origins": held}))
    with pytest.raises(InvalidInput, match=cause) as refusal:
        read_storage_state(path)
    assert "hush" not in str(refusal.value)
