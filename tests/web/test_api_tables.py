"""Batch files, profiles from a table and CSV exports over HTTP."""

import asyncio
import csv
import json

import pytest

from leasewright import App, File
from tests.support.stores import drain
from tests.web.serving import body

app = App()


@app.task
async def read(note: str, photo: File) -> str:
    return photo.read_text()


def send(api, name, text, files=(), **options):
    parts = [("batch", (name, text.encode())), *(("files", file) for file in files)]
    data = {"options": json.dumps({"task": "read", "profile": "studio", **options})}
    return api.post("/jobs/batch/upload", data=data, files=parts)


def test_a_batch_is_rehearsed_sent_once_run_and_exported(api, client):
    table = "note,photo\n=1+1,fox.png\nb,owl.png\n"
    files = [("fox.png", b"fox"), ("owl.png", b"owl")]
    options = {"file_columns": ["photo"], "skip_sent": True}
    rehearsal = body(send(api, "jobs.csv", table, files, **options, dry_run=True))
    assert rehearsal[0] == {
        "source": "jobs.csv, row 2",
        "id": None,
        "new": True,
        "replaced": False,
        "resubmitted": False,
        "cost": None,
        "unit": None,
    }
    sent = body(send(api, "jobs.csv", table, files, **options))
    again = body(send(api, "jobs.csv", table, files, **options))
    assert again == [row | {"new": False} for row in sent]
    line = json.dumps({"args": {"note": "c"}, "files": {"photo": "fox.png"}})
    body(send(api, "jobs.jsonl", line, files))
    asyncio.run(drain(app))

    def exported(query):
        text = api.get(f"/jobs/export?{query}").content.decode("utf-8-sig")
        return list(csv.DictReader(text.splitlines()))

    rows = exported("state=succeeded")
    assert [row["result"] for row in rows] == ["fox", "owl", "fox"]
    assert not rows[0]["args.note"].startswith("=")
    assert exported(f"id={sent[1]['id']}") == [rows[1]]
    body(api.get("/jobs/export?id=999"), 404)


@pytest.mark.parametrize("form", ["{path}", "../../../../../../..{path}", "~/x", "../0/jobs.csv"])
def test_a_row_cannot_name_a_file_on_the_server_or_learn_whether_it_exists(
    shared_api, tmp_path, form
):
    path = tmp_path / "x"
    named = form.format(path=path)

    def refusals():
        line = json.dumps({"files": {"photo": [named]}})
        return [
            body(answer, 422)["detail"]
            for answer in (
                send(shared_api, "jobs.csv", f"photo\n{named}\n", file_columns=["photo"]),
                send(shared_api, "jobs.jsonl", line, [("x", b"an upload")]),
            )
        ]

    without = refusals()
    path.write_text("the server's own")
    assert refusals() == without
    assert all("was not uploaded" in detail and "/" not in detail for detail in without)
    assert shared_api.client.jobs.list() == []


@pytest.mark.parametrize(
    ("name", "text", "files", "complaint"),
    [
        ("jobs.csv", "url\nfine\nfile:///srv/x\n", [], "jobs.csv, row 3: An argument has a file:"),
        ("jobs.csv", "note\na\n", [("a", b"1"), ("a", b"2")], "Two files"),
        ("jobs.jsonl", "\n", [], "jobs.jsonl has no rows"),
        ("jobs.xlsx", "not a workbook", [], "jobs.xlsx"),
    ],
)
def test_a_bad_batch_stores_nothing(shared_api, name, text, files, complaint):
    detail = body(send(shared_api, name, text, files), 422)["detail"]
    assert complaint in detail
    assert "leasewright-upload" not in detail
    assert shared_api.client.jobs.list() == []


def test_profiles_come_from_a_table(shared_api):
    table = {"table": ("p.csv", b"name,tabs\nann,3\nbob,\n")}
    added = shared_api.post("/profiles/batch/upload", data={"options": '{"tabs": 2}'}, files=table)
    assert [(each["name"], each["tabs"]) for each in body(added, 201)] == [("ann", 3), ("bob", 2)]
    body(shared_api.post("/profiles/batch/upload", files=table), 409)
