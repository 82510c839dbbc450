"""The tasks that the agents' servers and the workers of these tests have."""

import os
import subprocess
import sys

from leasewright import App, Fail, Schedule
from tests.support.generation import Generate, is_signed_in

SITE = os.environ["SITE"]

app = App()
print("printed while importing")


@app.task(name="generate", poll_every=0.2, settle=0.1)
class Moderated(Generate):
    async def configure(self, page, job):
        if self.prompt == "forbidden":
            raise Fail("the prompt is not allowed")
        await super().configure(page, job)


@app.check
async def signed_in(page):
    return await is_signed_in(page, SITE)


@app.task
async def noisy():
    """Print in every way."""
    print("printed by Python", flush=True)
    os.write(1, b"written to the descriptor\n")
    subprocess.run([sys.executable, "-c", "print('printed by a child')"])  # noqa: ASYNC221
    return sys.stdin.read()


@app.task(name="click", schedule=Schedule("0 0 1 1 *", profile="studio", args={"key": "k"}))
async def with_names_that_are_taken(key: str):
    if key == "bad":
        raise Fail("no such key")
    return key
