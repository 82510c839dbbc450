"""The flow probe: run each job alone, then both in forced orders, and compare."""

import inspect
from collections.abc import AsyncIterator, Mapping
from typing import Any

from leasewright.errors import InvalidInput, hint_of, message_of
from leasewright.model.money import Cost, spell
from leasewright.model.values import clip
from leasewright.model.work import each_file
from leasewright.probe.alone import AloneRuns
from leasewright.probe.flow_report import FlowReport, Trial
from leasewright.probe.order_runner import OrderRunner
from leasewright.probe.orders import Order, orders_for
from leasewright.probe.probe_job import ProbeJob
from leasewright.probe.tab import Inconclusive
from leasewright.probe.template import STAND_IN, WORKSPACE, Template, sentences
from leasewright.probe.verifiers import OTHER, Judge, JudgeVerifier, Verifier, differences
from leasewright.tasks.spec import TaskSpec


class FlowProbe:
    """Making one checks the request, and touches neither the profile nor the site."""

    def __init__(
        self,
        spec: TaskSpec,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        judge: Judge | None,
    ) -> None:
        if not (spec.flags.flow and spec.flags.browser):
            raise InvalidInput(f"Task {spec.name} is not a flow that uses a browser. Name one.")
        self.spec = spec
        self.templates = {"A": Template(spec.name, first), "B": Template(spec.name, second)}
        self._costs: dict[str, Cost | None] = {}
        for name, template in self.templates.items():
            for path in each_file(template.files):
                if not path.is_file():
                    raise InvalidInput(f"The input file {path} does not exist.")
            self._costs[name] = self._cost(template)
        a, b = self.templates.values()
        varied = differences(a.filled(), b.filled())
        if not (varied or a.holders):
            raise InvalidInput(
                "Both jobs have the same arguments, so a mix-up would not show. Make them differ."
            )
        if judge is not None and (not callable(judge) or inspect.iscoroutinefunction(judge)):
            raise InvalidInput("The judge must be a plain function of an Outcome, not async.")
        self._judge = judge
        # Mirrored, so that nothing which merely alternates or counts up passes for a sign.
        self._alone = "AB" if judge else "ABBA"
        self._to_vary = varied if len(varied) > 1 and not judge else []
        self._orders = orders_for(spec.steps)

    def warning(self, profile: str, go_ahead: str = "") -> str:
        costs = [self._costs[name] for name in self._alone + "AB" * len(self._orders)]
        most = len(costs) + len(self._to_vary)
        said = f"Probing {self.spec.name} makes up to {most} real submissions as profile {profile}."
        if unit := self.spec.flags.unit:
            costs += [self._cost(mixed) for mixed in map(self._mixed, self._to_vary) if mixed]
            total = spell(sum(cost.amount for cost in costs if cost), unit)
            said += f" They cost up to {total}, which counts against its account's budget."
        a, b = self.templates.values()
        if a.holders and set(a.holders) == set(b.holders):
            repeats = f"Each run gets its own {WORKSPACE} in {', '.join(a.holders)}."
        else:
            fewer = min(self.templates, key=lambda name: len(self.templates[name].holders))
            who = f"Job {fewer}" if a.holders or b.holders else "Each job"
            repeats = self.templates[fewer].way_out(f"{who} is submitted several times.")
        return sentences(said, go_ahead, repeats)

    def _cost(self, template: Template) -> Cost | None:
        try:
            flow = self.spec.arguments.validate(template.filled())
        except InvalidInput as error:
            if not template.holders:
                raise
            what = f"{WORKSPACE} stands for {len(STAND_IN)} lower-case letters and digits."
            raise InvalidInput(sentences(message_of(error), what), hint=hint_of(error)) from None
        return self.spec.cost_of(flow)

    def _mixed(self, name: str) -> Template | None:
        """Job A's arguments with one of job B's, or None if those make no job."""
        a, b = self.templates["A"].args, self.templates["B"].args
        args = {n: value for n, value in a.items() if n != name}
        mixed = Template(self.spec.name, args | ({name: b[name]} if name in b else {}))
        try:
            self._cost(mixed)
        except InvalidInput:
            return None
        return mixed

    async def run(self, runner: OrderRunner) -> FlowReport:
        trials: list[Trial] = []
        basis: list[str] = []
        doubts: list[str] = []
        try:
            alone = AloneRuns(runner, self.templates)
            verifier = await self._learn(alone)
            basis, doubts = verifier.basis, list(verifier.doubts)
            if not doubts:
                async for trial in self._try_orders(runner, alone, verifier):
                    trials.append(trial)
        except Inconclusive as reason:
            doubts.append(clip(str(reason)))
        return FlowReport(
            self.spec.name, tuple(trials), tuple(runner.submissions), tuple(basis), tuple(doubts)
        )

    async def _learn(self, alone: AloneRuns) -> Verifier:
        for name in self._alone[:2]:
            await alone.add(name)
        if self._judge:
            return JudgeVerifier(self._judge, alone.runs)
        for name in self._alone[2:]:
            await alone.add(name)
            verifier = alone.verifier()
            alone.refuse_if_lost([n for n in verifier.unseen if n not in verifier.to_vary])
        for name in verifier.to_vary:
            # Otherwise it stays a doubt.
            if mixed := self._mixed(name):
                verifier.note_varied(name, await alone.mixed(name, mixed))
        alone.refuse_if_lost(verifier.unseen)
        return verifier

    async def _try_orders(
        self, runner: OrderRunner, alone: AloneRuns, verifier: Verifier
    ) -> AsyncIterator[Trial]:
        # In the first, nothing comes between a job's steps up to its receipt.
        first, *others = self._orders
        jobs = await runner.play(first.moves(), stop_at=alone.is_amiss)
        for job in jobs:
            if not (job.error and job.executor.receipt):
                alone.refuse_if_amiss(job)
        refused = _objections(jobs, verifier)
        trial = _weigh(first, jobs, refused, runner, alone)
        if trial.outcome == "failed":
            yield trial
            failed = next(job for job in jobs if job.error)
            way_out = self.templates[failed.name].way_out("It was also a repeat.")
            said = f"Job {failed.name} failed after both jobs had submitted, one after the other."
            raise Inconclusive(sentences(said, way_out))
        if self._judge and refused:
            # These were the first repeats, so only one more, alone, can tell what did the harm.
            name = next(iter(refused))
            if verifier.objection(name, await alone.add(name)):
                raise alone.repeated(name, "was refused by your judge")
            others = []  # They cannot change the verdict, and the warning left out that run.
        yield trial
        for order in others:
            jobs = await runner.play(order.moves())
            yield _weigh(order, jobs, _objections(jobs, verifier), runner, alone)


def _weigh(
    order: Order,
    jobs: list[ProbeJob],
    objections: Mapping[str, str],
    runner: OrderRunner,
    alone: AloneRuns,
) -> Trial:
    crossed = [clip(f"Job {name}: {why}.") for name, why in objections.items()]
    a, b = (job.outcome.receipt for job in jobs)
    if alone.receipts_differ and a is not None and a == b:
        crossed.append("Both jobs got the same receipt.")
    failed = [runner.failure(job) for job in jobs if job.error]
    evidence = (*crossed, *failed)
    if crossed:
        return Trial(order.scope, order.title, "crossed", evidence)
    return Trial(order.scope, order.title, "failed" if failed else "kept", evidence)


def _objections(jobs: list[ProbeJob], verifier: Verifier) -> dict[str, str]:
    workspaces = {job.name: job.workspace for job in jobs}
    return {
        job.name: objection
        for job in jobs
        if not job.error
        and (objection := verifier.objection(job.name, job.outcome, workspaces[OTHER[job.name]]))
    }
