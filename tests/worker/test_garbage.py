"""A worker's own objects cost the garbage collector nothing."""

import gc

import pytest

from leasewright import App
from leasewright.worker.execution.run import JobRun
from tests.support.stores import drain

pytestmark = pytest.mark.quick


async def test_a_plain_job_is_freed_without_the_garbage_collector(client):
    app, alive = App(), []

    @app.task
    async def count(number: int):
        if number in (0, 19):
            alive.append(sum(type(each) is JobRun for each in gc.get_objects()))

    client.profiles.add("me")
    client.enqueue_many("count", [{"profile": "me", "args": {"number": n}} for n in range(20)])
    gc.disable()
    try:
        await drain(app)
    finally:
        gc.enable()
    assert alive[1] - alive[0] <= 2
