"""Prints a failure with what is needed to mend it, for `job show` and `run`."""

from pathlib import Path
from typing import NamedTuple

from leasewright.blobs.disk import disk_errors, write_atomically
from leasewright.cli import output
from leasewright.cli.output import SCREENSHOTS
from leasewright.client.client import Client, settings_of
from leasewright.errors import LeasewrightError
from leasewright.model import controls
from leasewright.model.records import Boundary, Evidence, Failure, JobRecord

_BOUNDARIES = {
    Boundary.TASK: "task",
    Boundary.CONFIGURATION: "configuration, before the lock",
    Boundary.SHARED_WINDOW: "the shared window",
    Boundary.AFTER_RECEIPT: "after the receipt",
}
_MOST_SHOWN = 8


class Files(NamedTuple):
    screenshot: Path | None = None
    tree: Path | None = None


def fetch(client: Client, job: JobRecord) -> tuple[Evidence | None, Files]:
    error = job.error
    try:
        picture = client.jobs.screenshot(job.id) if error and error.screenshot else None
        evidence = client.jobs.evidence(job.id) if error and error.evidence else None
        return evidence, save(client, str(job.id), picture, evidence)
    except LeasewrightError as trouble:
        output.note(f"The screenshot is not available. {trouble}")
        return None, Files()


def save(client: Client, name: str, picture: bytes | None, evidence: Evidence | None) -> Files:
    """Copies in the private home, since a blob may be in S3 and has no usable name."""
    settings = settings_of(client)

    def write(ending: str, content: bytes | None) -> Path | None:
        if not content:
            return None
        path = settings.home / SCREENSHOTS / f"{name}.{ending}"
        settings.make_home()
        with disk_errors(f"write {path}"):
            path.parent.mkdir(exist_ok=True)
        write_atomically(path, [content])
        return path

    return Files(write("png", picture), write("txt", evidence.tree.encode() if evidence else None))


def print_failure(error: Failure, evidence: Evidence | None, files: Files) -> None:
    fields: list[tuple[str, object]] = [
        ("Phase", error.phase),
        ("Boundary", _BOUNDARIES[error.boundary]),
        ("Cause", error.cause),
        ("Selector", error.selector),
        ("URL", error.url),
        ("Screenshot", files.screenshot),
        ("Page", files.tree),
    ]
    fields += [("Page has", each) for each in controls.page_has(error, evidence)]
    if evidence:
        for label, lines in (("Console", evidence.console), ("Request", evidence.requests)):
            fields += [(label, output.one_line(line, 300)) for line in lines[-_MOST_SHOWN:]]
    output.print_fields(fields)
    output.say()
    output.say((error.traceback or error.message).rstrip())
