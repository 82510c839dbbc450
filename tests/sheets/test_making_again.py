"""A row is made again once for each quote, and then leads to its new job. The site is the judge."""

import io
import zipfile
from decimal import Decimal

import pytest

from leasewright import file_of
from leasewright.errors import Conflict, NotFound
from leasewright.model.quotes import row_price, row_remarks
from tests.store.harness import at_once
from tests.support.shots import Studio, picture
from tests.support.stores import drain
from tests.web.serving import body, caller, serving

pytestmark = pytest.mark.quick


@pytest.fixture
def studio(each_client, tmp_path):
    return Studio(each_client, tmp_path)


def again(studio, row=2, batch="may"):
    batches = studio.client.batches
    return batches.make_again(batch, row, quote=batches.quote_row(batch, row))


def column(studio, name, batch="may"):
    return [row[name] for row in studio.exported(batch)]


def fetched(studio, batch="may"):
    folder = studio.folder / f"{batch}-{len(studio.sold)}"
    files = studio.client.batches.fetch(batch, folder)
    return {file.path.relative_to(folder).as_posix(): file.path.read_bytes() for file in files}


def resend_export(studio, name, batch="may"):
    return studio.client.enqueue_file("shoot", studio.folder / name, batch=batch)


@pytest.mark.parametrize("keyed", [False, True])
async def test_the_row_leads_to_the_new_job_and_no_sheet_pays_a_third_time(studio, keyed):
    client, (first,) = studio.client, studio.send("a fox", keyed=keyed)
    await drain(studio.app)
    client.batches.export("may", studio.folder / "before.csv")
    quote = client.batches.quote_row("may", 2)
    assert (quote.cost, row_price(quote)) == ({"credits": 10}, "for 10 credits")

    new = client.batches.make_again("may", 2, quote=quote)
    assert (column(studio, "job.state"), fetched(studio)) == (["queued"], {})
    studio.send("a fox", keyed=keyed)
    await drain(studio.app)
    (row,) = studio.exported()
    assert (row["job.id"], row["result.sale"], row["job.cost"]) == (str(new.id), "2", "20")
    assert fetched(studio) == {row["job.files"]: picture(2)}
    batch = client.batches.get("may")
    assert (batch.counts, batch.spent) == ({"succeeded": 1}, {"credits": 20})
    assert client.jobs.get(first.id).replaced_by == new.id
    assert b"".join(client.jobs.stream(first.id, "still.png")) == picture(1)

    client.batches.export("may", studio.folder / "after.csv")
    sent = [
        *studio.send("a fox", keyed=keyed),
        *resend_export(studio, "before.csv"),
        *resend_export(studio, "after.csv"),
        *studio.send("a fox", batch="june", keyed=keyed, skip_sent=True),
        client.batches.make_again("may", 2, quote=quote.id),
    ]
    await drain(studio.app)
    assert ({each.id for each in sent}, studio.sold) == ({new.id}, ["a fox"] * 2)
    assert client.audit().breaches == []


async def test_the_new_job_gets_the_files_edits_and_references_of_the_old_one(studio):
    client, (first,) = studio.client, studio.send("a fox")
    client.jobs.edit(first.id, {"prompt": "a red fox"})
    args = {"prompt": "an owl", "reference": file_of(first.id, "still.png")}
    client.enqueue("shoot", args, profile="studio", batch="may")
    await drain(studio.app)
    with serving(client) as api:
        assert "a red fox" in api.get(f"{api.server.url}/batches/may/rows/2").text
    fox, owl = again(studio, 2), again(studio, 3)
    assert (fox.edited, owl.files, owl.after) == (["prompt"], {"reference": "still.png"}, [])
    for prompt in ("a fox", "a red fox"):
        studio.send(prompt)
    await drain(studio.app)
    assert sorted(studio.sold) == ["a red fox"] * 2 + ["an owl"] * 2


async def test_people_who_ask_at_once_pay_once(studio):
    studio.send("a fox")
    await drain(studio.app)
    batches = studio.client.batches
    quote = batches.quote_row("may", 2)
    answers = at_once(*[lambda: batches.make_again("may", 2, quote=quote).id] * 4)
    await drain(studio.app)
    assert (answers, studio.sold) == ([2] * 4, ["a fox"] * 2)


async def test_a_quote_is_for_one_row_as_it_was_and_for_its_price(studio):
    studio.banned.add("an owl")
    studio.send("a fox", "an owl")
    await drain(studio.app)
    batches = studio.client.batches
    fox, owl = (batches.quote_row("may", row) for row in (2, 3))
    studio.banned.clear()
    batches.retry("may")
    await drain(studio.app)
    with pytest.raises(Conflict, match="row 3 or its price has changed"):
        batches.make_again("may", 3, quote=owl)
    with pytest.raises(Conflict, match="has changed"):
        batches.make_again("may", 3, quote=fox)
    await drain(studio.priced(25))
    with pytest.raises(Conflict, match="has changed"):
        batches.make_again("may", 2, quote=fox)
    await drain(studio.app)
    assert len(studio.sold) == 2


async def test_the_price_is_told_as_far_as_it_is_known(studio):
    def price(row):
        return row_price(studio.client.batches.quote_row("may", row))

    studio.client.jobs.cancel(studio.send("a fox", "a hen")[1].id)
    assert price(3) == "at a price that is not known here"
    await drain(studio.priced(lambda flow: len(flow.prompt) / 2))
    assert (price(2), price(3)) == ("for 2.5 credits", "at a price that is not known here")
    await drain(studio.priced(None))
    assert price(2) == "(no price)"


async def test_a_row_that_is_unfinished_or_in_doubt_is_refused(studio):
    studio.lost |= {"lost", "lost too", "move film"}
    _, cancelled, _ = studio.send("lost", "lost too", "film")
    await drain(studio.app)
    studio.client.jobs.cancel(cancelled.id)
    studio.send("a fox")
    doubt = "may have been submitted"
    for row, why in {2: doubt, 3: doubt, 4: f"job 4 {doubt}", 5: "has not ended"}.items():
        with pytest.raises(Conflict, match=why):
            again(studio, row)
    with pytest.raises(NotFound, match="no row 9"):
        again(studio, 9)


async def test_the_budget_holds(studio):
    studio.send("a fox", budget=15)
    await drain(studio.app)
    quote = studio.client.batches.quote_row("may", 2)
    assert row_remarks(quote) == "The budget has 5 credits left, so it will wait for more."
    new = again(studio)
    await drain(studio.app)
    assert (studio.client.jobs.get(new.id).reason, len(studio.sold)) == ("over_budget", 1)
    studio.client.batches.set("may", budget=20)
    await drain(studio.app)
    assert fetched(studio) == {"2/still.png": picture(2)}


async def test_a_row_of_a_trial_is_made_again_within_the_trial(studio):
    studio.send("a fox", "an owl", trial=1)
    await drain(studio.app)
    again(studio)
    await drain(studio.app)
    assert studio.sold == ["a fox"] * 2


@pytest.mark.parametrize(("how", "sales"), [("refused", 2), ("banned", 3)])
async def test_if_the_new_job_fails_the_row_has_failed_and_can_be_made_again(studio, how, sales):
    studio.send("a fox")
    await drain(studio.app)
    getattr(studio, how).add("a fox")
    again(studio)
    await drain(studio.app)
    assert (column(studio, "job.state"), fetched(studio)) == (["failed"], {})
    getattr(studio, how).clear()
    quote = studio.client.batches.quote_row("may", 2)
    for _ in range(2):
        studio.client.batches.make_again("may", 2, quote=quote)
        await drain(studio.app)
    assert fetched(studio) == {"2/still.png": picture(sales)}
    assert studio.client.batches.get("may").spent == {"credits": 10 * len(studio.sold)}


async def test_follow_ups_are_made_again_and_those_of_a_rejected_result_stay_closed(studio):
    batches = studio.client.batches
    studio.banned.add("move film")
    studio.send("film")
    await drain(studio.app)
    quote = batches.quote_row("may", 2)
    assert row_price(quote) == "for 10 credits, plus its follow-ups"
    assert row_remarks(quote) == "Its 1 follow-up cost 30 credits last time."

    waiting = studio.client.enqueue("shoot", {"prompt": "later"}, profile="studio", after=[2])
    with pytest.raises(Conflict, match="other jobs wait for its job 2"):
        again(studio)
    studio.client.jobs.cancel(waiting.id)
    studio.banned.clear()
    again(studio)
    assert batches.retry("may", resubmit=True) == 0
    with pytest.raises(Conflict, match="replaced"):
        studio.client.enqueue("shoot", {"prompt": "later"}, profile="studio", after=[2])
    await drain(studio.app)
    assert studio.sold == ["film", "move film"] * 2
    assert [*fetched(studio)] == ["2/still.png", "2/clip.webm", "2/notes.txt"]
    assert (batches.get("may").counts, column(studio, "job.cost")) == ({"succeeded": 2}, ["80"])


@pytest.mark.parametrize("keyed", [False, True])
async def test_a_job_that_two_batches_share_is_made_again_for_one_row_alone(studio, keyed):
    batches = studio.client.batches
    for batch in ("may", "june"):
        studio.send("a fox", batch=batch, keyed=keyed, skip_sent=not keyed)
    await drain(studio.app)
    batches.export("june", studio.folder / "before.csv")
    again(studio)
    await drain(studio.app)
    assert fetched(studio, "may") == {"2/still.png": picture(2)}
    assert fetched(studio, "june") == {"2/still.png": picture(1)}

    quote = batches.quote_row("june", 2)
    for _ in range(2):
        batches.make_again("june", 2, quote=quote)
        resend_export(studio, "before.csv", "june")
        studio.send("a fox", batch="june", keyed=keyed)
        await drain(studio.app)
    assert fetched(studio, "may") == {"2/still.png": picture(2)}
    assert fetched(studio, "june") == {"2/still.png": picture(3)}
    assert [batches.get(name).spent["credits"] for name in ("may", "june")] == [20, 10]
    assert column(studio, "job.cost", "june") == ["10"]
    with serving(studio.client) as api:
        view = api.get(f"{api.server.url}/batches/june/rows/2").text
    assert "/jobs/1/artifacts/still.png" in view.partition("Earlier results")[2]


async def test_over_http_it_needs_a_quote_and_a_role_and_names_who_asked(studio):
    client, row = studio.client, "/api/v1/batches/may/rows/2"
    studio.send("a fox")
    await drain(studio.app)
    with serving(client) as api:

        def holder(name, role, *tags):
            token = client.tokens.add(name, role=role, tags=tags)
            return caller(api.server.url, headers={"Authorization": f"Bearer {token}"})

        ann, viewer = holder("ann", "operator", "art"), holder("bo", "viewer")
        quote = body(viewer.get(f"{row}/quote"))
        assert Decimal(quote["cost"]["credits"]) == 10
        given = {"params": {"quote": quote["id"]}}
        body(viewer.post(f"{row}/again", **given), 403)
        body(holder("cy", "operator", "shops").post(f"{row}/again", **given), 404)
        body(ann.post(f"{row}/again"), 422)
        body(ann.post(f"{row}/again", params={"quote": "0" * 16}), 409)
        assert [body(ann.post(f"{row}/again", **given))["id"] for _ in range(2)] == [2, 2]
        body(ann.get(f"{row}/quote"), 409)
        assert body(ann.get("/api/v1/batches/may/files"), 404)["detail"].endswith("no files yet.")
        await drain(studio.app)
        with zipfile.ZipFile(io.BytesIO(api.get("/batches/may/files").content)) as archive:
            assert [*map(archive.read, archive.namelist())] == [picture(2)]
    assert [each.actor for each in client.jobs.events(1) if each.kind == "sent_again"] == ["ann"]
