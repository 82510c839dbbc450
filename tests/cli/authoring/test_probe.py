"""`leasewright probe`, on the demo site."""

import json
import subprocess
import sys

import pytest

from tests.support.stores import add_signed_in

TASKS = """
from leasewright import App, File, Flow

app = App()

@app.check
async def signed_in(request):
    return (await request.get("SITE/history")).ok

@app.task(name="send")
class Send(Flow):
    prompt: str
    note: File

    async def enter(self, request):
        await request.post("SITE/compose", form={"prompt": self.prompt + self.note.read_text()})

    async def submit(self, request):
        return (await request.post("SITE/submit")).url

    async def collect(self, request, receipt):
        history = await (await request.get("SITE/history")).json()
        return next(each["prompt"] for each in history if each["url"] == receipt)

def kept(outcome):
    return outcome.result == outcome.args["prompt"] + "!"
"""


@pytest.fixture
def probe(client, site, tmp_path):
    add_signed_in(client, site)
    (tmp_path / "tasks.py").write_text(TASKS.replace("SITE", site.url))
    (tmp_path / "note.txt").write_text("!")

    def run(*arguments):
        command = [sys.executable, "-m", "leasewright", "probe", "--profile", "studio", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_demos_workspace_address_is_isolated(probe, site, client):
    url = f"{site.url}/compose?workspace={{workspace}}"
    done = probe(url, "--field", "#prompt", "--autosave", "0", "--json")

    assert json.loads(done.stdout)["verdict"] == "isolated", done.stdout
    assert not site.submissions
    leases = [event.worker for event in client.events() if event.kind == "lease_acquired"]
    assert leases[-1].startswith("probe on ")


def test_the_apps_check_finds_a_signed_out_profile(probe, site):
    site.sign_out("studio")
    done = probe(f"{site.url}/login", "--field", "#username", "--app", "tasks.py")
    assert done.stdout.startswith("Verdict: inconclusive"), done.stderr
    assert "check says that the profile is signed out" in done.stdout


def test_a_flow_is_probed_only_with_the_flag(probe, site):
    arguments = ["--app", "tasks.py", "--flow", "send", "--arg", "note=note.txt"]
    arguments += [
        "--first",
        "prompt=a fox",
        "--second",
        "prompt=an owl {workspace}",
        "--judge",
        "kept",
    ]
    refused = probe(*arguments)
    assert refused.returncode != 0
    assert "up to 8 real submissions as profile studio. To go ahead, add --submit" in refused.stderr
    assert "Job A is submitted several times" in refused.stderr and "{workspace}" in refused.stderr
    assert not site.requests

    done = probe(*arguments, "--submit", "--json")
    report = json.loads(done.stdout)
    assert (report["verdict"], report["lock_scope"]) == ("shared", "submit")
    assert len(report["submissions"]) == len(site.submissions) == 8
    assert site.submissions[1].prompt == f"an owl {report['submissions'][1]['workspace']}!"


def test_half_a_request_gets_both_forms(probe, site):
    refused = probe(site.url)
    assert refused.returncode != 0
    assert "--field SELECTOR" in refused.stderr
    assert "Traceback" not in refused.stderr
