"""A row leads to its own files and jobs, whatever has happened to the batch."""

import io
import json
import zipfile

import openpyxl
import pytest

from leasewright import App, Conflict, Fail, InvalidInput
from leasewright.client.client import backend_of
from leasewright.client.jobs.mending import Changes, send_again
from leasewright.sheets.export.files import named_files
from leasewright.web.api.batches import _zipped
from tests.sheets.test_same_workbook import columns, export, is_own, make
from tests.support.stores import drain

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


def listed(orders):
    return [cell.splitlines() for cell in orders.column("job.files")]


def files_of(orders):
    """Each row's files by their paths, once the zip, the folder and the export agree on them."""
    client, out = orders.client, orders.folder / "out"
    packed = b"".join(_zipped(client, named_files(backend_of(client).db, "march", "{row}/{name}")))
    archive = zipfile.ZipFile(io.BytesIO(packed))
    fetched = [file.path.relative_to(out).as_posix() for file in client.batches.fetch("march", out)]
    rows = listed(orders)
    assert [path for row in rows for path in row] == archive.namelist() == fetched
    assert all(archive.read(path) == (out / path).read_bytes() for path in fetched)
    return [{path: archive.read(path).decode() for path in row} for row in rows]


def replace(client, id, prompt):
    return send_again(backend_of(client), id, Changes(args={"prompt": prompt}), pay_again=True).id


@on_sqlite
async def test_a_title_an_empty_row_and_sorting_leave_each_row_its_files(orders):
    orders.send("March\n\nprompt\nowl\n\nfox\nbad")
    await orders.run()
    owl, fox = {"4/picture.txt": "owl"}, {"6/picture.txt": "fox"}
    assert files_of(orders) == [owl, fox, {}]

    header, *rows = orders.export().read_text().replace('"bad"', '"ant"').splitlines()
    orders.send("\n".join([header, *sorted(rows)]))
    await orders.run()
    assert files_of(orders) == [{"7/picture.txt": "ant"}, fox, owl]


async def test_a_path_that_was_fetched_keeps_its_file_while_the_batch_runs(orders):
    app, broken = App(), {"first"}

    @app.task
    async def paint(job, prompt: str):
        await job.save("Take.txt", prompt)
        for name in ("first", "second"):
            job.enqueue(retake, {"name": name})

    @app.task(max_attempts=1)
    async def retake(job, name: str):
        await job.save("take.txt", name)
        if name in broken:
            raise Fail("not yet")

    orders.send("prompt\nfox", app=app)
    await drain(app)
    so_far = {"2/Take.txt": "fox", "2/take (2).txt": "second"}
    assert files_of(orders) == [so_far]

    broken.clear()
    orders.client.batches.retry("march")
    await drain(app)
    assert files_of(orders) == [so_far | {"2/take (3).txt": "first"}]


async def test_a_replaced_job_leaves_its_row_and_the_counts(orders):
    client = orders.client
    orders.send(None, make(orders, [["prompt"], ["paid"]]))
    await orders.run()
    orders.send(None, orders.export("done.xlsx"))
    new = replace(client, 1, "fox")
    await orders.run()

    report = client.batches.show("march")
    assert (report.counts, report.total, report.problems) == ({"succeeded": 1}, 1, [])
    assert files_of(orders) == [{"2/picture.txt": "fox"}]
    # The workbook still has the old job's id.
    assert is_own(book := export(orders))
    assert columns(book, "prompt", "job.id", "job.state", "job.receipt", "job.edited") == [
        ("paid", new, "succeeded", "r-fox", '{"prompt": "fox"}')
    ]


async def test_a_row_whose_job_is_outside_the_batch_follows_its_replacement(orders):
    client = orders.client
    client.enqueue("paint", {"prompt": "paid"}, profile="a", key="k")
    orders.send("prompt,job.key\npaid,k")
    await orders.run()
    replace(client, 1, "fox")
    await orders.run()
    assert files_of(orders) == [{"2/picture.txt": "fox"}]


@on_sqlite
async def test_another_file_at_a_rows_path_stops_the_fetch(orders):
    orders.send("prompt\nfox\nowl")
    await orders.run()
    (theirs := orders.folder / "3/picture.txt").parent.mkdir()
    theirs.write_text("April's")
    with pytest.raises(Conflict, match="would lead row 3 to the wrong file"):
        orders.client.batches.fetch("march", orders.folder)
    assert theirs.read_text() == "April's" and not (orders.folder / "2").exists()


@on_sqlite
@pytest.mark.parametrize("rest", ["", "\nowl"])
async def test_a_finished_batch_is_in_no_trial_until_it_gets_more_rows(orders, rest, caplog):
    def said():
        (batch,) = orders.client.batches.list()
        return batch.trial, batch.paused

    orders.send(f"prompt\nfox{rest}", trial=1)
    assert said() == (True, True)
    await orders.run()
    assert said() == (bool(rest),) * 2
    orders.client.batches.cancel("march")
    assert said() == (False, False)
    orders.send(f"prompt\nfox{rest}")
    assert "batch resume" not in caplog.text
    orders.send(f"prompt\nfox{rest}\ncat")
    assert said() == (True, True)
    assert caplog.text.count("wait until you run: leasewright batch resume march") == 1
    orders.client.batches.resume("march")
    orders.send("prompt\ndog")
    assert caplog.text.count("batch resume") == 1


@on_sqlite
async def test_jobs_are_exported_in_the_formats_of_a_batch(orders):
    orders.send("prompt\n=fox\n007")
    await orders.run()
    paths = {each: orders.folder / f"jobs.{each}" for each in ("tsv", "xlsx", "jsonl", "txt")}
    assert [orders.client.jobs.export(path) for path in paths.values()] == [2] * 4

    lines = [*map(json.loads, paths["jsonl"].read_text().splitlines())]
    assert [(each["id"], each["args.prompt"], each["artifacts"]) for each in lines] == [
        (1, "=fox", ["picture.txt"]),
        (2, "007", ["picture.txt"]),
    ]
    header, *rows = openpyxl.load_workbook(paths["xlsx"]).active
    assert [cell.value for cell in header] == [*lines[0]]
    prompts = [row[[*lines[0]].index("args.prompt")] for row in rows]
    assert [(cell.value, cell.data_type) for cell in prompts] == [("=fox", "s"), ("007", "s")]
    assert paths["tsv"].read_text("utf-8-sig").startswith('"id"\t"task"')
    assert paths["txt"].read_text("utf-8-sig").startswith('"id","task"')
    with pytest.raises(InvalidInput, match="must end in"):
        orders.client.jobs.export(orders.folder / "jobs.xls")
