import json
import os
import subprocess
import sys

import pytest

from leasewright.store.db import schema
from leasewright.store.profiles import secrets
from tests.support.commands import piped
from tests.support.system import posix_only

HOOKS = """
from leasewright import App

app = App()

@app.check
async def check(request):
    print("checking")
    page = await (await request.get("SITE/account")).text()
    return page.partition('id="user">')[2].partition("<")[0]

@app.login
async def login(request, profile):
    await request.post("SITE/login", form={"username": "ann", "password": profile.secret("pw")})
"""


def stored(client):
    backend = client._connection.backend()
    rows = backend.db.read(lambda tx: tx.all(schema.secrets.select()))
    return {r.name: backend.unseal(r.sealed, secrets.purpose(r.profile, r.name)) for r in rows}


@pytest.fixture
def pipe(cli, monkeypatch):
    def run(words, text):
        monkeypatch.setattr(sys, "stdin", piped(text))
        return cli(words)

    return run


def test_secrets_are_set_from_standard_input_listed_and_removed(cli, pipe, client):
    client.profiles.add("studio")
    for name, text in {"a": " one \n", "b": "two\r\n", "c": "three\n\n", "d": "four"}.items():
        assert pipe(f"profile secret set studio {name}", text).code == 0
    assert cli("profile secret remove studio d").code == 0

    assert stored(client) == {"a": " one ", "b": "two", "c": "three"}
    assert cli("profile secret list studio --json").json == ["a", "b", "c"]
    cli("profile secret remove studio d").refused("no secret d")
    cli("profile secret list nobody").refused("no profile")


@pytest.mark.parametrize(
    ("words", "text", "cause"),
    [
        ("password hunter2", "", "never an argument"),
        ("password --value=hunter2", "", "never an argument"),
        ("password=hunter2", "", "never an argument"),
        ("password", "\n", "empty"),
        ("password", "hunter2" * 2000, "8,000"),
        ("password", b"hunter2\xe4", "bytes that are not UTF-8"),
        ("password", "hunter2".encode("utf-16-le"), "without a byte-order mark"),
        ("password", "hunter2".encode("utf-16") + b"\n", "bytes that are not UTF-16"),
        ("password", "\ufeff\r\n", "empty"),
        ("totp", "hunter2!", "one-time codes"),
        ("other", "otpauth://totp/a?secret=hunter2", "one-time codes"),
    ],
    ids=range(11),
)
def test_a_refusal_does_not_show_the_value(pipe, client, words, text, cause):
    client.profiles.add("studio")
    outcome = pipe(f"profile secret set studio {words}", text)
    outcome.refused(cause)
    assert "hunter2" not in outcome.err
    assert stored(client) == {}


@posix_only("pseudo-terminal")
def test_a_terminal_does_not_show_what_is_typed(client):
    client.profiles.add("studio")
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "leasewright", "profile", "secret", "set", "studio", "pin"]
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, start_new_session=True, **ends):
        shown = b""
        while b"pin: " not in shown:
            shown += os.read(ours, 1000)
        os.write(ours, b"hunter2\n")
    shown += os.read(ours, 1000)
    os.close(ours), os.close(theirs)

    assert stored(client) == {"pin": "hunter2"}
    assert b"hunter2" not in shown


def test_an_identity_is_set_from_options_and_files(cli, folder):
    (folder / "profiles.csv").write_text("name,identity\na,Ann Lee\nb,\n")
    added = cli("profile add --from profiles.csv --identity bob --json").json
    assert [each["identity"] for each in added] == ["Ann Lee", "bob"]
    assert "Ann Lee" in cli("profile show a").out
    assert cli("profile set a --clear identity --json").json["identity"] is None


def test_a_passing_check_ends_only_the_review_that_it_caused(cli, client, site, folder):
    (folder / "hooks.py").write_text(HOOKS.replace("SITE", site.url))
    client.profiles.add("studio", identity="ann")
    assert "no check" in cli("profile check studio").err
    cli("profile check studio tasks.py").refused("no check")

    assert cli("profile check studio hooks.py").code == 1
    assert "profile secret set studio pw" in client.profiles.get("studio").detail

    client.profiles.set_secret("studio", "pw", "wrong")
    failed = cli("profile check studio --app hooks.py --json")
    assert (failed.code, json.loads(failed.out)["outcome"]) == (1, "failed")
    assert "still signed out" in client.profiles.get("studio").review

    site.go_down(503)
    assert cli("profile check studio hooks.py").code == 3
    assert client.profiles.get("studio").reason == "needs_review"
    site.come_up()

    client.profiles.set_secret("studio", "pw", "demo")
    passed = cli("profile check studio hooks.py")
    assert passed[:2] == (0, "Profile studio is signed in as ann. Its review has ended.\n")
    assert client.profiles.get("studio").ready

    client.profiles.review("studio", "look at the bill")
    found = cli("profile check studio hooks.py --json").json
    assert (found["outcome"], found["who"], found["review_ended"]) == ("passed", "ann", False)
    assert client.profiles.get("studio").review == "look at the bill"
