"""A job's workspace is its marker on the site, and all that `recover` has after a restore.

So whatever happened after the backup must have used a workspace that can be worked out again.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from string import digits
from typing import Any

from leasewright.model.references import Upstream
from leasewright.model.work import NewJob, map_files

_FIRST, _EDITED = "w", "v"
# What differs each time that the same code asks for the same work.
_FLEETING = re.compile(
    r"""(?:[0-9]{4}-?[0-9]{2}-?[0-9]{2}[T _-])?                    # a time of day, with its date
        (?<![0-9])[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]++)?
    | [0-9]{4}-?[0-9]{2}-?[0-9]{2}[T _-][0-9][0-9:_-]{3,7}        # the same in other spellings
    | (?<![0-9])(?:1[6-9]|2[0-9])[0-9]{8,}+(?:\.[0-9]++)?         # a time as one number
    | (?<![0-9])[0-9]++\.[0-9]{6,}+                               # a clock's or a random number
    | (?<![\w-])(?=[\w-]{0,64}[0-9])(?![0-9]++\b)[\w-]{20,}+      # a token or a UUID
    | (?<![^\W_])(?=[a-f]*+[0-9])(?=[0-9]*+[a-f])[0-9a-f]{6,}+    # a shorter one
    """,
    re.VERBOSE,
)
_QUERY = re.compile(r"""(?<=\?)[^\s"?=]++=[^\s"?]*+""")
_SIGNED = re.compile(r"(?i)sig|token|expir|exp=|auth|key|policy|hmac|hash|nonce|[\w%-]{16}")
_NAMING = re.compile(r"(?i)(?:\w*_)?(?:id|file|name|filename|path)=")
_NUMBER = re.compile(r"([0-9]{1,20})")
_STEM = re.compile(r"(?=([0-9a-f]{20}))")
_NUMBERS_KEPT = 100
_AS_LETTERS = str.maketrans(digits, "ghijklmnop")


def after_edit(workspace: str) -> str:
    """A submission under this one shows that the job's arguments were changed before it."""
    return _EDITED + workspace[1:]


def after_resubmit(workspace: str) -> str:
    return _FIRST + _digest([workspace[1:], "again"])[:20]


def is_edited(workspace: str) -> bool:
    return workspace.startswith(_EDITED)


def stems_in(history: str) -> frozenset[str]:
    """All in a text that could be a workspace without its first letter, which an edit changes."""
    return frozenset(_STEM.findall(history.lower()))


def is_absent(workspace: str, stems: frozenset[str]) -> bool:
    """Whether a history with these stems surely lacks it, both as it is and as an edit makes it."""
    return stems_in(workspace[1:]) == {workspace[1:]} and workspace[1:] not in stems


def of_followups(
    parent: Any, jobs: Sequence[NewJob], upstream: Mapping[int, str], keyed: Callable[[str], str]
) -> list[str]:
    """Those that the follow-ups get whenever this parent asks for them.

    One is known by its key, or else by the lasting parts of its request, and among those that are
    alike by its turn. `upstream` has the workspaces of the stored jobs that they wait for.
    """
    keys = _without_ids(parent, jobs, [job.key or "" for job in jobs])
    requests = _without_ids(parent, jobs, [job.gist or gist(job) for job in jobs])
    known: dict[Upstream | None, str] = {id: own[1:] for id, own in upstream.items()}
    alike: Counter[str] = Counter()
    of_task = Counter(job.task for job in jobs)
    found = []
    for job, key, request in zip(jobs, keys, requests, strict=True):
        awaited = sorted(known.get(each, "") for each in job.after)
        # A flow collects the same submission again, so its one next step is the same work.
        lone = parent.receipt is not None and of_task[job.task] == 1
        # But with another answer it is other work, and must not get the first one's result.
        chosen = () if key else job.answers
        alike[work := _digest([job.task, key or lone or [request, awaited], *chosen])] += 1
        known[job.handle] = work
        # Two parents may ask for one key, and next time the other may be first.
        facts = [key] if job.key == key else [parent.workspace[1:], work, alike[work]]
        found.append(_FIRST + keyed(_digest(facts))[1:21])
    return found


def _digest(facts: Sequence[Any]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def gist(job: NewJob) -> str:
    """The lasting parts of a request: a digest of its words in letters, and its first numbers."""
    files = map_files(job.files, lambda file: re.sub(r"[0-9]{4}-[0-9-]{5}", "", file.name))
    references = json.loads(job.stored_references(lambda _: None) or "{}")
    request = json.dumps([json.loads(job.args), files, references], sort_keys=True)
    request = _QUERY.sub(_unsigned, request) if "?" in request else request
    request = _FLEETING.sub("", request) if any(each in request for each in digits) else request
    parts = _NUMBER.split(request, _NUMBERS_KEPT)
    # The parent may run on another profile next time.
    route = "" if job.follows_parent else job.route
    return " ".join([_digest([route, job.region, parts[::2]]).translate(_AS_LETTERS), *parts[1::2]])


def _unsigned(query: re.Match[str]) -> str:
    """Of a signed URL's query, only what names the file lasts."""
    if not _SIGNED.search(query[0]):
        return query[0]
    return "&".join(filter(_NAMING.match, query[0].split("&")))


def _without_ids(parent: Any, jobs: Sequence[NewJob], texts: list[str]) -> list[str]:
    """A parent that is a follow-up gets a new id after a restore, and may have passed it on.

    A number that all the follow-ups of a task have in one place may be that id, and tells none
    of them from another.
    """
    if parent.parent is None:
        return texts
    parts = [_NUMBER.split(text) for text in texts]
    seen: dict[tuple[str, int], set[str]] = defaultdict(set)
    for job, own in zip(jobs, parts, strict=True):
        for place in range(1, len(own), 2):
            seen[job.task, place].add(own[place])
    return [
        "".join("#" if len(seen[job.task, at]) == 1 else part for at, part in enumerate(own))
        for job, own in zip(jobs, parts, strict=True)
    ]
