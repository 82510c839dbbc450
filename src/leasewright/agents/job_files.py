"""Writes what a job has made to the agent's folder, and says where it is."""

from pathlib import Path

from leasewright.agents.answers import ANSWER_BYTES, as_json, size_of
from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.tool import Answer
from leasewright.blobs.disk import disk_errors, local_names, write_atomically
from leasewright.errors import LeasewrightError, message_of
from leasewright.model.records import JobRecord


def hand_over(job: JobRecord, jobs: AgentsJobs) -> Answer:
    """A full disk is no error here: told of one, an agent might pay for the work again."""
    fetch = f"A person can get its files with: leasewright job fetch {job.id}"
    if jobs.permissions.files is None:
        return {"note": fetch} if job.artifacts else {}
    answer: Answer = {}
    try:
        if job.artifacts:
            answer["files"] = [*map(str, _save_files(job, jobs))]
        # It comes in parts too, but all of them may be more than a model can read.
        if size_of(job.result) > ANSWER_BYTES:
            path = jobs.permissions.path(f"job-{job.id}-result.json")
            write_atomically(path, [as_json(job.result).encode()])
            answer["result_file"] = str(path)
    except (LeasewrightError, OSError) as error:
        answer["note"] = (
            "The job succeeded, so do not send it again, but not all of its files could be "
            f"written. {message_of(error)}\nCall get_job to try that again. {fetch}"
        )
    return answer


def _save_files(job: JobRecord, jobs: AgentsJobs) -> list[Path]:
    """Write its artifacts to a folder named by its id. A file that is there is kept."""
    names, saved = [each.name for each in job.artifacts], []
    for name, local in zip(names, local_names(names), strict=True):
        saved.append(path := jobs.permissions.path(Path(f"job-{job.id}", local)))
        if not path.exists():
            with disk_errors(f"make the folder {path.parent}"):
                path.parent.mkdir(exist_ok=True)
            write_atomically(path, jobs.client.jobs.stream(job.id, name))
    return saved
