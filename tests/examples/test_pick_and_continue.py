"""The example that asks, by the commands in its docstring, and judged by the site's books."""

import csv
import runpy
import shlex
import signal
from collections import Counter
from pathlib import Path

import pytest

from leasewright.cli import main
from leasewright.demo.site import DemoSite, expected_image
from tests.examples.applications import EXAMPLES
from tests.support.processes import Fleet, processes_in, send
from tests.support.records import in_full
from tests.support.terminal import Terminal
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(400)

EXAMPLE = EXAMPLES / "pick_and_continue.py"


def test_each_row_pays_once_for_each_step_and_animates_its_chosen_picture(tmp_path, monkeypatch):
    story, codes, chosen = runpy.run_path(str(EXAMPLES / "pick_and_continue_site.py")), [], {}
    lines = [line for line in story["__doc__"].splitlines() if line.startswith("    leasewright")]
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    with DemoSite(render_seconds=0) as site, Fleet(str(EXAMPLE), env={"SITE": site.url}) as fleet:
        story["set_up"](site, codes.append)
        for name, value in fleet.env.items():
            monkeypatch.setenv(name, value)
        picks = iter([2, 4, 1])
        for words in (shlex.split(line, comments=True)[1:] for line in lines):
            if words[:2] == ["profile", "check"]:
                sign_in(words, codes)
            elif words[0] == "worker" and not chosen:
                work_until_killed(fleet)
                assert [each.kind for each in site.submissions] == ["image"] * 3
            elif words[0] == "worker":
                assert fleet.start("--drain").wait(200) == 0, fleet.logs()
            elif words[:2] == ["question", "answer"]:
                job = fleet.client.jobs.get(fleet.client.questions.get(int(words[2])).job)
                chosen[job.args["prompt"]] = number = next(picks)
                answer(words, number, expected_image(job.args["prompt"], picture=number))
            else:
                assert main(words) == 0, words
        assert fleet.client.batches.get("films").spent == {"credits": site.taken()}
        assert fleet.client.audit().breaches == []
        assert codes[0] not in fleet.logs(1000) + in_full(fleet.client.events(limit=10_000))

    assert len(codes) == len(site.sign_ins) == 1
    paid = Counter((each.prompt, each.kind, each.cost) for each in site.submissions)
    assert paid == {(row, *step): 1 for row in chosen for step in [("image", 4), ("video", 20)]}
    rows = list(csv.DictReader(Path("done.csv").read_text("utf-8-sig").splitlines(keepends=True)))
    assert sorted(row["prompt"] for row in rows) == sorted(chosen)
    for row in rows:
        prompt = row["prompt"]
        files = {Path(each).name: Path("films", each) for each in row["job.files"].splitlines()}
        still = expected_image(prompt, picture=chosen[prompt])
        [film] = (x for x in site.submissions if (x.prompt, x.kind) == (prompt, "video"))
        assert film.reference == files[row["result.chosen"]].read_bytes() == still
        assert files["film.png"].read_bytes() == expected_image(prompt, still)
        assert len({each.read_bytes() for each in files.values()}) == 5


def sign_in(words, codes):
    with Terminal(*words) as terminal:
        shown = terminal.expect("(not shown): ")
        tab = Path(shown.partition("Its tab: ")[2].splitlines()[0])
        assert tab.read_bytes().startswith(b"\x89PNG")
        terminal.type(f"{codes[0]}\n")
        assert terminal.wait() == 0, terminal.drawn
        assert "is signed in as ann" in terminal.drawn
        assert codes[0] not in terminal.drawn
        assert not tab.exists()


def work_until_killed(fleet):
    worker = fleet.start(lease_ttl=6)
    until(lambda: len(fleet.client.questions.list()) == 3, timeout=200, what="three questions")
    for process in processes_in(worker.folder):
        send(process, signal.SIGKILL)
    worker.wait()


def answer(words, number, picture):
    if len(words) > 3:
        assert main(words) == 0
        return
    with Terminal(*words) as terminal:
        shown = terminal.expect("Its number or its name: ")
        path = shown.partition(f"{number}) {number}.png  ")[2].splitlines()[0]
        assert Path(path).read_bytes() == picture
        terminal.type(f"{number}\n")
        assert terminal.wait() == 0
