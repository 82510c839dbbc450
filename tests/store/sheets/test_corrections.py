"""A sheet is judged before the workers are held up, so a job may start in between."""

import pytest

from leasewright import Conflict
from leasewright.store.db import turns
from tests.store.harness import at_once


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_a_job_that_is_submitted_while_its_row_is_judged_is_not_corrected(store, monkeypatch):
    def send(prompt):
        rows = [{"profile": "studio", "key": "k", "args": {"prompt": prompt}}]
        return store.client.enqueue_many("flow", rows, batch="march")

    def submit_first(tx, take=turns.take):
        monkeypatch.setattr(turns, "take", take)
        assert at_once(held.claim) == [[job]]
        at_once(lambda: held.submit(job))
        take(tx)

    (job,), held = send("fox"), store.lease()
    monkeypatch.setattr(turns, "take", submit_first)
    with pytest.raises(Conflict, match="its job 1 was submitted"):
        send("owl")
    assert store.jobs.get(job).args == {"prompt": "fox"}
