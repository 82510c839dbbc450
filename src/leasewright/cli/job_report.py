"""What `job show` prints."""

from dataclasses import asdict

from leasewright.cli import output
from leasewright.client.client import Client


def print_report(client: Client, id: int, as_json: bool) -> None:
    job = client.jobs.get(id)
    if as_json:
        output.print_json(job)
    else:
        output.print_fields(asdict(job).items())
