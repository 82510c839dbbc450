"""What a person saved or piped in is read as they saw it, whatever tool wrote it."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from leasewright import App, Client, InvalidInput
from leasewright.backend import Backend
from leasewright.browser.logins.login import read_storage_state
from leasewright.settings import Settings
from tests.browser.site import Site
from tests.cli.profiles.test_secrets_and_check import stored
from tests.support.commands import piped
from tests.support.stores import drain
from tests.web.serving import body, serving

PASSWORD = " pä55 密\u2028wörd "
KEY = "0123456789abcdef" * 2


def crlf(text):
    return text.replace("\n", "\r\n")


TOOLS = {
    "printf": str.encode,
    "notepad": lambda text: crlf(f"{text}\n\n").encode("utf-8-sig"),
    "powershell": lambda text: crlf(f"\n{text}\n \n").encode("utf-16"),
    "big-endian": lambda text: crlf(f"\ufeff{text}\n").encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "lone-cr": lambda text: f"{text}\n".replace("\n", "\r").encode(),
    "joined": lambda text: b"".join(f"{line}\r\n".encode("utf-8-sig") for line in text.split("\n")),
}


async def test_the_site_gets_what_the_person_saw(cli, client, monkeypatch):
    app = App()
    value = f"{PASSWORD}\n\n  second line"
    client.profiles.add("studio")
    for tool, write in TOOLS.items():
        monkeypatch.setattr(sys, "stdin", piped(write(value)))
        assert cli(f"profile secret set studio {tool}").code == 0

    @app.task
    async def sign_in(page, job):
        await page.goto(site.url())
        for tool in TOOLS:
            send = "body => fetch('/login', {method: 'POST', body})"
            await page.evaluate(send, job.profile.secret(tool))
        await page.request.get(site.url("/api"))

    with Site() as site:
        header = f"{site.origin}=X-Api-Key: k 1"
        lines = f"{site.origin.replace('//', '//ann: pä55 @')}\n\n{header}"
        options = "profile set studio --extra-header - --http-credentials -"
        plain_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        command = [sys.executable, "-m", "leasewright", *options.split()]
        subprocess.run(command, input=TOOLS["powershell"](lines), env=plain_locale, check=True)  # noqa: ASYNC221
        client.enqueue(sign_in, profile="studio")
        await drain(app)

    assert [each.body.decode() for each in site.requests("/login")] == [value] * len(TOOLS)
    headers = site.requests("/api")[0].headers
    assert headers["X-Api-Key"] == "k 1"


def test_lines_that_cannot_be_read_store_nothing(cli, client, monkeypatch):
    monkeypatch.setattr(sys, "stdin", piped("http://me:hunter2ä@127.0.0.1:9\n".encode("cp1252")))
    outcome = cli("profile add studio --proxy -")
    outcome.refused("not UTF-8")
    assert "hunter2" not in outcome.err
    monkeypatch.setattr(sys, "stdin", None)
    cli("profile add studio --proxy -").refused("none came")
    assert client.profiles.list() == []


def test_a_storage_state_a_key_and_a_token(tmp_path, monkeypatch):
    cookie = {"name": "id", "value": PASSWORD, "domain": "shop.test"}
    state = json.dumps({"cookies": [cookie]}, ensure_ascii=False, indent=1)
    monkeypatch.delenv("LEASEWRIGHT_KEY", raising=False)
    for write in TOOLS.values():
        (tmp_path / "state").write_bytes(write(state))
        (tmp_path / "key").write_bytes(write(KEY))
        assert read_storage_state(tmp_path / "state")[0].cookies[0]["value"] == PASSWORD
        assert Settings.load(home=tmp_path).secret("key") == KEY
    assert Settings.load(token=f"\ufeff{KEY}\r").secret("token") == KEY

    (tmp_path / "state").write_bytes(state.encode("cp1252", "replace"))
    with pytest.raises(InvalidInput, match="not UTF-8"):
        read_storage_state(tmp_path / "state")


def test_a_store_whose_key_has_the_marks_in_it_still_opens(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_KEY", marked := f"\ufeff{KEY}\r")
    Backend(replace(Settings.load(), key=marked), create=True).close()
    with Client() as client:
        client.profiles.add("studio")
        client.profiles.set_secret("studio", "password", PASSWORD)
    assert cli("backup", tmp_path / "copy").code == 0

    monkeypatch.setenv("LEASEWRIGHT_HOME", str(tmp_path / "new"))
    with Client() as client:
        client.restore(tmp_path / "copy")
        assert stored(client) == {"password": PASSWORD}


def test_bodies_and_fields_that_come_from_a_file(client):
    client.profiles.add("studio")
    secret = json.dumps({"value": f"\ufeff{PASSWORD}"}, ensure_ascii=False)
    job = json.dumps({"task": "t", "profile": "studio", "args": {"a": "5 €"}}, ensure_ascii=False)
    as_json = {"Content-Type": "application/json"}

    def send(secret, job):
        return (
            api.put("/profiles/studio/secrets/password", content=secret, headers=as_json),
            api.post("/jobs/upload", files={"job": (None, job), "one": ("a.txt", b"1")}),
        )

    with serving(client) as api:
        for refused in send(secret.encode("cp1252", "replace"), job.encode("cp1252")):
            assert "UTF-8" in refused.json()["detail"] and "55" not in refused.text
        assert (stored(client), client.jobs.list()) == ({}, [])
        for tool in ("notepad", "powershell"):
            answer, added = send(TOOLS[tool](secret), TOOLS[tool](job))
            assert (answer.status_code, stored(client)) == (204, {"password": PASSWORD})
            assert body(added, 201)["args"] == {"a": "5 €"}
