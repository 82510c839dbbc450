"""The flow probe on a site that takes each name once, checked against what the site saw."""

from typing import Annotated

import pytest
from pydantic import Field

from leasewright import App, InvalidInput
from leasewright.testing import probe_flow
from tests.support.wiki import Wiki, by_request, in_a_tab, slug

pytestmark = pytest.mark.timeout(600)

FOX, OWL = {"name": "Fox", "text": "red fur"}, {"name": "Owl", "text": "big eyes"}
OWN_NAME = {"name": "Café {workspace}"}


@pytest.fixture
def wiki():
    with Wiki() as wiki:
        yield wiki


@pytest.fixture
def probe(leasewright_sandbox, wiki):
    async def run(flow, first=FOX, second=OWL, *, both=None, keep=False, submit=True, **options):
        wiki.saves.clear()
        if not keep:
            wiki.pages.clear()
        app, client = App(), leasewright_sandbox.client
        app.task(name="create", settle=0)(flow)
        a, b = (own | (both or {}) for own in (first, second))
        return await probe_flow(
            client, app, "create", a, b, profile="test", submit=submit, **options
        )

    return run


def kept(outcome):
    return outcome.result == outcome.args["text"]


def doubt_of(report):
    assert (report.verdict, report.trials) == ("inconclusive", ()), report.lines()
    (doubt,) = report.doubts
    assert "{workspace}" in doubt
    return doubt


async def test_a_taken_page_is_not_the_flows_fault_and_the_way_out_works(probe, wiki):
    flow = in_a_tab(wiki)
    with pytest.raises(InvalidInput, match=r"several times.*only once, put \{workspace\}"):
        await probe(flow, submit=False)

    doubt = doubt_of(await probe(flow))
    assert "worked the first time, and failed when the probe repeated it" in doubt
    assert "There is no form" in doubt and wiki.saves == ["fox", "owl"]

    doubt = doubt_of(await probe(flow, keep=True))
    assert "from an earlier probe" in doubt and wiki.saves == []

    report = await probe(flow, both=OWN_NAME, keep=True)
    assert report.verdict == "isolated", report.lines()
    assert set(wiki.saves) == {f"cafe_{each.workspace}" for each in report.submissions}
    assert len(wiki.saves) == len(set(wiki.saves)) == 12
    assert "The receipt shows the workspace in the argument name." in report.basis


@pytest.mark.parametrize(
    ("taken", "judge", "said", "saves"),
    [
        ("refuse", None, "failed when the probe repeated it", 3),
        ("refuse", kept, "failed when the probe repeated it", 3),
        ("overwrite", None, "got an earlier run's receipt", 3),
        ("overwrite", kept, "got an earlier run's receipt", 3),
        ("excuse", None, "no longer came back with its", 3),
        ("excuse", kept, "was refused by your judge when the probe repeated it", 5),
    ],
)
async def test_it_stops_at_a_repeat_that_the_site_treats_differently(
    probe, wiki, taken, judge, said, saves
):
    wiki.taken = taken
    assert said in doubt_of(await probe(by_request(wiki), judge=judge))
    assert len(wiki.saves) == saves


async def test_it_names_a_name_that_both_jobs_share_or_that_lacks_the_workspace(probe, wiki):
    flow = by_request(wiki)
    doubt = doubt_of(await probe(flow, both={"name": "Zoo"}))
    assert "from job A" in doubt and len(wiki.saves) == 2

    wiki.taken = "overwrite"
    doubt = doubt_of(await probe(flow, both={"name": "Zoo"}))
    assert "have the same name and got the same receipt" in doubt and len(wiki.saves) == 2

    doubt = doubt_of(await probe(flow, both={"text": "{workspace}"}))
    assert "which is in text and not in name" in doubt


async def test_a_judge_gets_the_runs_own_arguments_and_still_finds_a_fault(probe, wiki):
    class Latest(by_request(wiki)):
        async def collect(self):
            return wiki.pages[wiki.saves[-1]]

    seen = []

    def judge(outcome):
        seen.append(outcome)
        return kept(outcome)

    report = await probe(Latest, both=OWN_NAME, judge=judge)
    assert (report.verdict, report.lock_scope) == ("shared", None), report.lines()
    assert {slug(each.args["name"]) for each in seen} == set(wiki.saves)
    assert all(each.args["name"] == f"Café {each.workspace}" for each in seen)
    assert len(wiki.saves) == 5


async def test_it_says_whose_workspace_turned_up(probe, wiki):
    class SharedName(by_request(wiki)):
        async def enter(self, request):
            await request.post(f"{wiki.url}/name", params={"id": self.name})

        async def submit(self, request):
            return await self.save(request, {})

    wiki.taken = "overwrite"
    report = await probe(SharedName, FOX, FOX, both={"name": "{workspace}"})
    assert (report.verdict, report.lock_scope) == ("shared", "submit"), report.lines()
    (crossed,) = [trial for trial in report.trials if trial.outcome != "kept"]
    assert crossed.evidence[0] == "Job A: its receipt shows job B's workspace."
    assert len(wiki.saves) - len(wiki.pages) == 1


async def test_a_workspace_that_the_flow_sends_itself_vouches_for_no_argument(probe, wiki):
    class DropsTheName(by_request(wiki)):
        async def submit(self, request, job):
            return await self.save(request, {"id": job.workspace})

    report = await probe(DropsTheName, FOX, FOX, both={"name": "{workspace}"})
    assert "follows the argument name" in doubt_of(report)


async def test_the_arguments_are_checked_as_they_will_be_sent(probe, wiki):
    class Strict(by_request(wiki)):
        name: Annotated[str, Field(pattern=r"^[a-z0-9]{1,25}$")]

    with pytest.raises(InvalidInput, match=r"submit=True\. Each run gets its own \{workspace\}"):
        await probe(Strict, both={"name": "{workspace}"}, submit=False)
    with pytest.raises(InvalidInput, match=r"Bad arguments.*\{workspace\} stands for 21 "):
        await probe(Strict, both={"name": "longer{workspace}"})
    assert not wiki.saves
