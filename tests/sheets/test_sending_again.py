"""What a batch makes of a file's columns, and of rows that it has seen."""

import pytest

from leasewright import Conflict, InvalidInput
from tests.store.harness import at_once
from tests.support.orders import outcomes

pytestmark = pytest.mark.quick

KEYED = {"key_column": "No"}
on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


@on_sqlite
def test_columns_are_mapped_kept_and_remembered(orders):
    (orders.folder / "fox.png").write_text("fox")
    text = "Title\n\nNo,Scene text,Who,Rush,Image,Asked by\n1,a fox,a,5,fox.png,Ann\n"
    mapping = {"scene text": "prompt", "Who": "profile", "Rush": "job.priority", "Image": "photo"}
    (row,) = orders.send(
        text, profile=None, map=mapping, keep="Asked by", file_columns=["Image"], **KEYED
    )
    job = orders.client.jobs.get(row.id)
    assert (job.args, job.files) == ({"prompt": "a fox"}, {"photo": "fox.png"})
    assert (job.profile, job.priority, job.batch, job.row) == ("a", 5, "march", 4)
    again = orders.send(text + "2,an owl,a,,,Bo\n", profile=None, batch="MARCH")
    assert outcomes(again) == [row.id, "new"]


@on_sqlite
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Promt\nx", {}, "Did you mean prompt. .*--map Promt=prompt.*--keep Promt"),
        ("prompt,Ticket ID,Who\nx,1,2", {}, "--keep 'Ticket ID'.*--keep Who"),
        ("Scene\nx", {"map": {"Scene": "promt"}}, "no argument promt"),
        ("prompt\nx", {"keep": ["Note"]}, "no column 'Note'. It has: 'prompt'"),
        ("prompt,Scene\nx,y", {"map": {"Scene": "prompt"}}, "means the same"),
        ("prompt,prompt\nx,y", {"keep_extra": True}, "same header"),
        ("prompt,n\nx,y", {"keep_extra": True, "app": None}, "Add --app FILE"),
        ("No,prompt\n1,x\n,y\n1,z", KEYED, "row 3: No needs.*\n.*row 4: No is '1', as in row 2"),
        ("No,prompt\n1,x", KEYED | {"batch": None}, "Add --batch"),
        ("prompt\nx", {"trial": 1, "batch": None}, "Add --batch"),
        ("prompt,job.id,job.state\nx,1,failed", {"batch": None}, "columns of an export"),
    ],
)
def test_a_bad_use_of_columns_says_what_to_do(orders, text, options, message):
    with pytest.raises(InvalidInput, match=message):
        orders.send(text, **options)
    assert (orders.client.jobs.list(), orders.client.batches.list()) == ([], [])


@on_sqlite
async def test_a_task_that_a_worker_has_offered_needs_no_app(orders):
    await orders.run()
    with pytest.raises(InvalidInput, match="--keep Note"):
        orders.send("prompt,Note\nx,y", app=None)
    assert orders.send("prompt,Note\nx,y", app=None, keep_extra=True)[0].args == {"prompt": "x"}


def test_without_a_key_rows_are_known_by_what_they_ask_for(orders):
    ann, bo, owl = (row.id for row in orders.send("prompt,By\nfox,Ann\nfox,Bo\nowl,Cy", keep="By"))
    again = orders.send("By,PROMPT\nDi,owl\nBo,cat", keep="By")
    assert outcomes(again) == [owl, "new"]
    whole = orders.send("prompt,By\nfox,Ed\ncat,Bo\nfox,Bo\nfox,Ann\nowl,Cy")
    assert outcomes(whole) == ["new", again[1].id, bo, ann, owl]
    assert orders.column("By") == ["Ed", "Bo", "Bo", "Ann", "Cy"]


@on_sqlite
async def test_other_options_or_a_late_key_never_pay_for_a_row_again(orders):
    text = "No,prompt\n007,fox\n008,owl"
    first = [row.id for row in orders.send(text, keep="No")]
    await orders.run()
    with pytest.raises(Conflict, match="changed in size, but its job 1 has succeeded"):
        orders.send(text, args={"size": 2})
    assert outcomes(orders.send(text, **KEYED)) == first
    with pytest.raises(Conflict, match="'007' only in leading zeros"):
        orders.send("No,prompt\n7,fox\n8,owl")
    with pytest.raises(InvalidInput, match="known by 'No'"):
        orders.send(text, key_column="prompt")
    orders.client.prune(0)
    assert outcomes(orders.send(text + "\n009,fox")) == [*first, "new"]
    assert orders.column("job.detail")[0] == "Job 1 was pruned."


async def test_a_changed_row_replaces_only_a_job_that_cannot_have_paid(orders):
    (orders.folder / "owl.png").write_text("an owl's photo")
    sheet = "No,prompt,photo\n1,{},\n2,{},\n3,{},{}\n4,{},\n".format
    orders.send(sheet("fox", "paid", "bad", "", "cat"), trial=3, file_columns="photo", **KEYED)
    await orders.run()
    with pytest.raises(Conflict) as caught:
        orders.send(sheet("dog", "ant", "owl", "", "bee"))
    done, paid, _, hint = str(caught.value).splitlines()
    assert hint.endswith("add --resubmit.")
    assert "row 2: the row has changed in prompt, but its job 1 has succeeded" in done
    assert "row 3" in paid and "was submitted" in paid
    assert orders.client.jobs.get(4).args == {"prompt": "cat"}

    mended = sheet("fox", "paid", "owl", "owl.png", "bee")
    expected = [1, 2, "replaced", "replaced"]
    assert outcomes(orders.send(mended, dry_run=True)) == expected
    assert orders.client.jobs.get(3).state == "failed"
    assert outcomes(orders.send(mended)) == expected
    await orders.run()
    assert orders.column("job.state") == ["succeeded", "failed", "succeeded", "blocked"]
    assert b"".join(orders.client.jobs.stream(3, "picture.txt")) == b"an owl's photo"
    assert outcomes(orders.send(mended, trial=4)) == [1, 2, 3, 4]
    await orders.run()
    assert orders.column("result.painted") == ["fox", "", "owl", "bee"]


@on_sqlite
def test_a_row_that_a_restore_left_in_doubt_is_not_replaced(orders):
    orders.send("No,prompt\n1,fox", **KEYED)
    orders.client.mark_restored(settle=0)
    with pytest.raises(Conflict, match="may have been submitted"):
        orders.send("No,prompt\n1,owl")


@on_sqlite
def test_json_lines_and_rows_sent_before_the_batch_are_known_too(orders):
    (earlier,) = orders.send("prompt\nfox", batch=None)
    assert outcomes(orders.send("prompt\nfox\nowl", skip_sent=True)) == [earlier.id, "new"]
    lines = '{"args": {"prompt": "cat"}, "key": "k"}\n{"args": {"prompt": "owl"}}'
    assert outcomes(orders.send(lines, "more.jsonl")) == ["new", 2]
    assert outcomes(orders.send(lines.replace("cat", "dog"), "more.jsonl")) == ["replaced", 2]
    assert orders.column("prompt") == ["fox", "owl", "dog"]


def test_two_senders_of_one_file_add_each_row_once(orders):
    (orders.folder / "orders.csv").write_text("prompt\n" + "fox\n" * 50)
    sent = at_once(*[lambda: orders.send(None)] * 3)
    assert sorted(sum(row.new for row in rows) for rows in sent) == [0, 0, 50]
    assert orders.client.batches.get("march").total == 50
