"""What a message says to a person. Its title has only names, and never a site's text."""

from typing import NamedTuple
from urllib.parse import quote, urlencode

from leasewright.errors import without_hint
from leasewright.model.money import spell
from leasewright.model.records import BatchRecord, State
from leasewright.model.values import count
from leasewright.notify.plain_text import one_line
from leasewright.store.db.transaction import Tx
from leasewright.store.views import batch_views, questions
from leasewright.store.views.concerns import QUESTION_KINDS, Concern, Kind

_LISTED = 5
_CHOICES = 8
_LONG, _SHORT = 400, 160
_FAILURES_READ = 5_000


class Message(NamedTuple):
    title: str
    lines: list[str]
    page: str
    hint: str
    """The command that does what the page does."""


TEST = Message(
    "A test from Leasewright",
    ["You will be told here when something needs a person, and when a batch has ended."],
    "/",
    "",
)

# For each kind: the title of one, the title of several, and the page of one.
_WORDS = {
    Kind.SECRET_QUESTION: ("Profile {} needs an answer now", "{} profiles need an answer now", ""),
    Kind.HELD_QUESTIONS: ("", "Jobs need answers now", ""),
    Kind.QUESTIONS: ("", "Jobs have questions", ""),
    Kind.REVIEW: ("Profile {} needs review", "{} profiles need review", "/profiles/{}"),
    Kind.DECISIONS: ("", "Jobs need decisions", ""),
    Kind.PAUSED_TASK: ("Task {} is paused", "{} tasks are paused", "/#paused-task-{}"),
    Kind.PROXY: (
        "Profile {} cannot reach the network",
        "{} profiles cannot reach the network",
        "/profiles/{}",
    ),
    Kind.REGION: (
        "Profile {} is in the wrong region",
        "{} profiles are in the wrong region",
        "/profiles/{}",
    ),
    Kind.NO_PROFILE: ("Jobs for {} have no profile", "Jobs have no profile", "/"),
    Kind.NOT_READY: ("Profile {} cannot get ready", "{} profiles cannot get ready", "/profiles/{}"),
    Kind.NO_WORKER: ("No worker runs task {}", "No worker runs {} tasks", "/workers"),
    Kind.DEAD_WORKER: ("Worker {} has died", "{} workers have died", "/workers"),
    Kind.SCHEDULE: (
        "A schedule of task {} makes no jobs",
        "The schedules of {} tasks make no jobs",
        "/",
    ),
    Kind.BATCH_BUDGET: (
        "Batch {} has reached its budget",
        "{} batches have reached their budgets",
        "/batches/{}",
    ),
    Kind.ACCOUNT_BUDGET: (
        "Account {} has reached its budget",
        "{} accounts have reached their budgets",
        "/accounts/{}",
    ),
    Kind.AGENT_BUDGET: (
        "Jobs of {} wait for its budget",
        "Jobs of {} agents wait for their budgets",
        "/",
    ),
    Kind.CREDIT: ("Account {} is out of credit", "{} accounts are out of credit", "/accounts/{}"),
    Kind.BATCH_END: ("Batch {} has ended", "{} batches have ended", "/batches/{}"),
    Kind.FAILURES: ("", "Jobs have failed, of {} causes", ""),
}
_HINTS = {
    Kind.PAUSED_TASK: "Once it is mended, resume it with: leasewright task resume {}",
    Kind.NOT_READY: "Workers keep trying. Look at it with: leasewright profile show {}",
    Kind.NO_WORKER: "Start one with: leasewright worker FILE",
    Kind.DEAD_WORKER: "Start another with: leasewright worker FILE",
    Kind.SCHEDULE: "See it with: leasewright status",
    Kind.BATCH_END: "See it with: leasewright batch show {}",
}
_QUESTIONS = "/questions", "See them with: leasewright question list"
_LISTS = dict.fromkeys(QUESTION_KINDS, _QUESTIONS) | {
    Kind.DEAD_WORKER: ("/workers", "See them with: leasewright status"),
    Kind.SCHEDULE: ("/", "See them with: leasewright status"),
    Kind.BATCH_END: ("/batches", "See them with: leasewright batch list"),
    Kind.DECISIONS: (
        "/jobs?state=in_doubt",
        "See them with: leasewright job list --state in_doubt",
    ),
    Kind.FAILURES: ("/jobs?state=failed", "See them with: leasewright job list --state failed"),
}


def message(tx: Tx, found: list[Concern]) -> Message:
    """About concerns of one kind."""
    each = [_of_one(tx, concern) for concern in found[:_LISTED]]
    if len(found) == 1:
        return each[0]
    kind = found[0].kind
    lines = [f"{one.title}. {one_line(one.lines[0], _SHORT)}" for one in each]
    if more := len(found) - len(each):
        lines.append(f"And {more:,} more.")
    page, hint = _LISTS.get(kind, ("/", "See the jobs with: leasewright job list --state blocked"))
    return Message(_WORDS[kind][1].format(f"{len(found):,}"), lines, page, hint)


def _of_one(tx: Tx, concern: Concern) -> Message:
    kind, name = concern.kind, concern.name
    if kind in QUESTION_KINDS:
        return _of_questions(tx, concern)
    if kind in (Kind.FAILURES, Kind.DECISIONS):
        return _of_jobs(concern)
    title, _, page = _WORDS[kind]
    title, lines = title.format(name), [_sentence(concern.why)] if concern.why else []
    if concern.batch:
        batch = batch_views.get(tx, name)
        lines += _progress(batch)
        if kind is Kind.BATCH_END and (failed := batch.counts[State.FAILED]):
            title += f", with {count(failed, 'failed job')}"
            lines += ["", "Why they failed:", *_causes(tx, batch)]
    elif kind is Kind.NO_WORKER:
        lines.append("Its jobs wait until a worker that has this task is started.")
    hint = one_line(concern.hint, _LONG) or _HINTS[kind].format(name)
    return Message(title, lines, page.format(quote(name, safe="")), hint)


def _sentence(text: str) -> str:
    line = one_line(text, _LONG)
    return line[:1].upper() + line[1:] + ("" if line.endswith((".", "?", "!", "…")) else ".")


def _progress(batch: BatchRecord) -> list[str]:
    order = State.SUCCEEDED, State.FAILED, State.CANCELLED, *State
    parts = [
        f"{batch.counts[state]:,} {state.replace('_', ' ')}"
        for state in dict.fromkeys(order)
        if batch.counts[state]
    ]
    spent = " and ".join(spell(amount, unit) for unit, amount in batch.spent.items())
    lines = [f"Of {count(batch.total, 'job')}: {', '.join(parts)}."]
    return [*lines, f"It has cost {spent}."] if spent else lines


def _causes(tx: Tx, batch: BatchRecord) -> list[str]:
    shown = batch_views.failures(tx, batch.name, _FAILURES_READ)[:_LISTED]
    lines = [
        f"{count(each.count, 'job')}: {one_line(without_hint(each.message, each.hint), _SHORT)}"
        for each in shown
    ]
    rest = batch.counts[State.FAILED] - sum(each.count for each in shown)
    return [*lines, f"And {rest:,} more."] if rest > 0 else lines


def _whose(concern: Concern) -> str:
    """Such as `Job 7 of task pick`, or `3 jobs of task pick in batch may`."""
    jobs = f"Job {concern.ids[0]}" if concern.count == 1 else count(concern.count, "job")
    return f"{jobs} of task {concern.task}" + f" in batch {concern.batch}" * bool(concern.batch)


def _of_jobs(concern: Concern) -> Message:
    one, id = concern.count == 1, concern.ids[0]
    if concern.kind is Kind.FAILURES:
        state, title = State.FAILED, f"{_whose(concern)} failed"
        lines = [
            _sentence(concern.why),
            "More that fail of this cause get no message of their own.",
        ]
    else:
        state, title = State.IN_DOUBT, f"{_whose(concern)} need{'s' * one} a decision"
        lines = [
            f"{'It' if one else 'They'} may have been submitted, and only a person can tell. "
            "Look in the site's history, and then say what you found."
        ]
    if one:
        return Message(title, lines, f"/jobs/{id}", f"See it with: leasewright job show {id}")
    wanted = {"state": state.value, "task": concern.name}
    wanted |= {"batch": concern.batch} if concern.batch else {}
    flags = " ".join(f"--{name} {value}" for name, value in wanted.items())
    hint = f"See them with: leasewright job list {flags}"
    return Message(title, lines, f"/jobs?{urlencode(wanted)}", hint)


def _of_questions(tx: Tx, concern: Concern) -> Message:
    first = questions.one(tx, concern.ids[0])
    now = " now" * (concern.kind is not Kind.QUESTIONS)
    lines = [f"\u201c{one_line(first.text, _LONG)}\u201d"]
    if choices := [one_line(each.text, 40) for each in first.choices]:
        more = f", and {len(choices) - _CHOICES} more" * (len(choices) > _CHOICES)
        lines.append(f"The choices are: {', '.join(choices[:_CHOICES])}{more}.")
    if first.expires_at:
        minutes = round((first.expires_at.timestamp() - tx.now) / 60)
        span = count(minutes, "minute") if minutes else "less than a minute"
        lines.append(f"It waits for {span}, until {first.expires_at:%H:%M} UTC.")
    page = f"/questions/{first.id}"
    hint = f"Answer with: leasewright question answer {first.id}"
    if concern.kind is Kind.SECRET_QUESTION:
        return Message(_WORDS[concern.kind][0].format(concern.name), lines, page, hint)
    where = f"Batch {concern.batch}" if concern.batch else f"Task {concern.task}"
    if concern.count == 1:
        return Message(f"{where} needs an answer{now}", lines, page, hint)
    lines[0] = f"The first is: {lines[0]}"
    page, hint = _QUESTIONS
    page += f"?{urlencode({'batch': concern.batch})}" if concern.batch else ""
    return Message(f"{where} needs {count(concern.count, 'answer')}{now}", lines, page, hint)
