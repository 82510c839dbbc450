"""A batch's rows as its page shows them: in the table, in the gallery and in the large view."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from leasewright.model.records import JobRecord, State
from leasewright.sheets.export.rows import BatchLine, value_of
from leasewright.sheets.export.sheet import decisive_job, result_of_row
from leasewright.web.api.artifacts import preview_type

VISUAL = ("video", "image")


def kind_of(name: str) -> str:
    """One of image, video and audio, or nothing for a file that is only downloaded."""
    return (preview_type(name) or "").partition("/")[0]


class ShownFile(NamedTuple):
    name: str
    size: int
    address: str
    kind: str


class Result(NamedTuple):
    """What one job and its follow-ups have made of a row."""

    jobs: list[JobRecord]

    @property
    def job(self) -> JobRecord:
        """The one whose state is the whole's."""
        return decisive_job(self.jobs)

    @property
    def answer(self) -> Any:
        return result_of_row(self.jobs)

    @property
    def saved(self) -> list[ShownFile]:
        return _files(self.jobs)

    @property
    def files(self) -> list[ShownFile]:
        """As in the zip, only those of jobs that succeeded. The last step's come first."""
        return _files([job for job in reversed(self.jobs) if job.state is State.SUCCEEDED])

    @property
    def main(self) -> ShownFile | None:
        """The file to look at first: the last step's video, or else its picture."""
        steps = (_files([job]) for job in reversed(self.jobs) if job.state is State.SUCCEEDED)
        return next((f for own in steps for kind in VISUAL for f in own if f.kind == kind), None)

    @property
    def cover(self) -> ShownFile | None:
        """A picture if there is one, since it is far cheaper to show than a video."""
        return next((file for file in self.files if file.kind == "image"), self.main)


class ShownRow(NamedTuple):
    number: int
    position: int
    cells: list[Any]
    result: Result | None
    """None if its job was pruned."""
    earlier: list[Result]
    """The latest first."""

    @property
    def caption(self) -> Any:
        """Its longest cell, which is likelier to describe the picture than its first."""
        return max(self.cells, key=lambda cell: len(str(cell)), default="")


def shown_row(line: BatchLine, position: int, width: int) -> ShownRow:
    cells = [value_of(line.cells.get(place) or "") for place in range(width)]
    result = Result(line.jobs) if line.jobs else None
    return ShownRow(line.number, position, cells, result, _results(line.replaced)[::-1])


def _results(jobs: Sequence[JobRecord]) -> list[Result]:
    found: list[Result] = []
    of_job: dict[int | None, Result] = {}
    for job in jobs:
        if job.parent not in of_job:
            found.append(Result([]))
        of_job[job.id] = of_job.get(job.parent, found[-1])
        of_job[job.id].jobs.append(job)
    return found


def _files(jobs: Sequence[JobRecord]) -> list[ShownFile]:
    return [
        ShownFile(
            file.name,
            file.size,
            f"/api/v1/jobs/{job.id}/artifacts/{quote(file.name, safe='')}",
            kind_of(file.name),
        )
        for job in jobs
        for file in job.artifacts
    ]
