"""Batches and pipelines over HTTP."""

import asyncio
import io
import json
import zipfile

import openpyxl

from leasewright import file_of
from tests.support.orders import app
from tests.support.stores import drain
from tests.web.serving import body


def send(api, text, **options):
    options = {"task": "paint", "profile": "studio", "batch": "march"} | options
    files = [("batch", ("orders.csv", text.encode()))]
    return api.post("/jobs/batch/upload", data={"options": json.dumps(options)}, files=files)


def test_a_sheet_goes_in_and_comes_back_with_its_files(api):
    sheet = "No,Scene,By\n01,fox,Ann\n02,{},Ann\n03,cat,Bø\n".format
    body(send(api, sheet("bad"), map={"Scene": "prompt"}, keep=["By"], key_column="No", trial=2))
    asyncio.run(drain(app))
    waited = body(api.get("/batches/march/wait"))
    assert waited["counts"] == {"blocked": 1, "succeeded": 1, "failed": 1}
    assert [each["rows"] for each in body(api.get("/batches/march"))["problems"]] == [[3], [4]]
    assert body(api.post("/batches/march/retry")) == {"jobs": 1}
    assert body(api.post("/jobs/cancel?batch=march&state=blocked")) == {"jobs": 1}
    assert body(api.post("/jobs/retry?state=cancelled")) == {"jobs": 1}
    assert api.post("/jobs/cancel").status_code == 422
    assert [row["replaced"] for row in body(send(api, sheet("owl")))] == [False, True, False]
    assert not body(api.post("/batches/march/resume"))["paused"]
    asyncio.run(drain(app))

    assert [each["name"] for each in body(api.get("/batches"))] == ["march"]
    book = openpyxl.load_workbook(io.BytesIO(api.get("/batches/march/export?format=xlsx").content))
    assert [*book.active.values][2][:5] == ("02", "owl", "Ann", 2, "succeeded")
    answer = api.get("/batches/march/files", params={"name": "{By}/{name}"})
    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            "Ann/picture.txt": b"fox",
            "Ann/picture (2).txt": b"owl",
            "Bø/picture.txt": b"cat",
        }
    assert api.get("/batches/march/files", params={"name": "../x"}).status_code == 422
    assert api.get("/batches/may/export").status_code == 404


def test_an_uploaded_workbook_comes_back_as_itself(api):
    book = openpyxl.Workbook()
    for row in (["March"], [], ["prompt"], ["fox"]):
        book.active.append(row)
    book.save(sent := io.BytesIO())
    options = json.dumps({"task": "paint", "profile": "studio", "batch": "march"})
    asyncio.run(drain(app))
    files = [("batch", ("orders.xlsx", sent.getvalue()))]
    body(api.post("/jobs/batch/upload", data={"options": options}, files=files))
    for suffix in ("xlsx", "xlsm"):
        answer = api.get(f"/batches/march/export?format={suffix}")
        sheet = openpyxl.load_workbook(io.BytesIO(answer.content)).active
        assert [sheet[cell].value for cell in ("A1", "B3", "B4")] == ["March", "job.id", 1]


def test_a_pipeline_is_sent_as_json(api, client):
    def post(task, **fields):
        return api.post("/jobs", json={"task": task, "profile": "studio", **fields})

    first = post("paint", args={"prompt": "fox"}, batch="may").json()["id"]
    framed = post("frame", file_of={"picture": {"job": first}}).json()
    assert framed["references"] == {"picture": repr(file_of(first))}
    last = post("paint", result_of={"prompt": {"job": first, "path": ["painted"]}}, after=[2])
    assert post("paint", batch="may", after_batch="may").status_code == 422
    assert post("frame", args={"picture": 1}, file_of={"picture": {"job": 1}}).status_code == 422
    asyncio.run(drain(app))
    assert b"".join(client.jobs.stream(framed["id"], "framed.txt")) == b"[fox]"
    assert client.jobs.get(last.json()["id"]).result == {"painted": "fox"}
