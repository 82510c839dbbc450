"""Workbooks over HTTP."""

import asyncio
import io
import json
import zipfile

from tests.support.orders import app
from tests.support.stores import drain
from tests.support.workbooks import inside, over, png, written
from tests.web.serving import body


def upload(api, route, field, path, **options):
    files = {field: (path.name, path.read_bytes())}
    return api.post(f"/{route}/batch/upload", data={"options": json.dumps(options)}, files=files)


def test_a_workbook_brings_its_own_pictures_and_says_what_it_hides(api, tmp_path):
    path = tmp_path / "orders.xlsx"
    with written(path, [["prompt", "photo"], ["fox"], ["owl"], ["bee"]]) as sheet:
        over(sheet, "B2", png(1))
        inside(sheet, "B3", png(2))
        sheet.set_row(3, options={"hidden": True})
    options = {"task": "paint", "profile": "studio", "batch": "march", "file_columns": ["photo"]}
    refusal = body(upload(api, "jobs", "batch", path, **options), 422)["detail"]
    assert refusal.startswith("orders.xlsx, sheet 'Orders': row 4 is hidden")
    body(upload(api, "jobs", "batch", path, **options, hidden_rows="skip"))
    asyncio.run(drain(app))

    answer = api.get("/batches/march/files", params={"name": "{prompt}"})
    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        fetched = {name: archive.read(name) for name in archive.namelist()}
    assert fetched == {"fox": png(1), "owl": png(2)}


def test_profiles_in_hidden_rows_need_the_option(api, tmp_path):
    with written(path := tmp_path / "profiles.xlsx", [["name"], ["ann"], ["bob"]]) as sheet:
        sheet.set_row(2, options={"hidden": True})
    assert "row 3 is hidden" in body(upload(api, "profiles", "table", path), 422)["detail"]
    added = body(upload(api, "profiles", "table", path, hidden_rows="skip"), 201)
    assert [each["name"] for each in added] == ["ann"]
