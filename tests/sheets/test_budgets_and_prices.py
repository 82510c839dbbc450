"""A sheet's budget, its price and what its rows have cost, judged by what was paid for."""

import csv
import json
from decimal import Decimal

import openpyxl
import pytest
from pydantic import SecretStr

from leasewright import Flow, InvalidInput, NotFound, result_of
from leasewright.client.client import backend_of
from leasewright.client.jobs.mending import Changes, send_again
from leasewright.store.jobs import batches
from tests.support.renders import Renders
from tests.support.sound_workbooks import assert_sound

pytestmark = pytest.mark.quick


@pytest.fixture
def site(each_client, tmp_path):
    return Renders(each_client, tmp_path)


@pytest.fixture
def one_site(client, tmp_path):
    return Renders(client, tmp_path)


def test_a_budget_holds_until_it_is_changed_and_a_repeat_does_not_undo_that(site, caplog):
    site.send("a", "b", "c", "d", budget=15)
    assert site.run().spent == {"credits": 10} and site.paid == ["a"]
    site.batches.set("march", budget=25)
    site.send("a", "b", "c", "d", "e", budget=15)
    assert "stays at 25 credits" in caplog.text
    site.send("a", "b", "c", "d", "e", "f")
    assert site.run().budget == {"credits": 25} and site.paid == ["a", "b"]

    site.send("a", budget="credits=30")
    assert "takes the place of one of 25 credits" in caplog.text
    assert site.run().pending == 0 and site.paid == ["a", "b", "c"]

    site.batches.set("march", budget=None)
    site.send("a", budget=30)
    assert site.batches.get("march").budget == {} and "stays lifted" in caplog.text
    site.send(*"abcdefg", budget=30)
    assert site.run().budget == {"credits": 30} and site.paid == ["a", "b", "c"]


WAYS = {
    "file": lambda site, **o: site.send("a", **o),
    "rows": lambda site, **o: site.client.enqueue_many(
        "render", [{"args": {"prompt": "a"}, "tag": "ours"}], **o
    ),
    "one": lambda site, **o: site.client.enqueue("render", {"prompt": "a"}, tag="ours", **o),
}


@pytest.mark.parametrize("way", WAYS)
def test_no_job_is_stored_without_its_budget(site, way, monkeypatch):
    def fail(*_):
        raise RuntimeError("The budget cannot be stored.")

    with pytest.raises(InvalidInput, match="batch"):
        WAYS[way](site, batch=None, budget=5)
    for bad in (-1, "1,200", "5/day", float("nan"), True):
        with pytest.raises(InvalidInput, match="budget"):
            WAYS[way](site, batch="march", budget=bad)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(batches, "set_budget", fail)
        WAYS[way](site, batch="march", budget=0)
    assert site.jobs.list() == []
    WAYS[way](site, batch="march", budget=0)
    assert site.run().counts == {"blocked": 1} and site.paid == []


def test_no_row_gets_past_a_budget_by_its_own_batch_or_by_coming_later(one_site):
    client, row = one_site.client, {"args": {"prompt": "a"}, "tag": "ours"}
    with pytest.raises(InvalidInput, match="cannot name another"):
        client.enqueue_many("render", [row, row | {"batch": "april"}], batch="march", budget=5)
    assert client.enqueue_many("render", [], batch="march", budget=5) == []
    client.enqueue_many("render", [row], batch="MARCH")
    assert one_site.run().counts == {"blocked": 1} and one_site.paid == []


def test_a_wait_ends_when_the_rest_stands_behind_jobs_that_are_over_budget(site):
    (row,) = site.send("a", budget=5)
    site.client.enqueue("still", {"prompt": "b"}, tag="ours", batch="march", after=row.id)
    assert site.run().counts == {"blocked": 1, "queued": 1}
    assert site.batches.wait("march", timeout=0).pending == 0
    other = site.client.enqueue("still", {"prompt": "c"}, tag="ours")
    site.client.enqueue("still", {"prompt": "d"}, tag="ours", batch="march", after=other)
    assert site.batches.get("march").pending


def test_a_dry_run_prices_what_it_would_send_and_stores_nothing(site):
    quote = site.quote("a", "b", budget=15)
    assert (quote.cost, quote.budget_left, quote.fits) == ({"credits": 20}, {"credits": 15}, False)
    assert site.quote("a", task="still", budget=1).fits is True
    with pytest.raises(NotFound):
        site.batches.get("march")

    site.send("a", budget=25)
    site.run()
    rows = site.send("a", "b", dry_run=True, budget=500)
    assert [(row.cost, row.unit) for row in rows] == [(None, None), (10, "credits")]
    quote = site.quote("a", "b")
    assert (quote.jobs, quote.budget_left, quote.fits) == (1, {"credits": 15}, True)

    # Without the code, only a fixed cost is known.
    quote = site.quote("a", "b", app=None)
    assert (quote.cost, quote.unpriced, quote.fits) == ({}, 1, None)
    assert site.quote("a", "b", task="still", app=None).cost == {"video": 2}
    later = {"seconds": result_of(rows[0].id)}
    assert site.quote("x", batch="april", args=later).unpriced == 1


def test_a_cost_that_fails_for_a_row_names_it_and_no_secret(one_site):
    with pytest.raises(InvalidInput, match=r"shots\.csv, row 3: The cost of task render must be"):
        one_site.sheet.write_text("shot,prompt,seconds\n1,a,2\n2,b,-2\n")
        one_site.client.enqueue_file("render", one_site.sheet, **one_site.options())

    @one_site.app.task(name="voucher", cost=lambda flow: {}[flow.prompt.get_secret_value()])
    class Voucher(Flow):
        prompt: SecretStr

        async def submit(self):
            return 1

    with pytest.raises(InvalidInput, match=r"row 2: .* raised KeyError") as refused:
        one_site.send("hunter2-hunter2", task="voucher")
    assert "hunter2" not in str(refused.value) and one_site.jobs.list() == []


def exported(site, path):
    site.batches.export("march", path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def test_the_cost_column_sums_to_what_the_batch_spent(site, tmp_path):
    prompts = ["a then render", "lost", "lost refunded", "bad", "lost too", "unsure"]
    rows, out = site.send(*prompts, args={"seconds": 1}), tmp_path / "out.csv"
    assert "job.cost" not in exported(site, out)[0]
    site.run()
    site.jobs.retry(rows[1].id, resubmit=True)
    changes = Changes({"prompt": "fine"})
    send_again(backend_of(site.client), rows[4].id, changes, pay_again=True)
    spent = site.run().spent["credits"]
    costs = [row["job.cost"] for row in exported(site, out)]
    assert costs == ["12.5", "5", "0", "0", "5", "2.5"] and sum(map(Decimal, costs)) == spent
    again = site.client.enqueue_file("render", out, batch="march", app=site.app)
    assert not any(row.new or row.replaced for row in again)

    site.batches.export("march", tmp_path / "out.jsonl")
    first = (tmp_path / "out.jsonl").read_text().splitlines()[0]
    assert json.loads(first)["job.cost"] == "12.5"
    site.batches.export("march", tmp_path / "out.xlsx")
    top, first, *_ = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert first[top.index("job.cost")] == 12.5
    site.jobs.export(out, [rows[1].id])
    assert out.read_text().splitlines()[1].endswith(',5,"credits"')


def test_each_unit_has_a_column_in_the_workbook_that_was_sent(one_site, tmp_path):
    site, sent, out = one_site, tmp_path / "shots.xlsx", tmp_path / "out.xlsx"
    book = openpyxl.Workbook()
    for row in (["shot", "prompt", "seconds"], [1, "a then still", 1], [2, "lost", 3]):
        book.active.append(row)
    book.create_sheet("Notes")
    book.save(sent)
    site.client.enqueue_file("render", sent, **site.options())
    assert site.run().spent == {"credits": 10, "video": 1}
    for _ in range(2):
        site.batches.export("march", out)
        assert_sound(out)
        book = openpyxl.load_workbook(out)
        columns = [each for each in zip(*book.active.values, strict=True) if "cost" in each[0]]
        assert columns == [("job.cost.credits", 2.5, 7.5), ("job.cost.video", 1, 0)]
        assert "Notes" in book
        again = site.client.enqueue_file("render", out, batch="march", app=site.app)
        assert not any(row.new or row.replaced for row in again)


def test_a_sheet_keeps_a_cost_column_of_its_own(one_site, tmp_path):
    one_site.sheet.write_text("shot,prompt,job.cost\n1,a,cheap\n")
    one_site.client.enqueue_file("render", one_site.sheet, **one_site.options(keep=["job.cost"]))
    one_site.run()
    one_site.batches.export("march", out := tmp_path / "out.csv")
    (row,) = one_site.client.enqueue_file("render", out, batch="march")
    assert not (row.new or row.replaced) and '"cheap"' in out.read_text()
