"""Files and results that pass from job to job, through a real worker."""

import pytest

from leasewright import AsyncClient, Fail, File, Flow, InvalidInput, file_of, result_of
from leasewright.testing import Sandbox
from tests.support.stores import drain


@pytest.fixture
def client(each_client):
    each_client.profiles.add_many([{"name": "studio"}, {"name": "blog"}])
    return each_client


@pytest.fixture
def tasks(app):
    @app.task
    async def make(job, names: list[str], result: object = None):
        for name in names:
            await job.save(name, f"the {name}")
        return result

    @app.task
    async def read(photo: File | None = None, photos: list[File] = (), value: object = None):
        files = [photo, *photos] if photo else photos
        return [[each.name, each.read_text()] for each in files] or value

    return app


def blobs(tmp_path):
    return [path for path in (tmp_path / "home" / "blobs").glob("*/**/*") if path.is_file()]


async def test_files_pass_by_reference_and_results_by_path(tasks, client, tmp_path):
    (tmp_path / "own.png").write_text("my own")
    result = {"urls": ["a", "b"], 7: None}
    one = client.enqueue("make", {"names": ["fox.png"], "result": result}, profile="studio")
    two = client.enqueue("make", {"names": ["owl.png", "cat.png"]}, profile="studio")
    photos = [file_of(two, "cat.png"), tmp_path / "own.png", file_of(two.id, "owl.png")]
    async with AsyncClient() as sender:
        args = {"photo": file_of(one), "photos": photos}
        files = await sender.enqueue("read", args, profile="blog", batch="may", app=tasks)
        value = [result_of(one, "urls", -1), "plain", result_of(one, 7), result_of(two)]
        values = await sender.enqueue("read", {"value": value}, profile="blog", app=tasks)
        assert (files.after, files.references["photo"]) == ([1, 2], "file_of(1)")
        await drain(tasks)
        assert (await sender.batches.wait("may", timeout=0)).counts == {"succeeded": 1}

    files = client.jobs.get(files.id)
    assert files.result == [
        *(["fox.png", "the fox.png"], ["cat.png", "the cat.png"]),
        *(["own.png", "my own"], ["owl.png", "the owl.png"]),
    ]
    assert (files.files["photo"], files.references) == ("fox.png", {})
    assert client.jobs.get(values.id).result == ["b", "plain", None, None]
    assert len(blobs(tmp_path)) == 4


async def test_a_reference_to_nothing_fails_with_the_names_that_exist(tasks, client):
    args = {"names": ["fox.png", "owl.png"], "result": {"url": "x", "sizes": [1]}}
    made = client.enqueue("make", args, profile="studio")
    cases = {
        "no file 'cat.png'. It has: fox.png, owl.png": {"photo": file_of(made, "cat.png")},
        "several files. It has: fox.png, owl.png": {"photo": file_of(made)},
        "no key 'URL'. It has: url, sizes": {"value": result_of(made, "URL")},
        "is a list of 1, which has no 3": {"value": result_of(made, "sizes", 3)},
        "is 'x', which has no 'host'": {"value": result_of(made, "url", "host")},
    }
    ids = [client.enqueue("read", args, profile="blog").id for args in cases.values()]
    await drain(tasks)
    for job, said in zip(client.jobs.get_many(ids), cases, strict=True):
        assert (job.state, job.reason) == ("failed", "invalid_arguments")
        assert said in job.detail


async def test_a_job_fans_out_and_joins_in_its_own_batch_and_row(tasks, client):
    @tasks.task
    async def split(job):
        parts = [job.enqueue("make", {"names": [f"{n}.txt"], "result": n}) for n in range(3)]
        job.enqueue("read", {"photos": [*map(file_of, parts)]}, profile="blog")
        last = await job.enqueue("read", {"value": [result_of(job), *map(result_of, parts)]})
        job.enqueue("read", after=last, batch="other")
        return "whole"

    client.enqueue("split", profile="studio", batch="may")
    await drain(tasks)
    other, values, files, *rest = client.jobs.list()
    assert [name for name, _ in files.result] == ["0.txt", "1.txt", "2.txt"]
    assert values.result == ["whole", 0, 1, 2]
    assert {(job.batch, job.row) for job in (values, files, *rest)} == {("may", 1)}
    assert (other.state, other.batch, other.after) == ("succeeded", "other", [values.id])


async def test_what_a_job_saved_can_be_read_returned_and_passed_on(tasks, client, tmp_path):
    @tasks.task
    async def lead(job):
        for text in ("first", "second"):
            saved = await job.save("note.txt", text)
            job.enqueue("read", {"photo": saved})
        job.enqueue("read", {"value": saved})
        with open(saved) as opened:  # noqa: ASYNC230, PTH123
            assert opened.read() == saved.read_text() == saved.path.read_text() == "second"
        assert saved == client.jobs.get(job.id).artifacts[0]
        return saved

    client.enqueue("lead", profile="studio")
    await drain(tasks)
    described, second, first, parent = client.jobs.list()
    assert [first.result, second.result] == [[["note.txt", "first"]], [["note.txt", "second"]]]
    assert described.result == parent.result
    assert list(parent.result) == ["name", "size", "sha256"]
    assert len(blobs(tmp_path)) == 2


async def test_a_task_that_returns_what_enqueue_gave_it_has_no_result(tasks, client):
    @tasks.task
    async def lead(job):
        return await job.enqueue("read")

    client.enqueue("lead", profile="studio")
    await drain(tasks)
    assert [(job.state, job.result) for job in client.jobs.list()] == [("succeeded", None)] * 2


async def test_a_bad_follow_up_is_refused_while_its_parent_can_react(tasks, client):
    @tasks.task
    async def lead(job):
        made, refusals = job.enqueue("make", {"names": []}), []
        for task, args, options in [
            ("make", {"names": 7}, {}),
            ("make", {}, {}),
            ("make", {"names": [], "colour": result_of(made)}, {}),
            ("make", {"names": file_of(made)}, {}),
            ("read", {"photo": "fox.png"}, {}),
            ("read", {"photo": result_of(made)}, {}),
            ("read", {"value": [made]}, {}),
            ("read", {}, {"after_batch": "May"}),
        ]:
            with pytest.raises(InvalidInput) as caught:
                job.enqueue(task, args, **options)
            refusals.append(str(caught.value))
        return refusals

    client.enqueue("lead", profile="studio", batch="may")
    await drain(tasks)
    _, parent = client.jobs.list()
    expected = ["valid list", "names is missing", "unknown argument colour", "does not take a file"]
    expected += ["this is a file", "use file_of", "is a follow-up", "cannot wait for that batch"]
    assert [said in text for said, text in zip(expected, parent.result, strict=True)] == [True] * 8


def test_the_test_kit_runs_a_sheet_through_a_pipeline_with_crashes(tasks, tmp_path):
    paid = []

    @tasks.task(name="pay")
    class Pay(Flow):
        item: str

        async def submit(self):
            paid.append(self.item)
            return self.item

        async def recover(self):
            return self.item

        async def collect(self, job):
            if self.item == "bad":
                raise Fail("no")
            return f"paid for {self.item}"

    (tmp_path / "rows.csv").write_text("item\nfox\nbad\n")
    with Sandbox() as sandbox:
        fox, bad = sandbox.enqueue_file("pay", tmp_path / "rows.csv", batch="may")
        sandbox.enqueue("pay", {"item": result_of(fox)})
        sandbox.enqueue("pay", {"item": result_of(bad)})
        sandbox.enqueue("read", after_batch="may")
        sandbox.assert_enqueued("pay", {"item": result_of(fox)}, after=[fox.id])
        jobs = sandbox.drain(tasks, crash_at="after_submit")
    assert [job.state for job in jobs] == [
        "succeeded",
        "failed",
        "succeeded",
        "blocked",
        "succeeded",
    ]
    assert sorted(paid) == ["bad", "fox", "paid for fox"]
