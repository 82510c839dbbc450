"""Jobs run on a Playwright whose private parts have changed, and only their features are lost."""

import json

import pytest

from leasewright.browser.playwright_internals import FEATURES
from tests.later_playwright.changed import (
    CLIENT,
    DRIVER,
    VERSION,
    Release,
    moved,
    renamed,
    replaced,
)
from tests.support.stores import add_signed_in

pytestmark = pytest.mark.timeout(600)

USER = "tests.later_playwright.user"
RULES, POLLS = "cookie rules", "polls without a browser"
LAUNCHER = "_impl/transport.py"
# Each with the features that it costs.
CHANGES = {
    "recorder": (renamed(CLIENT, "_show_recorder"), {"record"}),
    "listeners": (renamed(CLIENT, "newListener"), {"attaching"}),
    "download's file": (renamed(CLIENT, "._artifact"), {"attaching"}),
    "notes": (renamed(DRIVER, "PWTEST_SERVER_REGISTRY"), {"Client.lease"}),
    "remote flag": (renamed(CLIENT, "._is_remote"), {"download.path"}),
    "routes": (renamed(DRIVER, "_routesInFlight"), {RULES}),
    "jar": (renamed(DRIVER, "_cookieStore"), {POLLS}),
    "same names": (
        replaced(
            DRIVER,
            ("Header(progress2, url3, headers)", "Header(url3, headers, progress2)"),
            ("(progress2, url3, options.headers)", "(url3, options.headers, progress2)"),
        ),
        {RULES, POLLS},
    ),
    "pipe": (
        replaced(DRIVER, ('"--remote-debugging-pipe"', '"--remote-debugging-pipe=json"')),
        {"cookie bytes"},
    ),
    "proxy": (replaced(DRIVER, ("socks5://127.0.0.1:", "socks5://localhost:")), {"certificates"}),
    "builds": (moved("browsers.json", "builds.json", DRIVER), {"browser build"}),
    "call log": (replaced(DRIVER, ("`waiting for ", "`awaiting ")), {"locators in failures"}),
}
ALSO_AT_ONCE = [
    renamed(CLIENT, "_impl_obj", "_inner_fetch", "_guid"),
    renamed("*_api/__init__.py", "._timeout"),
    renamed(DRIVER, "_targetId", "frameManager", "_sendRequest", "PWTEST_SOCKETS_DIR"),
    replaced(DRIVER, ("Download is starting", "It is a file")),
    moved("coreBundle.js", "core.js", "driver/package/**/*.js"),
]
LAUNCHES = {
    "not Node": (
        replaced(
            LAUNCHER,
            (
                "executable_path,\n      ",
                '"sh", "-c", \'exec "$@"\', "-", executable_path,\n      ',
            ),
        ),
        {RULES, POLLS, "cookie bytes"},
    ),
    "not by the loop": (
        replaced(
            LAUNCHER,
            (
                "asyncio.create_subprocess_exec(",
                "(lambda *words, **how: asyncio.create_subprocess_shell("
                "'exec ' + __import__('shlex').join(words), **how))(",
            ),
        ),
        {RULES, POLLS, "cookie bytes", "driver", "Client.lease"},
    ),
}


def lost_on(release):
    """It also holds that `doctor` finds no problem."""
    checks = {
        each["name"]: each for each in json.loads(release.run("leasewright", "doctor", "--json"))
    }
    assert (checks["playwright"]["status"], checks["downloads"]["status"]) == ("ok", "ok")
    assert f"{VERSION} is newer than" in checks["playwright"]["detail"]
    lost = {name: each for name, each in checks.items() if name.startswith("playwright: ")}
    assert all(f"{VERSION} has changed" in each["detail"] for each in lost.values())
    return {name.removeprefix("playwright: ") for name in lost}


@pytest.fixture(scope="module")
def all_changed(tmp_path_factory):
    changes = [change for change, _ in CHANGES.values()]
    return Release(tmp_path_factory.mktemp("release"), *changes, *ALSO_AT_ONCE)


def test_each_feature_has_a_change_that_costs_it():
    costs = [lost for _, lost in (CHANGES | LAUNCHES).values()]
    assert set().union(*costs) == {feature.name for feature in FEATURES}


def test_a_later_release_that_keeps_the_parts_loses_nothing(tmp_path):
    assert lost_on(Release(tmp_path)) == set()


@pytest.mark.parametrize("name", CHANGES | LAUNCHES)
def test_one_change_costs_only_its_features(tmp_path, name):
    change, lost = (CHANGES | LAUNCHES)[name]
    assert lost_on(Release(tmp_path, change)) == lost


@pytest.mark.parametrize("flags", ["", "--proxy-pac-url=data:,"], ids=["tunnel", "no tunnel"])
def test_flows_run_and_submit_once_when_all_has_changed(
    all_changed, client, site, tmp_path, monkeypatch, flags
):
    monkeypatch.setenv("LEASEWRIGHT_BROWSER_ARGS", flags, prepend=" ")
    add_signed_in(client, site)
    dropped = site.drop_submission()
    jobs = [client.enqueue(task, {"prompt": task}, profile="studio") for task in ("async", "plain")]

    all_changed.run(USER, "work", site.url)

    assert dropped.is_set()
    assert [each.prompt for each in site.submissions] == ["async", "plain"]
    for job in jobs:
        assert client.jobs.get(job.id).state == "succeeded"
        [file] = client.jobs.fetch(job.id, to=tmp_path / str(job.id))
        assert file.stat().st_size


def test_features_fail_alone_when_all_has_changed(all_changed, client, site, tmp_path):
    add_signed_in(client, site)
    client.profiles.add("attached", cdp_url=site.url)

    printed = all_changed.run(USER, "features", site.url, XDG_CACHE_HOME=str(tmp_path / "cache"))

    assert {
        name: error.partition(" with it.")[0] for name, error in json.loads(printed).items()
    } == {
        name: f"Playwright {VERSION} has changed, and Leasewright cannot {need}"
        for name, need in {
            "record": "open its recorder",
            "attach": "attach to a running browser",
            "lend": "lend a browser to synchronous code",
        }.items()
    }
    # Where Playwright would have noted the browser's options, with the proxy's password.
    assert not list(tmp_path.glob("cache/ms-playwright*"))
    assert lost_on(all_changed) == {feature.name for feature in FEATURES} - {"driver"}
