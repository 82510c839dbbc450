"""What `job show` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from decimal import Decimal

from leasewright.cli import output
from leasewright.cli.jobs import failure_report, paying
from leasewright.client.client import Client
from leasewright.client.prompt.text import ending
from leasewright.client.waiting.asking import how_to_answer
from leasewright.model import limits
from leasewright.model.money import spell
from leasewright.model.records import Event, JobRecord, Phase, State, Submission
from leasewright.model.values import count

_WORDS = {
    "intent": "submit: intent stored",
    "intent_cleared": "intent cleared: the site did not take it",
    "download": "download started",
    "replaced": "arguments replaced by a corrected row",
    "requeued": "queued again",
    "resubmitted": "to be submitted again",
}
_CHARGES = {
    "intent": "charged {}",
    "found": "charged {} for a submission that was found",
    "corrected": "cost corrected by {}",
    "refunded": "refunded {}",
    "not_submitted": "given back {}: the site did not take it",
}
_PHASE_STARTS = ("claimed", "phase", "intent", "receipt")
_RUN_ENDS = ("requeued", "waiting", "in_doubt", "succeeded", "failed", "cancelled")


@dataclass
class _Line:
    at: datetime
    text: str
    seconds: float | None = None


def print_report(client: Client, id: int, as_json: bool) -> None:
    job, events = client.jobs.get(id), client.jobs.events(id)
    evidence, files = failure_report.fetch(client, job)
    if as_json:
        more = {"screenshot": files.screenshot, "evidence": evidence, "events": events}
        output.print_json(asdict(job) | more)
        return
    output.print_fields([*_facts(job), *_questions(client, job)])
    if job.cost is not None or len(job.submissions) > (job.intent_at is not None):
        _print_submissions(job.submissions)
    if events:
        output.print_heading("Timeline")
        output.print_table(["Time", "Event", "Took"], _timeline(events))
    if job.error:
        output.print_heading("Failure" if job.state is State.FAILED else "Latest failure")
        failure_report.print_failure(job.error, evidence, files)


def _print_submissions(submissions: Sequence[Submission]) -> None:
    if not submissions:
        return
    output.print_heading("Submissions")
    output.print_table(
        ["Time", "Profile", "Workspace", "Receipt", "Cost", "End", "Why"],
        (
            [
                output.local_time(each.intent_at),
                each.profile,
                each.workspace,
                None if each.receipt is None else output.one_line(output.value(each.receipt), 100),
                "refunded" if each.refunded else paying.cost(each.cost, each.unit),
                each.end,
                output.one_line(each.why or "", 200),
            ]
            for each in submissions
        ),
    )


def _facts(job: JobRecord) -> Iterator[tuple[str, object]]:
    qualifier = job.phase if job.state is State.RUNNING else job.reason
    shown = output.state(job.state)
    yield "Job", job.id
    yield "Task", job.task
    yield "State", shown._replace(text=f"{job.state} ({qualifier})") if qualifier else shown
    # The detail of a job that succeeded only repeats its warnings.
    yield "Why", None if job.state is State.SUCCEEDED and job.warnings else job.detail
    for warning in job.warnings:
        yield "Warning", warning
    if not job.final:
        percent = None if job.progress is None else f"{job.progress:.0%}"
        yield "Progress", " ".join(filter(None, [percent, job.progress_text]))
    yield from {"Profile": job.profile, "Account": job.account, "Tag": job.tag}.items()
    yield from {"Region": job.region, "Key": job.key, "Priority": job.priority or None}.items()
    yield "Batch", job.batch and f"{job.batch}, row {job.row}"
    yield "Replaced by job", job.replaced_by
    yield "Parent job", job.parent
    yield "After jobs", output.one_line(", ".join(map(str, job.after)), 1000)
    yield "After batch", job.after_batch
    yield "Start time", output.local_time(job.run_at)
    yield "Attempts", job.attempts
    yield "Cost", paying.cost(job.cost, job.unit)
    yield "Workspace", job.workspace
    for name, given in job.args.items():
        yield "Argument", f"{name} = {output.one_line(output.value(given), 1000)}"
    for name, each in job.references.items():
        spelled = each if isinstance(each, str) else ", ".join(each)
        yield "Argument", f"{name} = {output.one_line(spelled, 1000)}"
    for name, files in job.files.items():
        yield "File", f"{name} = {files if isinstance(files, str) else ', '.join(files)}"
    for label, given in (("Receipt", job.receipt), ("Result", job.result)):
        yield label, None if given is None else output.one_line(output.value(given), 1000)
    for artifact in job.artifacts:
        yield "Artifact", f"{artifact.name} ({output.size(artifact.size)})"


def _questions(client: Client, job: JobRecord) -> Iterator[tuple[str, object]]:
    for each in client.questions.list(job=job.id, ended=True, limit=limits.PAGE_SIZE):
        how = ending(each) or f"answer it with: {how_to_answer(each)}"
        yield "Question", f"{each.id}: {output.one_line(each.text, 200)} ({how})"


def _timeline(events: Sequence[Event]) -> Iterator[list[str | None]]:
    day = None
    for line in _lines(events):
        at = line.at.astimezone()
        clock = f"{at:%H:%M:%S}.{at.microsecond // 1000:03}"
        took = None if line.seconds is None else output.duration(line.seconds)
        if at.date() != day and day is not None:
            yield [str(at.date()), None, None]
        yield [clock, line.text if day else f"{line.text} on {at.date()}", took]
        day = at.date()


def _lines(events: Sequence[Event]) -> Iterator[_Line]:
    lines: list[_Line] = []
    lease, phase, polls = None, None, 0
    folded: _Line | None = None
    for run in _runs(events):
        first, last = run[0], run[-1]
        if _is_bare_poll(run):
            if folded is None:
                lines.append(folded := _Line(first.at, ""))
                polls = 0
            polls += 1
            folded.text = f"{count(polls, 'poll')}, not ready"
            folded.seconds = (last.at - folded.at).total_seconds()
            continue
        folded = None
        for event in run:
            if phase and event.kind in (*_PHASE_STARTS, *_RUN_ENDS, "lock_queued", "place_queued"):
                phase.seconds, phase = (event.at - phase.at).total_seconds(), None
            if event.kind == "claimed" and lease != (lease := (event.account, event.token)):
                held = f"lease on {event.profile} held by {event.worker}, token {event.token}"
                lines.append(_Line(event.at, held))
            text = output.one_line(_describe(event), 300)
            by = f" (by {event.actor})" if event.actor else ""
            lines.append(line := _Line(event.at, text + by))
            if event.kind in ("claimed", "phase", "intent"):
                phase = line
    yield from lines


def _runs(events: Sequence[Event]) -> Iterator[list[Event]]:
    """The events, cut before each claim."""
    run: list[Event] = []
    for event in events:
        if run and (event.kind == "claimed" or run[-1].kind in _RUN_ENDS):
            yield run
            run = []
        run.append(event)
    if run:
        yield run


def _is_bare_poll(run: Sequence[Event]) -> bool:
    return (
        run[0].kind == "claimed"
        and run[-1].kind == "waiting"
        and run[-1].data.get("why") == "its result is not ready"
        and all(event.data.get("phase") == Phase.POLL for event in run)
    )


def _describe(event: Event) -> str:
    data = event.data
    match event.kind:
        case "claimed" if data["phase"] in (Phase.RUN, Phase.CONFIGURE):
            return f"{data['phase']}, attempt {data['attempt']}"
        case "claimed" | "phase":
            return str(data["phase"])
        case "place_queued":
            return str(data["why"])
        case "lock_queued":
            return f"waiting for lock {data['lock']}"
        case "lock_acquired":
            return f"lock {data['lock']} taken, waited {output.duration(data['waited'])}"
        case "lock_released":
            by = {"receipt": " at the receipt", "error": " by an error"}.get(data["by"], "")
            return f"lock {data['lock']} released{by}, held {output.duration(data['held'])}"
        case "receipt":
            how = "recovered" if data["recovered"] else "stored"
            return f"receipt {how}: {output.value(data['receipt'])}"
        case "charged":
            amount = Decimal(data["amount"])
            shown = amount if data["why"] == "corrected" else abs(amount)
            return _CHARGES[data["why"]].format(spell(shown, data["unit"]))
        case "artifact":
            return f"saved {data['name']} ({output.size(data['size'])})"
        case "traced":
            return f"traced. Get it with: leasewright job trace {event.job} --to trace.zip"
        case "log":
            return f"{data['level'].lower()}: {data['text']}"
        case "edited":
            return f"arguments edited: {', '.join(data['names'])}"
        case "sent_again":
            ways = {"replace": "replaced by job {}", "copy": "copied as job {}"}
            return ways.get(data["way"], "edited and sent again").format(data["as_job"])
        case "resolved" if data.get("replaced"):
            return f"receipt {'corrected' if data['submitted'] else 'taken back'} by a person"
        case "resolved":
            return f"resolved by a person: {'submitted' if data['submitted'] else 'not submitted'}"
        case "question_answered" if not event.actor:
            return f"question {data['question']} answered (by {data['by']})"
        case kind if kind.startswith("question_"):
            return f"question {data['question']} {kind.partition('_')[2].replace('_', ' ')}"
        case "write_refused":
            return f"refused {data['write']} by {event.worker} under the old token {event.token}"
    plain = _WORDS.get(event.kind, event.kind.replace("_", " "))
    return f"{plain}: {data['why']}" if data.get("why") else plain
