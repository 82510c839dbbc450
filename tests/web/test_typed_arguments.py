"""Text for a date or a length of time, as the form for one job sends it."""

from datetime import datetime, timedelta

from leasewright import App
from tests.support.stores import drain

app = App()


@app.task
async def book(at: datetime, stay: timedelta):
    return str(at + stay)


async def test_the_workers_offer_is_enough_to_refuse_what_it_would_misread(api, client):
    def send(**args):
        return api.post(
            "/jobs?check=true", json={"task": "book", "profile": "studio", "args": args}
        )

    await drain(app)
    refused = send(at="46112", stay="01:30")
    assert refused.is_client_error
    assert "'46112' is a number" in refused.text and "hours or minutes" in refused.text

    send(at="20260331", stay="1h 30m").raise_for_status()
    await drain(app)
    assert [job.result for job in client.jobs.list()] == ["2026-03-31 01:30:00"]
