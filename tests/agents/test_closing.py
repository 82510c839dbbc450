"""What becomes of the work when a client closes, restarts or kills its server."""

import asyncio
import contextlib
import subprocess
import sys

import pytest
from mcp import MCPError

from tests.agents.agents import agent, started_workers, workers_logs
from tests.agents.typescript import Refused
from tests.support.processes import is_alive, processes_in
from tests.support.stores import add_signed_in, kinds
from tests.support.waiting import until_async

VERSIONED = """
import asyncio, os, pathlib
from leasewright import App, Flow

app = App()

@app.task
async def version():
    return "{version} " + os.environ.get("FLAVOUR", "plain")

@app.task
async def long():
    while not pathlib.Path(__file__).with_name("done").exists():
        await asyncio.sleep(0.1)

@app.task(name="slow", poll_every=0.1)
class Slow(Flow):
    async def submit(self):
        return "receipt"

    async def poll(self):
        return pathlib.Path(__file__).with_name("done").exists()

    async def collect(self):
        return "{version}"
"""


def order(site, prompt):
    return {"site": site.url, "prompt": prompt, "key": prompt}


async def abandoned(call):
    with contextlib.suppress(MCPError, Refused):
        await call


async def until_no_process_is_left(fleet):
    await until_async(lambda: not processes_in(fleet.folder))


@pytest.mark.parametrize("ending", ["typescript", "python", "a kill of its whole tree"])
async def test_closing_a_client_cuts_off_no_submit_and_leaves_no_process(fleet, site, ending):
    submitting = site.hold_submission(after=True)
    async with agent(fleet, typescript=1 if ending == "typescript" else None) as someone:
        calling = asyncio.create_task(abandoned(someone.call("generate", **order(site, "fox"))))
        await submitting.wait_async()
        server = someone.process
        if "kill" in ending:
            for each in [*server.children(recursive=True), server]:
                each.kill()
    await calling
    assert not is_alive(server)

    submitting.release()
    await until_no_process_is_left(fleet)
    assert fleet.client.jobs.get(1).state == "succeeded" and len(site.submissions) == 1
    assert not {"in_doubt", "requeued"} & set(kinds(fleet.client, fleet.client.jobs.get(1)))
    assert fleet.client.workers() == [] and fleet.client.profiles.get("studio").holder is None


async def test_after_the_last_client_what_agents_sent_is_done_and_a_batch_goes_no_further(
    fleet, site
):
    client = fleet.client
    client.profiles.set("studio", tabs=1)
    add_signed_in(client, site, "bank")
    elsewhere = client.enqueue("generate", {"site": site.url, "prompt": "bank"}, profile="bank")
    rows = [{"args": {"site": site.url, "prompt": n}, "profile": "studio"} for n in "abc"]
    begun, *rest = client.enqueue_many("generate", rows)
    submitting = site.hold_submission(after=True)
    async with agent(fleet, "--wait=0", typescript=2) as someone:
        sent = [await someone.call("generate", **order(site, name)) for name in ("fox", "owl")]
        await submitting.wait_async()
        await until_async(lambda: len(client.jobs.list()) == 6)
    assert all(each["next"] for each in sent)

    submitting.release()
    await until_no_process_is_left(fleet)
    assert sorted(each.prompt for each in site.submissions) == ["a", "fox", "owl"]
    left = [job.id for job in client.jobs.list() if job.state != "succeeded"]
    assert sorted(left) == [elsewhere.id, *rest] and begun not in left
    assert {(job.state, job.attempts) for job in map(client.jobs.get, left)} == {("queued", 0)}


@pytest.mark.parametrize("others_tasks", [{}, {"tasks": None}], ids=["same", "another command"])
async def test_closing_a_client_takes_no_other_agents_tab(fleet, site, others_tasks):
    async with agent(fleet, typescript=2, **others_tasks) as other:
        async with agent(fleet, typescript=1) as first:
            own = await first.open(f"{site.url}/account")
            kept = await other.open(f"{site.url}/compose")
            await kept.do("type", 'textbox "Prompt"', text="half a thought")
        await until_async(lambda: fleet.client.jobs.get(own.id).final)

        assert "half a thought" in (await kept.do("snapshot"))["snapshot"]
        assert "Signed in as" in (await other.open(f"{site.url}/account")).seen["snapshot"]
    await until_no_process_is_left(fleet)
    assert fleet.client.jobs.get(kept.id).result == "its agent went away"


async def test_a_restarted_client_runs_its_own_code_and_settings_while_the_old_finishes(fleet):
    file = fleet.folder / "versioned.py"
    file.write_text(VERSIONED.format(version="first"))
    async with agent(fleet, tasks=str(file)) as old:
        # Saved after the agent was told of its tools, and before there is a worker.
        file.write_text(VERSIONED.format(version="second"))
        assert (await old.call("version"))["result"] == "first plain"
        calling = asyncio.create_task(abandoned(old.call("slow", key="k")))
        await until_async(lambda: any(job.receipt for job in fleet.client.jobs.list()))
    await calling
    (finishing,) = started_workers(fleet)

    for flavour in ("sweet", "sour"):
        async with agent(fleet, tasks=str(file), env={"FLAVOUR": flavour}) as new:
            assert (await new.call("version"))["result"] == f"second {flavour}"
    assert is_alive(finishing)
    file.with_name("done").touch()
    await until_no_process_is_left(fleet)
    assert fleet.client.jobs.get(2).state == "succeeded"


async def test_a_restarted_client_gets_a_tab_while_the_old_worker_is_in_a_long_job(fleet, site):
    file = fleet.folder / "versioned.py"
    file.write_text(VERSIONED.format(version="first"))
    async with agent(fleet, "--wait=0", tasks=str(file)) as old:
        await old.call("long")
        await until_async(lambda: fleet.client.jobs.list(state="running"))

    file.write_text(VERSIONED.format(version="second"))
    async with agent(fleet, tasks=str(file)) as new:
        assert "Signed in as" in (await new.open(f"{site.url}/account")).seen["snapshot"]
    file.with_name("done").touch()
    await until_no_process_is_left(fleet)
    assert (job := fleet.client.jobs.get(1)).state == "succeeded" and job.attempts == 1


async def test_a_worker_that_cannot_start_is_explained_and_tried_again(fleet, site):
    browser = fleet.folder / "later" / "chromium-headless-shell"
    async with agent(fleet, env={"LEASEWRIGHT_BROWSER": str(browser)}) as someone:
        for told in (
            await someone.refusal("open_tab", url=site.url),
            await someone.refusal("generate", **order(site, "fox")),
        ):
            assert "A person must act" in told and str(browser) in told
        assert "same key" in told and str(browser) in workers_logs(fleet)

        browser.parent.mkdir()
        browser.symlink_to(fleet.env["LEASEWRIGHT_BROWSER"])
        assert (await someone.call("generate", **order(site, "fox")))["state"] == "succeeded"
    assert len(site.submissions) == 1


async def test_the_worker_leaves_the_rest_to_one_that_a_person_has_started(fleet, site):
    file = fleet.folder / "versioned.py"
    file.write_text(VERSIONED.format(version="only"))
    async with agent(fleet, "--wait=0", tasks=str(file)) as someone:
        await someone.call("slow", key="k")
        await until_async(lambda: any(job.receipt for job in fleet.client.jobs.list()))
    assert started_workers(fleet)

    fleet._app = str(file)
    fleet.start()
    await until_async(lambda: not started_workers(fleet))
    file.with_name("done").touch()
    assert (await asyncio.to_thread(fleet.client.jobs.wait, 1, 90)).result == "only"


@pytest.mark.quick
def test_a_server_loads_nothing_that_only_a_worker_needs():
    script = "import sys, leasewright.agents.process; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = ("playwright", "leasewright.worker.execution", "leasewright.worker.worker")
    assert [name for name in loaded if name.startswith(heavy)] == []
