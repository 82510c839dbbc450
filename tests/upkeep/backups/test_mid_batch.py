"""A restore in the middle of a batch, judged by what the site saw."""

from collections import Counter

from leasewright import Client
from tests.faults.conftest import flows, make_fleet
from tests.faults.steps import assert_each_ran_once, generate, reaches
from tests.support.stores import add_signed_in

__all__ = ["flows", "make_fleet"]


def test_each_job_is_submitted_once(make_fleet, site, db_url, postgres, tmp_path, request):
    on_postgresql = db_url.startswith("postgresql")
    blobs = request.getfixturevalue("s3_location") if on_postgresql else None
    old = make_fleet(db=db_url, blobs=blobs)
    add_signed_in(old.client, site, tabs=1)
    worker = old.start()
    finished = reaches(old, generate(old, site, "finished"))
    site.hold_render("rendering")
    rendering = reaches(old, generate(old, site, "rendering"), "waiting")

    # At the backup, one submission is on the wire and four jobs have not begun.
    on_the_wire = site.hold_submission()
    jobs = [generate(old, site, f"fox {number}") for number in range(5)]
    on_the_wire.wait()
    old.client.backup(tmp_path / "backup")

    # After it, two jobs are submitted in full. The worker dies before it hears of the third.
    for job in jobs[2:]:
        old.client.jobs.cancel(job.id)
    on_the_wire.release()
    reaches(old, jobs[1])
    unanswered = site.hold_submission(after=True)
    for job in jobs[2:]:
        old.client.jobs.retry(job.id)
    unanswered.wait()
    worker.kill()
    unanswered.release()
    site.finish_render("rendering")
    assert len(site.submissions) == 5

    places = {"db": postgres.create_database(), "blobs": f"{blobs}-new"} if on_postgresql else {}
    new = make_fleet(**places)
    key = old.client._connection.settings.secret("key")
    with Client(new.db, home=tmp_path / "new", blobs=new.blobs, key=key) as new.client:
        restored = new.client.restore(tmp_path / "backup", settle=1)
        assert (restored.leases, restored.in_doubt) == (1, 5)
        assert new.start("--drain", env={"LEASEWRIGHT_KEY": key}).wait() == 0

        everything = [finished, rendering, *jobs]
        seen = Counter(submission.prompt for submission in site.submissions)
        assert seen == {job.args["prompt"]: 1 for job in everything}
        assert_each_ran_once(new, site, *everything)
