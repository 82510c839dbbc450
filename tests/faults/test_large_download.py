"""A large file goes from the site to the blob store whole or not at all, and never by memory."""

import psutil

from tests.faults.steps import assert_nothing_is_left, generate, run
from tests.support.faulty_site import large_digest
from tests.support.stores import add_signed_in
from tests.support.waiting import until

MB = 1024 * 1024


def test_a_shutdown_publishes_nothing_and_the_next_worker_keeps_its_memory_flat(fleet, site):
    client = fleet.client
    add_signed_in(client, site)
    halfway = site.hold_large_download()
    job = generate(fleet, site, task="generate_large", megabytes=300)
    first = fleet.start()
    halfway.wait()

    assert first.stop() == 0
    stopped = client.jobs.get(job.id)
    assert (stopped.state, stopped.artifacts) == ("waiting", [])
    assert all(path.stat().st_size < 10 * MB for path in fleet.folder.glob("blobs/*/*"))
    assert_nothing_is_left(fleet)

    site.hold_render("a fox")
    second = fleet.start()
    run(fleet, "visit")
    processes = [psutil.Process(second.pid), *second.drivers()]
    sizes = []

    def finished():
        sizes.append(sum(process.memory_info().rss for process in processes))
        return client.jobs.get(job.id).final

    assert not finished()
    site.finish_render("a fox")
    until(finished, timeout=150, what="the download")

    (artifact,) = client.jobs.get(job.id).artifacts
    assert (artifact.size, artifact.sha256) == (300 * MB, large_digest(300))
    assert max(sizes) - sizes[0] < 75 * MB
    assert len(site.submissions) == 1
