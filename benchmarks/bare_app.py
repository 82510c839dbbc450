"""The no-op task alone, in an app that every release can load."""

from benchmarks import plan
from leasewright import App

app = App()
ledger = plan.Ledger(plan.read())


@app.task
async def no_op(number: int):
    ledger.note(number)
