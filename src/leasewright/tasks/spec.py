"""A registered task: its steps, its arguments and its options, all checked."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from leasewright.errors import InvalidInput
from leasewright.model.job_options import TASK_NAME
from leasewright.model.money import Cost, check_amount, exact
from leasewright.model.profile_state import TaskFlags
from leasewright.model.records import AGENT_TAB, Phase, TaskRecord
from leasewright.tasks import supply
from leasewright.tasks.arguments import Arguments
from leasewright.tasks.flow import Flow
from leasewright.tasks.options import RULES, Options
from leasewright.tasks.schedule import template
from leasewright.tasks.supply import Step

_FLOW_PHASES = [phase for phase in Phase if phase is not Phase.RUN]
_EVERYWHERE = ("page", "request", "job")


@dataclass(frozen=True)
class TaskSpec:
    name: str
    target: Any
    steps: Mapping[Phase, Step]
    arguments: Arguments
    options: Options

    @cached_property
    def flags(self) -> TaskFlags:
        browser = any(step.needs_browser for step in self.steps.values())
        poll = self.steps.get(Phase.POLL)
        by_request = poll is not None and "request" in poll.wants and "page" not in poll.wants
        flow, cost = Phase.SUBMIT in self.steps, self.options.cost
        return TaskFlags(
            flow=flow,
            paced=self.options.paced,
            browser=browser,
            browserless_poll=by_request and not self.options.keep_page,
            once=self.options.max_attempts == 1 and not (flow or self.name.startswith(AGENT_TAB)),
            unit=self.options.unit if flow and cost is not None else None,
            price=None if callable(cost) else cost,
        )

    def cost_of(self, flow: Any) -> Cost | None:
        """Of the job with these validated arguments. It raises `InvalidInput` if it cannot tell."""
        if self.flags.unit is None:
            return None
        if self.flags.price is not None:
            return Cost(self.flags.unit, self.flags.price)
        what = f"The cost of task {self.name}"
        try:
            amount = self.options.cost(flow)
        except Exception as error:
            raise InvalidInput(f"{what} raised {type(error).__name__}: {error}") from error
        return Cost(self.flags.unit, check_amount(what, amount))

    @property
    def sends_once(self) -> bool:
        """Whether it has a submission that the browser must be kept from repeating."""
        steps = (self.steps.get(phase) for phase in (Phase.CONFIGURE, Phase.ENTER, Phase.SUBMIT))
        has_tab = any("page" in step.wants for step in steps if step)
        return has_tab and self.options.send_once is not False

    def record(self) -> TaskRecord:
        return TaskRecord(
            name=self.name,
            flow=self.flags.flow,
            description=inspect.cleandoc(self.target.__doc__ or ""),
            arguments=self.arguments.schema(),
            recovers=Phase.RECOVER in self.steps,
            unit=self.flags.unit,
            cost=None if self.flags.price is None else exact(self.flags.price),
        )


def read_task(name: str, target: Any, options: Options) -> TaskSpec:
    if isinstance(target, type):
        spec = TaskSpec(name, target, _read_phases(target), Arguments(name, target), options)
    else:
        step, parameters = supply.read_step(f"Task {name}", target, _EVERYWHERE)
        arguments = Arguments.of_function(name, target, parameters)
        spec = TaskSpec(name, target, {Phase.RUN: step}, arguments, options)
        _refuse_flow_options(name, options)
    for schedule in options.schedule:
        template(name, schedule)
        spec.arguments.validate(schedule.args)
    if TASK_NAME not in vars(target):
        setattr(getattr(target, "__func__", target), TASK_NAME, name)
    return spec


def _read_phases(flow: type) -> dict[Phase, Step]:
    name = flow.__name__
    if not issubclass(flow, Flow):
        raise InvalidInput(f"A class that is a task must subclass Flow: class {name}(Flow).")
    for field in flow.model_fields:
        if field in _FLOW_PHASES:
            raise InvalidInput(
                f"{name} has a field named `{field}`, which is the name of a phase. "
                f"Rename the field, for example to `{field}_value`."
            )
        if field in supply.SUPPLIED:
            raise supply.reserved(name, field)
    if not hasattr(flow, Phase.SUBMIT):
        raise InvalidInput(f"{name} needs `def submit(self, page)`, returning the receipt.")
    steps: dict[Phase, Step] = {}
    for phase in _FLOW_PHASES:
        if (method := getattr(flow, phase, None)) is not None:
            has_receipt = phase in (Phase.POLL, Phase.COLLECT)
            offered = (*_EVERYWHERE, "receipt") if has_receipt else _EVERYWHERE
            steps[phase] = supply.read_closed_step(f"{name}.{phase}", method, offered, method=True)
    return steps


def _refuse_flow_options(name: str, options: Options) -> None:
    for option, rule in RULES.items():
        if rule.for_flows and getattr(options, option):
            raise InvalidInput(
                f"Task {name} is a function, and {option} is for flows. "
                "Remove the option, or write the task as a Flow."
            )
    if options.lock not in ("create", None):
        raise InvalidInput(
            f"Task {name} is a function, so it takes its own lock: "
            f"async with job.lock({options.lock!r})."
        )
