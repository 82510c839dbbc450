"""Each public way to send rows. One returns their jobs' ids, or raises `Refused`."""

import contextlib
import hashlib
import html
import io
import json
import re

from leasewright import Conflict, InvalidInput, NotFound
from leasewright.cli import main
from tests.property.shop import app

TASK = "print"
_REFUSED = 2
_FLAGS = {"file_columns": "file-column", "args": "arg"}


class Refused(Exception):
    pass


@contextlib.contextmanager
def refusals():
    try:
        yield
    except (InvalidInput, NotFound, Conflict) as error:
        raise Refused(str(error)) from None


def answer(response):
    if response.status_code in (400, 404, 409, 422):
        raise Refused(response.text)
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response


def python(store, path, options, checked):
    with refusals():
        rows = store.client.enqueue_file(TASK, path, **options, app=app if checked else None)
    return [row.id for row in rows]


def command(store, path, options, checked):
    words = ["enqueue", TASK, "--from", str(path), *["--app", "tests.property.shop"] * checked]
    for name, value in options.items():
        flag = f"--{_FLAGS.get(name, name).replace('_', '-')}"
        if isinstance(value, dict):
            value = [f"{left}={right}" for left, right in value.items()]
        for each in value if isinstance(value, list) else [value]:
            words += [flag] if each is True else [flag, str(each)]
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main(words)
    if code == _REFUSED:
        raise Refused(err.getvalue())
    assert code == 0, err.getvalue()
    return [*map(int, out.getvalue().split())]


def upload(store, path, options, checked):
    """The server has the app, so it always checks."""
    parts = [("batch", (path.name, path.read_bytes()))]
    parts += [("files", (each.name, each.read_bytes())) for each in _pictures(path)]
    data = {"options": json.dumps({"task": TASK} | options)}
    response = store.api.post("/jobs/batch/upload?check=true", data=data, files=parts)
    return [row["id"] for row in answer(response).json()]


def page(store, path, options, checked):
    """Make the requests of the control room's form: its preview, and then Start."""
    draft = {
        "options": {"task": TASK} | {n: options[n] for n in ("batch", "profile") if n in options},
        "columns": options.get("map", {}) | dict.fromkeys(options.get("keep", ()), ""),
        "key_column": options.get("key_column"),
        "files": [
            {"name": each.name, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            for each in _pictures(path)
            for data in [each.read_bytes()]
        ],
    }
    preview = store.api.post(
        f"{store.api.server.url}/new-batch/preview",
        data={"draft": json.dumps(draft)},
        files=[("batch", (path.name, path.read_bytes()))],
    )
    assert preview.is_success, preview.text
    kind, said = re.search(r'data-(options|refusal)="([^"]*)"', preview.text).groups()
    if kind == "refusal":
        raise Refused(html.unescape(said))
    start = json.loads(html.unescape(said)) | {"trial": options.get("trial")}
    try:
        return upload(store, path, start, checked)
    except Refused as refusal:
        raise AssertionError(f"Start refused what the preview approved: {refusal}") from None


def _pictures(path):
    return sorted(path.parent.glob("*.png"))


def many(store, rows, folder, checked):
    with refusals():
        return store.client.enqueue_many(
            TASK, _with_paths(rows, folder), batch="march", app=app if checked else None
        )


def single(store, rows, folder, checked):
    (row,) = _with_paths(rows, folder)
    with refusals():
        return [store.client.enqueue(TASK, **row, batch="march", app=app if checked else None).id]


def http_rows(store, rows, folder, checked):
    body = {"task": TASK, "rows": rows, "batch": "march"}
    return answer(store.api.post("/jobs/batch", json=body)).json()["ids"]


def _with_paths(rows, folder):
    for row in rows:
        row["args"] |= {name: folder / file for name, file in row.pop("files", {}).items()}
    return rows


OF_FILES = {"python": python, "command": command, "upload": upload, "page": page}
OF_ROWS = {"many": many, "single": single, "http rows": http_rows}


def edit(store, job, old, new, folder):
    given = _differences(old, new)
    if "photo" in given:
        given["photo"] = folder / new.photo.name
        given["photo"].write_text(new.photo.content)
    unset = [name for name, value in given.items() if value is None]
    with refusals():
        return store.client.jobs.edit(job, {n: v for n, v in given.items() if v}, unset=unset).id


def mend(store, job, old, new, folder, query=""):
    """Make the request of the form behind "Edit and send again"."""
    args, path = _differences(old, new), f"/jobs/{job}/again"
    if photo := args.pop("photo", None):
        form = {"data": {"job": json.dumps({"args": args})}}
        form["files"] = {"photo": (photo.name, photo.content.encode())}
        return answer(store.api.patch(f"{path}/upload{query}", **form)).json()["id"]
    return answer(store.api.patch(f"{path}{query}", json={"args": args})).json()["id"]


def pay_again(store, job, old, new, folder):
    return mend(store, job, old, new, folder, "?pay_again=true")


def _differences(old, new):
    return {name: value for name, value in new._asdict().items() if value != getattr(old, name)}
