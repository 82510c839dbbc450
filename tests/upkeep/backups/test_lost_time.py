"""What was paid for between a backup and its restore is found, and given to the right job."""

import itertools
import secrets
import time
import uuid
from datetime import datetime

import pytest

from leasewright import App, Conflict, File, Flow, NotSubmitted, file_of
from tests.support.stores import drain

pytestmark = pytest.mark.quick


class Studio:
    """An app, and the ledger of the site that it pays."""

    def __init__(self, client, restore):
        self.client, self._restore = client, restore
        self.app, self.paid, self.runs = App(), [], itertools.count()
        paid = self.paid

        @self.app.task(name="render")
        class Render(Flow):
            prompt: str
            extra: str | float | None = None
            picture: File | None = None

            async def submit(self, job):
                paid.append((job.profile.name, job.workspace, self.prompt))
                return len(paid)

            async def collect(self, receipt):
                return paid[receipt - 1][2]

            async def recover(self, job):
                for receipt, (profile, workspace, _) in enumerate(paid, 1):
                    if (profile, workspace) == (job.profile.name, job.workspace):
                        return receipt
                raise NotSubmitted

    async def run_and_lose_it(self, then=lambda: None):
        """Back up, work, and go on from the backup."""
        self.client.backup("backup")
        then()
        await drain(self.app)
        self.client = self._restore()
        self.client.restore("backup", settle=0)

    def renders(self):
        found = self.client.jobs.list(task="render")
        return sorted((job.args["prompt"], job.state, job.result) for job in found)


@pytest.fixture
def studio(client, elsewhere, tmp_path, monkeypatch):
    def restore():
        monkeypatch.setenv("LEASEWRIGHT_HOME", str(tmp_path / "new"))
        monkeypatch.setenv("LEASEWRIGHT_DB", f"sqlite:///{tmp_path / 'new' / 'store.db'}")
        return elsewhere()

    monkeypatch.chdir(tmp_path)
    for name in "ab":
        client.profiles.add(name, tags=["pool"])
    return Studio(client, restore)


async def stamped(job):
    return {"picture": await job.save(f"still-{time.time_ns()}.txt", f"at {time.time()}")}


async def from_a_job(job):
    return {"picture": file_of(job.enqueue("draw"))}


async def from_itself(job):
    await job.save("still.txt", "a still")
    return {"picture": file_of(job), "extra": f"made by job {job.id}"}


def with_extra(make):
    async def inputs(job):
        return {"extra": make()}

    return inputs


INPUTS = {
    "file": stamped,
    "sibling": from_a_job,
    "own id": from_itself,
    "url": with_extra(lambda: f"https://cdn.example/a.png?e=9&sig={secrets.token_urlsafe(6)}"),
    "uuid": with_extra(lambda: str(uuid.uuid4())),
    "clock": with_extra(time.time),
    "time": with_extra(lambda: f"made at {datetime.now()}"),
}


@pytest.mark.parametrize(("inputs", "keyed"), [*((each, False) for each in INPUTS), ("file", True)])
async def test_follow_ups_are_submitted_once_whatever_their_inputs_and_order(studio, inputs, keyed):
    @studio.app.task
    async def draw(job):
        await job.save("still.txt", str(time.time()))

    @studio.app.task
    async def plan(job):
        again = next(studio.runs)
        for prompt in ["new", "owl", "fox"] if again else ["fox", "owl"]:
            key = f"{job.id}-{prompt}" if keyed else None
            job.enqueue("render", {"prompt": prompt} | await INPUTS[inputs](job), key=key)

    @studio.app.task
    async def start(job):
        job.enqueue(plan)

    studio.client.enqueue(start, profile="a")
    await studio.run_and_lose_it()
    await drain(studio.app)

    assert sorted(prompt for *_, prompt in studio.paid) == ["fox", "new", "owl"]
    assert studio.renders() == [(each, "succeeded", each) for each in ("fox", "new", "owl")]


async def test_a_flows_one_next_step_is_the_same_work_whatever_its_words(studio):
    @studio.app.task(name="draw")
    class Draw(Flow):
        async def submit(self):
            return "a still"

        async def collect(self, job):
            job.enqueue("render", {"prompt": "fox", "extra": f"seed {next(studio.runs)}"})

    job = studio.client.enqueue(Draw, profile="a").id
    await studio.run_and_lose_it()
    await drain(studio.app)
    studio.client.jobs.resolve(job, receipt="a still")
    await drain(studio.app)

    assert (len(studio.paid), studio.renders()) == (1, [("fox", "succeeded", "fox")])


async def test_a_follow_up_is_looked_for_wherever_its_parent_may_have_run(studio):
    @studio.app.task
    async def plan(job):
        job.enqueue("render", {"prompt": "fox"})
        studio.client.profiles.resume("a")

    studio.client.enqueue(plan, tag="pool")
    await studio.run_and_lose_it(then=lambda: studio.client.accounts.pause("b"))
    studio.client.profiles.pause("a")
    await drain(studio.app)

    assert [profile for profile, *_ in studio.paid] == ["a"]
    assert studio.renders() == [("fox", "succeeded", "fox")]


@pytest.mark.parametrize("way", ["edit", "sheet", "two edits"])
async def test_a_job_does_not_claim_the_result_of_an_edit_that_was_lost(studio, way, tmp_path):
    def send(prompt):
        (sheet := tmp_path / "orders.csv").write_text(f"No,prompt\n1,{prompt}\n2,cat\n")
        options = {"profile": "a", "batch": "march", "key_column": "No"}
        return studio.client.enqueue_file("render", sheet, **options)[0].id

    def change():
        send("owl") if way == "sheet" else studio.client.jobs.edit(job, {"prompt": "owl"})

    job = send("fox")
    if way == "two edits":
        studio.client.jobs.edit(job, {"prompt": "fox?"})
    await studio.run_and_lose_it(then=change)
    jobs = studio.client.jobs
    await drain(studio.app)
    assert studio.client.resolve_restored(not_submitted=True).resolved == 0
    with pytest.raises(Conflict, match="recover has found it"):
        jobs.resolve(job, not_submitted=True)
    jobs.retry(job)
    await drain(studio.app)

    assert (jobs.get(job).reason, jobs.get(job).result) == ("needs_decision", None)
    assert "The site took it as 1 after an edit" in jobs.get(job).detail
    jobs.edit(job, {"prompt": "owl"})
    jobs.resolve(job, receipt=1)
    await drain(studio.app)
    assert studio.renders() == [("cat", "succeeded", "cat"), ("owl", "succeeded", "owl")]
    assert (len(studio.paid), jobs.get(job).workspace) == (2, studio.paid[0][1])


async def test_a_task_with_one_attempt_waits_for_a_person(studio):
    @studio.app.task(max_attempts=1)
    async def transfer():
        return next(studio.runs)

    job = studio.client.enqueue(transfer, profile="a").id
    await studio.run_and_lose_it()
    await drain(studio.app)
    assert studio.client.jobs.get(job).reason == "needs_decision"

    studio.client.resolve_restored(not_submitted=True)
    await drain(studio.app)
    assert studio.client.jobs.get(job).result == 1
