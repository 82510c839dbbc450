"""What resuming a task is said to set going is what a worker can then claim."""

import pytest

from leasewright.model.records import Phase
from leasewright.store.views import paused_tasks
from tests.store.harness import SETTLE
from tests.store.jobs.test_task_pauses import fail, send

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("on_trial", [False, True])
@pytest.mark.parametrize("phase", [Phase.CONFIGURE, Phase.COLLECT, Phase.RECOVER])
def test_as_many_are_claimed_as_it_said(store, phase, on_trial):
    store.profiles.add("resting")
    store.profiles.pause("resting")
    broken, held = send(store, 3), store.lease()
    held.claim()
    for job in broken:
        if phase is not Phase.CONFIGURE:
            held.intent(job)
        if phase is Phase.COLLECT:
            held.receipt(job, job)
        fail(held, job, phase, needs_decision=phase is Phase.RECOVER)
    send(store, 4)
    send(store, 2, profile="resting")
    store.enqueue("flow", run_at=store.from_now(10 * SETTLE))
    store.enqueue("flow", after=[broken[0]])
    other = store.enqueue("plain")
    store.after(SETTLE)
    if on_trial:
        store.client.resume_task("flow")

    said = store.db.read(paused_tasks.outlook, ["flow", "plain"])
    store.client.resume_task("flow", all=True)
    claimed = set(held.claim()) - {other}
    assert said == paused_tasks.Outlook(["flow"], ["flow"], unserved=len(claimed), held=4)
    assert len(claimed) == 7
