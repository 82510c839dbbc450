"""A server's `--budget`, and what its agent is told of prices and of what is left."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace

from leasewright.agents.tool import Answer, Tool
from leasewright.client.client import Client, backend_of
from leasewright.client.jobs import calls
from leasewright.model.funds import spell_budget
from leasewright.model.money import spell
from leasewright.tasks.app import App
from leasewright.tasks.spec import TaskSpec

_TABS = (
    "This server has a budget, which cannot count what is clicked in a tab. So pay for nothing in "
    "a tab unless your user asks for that."
)


class Budget:
    """With nothing `given`, it has no limit and reads nothing."""

    def __init__(
        self, client: Client, app: App, profiles: Sequence[str] = (), given: Sequence[str] = ()
    ) -> None:
        self._backend, self._app = backend_of(client), app
        self.stored = calls.start_budget(self._backend, app, profiles, given) if given else None

    def describe(self, spec: TaskSpec) -> str:
        """For the description of a task's tool."""
        unit = spec.flags.unit
        if self.stored is None:
            return _price(spec, unit) if unit else ""
        if unit is None:
            return "It has no stated price, so this server's budget holds back only its follow-ups."
        if unit not in self.stored.by_unit:
            refused = f"This server's budget allows no {unit}, so a call that costs any is refused."
            return f"{_price(spec, unit)} {refused}"
        amount, period = self.stored.by_unit[unit]
        return (
            f"{_price(spec, unit)} This server's budget is {spell_budget(amount, unit, period)}, "
            "and answers have budget_left. A call that does not fit is refused, and only a person "
            "can raise the budget."
        )

    def with_warning(self, tools: list[Tool]) -> list[Tool]:
        """The tools of tabs, with word that the budget does not count what is done in one."""
        return [
            replace(each, description=f"{each.description} {_TABS}")
            if self.stored and each.name in ("open_tab", "click")
            else each
            for each in tools
        ]

    async def left(self) -> Answer:
        if self.stored is None:
            return {}
        left = await asyncio.to_thread(calls.left, self._backend, self._app, self.stored)
        return {"budget_left": {unit: str(amount) for unit, amount in left.items()}}


def _price(spec: TaskSpec, unit: str) -> str:
    if spec.flags.price is not None:
        each = spell(spec.flags.price, unit)
    else:
        each = f"an amount of {unit} that depends on its arguments"
        if (usual := _default_price(spec)) is not None:
            each += f": {spell(usual, unit)} with their defaults"
    return f"Each submission costs {each}. The job's answer has its cost."


def _default_price(spec: TaskSpec) -> int | None:
    """None if the cost needs an argument that has no default."""
    flow = spec.target
    # This is the user's code, which may raise anything at arguments that are missing.
    with contextlib.suppress(Exception):
        required = any(each.is_required() for each in flow.model_fields.values())
        # A validator could change what the cost reads, so such a flow cannot be built without it.
        partial = required and not flow.__pydantic_decorators__.model_validators
        cost = spec.cost_of(flow.model_construct() if partial else spec.arguments.validate({}))
        return cost.amount if cost else None
    return None
