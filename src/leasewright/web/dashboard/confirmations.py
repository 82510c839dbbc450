"""What a page asks before an action, with the numbers as they are at that moment."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request

from leasewright.client.client import backend_of
from leasewright.client.jobs import actions
from leasewright.errors import Conflict
from leasewright.model import limits, quotes
from leasewright.model.profile_settings import SETTINGS
from leasewright.model.records import ProfileRecord, State
from leasewright.model.values import check_name, clip, count, moment, quoted
from leasewright.profiles.removal import refuse_during_sign_in
from leasewright.profiles.settings import check_options
from leasewright.store.views import filter_names, holders, impact, paused_tasks
from leasewright.store.views.impact import Doubt, Impact
from leasewright.web.api import paying
from leasewright.web.api.common import TheClient
from leasewright.web.api.jobs import BatchCause, Chosen
from leasewright.web.api.lease_waits import left_view
from leasewright.web.api.overview import MOST_RESUMED
from leasewright.web.api.profiles import ProfileSettings
from leasewright.web.dashboard.profile_pages import left_views

_Time = Annotated[float, Query(ge=0, le=2**33)]

router = APIRouter(prefix="/ask", include_in_schema=False)

_NAMED = 3
_RETRIED = {
    State.QUEUED: "will start again, and may cost money.",
    State.WAITING: "will ask the site for the earlier result again.",
    State.IN_DOUBT: "will be in doubt. What the site did not take may then cost money.",
}
_DOUBTS = {
    Doubt.NEVER_SIGNED_IN: "was never signed in",
    Doubt.SIGNED_OUT: "was signed out at its last check",
    Doubt.WRONG_IDENTITY: "did not show the right user at its last check",
    Doubt.BACKING_OFF: "is backing off",
    Doubt.REGION_UNKNOWN: "has not shown its region yet",
}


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


@router.get("/jobs/dismiss")
def ask_about_dismissing(
    client: TheClient, wanted: Chosen, failed_by: _Time, failed_after: _Time = 0
) -> Confirmation:
    """The times are the page's, so a failure that it did not count is left out."""
    ids = actions.to_dismiss(backend_of(client).db, wanted, failed_after, failed_by)
    if not ids:
        raise Conflict("By now, each of these jobs has been dismissed or retried.")
    after, by = (moment(each).isoformat() for each in (failed_after, failed_by))
    effect = "A dismissed job stays failed, and can still be retried."
    query: dict[str, int | str] = {"failed_after": after, "failed_by": by, "at_most": len(ids)}
    return Confirmation(f"Dismiss {count(len(ids), 'failed job')}? {effect}", query)


@router.get("/jobs/{verb}")
def ask_about_jobs(
    client: TheClient, verb: Literal["cancel", "retry"], wanted: Chosen, cause: BatchCause = None
) -> Confirmation:
    db = backend_of(client).db
    ids = actions.to_cancel(db, wanted) if verb == "cancel" else actions.to_retry(db, wanted, cause)
    if verb == "cancel":
        if not (number := len(ids)):
            raise Conflict("None of these jobs is unfinished.")
        effects = ["A submit that has started finishes first. Nothing is taken back on the site."]
    else:
        states = db.read_indexed(impact.of_retry, ids)
        effects = [_say(states[state], words) for state, words in _RETRIED.items()]
        why = "a profile that was removed, or that this token does not reach"
        effects.append(_say(len(ids) - (number := states.total()), f"cannot go on without {why}."))
        if not number:
            raise Conflict(_joined("None of these jobs can be retried.", *effects))
    words = _joined(f"{verb.title()} {count(number, 'job')}?", *effects)
    return Confirmation(words, {"at_most": len(ids)}, f"Working through {count(number, 'job')}.")


@router.get("/profiles/{name}/{verb}")
def ask_about_profile(
    request: Request, client: TheClient, name: str, verb: Literal["pause", "review", "remove"]
) -> Confirmation:
    profile, db = client.profiles.get(name), backend_of(client).db
    if verb != "remove":
        what = f"Pause {name} until someone resumes it"
        what = what if verb == "pause" else f"Send {name} to review, until someone approves it"
        return _if_any(f"{what}?", *_of_a_stop(db.read(impact.of_pause, name)))
    found = db.read(impact.of_removal, name)
    if found.submitted:
        raise Conflict(
            f"Profile {name} has {count(found.submitted, 'submitted job')} that no other profile "
            "can finish. Wait for them, or cancel them."
        )
    db.read(refuse_during_sign_in, name, left_view(request, name))
    wait = _wait_for_holder(request, profile)
    question = f"Remove {name}, with its saved login and its secrets? This cannot be undone."
    blocked = _say(found.blocked.total(), "will be blocked.")
    return Confirmation(
        _joined(question, blocked, *_effects(found), wait), meanwhile=wait, waits=True
    )


@router.post("/profiles/{name}/change")
def ask_about_change(
    request: Request, client: TheClient, name: str, settings: ProfileSettings
) -> Confirmation:
    """It takes the body of the change itself, since a proxy's password must not be in a URL."""
    profile, given = client.profiles.get(name), settings.model_dump(exclude_unset=True)
    if given.get("account", name) is None:
        given["account"] = name
    columns = {
        setting: value[0] if value and SETTINGS[setting].sealed else value
        for setting, value in check_options(given).items()
    }
    change = backend_of(client).db.read(impact.of_change, name, columns)
    found, moves = change.at_once, change.after.account != change.before.account
    wait = _wait_for_holder(request, profile) if moves else None
    effects = *_causes(found), *_effects(found), *_risks(change), wait
    return Confirmation(_if_any(f"Change {name}?", *effects).words, meanwhile=wait, waits=moves)


@router.get("/accounts/{name}/pause")
def ask_about_account(client: TheClient, name: str) -> Confirmation:
    found = backend_of(client).db.read(impact.of_account_pause, client.accounts.get(name).name)
    return _if_any(f"Pause account {name} until someone resumes it?", *_of_a_stop(found))


@router.get("/accounts/{name}/resume")
def ask_about_balance(client: TheClient, name: str) -> Confirmation:
    """Looking at the balance again is a resume, which must not end a pause unasked."""
    account = client.accounts.get(name)
    if not (account.paused or account.cooldown_until):
        return Confirmation(None)
    found = backend_of(client).db.read(impact.of_account_resume, name)
    rest = "paused" if account.paused else "in a cooldown"
    freed = _say(found.freed, "will no longer be blocked, unless the balance is too low.")
    kept = _say(found.still_blocked, "will stay blocked for another reason.")
    return Confirmation(
        _joined(f"Account {name} is {rest}. This ends that too.", freed, kept, "Resume it?")
    )


@router.get("/tasks/resume")
def ask_about_resuming(
    client: TheClient, task: Annotated[list[str], Query(max_length=MOST_RESUMED)], all: bool = False
) -> Confirmation:
    names = [check_name("task", each) for each in task]
    found = backend_of(client).db.read(paused_tasks.outlook, names)
    if not found.tasks:
        raise Conflict("Nothing was changed: someone has resumed that already.")
    which = f"task{'s' * (len(found.tasks) > 1)} {clip(', '.join(found.tasks), 300)}"
    priced = any(each.unit for each in client.tasks() if each.name in found.tasks)
    return Confirmation(" ".join([f"Resume {which}?", *_of_a_resume(found, all, priced)]))


@router.get("/tokens")
def ask_about_token(
    client: TheClient,
    tag: Annotated[list[str], Query(max_length=limits.TAGS)] = [],  # noqa: B006
) -> Confirmation:
    """An unused tag is not refused, since a team's admin may be about to add its first profile."""
    if not (unused := backend_of(client).db.read(filter_names.unused_tags, tag)):
        return Confirmation(None)
    return Confirmation(f"{' '.join(unused)} Add the token all the same?")


def _say(jobs: int, words: str, kind: str = "job") -> str:
    return f"{count(jobs, kind)} {words}" if jobs else ""


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _if_any(question: str, *effects: str | None) -> Confirmation:
    return Confirmation(_joined(question, *effects) if any(effects) else None)


def _of_a_stop(found: Impact) -> list[str]:
    sooner = ", unless another profile becomes able to help" * found.standby
    return [_say(found.blocked.total(), f"will be blocked until then{sooner}."), *_effects(found)]


def _causes(found: Impact) -> list[str]:
    named = found.blocked.most_common(_NAMED)
    said = [
        _say(jobs, f"will be blocked, {'each ' * (jobs > 1)}because {cause}.")
        if cause
        else _say(jobs, "will be blocked for want of that tag or account.")
        for cause, jobs in named
    ]
    rest = found.blocked.total() - sum(jobs for _, jobs in named)
    return [*said, _say(rest, "will be blocked for other reasons.")]


def _effects(found: Impact) -> list[str]:
    """All but the jobs that become blocked, for which each action has its own words."""
    return [
        _say(found.unrecovered, "in doubt will be blocked from recovery."),
        _say(found.stranded, "will be left with no profile to run on.", "already blocked job"),
        _say(found.elsewhere, "will be left to other profiles."),
        _say(found.unsure, f"will be left with no profile that is known to work{_doubts(found)}"),
        _say(found.freed, "will no longer be blocked."),
        _say(found.running, "will go on, but begin no submit.", "running job"),
    ]


def _doubts(found: Impact) -> str:
    facts = [f"{name} {_DOUBTS[doubt]}" for name, doubt in sorted(found.doubts.items())]
    facts[_NAMED:] = [f"and there are {len(facts) - _NAMED:,} more"] if facts[_NAMED:] else []
    words = f": {', '.join(facts)}." if facts else "."
    if {Doubt.NEVER_SIGNED_IN, Doubt.SIGNED_OUT} & {*found.doubts.values()}:
        words += (
            " A profile that its check finds signed out goes to review, which blocks its jobs,"
            " unless a login hook signs it in."
        )
    return words


def _risks(change: impact.ChangeImpact) -> list[str]:
    """What only a worker's next check can decide."""
    old, new, unfit = change.before.identity, change.after.identity, change.if_unfit
    held_up = _say(unfit.blocked.total(), "would then be blocked.")
    risks = []
    concerned = old or held_up or unfit.elsewhere or unfit.unsure or unfit.unrecovered
    if new and new != old and concerned:
        risks.append(f"It goes to review unless its next check finds {quoted(new)} signed in.")
    if change.checks_egress and held_up:
        risks.append("Its proxy and region are checked again before its next job, which may fail.")
    return [*risks, held_up] if risks else []


def _of_a_resume(found: paused_tasks.Outlook, every: bool, priced: bool) -> Iterator[str]:
    if every:
        yield "No job tries first."
    elif found.on_trial:
        which = "each" if found.on_trial == found.tasks else clip(", ".join(found.on_trial), 300)
        yield f"One job of {which} tries first, and the rest follow if it works."
    if found.going:
        yield f"{count(found.going, 'job')} will run."
    if found.unserved:
        yield f"{count(found.unserved, 'job')} will run once a worker has the task."
    if not (found.going or found.unserved):
        yield "No job will run now."
    elif priced:
        yield "Each that submits is paid for, as far as budgets and credit allow."
    if found.held:
        yield f"{count(found.held, 'job')} will still wait for something else."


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
