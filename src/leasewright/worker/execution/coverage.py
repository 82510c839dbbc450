"""Says what `send_once` did not cover, or had to stop, in a `submit`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from leasewright.model.url_patterns import READS, Pattern, shown

if TYPE_CHECKING:
    from leasewright.browser.send_once.cover import SendOnce

UNCOVERED = "send_once did not cover"
"""How each warning starts that fails a test in the sandbox."""

_MOST_NAMED = 10


def warnings(sender: SendOnce | None, pattern: Pattern | None) -> Iterator[str]:
    if sender is None:
        if pattern:
            yield f"{UNCOVERED} the submission, because the flow has no tab. Remove the option."
        return
    for request in sender.stopped:
        yield (
            f"send_once stopped a second {request} in one submit. If the site needs both, give "
            "it a pattern that only the paying request matches."
        )
    for request, why in sender.missed.items():
        yield f"{UNCOVERED} {request}, because {why}. Chromium sent it, and may repeat it."
    for address in sender.held_back:
        yield (
            f"send_once held back the event stream from {address} until its end. Only a `fetch` "
            "in the job's own tab gets an answer as it arrives."
        )
    if pattern and not sender.matched.is_set():
        writes_first = sorted(sender.seen, key=lambda seen: seen[0] in READS)
        named = [f"{method} {address[:200]}" for method, address in writes_first[:_MOST_NAMED]]
        if more := len(writes_first) - len(named):
            named.append(f"and {more:,} more")
        yield (
            f"{UNCOVERED} the submission: no request that it can take over matched "
            f"{shown(pattern)}. During submit it saw {', '.join(named) or 'no request'}. "
            "Give it the pattern of the request that submits. If the site submits by a GET or a "
            "WebSocket message, or the flow through `request`, remove the option."
        )
