"""What a page asks before an action, with the numbers as they are at that moment."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request

from leasewright.client.client import Client, backend_of
from leasewright.client.jobs import actions
from leasewright.errors import Conflict
from leasewright.model import limits, quotes, routes
from leasewright.model.records import ProfileRecord
from leasewright.model.values import count
from leasewright.profiles.removal import refuse_during_sign_in
from leasewright.store.views import holders, overview
from leasewright.store.views import tags as tag_views
from leasewright.web.api import paying
from leasewright.web.api.common import TheClient
from leasewright.web.api.jobs import BatchCause, Chosen
from leasewright.web.api.lease_waits import left_view
from leasewright.web.dashboard.profile_pages import left_views

router = APIRouter(prefix="/ask", include_in_schema=False)


@dataclass
class Confirmation:
    words: str | None
    """None if there is nothing to ask."""
    query: dict[str, int | str] = field(default_factory=dict)
    """What the action is to be sent with."""
    meanwhile: str | None = None
    """What to say while it takes its time."""
    waits: bool = False
    """It may wait for a lease, and that wait can be cancelled."""


@router.get("/jobs/pay")
def ask_about_paying(
    client: TheClient, wanted: Chosen, failed_by: float, cause: BatchCause = None
) -> Confirmation:
    """`failed_by` is the page's time, so a job that has failed anew since then is left out."""
    quote = paying.quote(client, wanted, cause, failed_by)
    if not quote.resubmitted:
        raise Conflict(
            "Nothing was paid for again: none of these jobs is still as this page showed it. "
            "Someone may have retried them. Look at them again."
        )
    free = "Retry, which costs nothing, only asks the site for the earlier result again."
    return Confirmation(f"Pay again? {quotes.describe(quote)}\n\n{free}", {"quote": quote.id})


@router.get("/jobs/{verb}")
def ask_about_jobs(
    client: TheClient, verb: Literal["cancel", "retry"], wanted: Chosen, cause: BatchCause = None
) -> Confirmation:
    db = backend_of(client).db
    ids = actions.to_cancel(db, wanted) if verb == "cancel" else actions.to_retry(db, wanted, cause)
    if not (number := len(ids)):
        which = "is unfinished" if verb == "cancel" else "can be retried"
        raise Conflict(f"None of these jobs {which}.")
    effect = {
        "cancel": "A submit that has started finishes first. Nothing is taken back on the site.",
        "retry": "Any that the site has not taken yet will be submitted, and may cost money.",
    }
    words = f"{verb.title()} {count(number, 'job')}? {effect[verb]}"
    return Confirmation(words, {"at_most": number}, f"Working through {count(number, 'job')}.")


@router.get("/profiles/{name}/{verb}")
def ask_about_profile(
    request: Request,
    client: TheClient,
    name: str,
    verb: Literal["pause", "review", "remove", "change"],
    account: str | None = None,
    tags: Annotated[str | None, Query(description="Separated by spaces or commas.")] = None,
) -> Confirmation:
    profile = client.profiles.get(name)
    if verb == "change":
        return _about_change(request, client, profile, account, tags)
    impact = backend_of(client).db.read(overview.impact_of_losing, [name])
    effects = _effects(impact.blocked, impact.elsewhere, "until then" if verb != "remove" else "")
    if verb != "remove":
        effects += _about_running(impact.running)
        what = f"Pause {name} until someone resumes it"
        what = what if verb == "pause" else f"Send {name} to review, until someone approves it"
        return Confirmation(" ".join([f"{what}?", *effects]) if effects else None)
    if impact.submitted:
        raise Conflict(
            f"Profile {name} has {count(impact.submitted, 'submitted job')} that no other profile "
            "can finish. Wait for them, or cancel them."
        )
    backend_of(client).db.read(refuse_during_sign_in, name, left_view(request, name))
    wait = _wait_for_holder(request, profile)
    question = f"Remove {name}, with its saved login and its secrets? This cannot be undone."
    return Confirmation(
        " ".join([question, *effects, wait or ""]).strip(), meanwhile=wait, waits=True
    )


@router.get("/accounts/{name}/pause")
def ask_about_account(client: TheClient, name: str) -> Confirmation:
    impact = backend_of(client).db.read(
        overview.impact_of_losing, client.accounts.get(name).profiles
    )
    effects = _effects(impact.blocked, impact.elsewhere, "until then") + _about_running(
        impact.running
    )
    question = f"Pause account {name} until someone resumes it?"
    return Confirmation(" ".join([question, *effects]) if effects else None)


@router.get("/accounts/{name}/resume")
def ask_about_balance(client: TheClient, name: str) -> Confirmation:
    """Looking at the balance again is a resume, which must not end a pause unasked."""
    account = client.accounts.get(name)
    if not (account.paused or account.cooldown_until):
        return Confirmation(None)
    rest = "paused" if account.paused else "in a cooldown"
    return Confirmation(
        f"Account {name} is {rest}. This ends that too, and its jobs go on. Resume it?"
    )


@router.get("/tokens")
def ask_about_token(
    client: TheClient,
    tag: Annotated[list[str], Query(max_length=limits.TAGS)] = [],  # noqa: B006
) -> Confirmation:
    """An unused tag is not refused, since a team's admin may be about to add its first profile."""
    if not (unused := backend_of(client).db.read(tag_views.unused, tag)):
        return Confirmation(None)
    return Confirmation(f"{' '.join(unused)} Add the token all the same?")


def _about_change(
    request: Request,
    client: Client,
    profile: ProfileRecord,
    account: str | None,
    tags: str | None,
) -> Confirmation:
    name = profile.name
    account = profile.account if account is None else account.strip() or name
    keeping = [routes.route(kind, name) for kind in (routes.PROFILE, routes.SUBMITTED)]
    keeping.append(routes.route(routes.ACCOUNT, account))
    kept_tags = profile.tags if tags is None else tags.replace(",", " ").split()
    keeping += [routes.route(routes.TAG, tag) for tag in kept_tags]
    impact = backend_of(client).db.read(overview.impact_of_losing, [name], keeping)
    effects = _effects(impact.blocked, impact.elsewhere, "for want of that tag or account")
    wait = _wait_for_holder(request, profile) if account != profile.account else None
    effects += [wait] if wait else []
    return Confirmation(
        " ".join([f"Change {name}?", *effects]) if effects else None,
        meanwhile=wait,
        waits=account != profile.account,
    )


def _effects(blocked: int, elsewhere: int, how: str) -> list[str]:
    effects = [f"{count(blocked, 'job')} will be blocked {how}".strip() + "."] if blocked else []
    return effects + (
        [f"{count(elsewhere, 'job')} will be left to other profiles."] if elsewhere else []
    )


def _about_running(running: int) -> list[str]:
    return [f"{count(running, 'running job')} will go on, but begin no submit."] if running else []


def _wait_for_holder(request: Request, profile: ProfileRecord) -> str | None:
    holder = request.state.client.accounts.get(profile.account).holder
    if (left := left_views(request).get(profile.name)) is not None:
        return f"This waits up to {left:.0f} s for a sign-in view that was left."
    if holder is None:
        return None
    if person := backend_of(request.state.client).db.read(holders.person, profile.name):
        return f"This waits up to 2 minutes, while {person.name} is signing in."
    jobs = f", once its {count(profile.running, 'running job')} can stop" * bool(profile.running)
    return f"This waits up to 2 minutes for {holder} to let go of the account{jobs}."
