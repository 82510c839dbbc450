"""What the flow probe learns from runs whose arguments hold `{workspace}`."""

import itertools
from pathlib import Path

import pytest
from pydantic import BaseModel

from leasewright.probe.template import Template
from leasewright.probe.verifiers import Outcome, TraceVerifier

pytestmark = pytest.mark.quick

A = {"name": "Café Fox {workspace}", "text": "red fur {workspace}"}
B = {"name": "Café Owl {workspace}", "text": "big eyes {workspace}"}


class Runs:
    """`site` makes a receipt and a result from a run's arguments and its number."""

    def __init__(self, site, a=A, b=B):
        self._site, self._numbers = site, itertools.count(1)
        self._templates = {"A": Template("task", a), "B": Template("task", b)}
        args = {job: template.filled() for job, template in self._templates.items()}
        self.verifier = TraceVerifier([(job, self.run(job)) for job in "ABBA"], args, False)

    def run(self, job, **changes):
        workspace = f"probe{(number := next(self._numbers)):016x}"
        args = self._templates[job].filled(workspace)
        receipt, result = self._site(args | changes, number)
        return Outcome(args=args, workspace=workspace, receipt=receipt, result=result, artifacts={})


def test_it_is_filled_in_at_any_depth_and_other_braces_stay():
    class Page(BaseModel):
        name: str

    args = {
        "text": '{other} {{ }} {0} { workspace} {"a": "{workspace}"} {workspace}',
        "deep": [{"{workspace}": ("a-{workspace}", 1, None)}],
        "model": Page(name="{workspace}"),
        "plain": ("{", "workspace}"),
        "file": Path("{workspace}.png"),
    }
    assert Template("task", args).filled("w1") == args | {
        "text": '{other} {{ }} {0} { workspace} {"a": "w1"} w1',
        "deep": [{"w1": ["a-w1", 1, None]}],
        "model": {"name": "w1"},
    }


@pytest.mark.parametrize(
    "spell",
    [
        str,
        str.upper,
        str.title,
        lambda name: name.lower().replace("é", "e").replace(" ", "-"),
        lambda name: name.replace("é", "%C3%A9").replace(" ", "%20"),
    ],
)
def test_a_name_is_known_however_the_site_spells_it(spell):
    runs = Runs(lambda args, number: (f"/{number}/{spell(args['name'])}", args["text"]))
    assert (runs.verifier.doubts, runs.verifier.to_vary) == ([], [])
    b = runs.run("B")
    assert runs.verifier.objection("A", runs.run("A"), b.workspace) is None
    crossed = runs.run("A", name=b.args["name"])
    assert runs.verifier.objection("A", crossed, b.workspace) == (
        "its receipt shows job B's workspace"
    )


def test_the_workspace_in_one_argument_does_not_vouch_for_another():
    (doubt,) = Runs(lambda args, number: (args["name"], None)).verifier.doubts
    assert "follows the argument text" in doubt


def test_a_list_of_everyones_pages_is_no_mix_up():
    names = []

    def site(args, number):
        names.append(args["name"])
        return number, {"text": args["text"], "recent": " ".join(names)}

    own = {"name": "{workspace}"}
    runs = Runs(site, own | {"text": "red fur"}, own | {"text": "big eyes"})
    b = runs.run("B")
    assert runs.verifier.objection("A", runs.run("A"), b.workspace) is None
    assert runs.verifier.objection("A", runs.run("A", name=b.args["name"]), b.workspace)
