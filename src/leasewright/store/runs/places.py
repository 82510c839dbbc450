"""Gives a place under its account's `max_pending` to a flow that was claimed ahead of one."""

from collections.abc import Container

from leasewright.model import routes
from leasewright.model.profile_state import CLAIMED_FLOW, UNLIMITED
from leasewright.store.fence import FencedTx
from leasewright.store.profiles import profile_states
from leasewright.store.runs import admission, lanes, runs, transitions
from leasewright.store.runs.admission import Obstacle


def take(fenced: FencedTx, job: int, revision: int, flows: Container[str]) -> Obstacle | None:
    """Or say why not. Only an obstacle that is `awaited` is worth an open tab."""
    tx, row = fenced.tx, transitions.running(fenced, job)
    if row is None or row.cancel_requested:
        return Obstacle("it was cancelled")
    profile = profile_states.one(tx, fenced.lease.profile)
    if found := runs.obstacle_to_submit(tx, row, profile, revision):
        return Obstacle(found.cause)
    quota = profile_states.places(tx, [profile]).get(profile.account, UNLIMITED)
    if full := admission.of_account(row.route, row.lane, CLAIMED_FLOW, profile, quota, tx.now):
        if profile.wanted_by_other(profile.holder, tx.now):
            return Obstacle("another process asked for the account")
        # The holder then claims nothing, not even the poll that would make room.
        return admission.of_holder(profile, revision, tx.now) or full
    for head in lanes.heads(tx, profile.routes, 1, None).admitted:
        is_rival = routes.split_lane(head.lane)[0] in flows and not routes.is_submitted(head.route)
        if is_rival and head.priority > row.priority:
            return Obstacle(f"job {head.id} has a higher priority")
    runs.change(fenced, job, pending=True)
    return None
