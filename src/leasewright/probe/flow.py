"""The flow probe: run each job alone, then both in forced orders, and compare."""

import inspect
from collections.abc import Mapping
from typing import Any

from leasewright.errors import InvalidInput
from leasewright.model.records import Phase
from leasewright.model.values import clip
from leasewright.model.work import each_file, new_job
from leasewright.probe.flow_report import FlowReport, Trial
from leasewright.probe.orders import Order, orders_for
from leasewright.probe.probe_job import ProbeJob
from leasewright.probe.signs import Alone, Judge, Referee, Signs, UsersJudge, differ
from leasewright.probe.stage import Stage
from leasewright.probe.tab import Inconclusive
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
        if not (spec.traits.flow and spec.traits.browser):
            raise InvalidInput(f"Task {spec.name} is not a flow that uses a browser. Name one.")
        self.spec = spec
        self.args = {"A": dict(first), "B": dict(second)}
        for args in self.args.values():
            for path in each_file(new_job(spec.name, args, profile="probe").files):
                if not path.is_file():
                    raise InvalidInput(f"The input file {path} does not exist.")
            spec.arguments.validate(args)
        if not differ(first, second):
            raise InvalidInput(
                "Both jobs have the same arguments, so a mix-up would not show. Make them differ."
            )
        if judge is not None and (not callable(judge) or inspect.iscoroutinefunction(judge)):
            raise InvalidInput("The judge must be a plain function of an Outcome, not async.")
        self._judge = judge
        # Mirrored, so that nothing which merely alternates or counts up passes for a sign.
        self._alone = "AB" if judge else "ABBA"
        self._orders = orders_for(spec.steps)
        self._receipts_differ = False

    def warning(self, profile: str) -> str:
        most = len(self._alone) + 2 * len(self._orders)
        return f"Probing {self.spec.name} makes up to {most} real submissions as profile {profile}."

    async def run(self, stage: Stage) -> FlowReport:
        trials: list[Trial] = []
        basis: list[str] = []
        doubts: list[str] = []
        try:
            referee = await self._run_alone(stage)
            basis, doubts = referee.basis, list(referee.doubts)
            for order in () if doubts else self._orders:
                trials.append(self._weigh(order, await stage.play(order.moves()), referee, stage))
                if trials[0].outcome == "failed":
                    raise Inconclusive("A job failed although nothing came between its steps.")
        except Inconclusive as reason:
            doubts.append(clip(str(reason)))
        return FlowReport(
            self.spec.name, tuple(trials), tuple(stage.submissions), tuple(basis), tuple(doubts)
        )

    async def _run_alone(self, stage: Stage) -> Referee:
        alone: Alone = []
        for name in self._alone:
            phases = (Phase.CONFIGURE, Phase.ENTER, Phase.SUBMIT)
            (job,) = await stage.play([(name, phase) for phase in phases])
            if job.error:
                raise Inconclusive(f"The flow does not work even alone. {stage.failure(job)}")
            alone.append((name, job.outcome))
        receipts = [outcome.receipt for _, outcome in alone]
        self._receipts_differ = all(receipts.count(receipt) == 1 for receipt in receipts)
        return UsersJudge(self._judge, alone) if self._judge else Signs(alone)

    def _weigh(self, order: Order, jobs: list[ProbeJob], referee: Referee, stage: Stage) -> Trial:
        crossed = [
            clip(f"Job {job.name}: {objection}.")
            for job in jobs
            if not job.error and (objection := referee.objection(job.name, job.outcome))
        ]
        a, b = jobs
        if self._receipts_differ and a.receipt is not None and a.receipt == b.receipt:
            crossed.append("Both jobs got the same receipt.")
        failed = [stage.failure(job) for job in jobs if job.error]
        evidence = (*crossed, *failed)
        if crossed:
            return Trial(order.scope, order.title, "crossed", evidence)
        return Trial(order.scope, order.title, "failed" if failed else "kept", evidence)
