"""A job of the flow probe."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from leasewright.probe.verifiers import Outcome
from leasewright.tasks.job import JobLog
from leasewright.tasks.spec import TaskSpec
from leasewright.worker.execution.executor import PhaseExecutor
from leasewright.worker.execution.readiness import Readiness
from leasewright.worker.execution.unstored_job import UnstoredJob

_SILENT = logging.Logger("leasewright.probe", logging.CRITICAL + 1)


class ProbeJob(UnstoredJob):
    def __init__(
        self, name: str, slot: int, spec: TaskSpec, args: Mapping[str, Any], readiness: Readiness
    ) -> None:
        self.executor = PhaseExecutor(spec, readiness, lambda _: self)
        super().__init__(self.executor, "probe", slot)
        self.executor.bind(flow := spec.arguments.validate(args))
        self.cost = spec.cost_of(flow)
        self.name = name
        self.result: Any = None
        self.error: Exception | None = None
        self._args = args

    @property
    def outcome(self) -> Outcome:
        return Outcome(
            args=self._args,
            workspace=self.workspace,
            receipt=json.loads(self.executor.receipt or "null"),
            result=self.result,
            artifacts=self.artifacts,
        )

    @property
    def log(self) -> JobLog:
        """Dropped, since the probe runs each job many times."""
        return JobLog(_SILENT, {})
