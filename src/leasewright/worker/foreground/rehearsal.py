"""Takes a flow as far as its intent. No job is stored, so no crash can leave one for a worker."""

import asyncio
import json
import logging
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from leasewright.browser.lingering import Chain
from leasewright.errors import Cooldown, InvalidInput, LeasewrightError, NeedsReview
from leasewright.model import causes
from leasewright.model.money import exact
from leasewright.model.record_marks import shows
from leasewright.model.records import Evidence, Failure, Phase
from leasewright.model.values import to_json
from leasewright.model.work import ARGUMENTS, Claimed, NewJob, each_file, map_files
from leasewright.store.runs import references
from leasewright.tasks.arguments import Arguments
from leasewright.worker import evidence
from leasewright.worker.execution import phases
from leasewright.worker.execution.readiness import NotReady
from leasewright.worker.execution.run import JobRun, LeaseContext
from leasewright.worker.execution.tab_asker import TabAsker
from leasewright.worker.execution.unstored_job import UnstoredJob
from leasewright.worker.page_capture import PageCapture

log = logging.getLogger("leasewright.worker")


@shows(
    if_set=["cost", "unit"],
    ended=lambda each: f"failed in {each.error.phase}" if each.error else "before submit",
    error=lambda each: each.error and causes.summary(each.error.message),
)
@dataclass(frozen=True, slots=True, kw_only=True)
class Rehearsal:
    """This is the page where a flow would have submitted, or where it failed before that."""

    error: Failure | None
    """This is None if the flow came as far as `submit`."""
    url: str | None
    screenshot: bytes | None
    """This is a PNG, which a notebook shows."""
    evidence: Evidence | None
    cost: Decimal | None
    """This is what the submission would have cost."""
    unit: str | None

    def _repr_png_(self) -> bytes | None:
        return self.screenshot


class _ReachedIntent(BaseException):
    pass


class _RehearsalRun(JobRun):
    @cached_property
    def asker(self) -> TabAsker:
        """No job is stored, so its questions belong to none."""
        return TabAsker(self.held, self.scope, lambda: self.page)

    async def store_intent(self) -> None:
        raise _ReachedIntent

    async def leave_lock(self, error: BaseException) -> None:
        if isinstance(error, _ReachedIntent):
            await self.capture_page()
            await self.pass_page_on(Chain.NOTHING)
        await super().leave_lock(error)

    async def call(self, phase: Phase) -> Any:
        assert phase in (Phase.CONFIGURE, Phase.ENTER)
        return await super().call(phase)

    def warn(self, text: str) -> None:
        log.warning("%s", self.held.redact(text))

    def _enter(self, phase: Phase) -> None:
        self.phase = phase


def with_examples(job: NewJob, arguments: Arguments) -> tuple[NewJob, list[str]]:
    """Gives each missing argument its first example, and also returns their names."""
    schema, args, files = arguments.schema(), json.loads(job.args), dict(job.files)
    given = {*args, *files, *(job.references or ())}
    examples = {
        name: found[0]
        for name in schema.get("required", ())
        if name not in given and (found := schema["properties"][name].get("examples"))
    }
    for name, example in examples.items():
        if not arguments.takes_files(name):
            args[name] = example
            continue
        files |= map_files({name: example}, Path)
        for path in each_file({name: files[name]}):
            if not Path(path).is_file():
                raise InvalidInput(
                    f"The example of the argument {name} is the file {path}, which is not there.",
                    hint=f"Give one with --file {name}=PATH, or as a pathlib.Path.",
                )
    return replace(job, args=to_json(ARGUMENTS, args), files=files), list(examples)


def unstored(job: NewJob, files: str | None) -> Claimed:
    blank: dict[str, Any] = dict.fromkeys(Claimed._fields) | {"id": 0, "workspace": ""}
    refs = job.stored_references(lambda id: id)
    return Claimed(**blank)._replace(task=job.task, args=job.args, files=files, refs=refs)


async def prepare(context: LeaseContext, claimed: Claimed) -> JobRun:
    if claimed.refs is not None:
        db = context.readiness.held.resources.backend.db
        found = await asyncio.to_thread(db.read_indexed, references.resolve, claimed)
        claimed = claimed._replace(args=found.args, files=found.files)
    return _RehearsalRun(context, claimed, 0, lambda run: UnstoredJob(run, "rehearsal"))


async def rehearse(run: JobRun) -> Rehearsal:
    held, error = run.held, None
    try:
        await phases.perform(run)
    except _ReachedIntent:
        run.readiness.note_progress()
    except Exception as raised:
        error = raised
    finally:
        await run.abandon_page()
        await run.remove_files()
        if run.unsettled:
            await asyncio.sleep(run.options.settle)
    capture = run.capture or PageCapture()
    failure = None
    if error:
        await _excuse(run, error)
        failure = evidence.describe(held, run.phase, error, capture)
    url = capture.url and held.redact(capture.url)
    shown = capture.evidence(held.redact)
    cost = run.payment.cost
    return Rehearsal(
        error=failure,
        url=url,
        screenshot=capture.screenshot,
        evidence=shown,
        cost=cost and exact(cost.amount),
        unit=cost and cost.unit,
    )


async def _excuse(run: JobRun, error: Exception) -> None:
    """Raise if the cause lies outside the flow."""
    try:
        if isinstance(error, NotReady):
            raise error
        if isinstance(error, NeedsReview | Cooldown):
            raise NotReady(await run.readiness.obey(error, run.outages.outage))
        await run.confirm_signed_in()
    except NotReady as cause:
        raise LeasewrightError(f"The rehearsal stopped: {str(cause).rstrip('.')}.") from None
