"""The short form of `make chaos`, and proof that its judge can say no."""

import httpx
import pytest

from leasewright.demo.site import expected_image
from leasewright.demo.site.routes import LOGIN_COOKIE
from tests.chaos import judge
from tests.chaos.run import Options, run


@pytest.mark.timeout(600)
def test_a_short_run_breaches_nothing():
    assert run(Options(seed=1, generations=16, faults=7, blobs="folder")) == []


class Browser:
    def __init__(self, site, name):
        (cookie,) = site.storage_state("ada")["cookies"]
        self._headers = {"User-Agent": name, "Cookie": f"{LOGIN_COOKIE}={cookie['value']}"}
        self._url = site.url

    def enter(self, prompt):
        self._post(f"/compose?workspace={prompt}", prompt=prompt)

    def submit(self, tab):
        self._post("/submit", tab=tab)

    def _post(self, path, **form):
        httpx.post(
            self._url + path, data=form, headers=self._headers, trust_env=False, verify=False
        )


def outcome(prompt, **changes):
    right = judge.Outcome(prompt, b"", {"ada"}, "succeeded", [expected_image(prompt)])
    return right._replace(**changes)


def test_the_judge_finds_what_the_site_saw_go_wrong(site):
    one, other = Browser(site, "one"), Browser(site, "other")
    one.enter("fox")
    one.submit("fox")
    other.enter("owl")
    other.submit("owl")
    outcomes = [outcome("fox"), outcome("owl")]
    assert judge.breaches(site, outcomes) == []

    one.submit("fox")
    assert judge.breaches(site, outcomes) == [
        "'owl' was submitted 2 times",
        "submission 3 sent another tab's input",
        "browsers one and other used account ada at once",
    ]


@pytest.mark.parametrize(
    ("outcomes", "breach"),
    [
        ([outcome("fox", files=[expected_image("owl")])], "'fox' does not have its own file"),
        ([outcome("fox", files=[])], "'fox' does not have its own file"),
        ([outcome("fox", state="failed")], "'fox' is failed"),
        ([outcome("fox", state="waiting")], "'fox' is waiting"),
        ([outcome("fox", accounts={"ben"})], "'fox' was submitted on account ada"),
        ([outcome("fox"), outcome("owl")], "'owl' succeeded, and the site never saw it"),
        ([], "nobody asked for 'fox'"),
    ],
)
def test_the_judge_finds_a_wrong_outcome(site, outcomes, breach):
    browser = Browser(site, "one")
    browser.enter("fox")
    browser.submit("fox")
    assert judge.breaches(site, outcomes) == [breach]
