"""Batches, sent in each way that release 1.1 had. Run by that release, it stores them all.

Each is stored once for each word on the command line, so that every test is the first to touch its
batch. In a sheet, `NAME` stands for the batch's name, which keeps the batches' rows apart.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import NamedTuple

import openpyxl

from leasewright import Client, Worker
from tests.property.shop import app, shop


class Case(NamedTuple):
    file: str
    rows: list
    """The last is not sent until the upgrade."""
    options: dict
    last: dict
    """The route, the arguments and the files that the last row's job should have."""
    then: str | None = None
    """What was done to the batch after it was sent."""


def _table(*header):
    cells = {"Order no": "00{}", "prompt": "NAME-{}", "Scene": "NAME-{}", "photo": "p{}.png"}
    cells |= {"Note": "note {}", "job.key": "NAME-{}", "size": "{}", "profile": "b"}
    return [header, *([cells[name].format(number) for name in header] for number in (1, 2, 3))]


def _objects(**more):
    return [{"args": {"prompt": f"NAME-{n}", "size": n}, **more} for n in (1, 2, 3)]


_A = {"profile": "a"}
_LAST = _A | {"prompt": "NAME-3", "size": "3"}
_PLAIN = _table("prompt", "size")
_KEYED = _table("Order no", "prompt", "size")
_BY_KEY = _A | {"key_column": "Order no", "app": app}
_INK = {"profile": "b", "args": {"style": "ink"}}
_INKED = _LAST | {"profile": "b", "style": "ink"}
_PHOTOS = _A | {"file_columns": ["photo"]}

CASES = {
    "keyless": Case("o.csv", _PLAIN, _A, _LAST),
    "twins": Case("o.csv", [*_PLAIN[:2], *_PLAIN[1:]], _A, _LAST),
    "key-taken": Case("o.csv", _KEYED, _BY_KEY, _LAST | {"order_no": "003"}),
    "key-kept": Case(
        "o.csv", _table("Note", "prompt", "size"), _BY_KEY | {"key_column": "Note"}, _LAST
    ),
    "job-key": Case("o.csv", _table("job.key", "prompt", "size"), _A, _LAST),
    "mapped": Case(
        "o.tsv",
        _table("Scene", "size", "Note"),
        _A | {"map": {"Scene": "prompt"}, "keep": ["Note"]},
        _LAST,
    ),
    "keep-extra": Case(
        "o.csv", _table("prompt", "size", "Note"), _A | {"keep_extra": True, "app": app}, _LAST
    ),
    "defaults": Case("o.csv", _PLAIN, _INK, _INKED),
    "tag": Case(
        "o.csv",
        _PLAIN,
        {"tag": "shops", "region": "DE"},
        {"tag": "shops", "region": "DE", "prompt": "NAME-3", "size": "3"},
    ),
    "route-column": Case(
        "o.csv", _table("prompt", "size", "profile"), {}, _LAST | {"profile": "b"}
    ),
    "file-column": Case(
        "o.csv", _table("prompt", "size", "photo"), _PHOTOS, _LAST | {"photo": "p3.png"}
    ),
    "file-default": Case(
        "o.csv", _PLAIN, _A | {"args": {"photo": Path("p1.png")}}, _LAST | {"photo": "p1.png"}
    ),
    "workbook": Case(
        "o.xlsx",
        [["Orders"], [], _KEYED[0], *([no, text, int(size)] for no, text, size in _KEYED[1:])],
        _BY_KEY | _INK,
        _INKED | {"order_no": "003"},
    ),
    "typed": Case("o.jsonl", _objects(), _INK, _INKED),
    "lines-with-files": Case(
        "o.jsonl", _objects(files={"photo": "p1.png"}, **_A), {}, _LAST | {"photo": "p1.png"}
    ),
    "many": Case("", _objects(**_A), {}, _LAST),
    "many-with-files": Case(
        "", _objects(files={"photo": "p1.png"}, **_A), {}, _LAST | {"photo": "p1.png"}
    ),
    "skip-sent": Case("o.csv", _PLAIN, _A | {"skip_sent": True}, _LAST),
    "sent-elsewhere": Case("o.csv", _PLAIN, _A | {"skip_sent": True}, _LAST, "sent before"),
    "edited": Case("o.csv", _PLAIN, _INK, _INKED, "edited"),
    "edited-by-key": Case("o.csv", _KEYED, _BY_KEY, _LAST | {"order_no": "003"}, "edited"),
    "many-edited": Case("", _objects(**_A), {}, _LAST, "edited"),
    "corrected": Case("o.csv", _KEYED, _BY_KEY, _LAST | {"order_no": "003"}, "corrected"),
    "export-sent": Case("o.csv", _PLAIN, _INK, _INKED, "export sent"),
    "ran": Case("o.csv", _KEYED, _BY_KEY | _INK, _INKED | {"order_no": "003"}, "ran"),
    "pruned": Case("o.csv", _PLAIN, _INK, _INKED, "pruned"),
    "pruned-by-key": Case("o.csv", _KEYED, _BY_KEY, _LAST | {"order_no": "003"}, "pruned"),
    "pruned-lines": Case("o.jsonl", _objects(**_A), {}, _LAST, "pruned"),
}


def send(client, batch, case, rows, options):
    """Send the rows as the case does, from the working folder, and return their jobs' ids."""
    rows = json.loads(json.dumps(rows).replace("NAME", batch.removesuffix("-first")))
    if not case.file:
        for row in rows:
            row["args"] |= {name: Path(file) for name, file in row.pop("files", {}).items()}
        return client.enqueue_many("print", rows, batch=batch)
    path = Path(case.file)
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        spell = {".jsonl": json.dumps, ".csv": ",".join, ".tsv": "\t".join}[path.suffix]
        path.write_text("".join(f"{spell(row)}\n" for row in rows))
    return [row.id for row in client.enqueue_file("print", path, batch=batch, **options)]


def _store(client, batch, case):
    rows = case.rows[:-1]
    if case.then == "sent before":
        send(client, f"{batch}-first", case, rows, case.options)
    if case.then == "corrected":
        send(client, batch, case, [rows[0], [*rows[1][:-1], "99"], *rows[2:]], case.options)
    ids = send(client, batch, case, rows, case.options)
    if case.then == "edited":
        client.jobs.edit(ids[0], {"size": 7})
    if case.then == "export sent":
        client.batches.export(batch, "sent.csv")
        client.enqueue_file("print", "sent.csv", batch=batch, **case.options)
    if case.then == "ran":
        shop.troubles[f"{batch}-1"] = "before"
    return ids


def main():
    for number in (1, 2, 3):
        Path(f"p{number}.png").write_text(f"picture {number}")
    client, ids = Client(), {}
    for name in ("a", "b"):
        client.profiles.add(name)
    # A worker runs all that there is, and pruning takes all that has ended.
    for stage in ("pruned", "ran", None):
        batches = {
            f"{name}-{again}": case
            for name, case in CASES.items()
            for again in sys.argv[1:]
            if stage == (case.then if case.then in ("pruned", "ran") else None)
        }
        ids |= {batch: _store(client, batch, case) for batch, case in batches.items()}
        if stage:
            asyncio.run(Worker(app).run(drain=True))
        for batch in batches:
            if "-export." in batch:
                client.batches.export(batch, batch)
        if stage == "pruned":
            assert client.prune(0).jobs == 2 * len(batches)
    json.dump(ids, sys.stdout)


if __name__ == "__main__":
    main()
