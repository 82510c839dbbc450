"""The command line has the same words for a profile's state as the pages."""

import json
import sys

import pytest

from leasewright import LoginState
from tests.support.commands import piped

HOOKS = """
from leasewright import App

app = App()

@app.check
async def check(request):
    page = await (await request.get("SITE/account")).text()
    return page.partition('id="user">')[2].partition("<")[0]

@app.login
async def login(request, profile):
    await request.post("SITE/login", form={"username": "bob", "password": profile.secret("pw")})
"""


@pytest.mark.quick
def test_a_new_profile_was_never_signed_in(cli, client, folder, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_BROWSER", str(folder / "absent"))
    for words in ("profile add studio", "profile list", "profile show studio", "doctor"):
        assert "never signed in" in cli(words).out
    (found,) = cli("profile list --json").json
    assert found.items() >= {"state": "never_signed_in", "ready": True, "reason": None}.items()
    assert client.profiles.get("studio").login is LoginState.NEVER_SIGNED_IN

    (folder / "state.json").write_text(json.dumps({"cookies": [], "origins": []}))
    assert "not yet checked" in cli("profile import studio state.json").err
    assert "not yet checked" in cli("profile list").out


def test_a_check_says_what_happened(cli, client, site, folder, monkeypatch):
    (folder / "hooks.py").write_text(HOOKS.replace("SITE", site.url))
    client.profiles.add("studio", identity="ann")
    assert "has no secret pw" in cli("profile check studio hooks.py").out
    monkeypatch.setattr(sys, "stdin", piped("demo"))
    assert "Its review has ended" in cli("profile secret set studio pw").out
    assert "secret" not in cli("profile show studio").out

    assert "is signed in as 'bob'" in cli("profile check studio hooks.py").out
    assert "wrong identity" in cli("profile list").out
    assert "signed in as the wrong user" in cli("profile show studio").out
