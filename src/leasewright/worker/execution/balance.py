"""Runs the balance hook for the jobs of one lease, and stores what it says."""

import asyncio
import logging
from collections.abc import Mapping

from leasewright.errors import InvalidInput
from leasewright.model import limits, money
from leasewright.model.values import clip
from leasewright.store.money import balances
from leasewright.store.money.balances import Reading
from leasewright.tasks.app import Registry
from leasewright.tasks.supply import Step
from leasewright.worker.evidence import summary
from leasewright.worker.execution.readiness import NotReady, Readiness

log = logging.getLogger("leasewright.worker")


class BalanceReader:
    def __init__(self, readiness: Readiness, registry: Registry) -> None:
        self.readings = 0
        self._readiness = readiness
        self._registry = registry
        self._turn = asyncio.Lock()

    @property
    def hook(self) -> Step | None:
        return self._registry.balances.find(self._readiness.held.for_user_code.tags)

    async def read(self, job: int, unit: str, readings: int) -> None:
        """Unless another job has had it read since there had been so many `readings`."""
        async with self._turn:
            if self.readings == readings and (hook := self.hook):
                reading = await self._ask(hook, unit)
                await self._readiness.held.writer.write(balances.record, job, reading)
                self.readings += 1

    async def _ask(self, hook: Step, unit: str) -> Reading:
        readiness, held = self._readiness, self._readiness.held
        await readiness.browser()
        since, incidents = held.lease.now(), readiness.incidents
        try:
            # What was paid while it waited for the locks is in its answer already.
            answer, since = await readiness.ask(hook)
            return Reading(since, {unit: None} | _amounts(answer, self._registry.units or {unit}))
        except NotReady:
            raise
        except Exception as error:
            # A sign-in page shows no balance.
            await readiness.confirm(incidents)
            why = clip(held.redact(f"the balance hook failed: {summary(error)}"))
            log.warning("Account %s pays for nothing, since %s", held.lease.account, why)
            return Reading(since, {unit: None}, why)


def _amounts(answer: object, units: set[str]) -> dict[str, int | None]:
    listed = ", ".join(sorted(units))
    if not isinstance(answer, Mapping):
        if (usual := money.default_unit(units)) is None:
            raise InvalidInput(f"It must return a dict, since the tasks' costs are in: {listed}.")
        answer = {usual: answer}
    if len(answer) > limits.UNITS:
        raise InvalidInput(f"It may return up to {limits.UNITS} units.")
    found: dict[str, int | None] = {
        money.check_unit(unit): money.check_amount("The balance", amount, signed=True)
        for unit, amount in answer.items()
    }
    if not found.keys() & units:
        raise InvalidInput(f"It returned no balance in a unit of the tasks' costs: {listed}.")
    return found
