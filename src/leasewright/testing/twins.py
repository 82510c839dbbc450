"""The three jobs of `Sandbox.assert_recovers`, and what to say when one of them goes wrong."""

from collections.abc import Sequence
from typing import NamedTuple

from leasewright.model.records import Cause, JobRecord, Phase, State
from leasewright.probe.template import REPEATED, WORKSPACE, Template


class Twin(NamedTuple):
    story: str
    crash_at: str | None = None
    verdict: str = ""
    """The event that follows the crash if `recover` is right."""
    mistake: str = ""


TWINS = (
    Twin("the twin"),
    Twin(
        "which crashed before submit",
        "after_intent",
        "intent_cleared",
        "took its twin's submission for its own. recover must raise NotSubmitted here",
    ),
    Twin(
        "which crashed after submit",
        "after_submit",
        "receipt",
        "was submitted again, because recover did not find the first submission",
    ),
)

UNSENT_WORKSPACE = (
    "recover reads job.workspace, but configure, enter and submit do not, so the site has it only "
    f"from {WORKSPACE} in this test's arguments. A real job's arguments are never filled in, so "
    "recover would not find its submission, and it would be submitted again. Look it up by its "
    "arguments, or have the flow send job.workspace."
)


def with_way_out(
    complaint: str, job: JobRecord, earlier: Sequence[JobRecord], template: Template
) -> str:
    """Add that the test's own repetition may be the cause, wherever it may."""
    if job.state == State.BLOCKED or (job.error and job.error.cause == Cause.INVALID_ARGUMENTS):
        return complaint
    if not earlier:
        cause = "If the flow is right, the site may have its arguments from an earlier test."
    elif earlier[0].receipt != earlier[-1].receipt:
        return complaint  # The site has taken one repeat as new work.
    elif job.state == State.SUCCEEDED or (job.error and job.error.phase == Phase.RECOVER):
        cause = (
            f"Job {earlier[0].id} worked, and this test repeated it. If real jobs can be as alike "
            "as these, mend recover."
        )
    else:
        cause = f"Job {earlier[0].id} worked, and this test repeated it. {REPEATED}"
    return f"{complaint}\n{template.way_out(cause)}".rstrip()
