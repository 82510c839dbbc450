"""What a worker that has drained the queue has left there for want of money."""

from collections import Counter

from leasewright.model.records import BlockReason
from leasewright.store.db.database import Database
from leasewright.store.views import queue_scan


def unpaid_jobs(db: Database) -> Counter[str]:
    """How many jobs each cause blocks. A cause ends with what would help."""
    work = db.read(queue_scan.open_work)
    causes: Counter[str] = Counter()
    for lane in work.lanes:
        block = work.block(lane)
        if block and block.reason is BlockReason.OVER_BUDGET:
            causes[f"{block.common_cause}. {block.hint}"] += lane.jobs
        elif block and block.reason is BlockReason.OUT_OF_CREDIT:
            causes[f"{block.common_cause}. The next worker looks for credit again."] += lane.jobs
    return causes
