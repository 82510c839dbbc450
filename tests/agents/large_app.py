"""Tasks whose answers are large, or hold what JavaScript would change."""

import asyncio
from pathlib import Path

from leasewright import App, Fail, Flow

ROWS = {"rows": [{"id": n, "text": f'注文 "{n}"\n\\'} for n in range(12_000)]}
NAMES = [f"{n:03}-{'写真' * 30}.txt" for n in range(200)]
ODD = {"order": 2**53 + 1, "safe": 2**53 - 1, "text": "a\u2028b\0c😀"}

app = App()


@app.task(name="export", cost=2, settle=0)
class Export(Flow):
    async def submit(self):
        return "receipt"

    async def collect(self, job):
        for name in NAMES:
            await job.save(name, b"x")
        return ROWS


@app.task
async def odd():
    return ODD


@app.task
async def refuse():
    raise Fail("😀" * 3_900 + " is the cause")


@app.task
async def slow(until: str):
    while not Path(until).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    return "done"
