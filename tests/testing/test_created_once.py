"""`assert_recovers` on a site that takes each name once."""

import pytest

from leasewright import App, Fail, Flow, NotSubmitted
from tests.support.wiki import Wiki, in_a_tab, slug

OWN_NAME = {"name": "Fox {workspace}", "text": "red {fur}"}


def app_of(flow):
    app = App()
    app.task(name="create")(flow)
    return app


def find(pages, fits):
    for name, text in pages.items():
        if fits(name, text):
            return name
    raise NotSubmitted


@pytest.fixture
def pages():
    return {}


@pytest.fixture
def by_name(pages):
    class Create(Flow):
        name: str
        text: str

        async def submit(self):
            if self.name in pages:
                raise Fail("It already exists")
            pages[self.name] = self.text
            return self.name

        async def recover(self):
            return find(pages, lambda name, _: name == self.name)

    return Create


@pytest.mark.timeout(600)
def test_a_taken_page_is_not_the_flows_fault_and_the_way_out_works(leasewright_sandbox):
    with Wiki() as wiki:

        class Create(in_a_tab(wiki)):
            async def configure(self, page):
                try:
                    await super().configure(page)
                except RuntimeError as error:
                    raise Fail(str(error)) from None

            async def recover(self):
                name = find(wiki.pages, lambda name, _: name == slug(self.name))
                return f"{wiki.url}/show?id={name}"

        app, fox = app_of(Create), {"name": "Fox", "text": "red"}
        for said in ("no form\nJob 1 worked, and this test repeated it", "from an earlier test"):
            with pytest.raises(AssertionError, match=rf"{said}.*put \{{workspace\}}"):
                leasewright_sandbox.assert_recovers(app, "create", fox)
        assert wiki.saves == ["fox"]

        jobs = leasewright_sandbox.assert_recovers(app, "create", OWN_NAME)
        assert wiki.saves[1:] == [f"fox_{job.workspace}" for job in jobs]
        for job in jobs:
            assert job.args == {"name": f"Fox {job.workspace}", "text": "red {fur}"}


def test_a_recover_that_goes_by_a_unique_name_is_told_the_way_out(leasewright_sandbox, by_name):
    args = {"name": "Fox", "text": "{workspace}"}
    with pytest.raises(AssertionError, match=r"this test repeated it.*in text and not in name"):
        leasewright_sandbox.assert_recovers(app_of(by_name), "create", args)


def test_a_recover_that_goes_by_what_the_twins_share_still_fails(
    leasewright_sandbox, by_name, pages
):
    class ByText(by_name):
        async def recover(self):
            return find(pages, lambda _, text: text == self.text)

    with pytest.raises(AssertionError, match="recover returned the receipt of job 1"):
        leasewright_sandbox.assert_recovers(app_of(ByText), "create", OWN_NAME)


def test_a_recover_that_works_only_with_the_tests_arguments_fails(
    leasewright_sandbox, by_name, pages
):
    class ByWorkspace(by_name):
        async def recover(self, job):
            return find(pages, lambda name, text: job.workspace in name + text)

    class SendsIt(ByWorkspace):
        async def submit(self, job):
            pages[self.name] = self.text + job.workspace
            return self.name

    with pytest.raises(AssertionError, match="A real job's arguments are never filled in"):
        leasewright_sandbox.assert_recovers(app_of(ByWorkspace), "create", OWN_NAME)
    assert len(leasewright_sandbox.assert_recovers(app_of(SendsIt), "create", OWN_NAME)) == 3
