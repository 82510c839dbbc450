import json
import os
import subprocess

import pytest
from sqlalchemy import create_engine, inspect

from leasewright.browser.chromium.finder import find_browser
from tests.support.proxy import ForwardProxy


def results(outcome):
    return {check["name"]: check["status"] for check in json.loads(outcome.out)}


@pytest.fixture
def no_browser(monkeypatch, folder):
    monkeypatch.setenv("LEASEWRIGHT_BROWSER", str(folder / "absent"))


def test_a_fresh_machine_is_checked_and_gets_no_store(cli, folder):
    outcome = cli("doctor --json")
    assert outcome.code == 0
    assert results(outcome).items() >= {"downloads": "ok", "store": "warning"}.items()
    assert not (folder / "home").exists()


def test_it_says_when_the_sandbox_is_off(cli, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_BROWSER_SANDBOX", "off")
    assert results(cli("doctor --json"))["sandbox"] == "warning"


def test_an_empty_postgresql_database_stays_empty(cli, postgres_url, monkeypatch, no_browser):
    monkeypatch.setenv("LEASEWRIGHT_DB", postgres_url)
    assert results(cli("doctor --json"))["store"] == "warning"
    engine = create_engine(postgres_url.replace("postgresql:", "postgresql+psycopg:"))
    assert inspect(engine).get_table_names() == []
    engine.dispose()


def test_a_browser_that_does_not_start_is_a_problem(cli, folder, monkeypatch):
    (browser := folder / "browser").write_text("#!/bin/sh\necho missing library >&2\nexit 1\n")
    browser.chmod(0o755)
    monkeypatch.setenv("LEASEWRIGHT_BROWSER", str(browser))
    outcome = cli("doctor")
    assert outcome.code == 1
    assert "did not start" in outcome.out


def test_a_browser_with_a_tmp_of_its_own_fails_the_download(cli, folder, monkeypatch):
    if subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True).returncode:
        pytest.skip("This user may not make a mount namespace.")
    real = find_browser(os.environ.get("LEASEWRIGHT_BROWSER"), headless=True)
    confined = f'mount -t tmpfs none "$TMPDIR" && exec {real} "$@"'
    (browser := folder / "chromium").write_text(
        f"#!/bin/sh\n# As in /snap/bin/.\nexec unshare --mount sh -c '{confined}' - \"$@\"\n"
    )
    browser.chmod(0o755)
    monkeypatch.setenv("LEASEWRIGHT_BROWSER", str(browser))

    outcome = cli("doctor --json")

    found = {check["name"]: check for check in json.loads(outcome.out)}
    assert (outcome.code, found["browser"]["status"]) == (1, "ok")
    assert "cannot read it" in found["downloads"]["detail"]
    assert found["downloads"]["detail"].endswith("-m playwright install chromium")


def test_the_key_and_the_blobs_are_judged_apart(cli, studio, folder, monkeypatch, no_browser):
    def judged():
        found = results(cli("doctor --json"))
        return found["store"], found["key"], found["blobs"]

    assert judged() == ("ok", "ok", "ok")
    monkeypatch.setenv("LEASEWRIGHT_KEY", "another key " * 4)
    assert judged() == ("ok", "problem", "ok")
    monkeypatch.setenv("LEASEWRIGHT_BLOBS", str(folder / "elsewhere"))
    assert judged() == ("ok", "problem", "problem")


def test_proxies_and_regions_are_tried(cli, client, site, no_browser):
    with ForwardProxy("me", "hunter2") as proxy:
        client.profiles.add("good", proxy=proxy.url)
        client.profiles.add("locked-out", proxy=proxy.url.replace("hunter2", "hunter3"))
        client.profiles.add("moved", region="DE", region_url=f"{site.url}/region")
        outcome = cli("doctor --json")
    found = results(outcome)
    assert [found[f"route of {name}"] for name in ("good", "locked-out", "moved")] == [
        "ok",
        "problem",
        "problem",
    ]
    assert "hunter" not in outcome.out
