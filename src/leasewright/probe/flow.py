"""The flow probe: run each job alone, then both in forced orders, and compare."""

import inspect
from collections.abc import Mapping
from typing import Any

from leasewright.errors import InvalidInput
from leasewright.model.money import Cost, spell
from leasewright.model.records import Phase
from leasewright.model.values import clip
from leasewright.model.work import each_file, new_job
from leasewright.probe.flow_report import FlowReport, Trial
from leasewright.probe.order_runner import OrderRunner
from leasewright.probe.orders import Order, orders_for
from leasewright.probe.probe_job import ProbeJob
from leasewright.probe.tab import Inconclusive
from leasewright.probe.verifiers import (
    Alone,
    Judge,
    JudgeVerifier,
    Outcome,
    TraceVerifier,
    Verifier,
    differences,
)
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
        self.args = {"A": dict(first), "B": dict(second)}
        self._costs: dict[str, Cost | None] = {}
        for name, args in self.args.items():
            for path in each_file(new_job(spec.name, args, profile="probe").files):
                if not path.is_file():
                    raise InvalidInput(f"The input file {path} does not exist.")
            self._costs[name] = self._cost(args)
        varied = differences(first, second)
        if not varied:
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
        self._receipts_differ = False

    def warning(self, profile: str) -> str:
        costs = [self._costs[name] for name in self._alone + "AB" * len(self._orders)]
        most = len(costs) + len(self._to_vary)
        said = f"Probing {self.spec.name} makes up to {most} real submissions as profile {profile}."
        if not (unit := self.spec.flags.unit):
            return said
        costs += [
            self._cost(mixed) for mixed in map(self._mixed, self._to_vary) if mixed is not None
        ]
        total = spell(sum(cost.amount for cost in costs if cost), unit)
        return f"{said} They cost up to {total}, which counts against its account's budget."

    def _cost(self, args: Mapping[str, Any]) -> Cost | None:
        return self.spec.cost_of(self.spec.arguments.validate(args))

    def _mixed(self, name: str) -> dict[str, Any] | None:
        """Job A's arguments with one of job B's, or None if those make no job."""
        a, b = self.args["A"], self.args["B"]
        mixed = {n: value for n, value in a.items() if n != name}
        mixed |= {name: b[name]} if name in b else {}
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
            verifier = await self._run_alone(runner)
            basis, doubts = verifier.basis, list(verifier.doubts)
            for order in () if doubts else self._orders:
                trials.append(
                    self._weigh(order, await runner.play(order.moves()), verifier, runner)
                )
                if trials[0].outcome == "failed":
                    raise Inconclusive("A job failed although nothing came between its steps.")
        except Inconclusive as reason:
            doubts.append(clip(str(reason)))
        return FlowReport(
            self.spec.name, tuple(trials), tuple(runner.submissions), tuple(basis), tuple(doubts)
        )

    async def _run_alone(self, runner: OrderRunner) -> Verifier:
        alone: Alone = [(name, await _run_one(runner, name)) for name in self._alone]
        receipts = [outcome.receipt for _, outcome in alone]
        self._receipts_differ = all(receipts.count(receipt) == 1 for receipt in receipts)
        if self._judge:
            return JudgeVerifier(self._judge, alone)
        verifier = TraceVerifier(alone)
        for name in verifier.to_vary:
            # Otherwise it stays a doubt.
            if (mixed := self._mixed(name)) is not None:
                verifier.note_varied(name, await _run_one(runner, "A", mixed))
        return verifier

    def _weigh(
        self, order: Order, jobs: list[ProbeJob], verifier: Verifier, runner: OrderRunner
    ) -> Trial:
        crossed = [
            clip(f"Job {job.name}: {objection}.")
            for job in jobs
            if not job.error and (objection := verifier.objection(job.name, job.outcome))
        ]
        a, b = (job.outcome.receipt for job in jobs)
        if self._receipts_differ and a is not None and a == b:
            crossed.append("Both jobs got the same receipt.")
        failed = [runner.failure(job) for job in jobs if job.error]
        evidence = (*crossed, *failed)
        if crossed:
            return Trial(order.scope, order.title, "crossed", evidence)
        return Trial(order.scope, order.title, "failed" if failed else "kept", evidence)


async def _run_one(
    runner: OrderRunner, name: str, args: Mapping[str, Any] | None = None
) -> Outcome:
    moves = [(name, phase) for phase in (Phase.CONFIGURE, Phase.ENTER, Phase.SUBMIT)]
    (job,) = await runner.play(list(moves), args)
    if job.error:
        raise Inconclusive(f"The flow does not work even alone. {runner.failure(job)}")
    return job.outcome
