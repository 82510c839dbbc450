"""`Payment`: what one run of a job costs, and what the site says when it will not take it."""

import contextlib

from leasewright.errors import Busy, OutOfCredit
from leasewright.lease.active_lease import ActiveLease
from leasewright.model.gate import Block
from leasewright.model.money import Cost
from leasewright.store.money import balances
from leasewright.store.profiles import health
from leasewright.store.runs import payments
from leasewright.tasks.spec import TaskSpec
from leasewright.worker.execution.balance import BalanceReader
from leasewright.worker.execution.readiness import NotReady


class Payment:
    def __init__(
        self, spec: TaskSpec, held: ActiveLease, job: int, balance: BalanceReader | None
    ) -> None:
        """A rehearsal has no `balance`, and pays for nothing."""
        self.cost: Cost | None = None
        self.unpaid = False
        self._spec, self._held, self._job, self._balance = spec, held, job, balance
        self._heeded = False

    async def reserve(self) -> str | None:
        """Set the price aside, or return why it cannot be paid."""
        cost, balance, job = self.cost, self._balance, self._job
        while cost and balance:
            readings, has_hook = balance.readings, balance.hook is not None
            answer = await self._held.writer.write(payments.reserve, job, cost, has_hook, job=job)
            if not answer.read_balance:
                return answer.refusal and self.refused(answer.refusal)
            await balance.read(job, cost.unit, readings)
        return None

    def refused(self, block: Block) -> str:
        self.unpaid = True
        return block.cause

    def correct(self, cost: Cost) -> None:
        self.cost = cost

    def store_cost(self) -> None:
        """For a job that has its intent."""
        if self.cost:
            self._held.writer.post(payments.set_cost, self._job, self.cost, job=self._job)

    def heed(self, error: BaseException) -> None:
        """Keep the account's other jobs from meeting the same refusal."""
        if self._heeded or not isinstance(error, Busy | OutOfCredit):
            return
        self._heeded, spec, post = True, self._spec, self._held.writer.post
        if isinstance(error, Busy):
            # Nothing says which step of a plain task submits, so none may start.
            post(health.back_off, error.seconds, not spec.flags.flow)
        else:
            price = self.cost.amount if self.cost and spec.flags.unit else None
            post(balances.run_dry, spec.name, spec.options.unit, price, error.resets_in)

    async def read_balance(self) -> None:
        if self._balance:
            with contextlib.suppress(NotReady):
                await self._balance.read(self._job, self._spec.options.unit, self._balance.readings)

    def end_back_off(self) -> None:
        if self._held.profile.busy_pause and self._spec.flags.flow:
            self._held.writer.post(health.end_back_off)
