from leasewright.model.records import TaskRecord
from leasewright.store.leases import workers
from tests.store.harness import TASKS


def describe_tasks(store):
    """As a worker does when it starts. Until then, the store cannot tell a flow from a task."""
    known = [
        (TaskRecord(name=name, flow=flags.flow, description="", arguments={}), flags)
        for name, flags in TASKS.items()
    ]
    store.db.write(workers.offer, store.worker().id, known)
