"""The counts of final jobs, which triggers keep."""

import pytest

from leasewright.model.records import State
from leasewright.store.db import schema
from leasewright.store.jobs import job_rows
from leasewright.store.runs import transitions

pytestmark = pytest.mark.quick


def test_they_follow_endings_retries_and_pruning(store):
    done, keyed, failed, retried = (store.enqueue(key=key) for key in (None, "k", None, None))
    held = store.lease()
    held.claim()
    for job in (done, keyed):
        held.succeed(job)
    for job in (failed, retried):
        held.end(job, not_submitted=True, max_attempts=0)
    store.jobs.cancel_many([store.enqueue(), store.enqueue()])
    store.jobs.retry(retried)
    left = {("queued", None): 1}
    final = {("succeeded", None): 2, ("failed", "not_submitted"): 1, ("cancelled", None): 2}
    assert store.counts() == left | final

    store.after(100)
    store.client.prune(10)
    assert store.counts() == left
    store.jobs.cancel(retried)
    assert store.counts() == {("cancelled", None): 1}


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_a_writer_does_not_wait_for_another_and_rows_do_not_pile_up(store):
    first, slow, *others = (store.enqueue() for _ in range(6))
    store.jobs.cancel(first)

    def cancel(tx):
        job_rows.change(tx, [{"id": slow, "due_at": None} | transitions.final(tx, State.CANCELLED)])

    with store.uncommitted(cancel):
        for job in others:
            store.jobs.cancel(job)
        assert store.counts() == {("queued", None): 1, ("cancelled", None): 5}
    assert store.counts() == {("cancelled", None): 6}
    assert sorted(row.jobs for row in store.rows(schema.final_counts)) == [2, 4]
