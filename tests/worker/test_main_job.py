"""The whole path, on each database: enqueue, run, fetch."""

from leasewright import App
from leasewright.demo.site import expected_image, reference_image
from tests.support.generation import Generate, is_signed_in
from tests.support.stores import add_signed_in, drain


async def test_plain_jobs_run_in_order_on_every_route(each_client):
    client, app, seen = each_client, App(), []

    @app.task
    async def double(job, n: int):
        seen.append((job.profile.name, n))
        return n * 2

    client.profiles.add("a", tags=["pool"])
    client.profiles.add("b", account="team")
    jobs = [client.enqueue(double, {"n": n}, profile="a") for n in range(3)]
    jobs.append(client.enqueue("double", {"n": "3"}, account="team"))
    jobs.append(client.enqueue("double", {"n": 4}, tag="pool", priority=5))
    await drain(app)

    assert [client.jobs.get(job.id).result for job in jobs] == [0, 2, 4, 6, 8]
    assert [n for profile, n in seen if profile == "a"] == [4, 0, 1, 2]
    assert ("b", 3) in seen


async def test_parallel_generations_each_get_their_own_file(each_client, site, tmp_path):
    client, app = each_client, App()
    app.task(name="generate", poll_every=0.1)(Generate)

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    add_signed_in(client, site, tabs=4)
    jobs = []
    for n in range(6):
        reference = tmp_path / f"reference {n}.png"
        reference.write_bytes(reference_image(n))
        args = {"site": site.url, "prompt": f"fox {n}", "reference": reference}
        jobs.append(client.enqueue("generate", args, profile="studio"))
    await drain(app)

    assert len(site.submissions) == 6
    assert not any(submission.crossed for submission in site.submissions)
    for n, job in enumerate(jobs):
        (file,) = client.jobs.fetch(job.id, to=tmp_path / "out")
        assert file.read_bytes() == expected_image(f"fox {n}", reference_image(n))
        assert client.jobs.get(job.id).attempts == 1
