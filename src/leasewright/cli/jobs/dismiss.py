"""`leasewright job dismiss`."""

from leasewright.cli import output
from leasewright.cli.jobs.job import IdsOrFilters, ids_or_filters
from leasewright.cli.options import connect, with_options
from leasewright.model.job_options import JobFilter
from leasewright.model.values import count


@with_options
def dismiss(ids: IdsOrFilters = None, *, wanted: JobFilter) -> None:
    """Say that failed jobs need no person. They stay failed, and can still be retried.

    Given ids, it dismisses all of them or none.
    """
    ids_or_filters(ids, wanted)
    with connect() as client:
        done = len(client.jobs.dismiss_many(ids)) if ids else client.jobs.dismiss_all(**wanted)
    output.say(f"Dismissed {count(done, 'job')}.")
