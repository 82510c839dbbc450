"""Paying again for jobs that failed after their receipt, judged by what was paid for."""

import pytest

from leasewright import Conflict, InvalidInput
from leasewright.client.callers import Callers
from leasewright.errors import Forbidden
from tests.store.harness import at_once
from tests.support.renders import Renders

pytestmark = pytest.mark.quick


@pytest.fixture
def site(each_client, tmp_path):
    return Renders(each_client, tmp_path)


def test_a_reworded_row_is_paid_for_again_only_by_name_and_keeps_its_job(site, caplog):
    ids = [row.id for row in site.send("a", "lost", "lost too", "bad")]
    waiting = site.client.enqueue("still", {"prompt": "z"}, tag="ours", after=ids[1])
    site.run()
    assert site.jobs.get(waiting.id).reason == "upstream_failed"
    with pytest.raises(Conflict, match=r"(?s)row 3: the row has changed.*--resubmit"):
        site.send("a", "b", "lost too", "c")
    with pytest.raises(Conflict, match="--batch march --resubmit"):
        site.jobs.edit(ids[1], {"prompt": "b"})
    with pytest.raises(InvalidInput, match="true or false"):
        site.send("a", "b", "lost too", "c", resubmit="no")

    quote = site.quote("a", "b", "lost too", "c", resubmit=True)
    assert (quote.jobs, quote.resubmitted, quote.cost) == (2, [ids[1]], {"credits": 20})
    for first in (True, False):
        rows = site.send("a", "b", "lost too", "c", resubmit=True)
        assert [row.id for row in rows] == ids
        assert [row.resubmitted for row in rows] == [False, first, False, False]
    assert "1 unchanged row" in caplog.text
    batch = site.run()
    assert site.paid == ["a", "b", "c", "lost", "lost too", "z"]
    assert (batch.total, batch.spent) == (4, {"credits": 50})
    job = site.jobs.get(ids[1])
    assert (job.result, job.cost) == ("b", 20)
    assert [each.end for each in job.submissions] == ["failed", "succeeded"]

    with pytest.raises(Conflict, match="--resubmit"):
        site.send("a", "b", "d", "c")


def test_two_senders_and_a_repeat_after_it_failed_again_pay_once(site):
    site.send("lost")
    site.run()
    path, options = site.write("lost again"), site.options(resubmit=True)
    sent = at_once(*[lambda: site.client.enqueue_file("render", path, **options)] * 2)
    assert sorted(row.resubmitted for (row,) in sent) == [False, True]
    site.run()
    site.send("lost again", resubmit=True)
    assert site.run().counts == {"failed": 1} and site.paid == ["lost", "lost again"]


def test_what_succeeded_or_is_in_doubt_is_never_paid_for_again(site):
    ids = [row.id for row in site.send("a", "unsure", "lost")]
    site.run()
    for prompts in (["b", "unsure", "c"], ["a", "b", "c"]):
        with pytest.raises(Conflict, match=r"has succeeded|may have been submitted") as refused:
            site.send(*prompts, resubmit=True)
        assert "--resubmit" not in str(refused.value)
    assert site.jobs.quote(ids).resubmitted == [ids[2]]
    with pytest.raises(Conflict):
        site.jobs.retry_many(ids, resubmit=True)
    site.jobs.retry(ids[1], resubmit=True)
    site.run()
    assert site.paid == ["a", "lost", "unsure"]


def test_a_retry_pays_for_what_was_quoted_and_keeps_to_the_budget(site):
    first, _ = site.send("lost", "bad", budget=35)
    site.run()
    assert site.batches.retry("march") == 2
    site.run()
    quote = site.batches.quote("march")
    assert (quote.resubmitted, quote.cost, quote.fits) == ([first.id], {"credits": 10}, True)
    site.send("lost", "bad", "lost later")
    site.run()
    assert site.batches.retry("march", resubmit=quote) == 2
    site.run()
    assert site.paid == ["lost", "lost", "lost later"]
    assert site.jobs.quote(batch="march").fits is False
    assert site.jobs.retry_all(batch="march", resubmit=True) == 2
    assert site.run().spent == {"credits": 30} and len(site.paid) == 3


def test_a_programs_rows_are_resubmitted_too(site):
    def send(prompt, **options):
        rows = [{"args": {"prompt": prompt}, "tag": "ours", "key": "k"}]
        return site.client.enqueue_many("render", rows, **{"batch": "march"} | options)

    ids = send("lost")
    site.run()
    with pytest.raises(InvalidInput, match="Only a batch"):
        send("b", batch=None, resubmit=True)
    with pytest.raises(Conflict, match="--resubmit"):
        send("b")
    assert send("b", resubmit=True) == ids == send("b")
    assert site.run().counts == {"succeeded": 1} and site.paid == ["b", "lost"]


def test_after_a_restore_a_resubmission_is_first_looked_for(site):
    found, new = site.send("lost", "lost too")
    site.run()
    site.client.mark_restored(settle=0)
    site.send("b", "c", resubmit=True)
    assert site.batches.get("march").counts == {"in_doubt": 2}
    # The same correction went to the site in the time that was lost.
    site.books[site.jobs.get(found.id).workspace] = "b"
    site.run()
    assert site.paid == ["b", "c", "lost", "lost too"] and site.jobs.get(new.id).result == "c"


def as_token(site, tag):
    callers = Callers(site.client, "the server's own")
    token = site.client.tokens.add(tag, role="operator", tags=[tag])
    return callers.client_for(callers.by_token(token))


def test_a_token_resubmits_a_row_only_within_its_tags(site):
    site.client.profiles.add("b", tags=["theirs"])
    ours, theirs = as_token(site, "ours"), as_token(site, "theirs")
    site.send("lost")
    site.run()
    path, options = site.write("b"), site.options(resubmit=True, budget=99)
    for client, tag in ((theirs, "theirs"), (ours, "theirs")):
        with pytest.raises((Forbidden, InvalidInput)):
            client.enqueue_file("render", path, **options | {"tag": tag})
    assert theirs.jobs.quote(state="failed").jobs == 0 and site.run().budget == {}
    ours.enqueue_file("render", path, **options)
    assert site.run().budget == {"credits": 99} and site.paid == ["b", "lost"]


def test_a_token_cannot_resubmit_a_job_that_could_then_run_outside_its_tags(site):
    (row,) = site.send("lost", tag="all")
    site.run()
    site.client.profiles.add("b", tags=["theirs", "all"])
    ours = as_token(site, "ours")
    assert ours.jobs.quote([row.id]).jobs == 0
    with pytest.raises(Forbidden, match="does not reach"):
        ours.jobs.retry(row.id, resubmit=True)
    assert ours.jobs.retry_all(state="failed", resubmit=True) == 0
    assert site.run().counts == {"failed": 1} and site.paid == ["lost"]
