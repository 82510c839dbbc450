"""The demo site's flow, at a price that depends on its arguments."""

import os

from leasewright import App
from tests.support.generation import Generate, is_signed_in

app = App()


@app.task(name="generate", cost=lambda flow: 2 * flow.seconds, poll_every=0.2, settle=0.1)
class Paid(Generate):
    seconds: int = 5


@app.check
async def signed_in(page):
    return await is_signed_in(page, os.environ["SITE"])
