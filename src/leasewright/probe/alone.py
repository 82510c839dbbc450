"""The flow probe's runs of one job at a time.

The probe repeats each job, which real work never does. So it stops at the first sign that the site
treats a repeat differently, and does not count that against the flow.
"""

from collections.abc import Collection, Mapping
from functools import cached_property

from leasewright.model.records import Phase
from leasewright.model.values import clip
from leasewright.probe.order_runner import OrderRunner
from leasewright.probe.probe_job import ProbeJob
from leasewright.probe.tab import Inconclusive
from leasewright.probe.template import REPEATED, Template, sentences
from leasewright.probe.verifiers import Alone, Outcome, TraceVerifier, names_in_receipt

# So that the way out, which comes after a failure's text, is never cut off.
_FAILURE_LENGTH = 600


class AloneRuns:
    def __init__(self, runner: OrderRunner, templates: Mapping[str, Template]) -> None:
        self.runs: Alone = []
        self._runner = runner
        self._templates = templates

    async def add(self, name: str) -> Outcome:
        job = await self._play(name, self._templates[name])
        self.refuse_if_amiss(job)
        self.runs.append((name, job.outcome))
        if len(self.runs) == len(self._templates):
            self._refuse_one_name_for_both()
        return job.outcome

    async def mixed(self, argument: str, template: Template) -> Outcome:
        """Run job A with job B's value of one argument."""
        job = await self._play("A", template)
        if job.error:
            said = f"Both jobs worked alone, and job A then failed with job B's {argument}."
            cause = "The probe had sent each of those values before."
            raise Inconclusive(sentences(said, self._failure(job), template.way_out(cause)))
        return job.outcome

    def verifier(self, runs: int | None = None) -> TraceVerifier:
        args = {name: template.filled() for name, template in self._templates.items()}
        return TraceVerifier(self.runs[:runs], args, self._runner.flow_read_workspace)

    @property
    def receipts_differ(self) -> bool:
        """Some flows give all their jobs one receipt, which then says nothing."""
        first = [outcome.receipt for _, outcome in self.runs[:2]]
        return len(first) == len(self._templates) and first[0] != first[1]

    def is_amiss(self, job: ProbeJob) -> bool:
        earlier = [outcome.receipt for _, outcome in self.runs] if self.receipts_differ else []
        return job.error is not None or job.outcome.receipt in earlier

    def refuse_if_amiss(self, job: ProbeJob) -> None:
        if not self.is_amiss(job):
            return
        if not job.error:
            raise self.repeated(job.name, "got an earlier run's receipt")
        if job.name in dict(self.runs):
            raise self.repeated(job.name, "failed", self._failure(job))
        if self.runs:
            said = f"Job A worked alone, and job {job.name} then failed."
            cause = "If the flow is right, the site may have its arguments from job A, or earlier."
        else:
            said = f"Job {job.name} failed on its first run, alone."
            cause = "If the flow is right, the site may have its arguments from an earlier probe."
        way_out = self._templates[job.name].way_out(cause)
        raise Inconclusive(sentences(said, self._failure(job), way_out))

    def refuse_if_lost(self, unseen: Collection[str]) -> None:
        """These arguments leave no trace. That is the flow's doing only if they never did."""
        if lost := [name for name in unseen if name in self._shown_at_first]:
            raise self.repeated(self.runs[-1][0], f"no longer came back with its {lost[0]}")

    def repeated(self, name: str, what: str, detail: str = "") -> Inconclusive:
        said = f"Job {name} worked the first time, and {what} when the probe repeated it."
        return Inconclusive(sentences(said, detail, self._templates[name].way_out(REPEATED)))

    @cached_property
    def _shown_at_first(self) -> set[str]:
        return self.verifier(len(self._templates)).echoed

    def _refuse_one_name_for_both(self) -> None:
        (_, a), (_, b) = self.runs
        if not self.receipts_differ and (names := names_in_receipt(a, b)):
            said = (
                f"Jobs A and B have the same {names[0]} and got the same receipt, which shows it. "
                "So the site may have taken the two for one."
            )
            raise Inconclusive(sentences(said, self._templates["B"].way_out()))

    async def _play(self, name: str, template: Template) -> ProbeJob:
        moves = [(name, phase) for phase in (Phase.CONFIGURE, Phase.ENTER, Phase.SUBMIT)]
        (job,) = await self._runner.play(list(moves), template)
        return job

    def _failure(self, job: ProbeJob) -> str:
        return clip(self._runner.failure(job), _FAILURE_LENGTH)
