"""Makes an app's prices known to the store, for work that may come before any worker has run."""

from leasewright.store.db.database import Database
from leasewright.store.leases import workers
from leasewright.tasks.app import Registry


def describe_prices(db: Database, registry: Registry) -> None:
    """Of all its tasks, since they decide the unit of a budget that names none."""
    specs = [spec for spec in registry.tasks.values() if spec.flags.unit]
    if specs:
        db.write(workers.describe, [(spec.record(), spec.flags) for spec in specs], keep=True)
