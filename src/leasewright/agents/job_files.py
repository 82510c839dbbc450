"""Writes what a job has made to the agent's folder, and says where it is."""

from pathlib import Path

from leasewright.agents.answers import ANSWER_BYTES, as_json, size_of
from leasewright.agents.in_worker.folder import hand_over, handed_over
from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.tool import Answer
from leasewright.blobs.disk import write_atomically
from leasewright.errors import LeasewrightError, message_of
from leasewright.model.records import Artifact, JobRecord


def write_files(job: JobRecord, jobs: AgentsJobs) -> Answer:
    """A full disk is no error here: told of one, an agent might pay for the work again."""
    fetch = f"A person can get its files with: leasewright job fetch {job.id}"
    if jobs.permissions.files is None:
        return {"note": fetch} if job.artifacts else {}
    answer: Answer = {}
    try:
        if job.artifacts:
            answer["files"] = [str(_copy(job.id, each, jobs)) for each in job.artifacts]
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


def _copy(job: int, artifact: Artifact, jobs: AgentsJobs) -> Path:
    return handed_over(jobs.permissions, job, artifact) or hand_over(
        jobs.permissions, job, artifact.name, jobs.client.jobs.stream(job, artifact.name)
    )
