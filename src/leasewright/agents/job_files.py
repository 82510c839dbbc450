"""Writes what a job has made to the agent's folder, and says where it is."""

from leasewright.agents.answers import ANSWER_BYTES, as_json, size_of
from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.tool import Answer
from leasewright.blobs.disk import write_atomically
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
            answer["files"] = [*map(str, jobs.save_files(job))]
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
