import pytest

from leasewright import AsyncClient, Conflict, NotFound

pytestmark = pytest.mark.quick


@pytest.fixture
def ids(client):
    client.profiles.add("me")
    return client.enqueue_many("visit", [{"profile": "me"}] * 250)


def test_many_jobs_come_in_the_order_given_and_each_once(client, ids):
    assert [job.id for job in client.jobs.get_many([3, 1, 3, 2])] == [3, 1, 2]
    with pytest.raises(NotFound, match="no job 999"):
        client.jobs.get_many([1, 999])


def test_all_are_cancelled_or_retried_or_none(client, ids):
    assert [job.state for job in client.jobs.cancel_many([1, 2])] == ["cancelled"] * 2
    with pytest.raises(Conflict, match="Job 3 cannot be retried"):
        client.jobs.retry_many([1, 2, 3])
    assert client.jobs.get(1).state == "cancelled"
    assert [job.state for job in client.jobs.retry_many([1, 2])] == ["queued"] * 2


async def test_iterating_has_no_page_limit_and_refuses_a_misspelt_name(client, ids):
    assert [job.id for job in client.jobs.iterate(profile="me")] == ids[::-1]
    assert [job.id for job in client.jobs.iterate(before=10, limit=2)] == [9, 8]
    with pytest.raises(NotFound, match="mee"):
        client.jobs.iterate(profile="mee")
    async with AsyncClient() as awaited:
        assert [job.id async for job in awaited.jobs.iterate(task="visit")] == ids[::-1]
