"""A job of the flow probe."""

import json
import logging
from typing import Any

from leasewright.probe.template import Template
from leasewright.probe.verifiers import Outcome
from leasewright.tasks.job import JobLog
from leasewright.tasks.spec import TaskSpec
from leasewright.worker.execution.executor import PhaseExecutor
from leasewright.worker.execution.readiness import Readiness
from leasewright.worker.execution.unstored_job import UnstoredJob

_SILENT = logging.Logger("leasewright.probe", logging.CRITICAL + 1)


class ProbeJob(UnstoredJob):
    def __init__(
        self, name: str, slot: int, spec: TaskSpec, template: Template, readiness: Readiness
    ) -> None:
        self.executor = PhaseExecutor(spec, readiness, lambda _: self)
        super().__init__(self.executor, "probe", slot)
        self.in_flow = False
        """Whether the user's code is running."""
        self.flow_read_workspace = False
        self._args = template.filled(self.workspace)
        self.executor.bind(flow := spec.arguments.validate(self._args))
        self.cost = spec.cost_of(flow)
        self.name = name
        self.result: Any = None
        self.error: Exception | None = None

    @property
    def workspace(self) -> str:
        self.flow_read_workspace |= self.in_flow
        return self._workspace

    @workspace.setter
    def workspace(self, value: str) -> None:
        self._workspace = value

    @property
    def outcome(self) -> Outcome:
        return Outcome(
            args=self._args,
            workspace=self._workspace,
            receipt=json.loads(self.executor.receipt or "null"),
            result=self.result,
            artifacts=self.artifacts,
        )

    @property
    def log(self) -> JobLog:
        """Dropped, since the probe runs each job many times."""
        return JobLog(_SILENT, {})
