"""What a search of jobs finds, and what it must not, on each database."""

import json
import random
from dataclasses import asdict

import pytest
from pydantic import SecretStr
from sqlalchemy import select, update

from leasewright import Failure
from leasewright.store import scope
from leasewright.store.db.schema import batch_rows, jobs
from leasewright.store.views import job_views
from tests.store.db.test_plans import MOST_WORK, Meter

pytestmark = pytest.mark.quick


def found(store, words, tags=()):
    def read(tx):
        tx.scope = scope.of_tags(tx, tags) if tags else None
        return job_views.ids(tx, {"search": words})

    return store.db.read(read)


def send(store, tmp_path, text, batch="spring", task="flow", **options):
    (sheet := tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
    options = {"profile": "studio"} | options
    store.client.enqueue_file(task, sheet, batch=batch, **options)


def failure(message, **more):
    return Failure(phase="run", boundary="task", cause="error", message=message, **more)


def test_a_row_is_found_by_its_key_its_cells_and_its_batch(store, tmp_path):
    rows = "order,prompt,customer\nSO-771,a fox,Müller\nSO-882,an owl,Ångström\n"
    send(store, tmp_path, rows, "Frühling", key_column="order", keep=["order", "customer"])
    store.enqueue(args={"prompt": "a hen"})
    wanted = {"so-771": [1], "MÜLLER": [1], "a\u030angstrÖm": [2], "FRÜHL": [1, 2], "hen": [3]}
    wanted |= {"customer": [], "prompt": [], "fox,": [], '","': [], "flow SO": []}
    assert {words: found(store, words) for words in wanted} == wanted


def test_of_a_workbooks_cell_only_the_text_counts(store, tmp_path):
    send(store, tmp_path, "prompt\nx\n")
    cells = ["x", ["2026-03-31", "46112.25", '[$-409]mmm "of" yy'], ["12.5%", 0.125, "0.0%"], "end"]
    stored = json.dumps(cells, separators=(",", ":"))
    store.db.write(lambda tx: tx.run(update(batch_rows).values(cells=stored)))
    for words in ("2026-03", "12.5%", "END"):
        assert found(store, words) == [1], words
    for words in ("46112.", "mmm", '"of"', "0.125", "0.0%"):
        assert found(store, words) == [], words


def test_a_failure_is_found_by_the_words_that_are_shown(store):
    job, held = store.enqueue(), store.lease()
    held.claim()
    said = failure('Le crédit est "épuisé"', selector="#pay-now", traceback="in secret_helper")
    held.end(job, no_retry=True, max_attempts=1, failure=said)
    for words in ("CRÉDIT", '"épuisé"', "pay-now"):
        assert found(store, words) == [job], words
    for words in ("message", "boundary", "secret_helper", "u00e9", "null", "false"):
        assert found(store, words) == [], words


def test_names_of_fields_and_escapes_are_not_text(store):
    args = {"prompt": "one\nine é\t", "inner": {"colour": ["red", -12.5, True]}, "none": None}
    job = store.enqueue(args=args)
    for words in ("ine", "one\nine", "RED", "-12.5", "true", "É"):
        assert found(store, words) == [job], words
    for words in ("prompt", "colour", "nine", "u00e9", "\\", '"', ":", ",", "null", "ru", "%", "_"):
        assert found(store, words) == [], words


@pytest.mark.parametrize(
    "word",
    ["Straße", "İstanbul", "\u0131\u015f\u0131k", "ΟΔΟΣ", "Москва", "x" * 300 + "é" + "y" * 300],
)
def test_any_letter_case_finds_it(store, word):
    store.enqueue(args={"text": word}), store.enqueue(key=word[-40:])
    store.enqueue(args={"text": word[:-1] + "#"})
    for typed in (word, word.upper(), word.lower(), word.casefold()):
        assert found(store, typed) == [1, 2][: 1 + (len(word) < 40)], typed


def test_it_finds_just_the_jobs_that_show_the_words(store):
    chance, letters = random.Random(7), "gGqé É%_\\\"':,[]{}/\nu🦊"

    def text(most):
        return "".join(chance.choices(letters, k=chance.randint(1, most)))

    rows = [{"profile": "studio", "args": {"n": n}} for n in range(40)]
    shown = {}

    def fill(tx):
        for id in shown:
            one, two, cell, excel, message = shown[id] = [text(6) for _ in range(5)]
            args = json.dumps({text(5): one, "x": [{text(5): two}]}, separators=(",", ":"))
            error = json.dumps(asdict(failure(message, traceback=text(6))))
            tx.run(update(jobs).where(jobs.c.id == id), args=args, error=error, workspace="-")
            cells = json.dumps([[excel, text(4), text(4)], cell], ensure_ascii=False)
            tx.run(update(batch_rows).where(batch_rows.c.job == id), cells=cells)

    shown |= dict.fromkeys(store.client.enqueue_many("flow", rows, batch="b"))
    store.db.write(fill)
    for words in [*letters, *(text(3) for _ in range(40))]:
        wanted = [id for id in shown if any(words.lower() in each.lower() for each in shown[id])]
        assert found(store, words) == wanted, words


def test_a_secret_cannot_be_guessed(store, tmp_path):
    store.enqueue("flow", {"pin": SecretStr("hunter2")})
    send(store, tmp_path, "pin,note\nswordfish,visible\n", key_column="pin", keep=["note"])
    assert found(store, "visible") == [2]
    stored = json.loads(store.db.read(lambda tx: tx.scalar(select(jobs.c.args).limit(1))))["pin"]
    for words in ("hunter", "swordfish", "sealed", stored[20:30]):
        assert found(store, words) == [], words


def test_a_token_finds_no_cell_of_a_sheet_that_it_may_not_open(store, tmp_path):
    store.profiles.add("ours", tags=["a"])
    shared = "job.profile,prompt,note\nours,fox,private\nstudio,fox,private\n"
    send(store, tmp_path, shared, "shared", keep=["note"])
    send(store, tmp_path, "prompt,note\nowl,private\n", "own", keep=["note"], profile="ours")
    assert found(store, "private") == [1, 2, 3]
    assert found(store, "private", ["a"]) == [3]
    assert found(store, "fox", ["a"]) == found(store, "shared", ["a"]) == [1]


def test_a_search_reads_no_further_than_its_page(store, monkeypatch, tmp_path):
    rows = "".join(f"p{n},common\n" for n in range(3 * MOST_WORK))
    send(store, tmp_path, f"prompt,note\n{rows}", keep=["note"])
    meter = Meter(store.db, monkeypatch)
    assert len(meter("search", store.jobs.list, search="common", limit=10)) == 10
    assert meter.most["search"] < MOST_WORK
