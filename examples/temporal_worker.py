"""A Temporal activity that shares its accounts safely with other activities and workers.

SITE=http://... TEMPORAL_ADDRESS=localhost:7233 python examples/temporal_worker.py
"""

import asyncio
import os
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client as Temporal
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from leasewright import AsyncClient, LeaseLost


@activity.defn
async def balance(account: str, currency: str) -> str:
    try:
        async with AsyncClient() as client, client.lease(account=account, timeout=120) as context:
            page = await context.new_page()
            await page.goto(f"{os.environ['SITE']}/billing?currency={currency}")
            return await page.inner_text("#balance")
    except LeaseLost as lost:  # It is no Exception, so turn it into one that Temporal retries.
        raise ApplicationError(str(lost), type="LeaseLost") from None


@workflow.defn
class Balances:
    @workflow.run
    async def run(self, account: str, currencies: list[str]) -> list[str]:
        return await asyncio.gather(
            *(
                workflow.execute_activity(
                    balance, args=[account, currency], start_to_close_timeout=timedelta(minutes=5)
                )
                for currency in currencies
            )
        )


async def main() -> None:
    temporal = await Temporal.connect(os.environ["TEMPORAL_ADDRESS"])
    await Worker(temporal, task_queue="accounts", workflows=[Balances], activities=[balance]).run()


if __name__ == "__main__":
    asyncio.run(main())
