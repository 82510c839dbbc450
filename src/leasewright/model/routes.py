"""Where a job may run.

A *route* is `profile:NAME`, `account:NAME` or `tag:NAME`. From its intent on, a job has the route
`submitted:PROFILE`. A *lane* is a task and a required region. Jobs with the same route and lane
pass or fail the gate together, so the gate costs the same for one job as for a million.
"""

PROFILE = "profile"
ACCOUNT = "account"
TAG = "tag"
SUBMITTED = "submitted"


def route(kind: str, name: str) -> str:
    return f"{kind}:{name}"


def split_route(text: str) -> tuple[str, str]:
    kind, _, name = text.partition(":")
    return kind, name


def is_submitted(text: str) -> bool:
    return text.startswith(SUBMITTED)


def lane(task: str, region: str | None) -> str:
    return f"{task} {(region or '').casefold()}"


def split_lane(text: str) -> tuple[str, str]:
    """The task, and the required region in lower case, or an empty string."""
    task, _, region = text.partition(" ")
    return task, region
