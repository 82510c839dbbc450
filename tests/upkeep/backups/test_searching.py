"""After a restore, `recover` is spared only the questions whose answers are known."""

import pytest

from leasewright import App, Flow, InvalidInput, NotSubmitted
from leasewright.browser.outages import Visit
from leasewright.model.work import new_job
from leasewright.store.db import schema
from leasewright.store.jobs import job_rows, workspaces
from tests.store.harness import SETTLE
from tests.support.stores import drain
from tests.upkeep.backups.steps import describe_tasks
from tests.upkeep.backups.test_claiming import succeed_with

pytestmark = pytest.mark.quick

PROFILES, JOBS = "abcd", 6


class Site:
    """An app whose `recover` reads the ledger in the given way."""

    def __init__(self, client, way):
        self.client, self.app, self.paid, self.calls = client, App(), [], 0
        site = self

        @self.app.task(name="render")
        class Render(Flow):
            number: int

            async def submit(self, job):
                return site.take(job.profile.name, job.workspace, self.number)

            async def recover(self, job):
                site.calls += 1
                own = [entry for entry in site.paid if entry[0] == job.profile.name]
                sought = f"#{self.number}." if way == "no marker" else job.workspace
                if way == "search":
                    job._run.outages.last = Visit(f"http://site/history?q={sought}", 200, False)
                    own = [entry for entry in own if sought in entry[1]]
                for _, title in own:
                    if sought.upper() in title.upper():
                        return title
                history = " ".join(title for _, title in own)
                raise NotSubmitted(history=history if way in ("history", "search") else None)

        for name in PROFILES:
            client.profiles.add(name, tags=["pool"])

    async def send(self):
        await drain(self.app)  # The store learns that the task is a flow.
        return [self.client.enqueue("render", {"number": n}, tag="pool") for n in range(JOBS)]

    def take(self, profile, workspace, number):
        self.paid.append((profile, title := f"Render #{number}. {workspace}"))
        return title

    async def go_on(self):
        marked = self.client.mark_restored(settle=0)
        await drain(self.app)
        assert self.client.audit().breaches == []
        assert sorted(title.split()[1] for _, title in self.paid) == [f"#{n}." for n in range(JOBS)]
        return marked


@pytest.mark.parametrize(
    ("way", "calls"),
    [
        ("marker", 2 * len(PROFILES) * JOBS),
        ("no marker", len(PROFILES) * JOBS),
        ("history", len(PROFILES) - 1 + JOBS),
    ],
)
async def test_a_restore_says_the_most_that_the_search_takes(client, way, calls):
    site = Site(client, way)
    await site.send()
    marked = await site.go_on()
    assert (marked.recover_calls, marked.recover_profiles) == (48, len(PROFILES))
    assert site.calls == calls


@pytest.mark.parametrize("way", ["marker", "history", "search"])
async def test_what_the_lost_time_paid_for_is_found_on_any_profile(client, way):
    site = Site(client, way)
    jobs = await site.send()
    site.take("a", jobs[1].workspace.upper() if way == "history" else jobs[1].workspace, 1)
    site.take("c", jobs[2].workspace, 2)
    site.take("d", jobs[3].workspace, 3)
    site.take("b", workspaces.after_edit(jobs[4].workspace), 4)
    await site.go_on()
    reasons = [client.jobs.get(job.id).reason for job in jobs]
    assert reasons == [None, None, None, None, "needs_decision", None]


def test_a_history_is_one_text():
    with pytest.raises(InvalidInput, match="one text"):
        NotSubmitted(history=[{"workspace": "w1"}])


@pytest.fixture
def pool(store):
    describe_tasks(store)
    for name in "ab":
        store.profiles.add(name, tags=["pool", "other"])
    return store


def test_a_history_answers_only_for_what_it_must_have_shown(pool):
    store = pool
    parent = store.enqueue(tag="pool")
    submitting = store.enqueue("flow", tag="pool")
    older = store.enqueue("flow", tag="pool", priority=-1)
    store.clock.advance(1)
    asker, like, odd, lost, priced = (
        store.enqueue("flow", tag="pool", priority=1) for _ in "12345"
    )
    elsewhere = store.enqueue("flow", tag="other")
    held = store.lease("a")
    held.claim()
    held.intent(submitting)
    (child,) = succeed_with(store, held, parent, new_job("flow", tag="pool"))
    store.client.mark_restored(settle=0)
    store.after(SETTLE)
    changes = [
        {"id": submitting, "created_at": store.from_now(0).timestamp(), "due_at": 9e9},
        {"id": odd, "workspace": "of another form"},
        {"id": lost, "edit_lost": True},
        {"id": priced, "price": 1},
    ]
    store.db.write(job_rows.change, changes)
    # Those that had begun on a profile would be in a lane of their own.
    lanes = [{"id": job.id, "lane": "flow "} for job in store.jobs.list(task="flow")]
    store.db.write(job_rows.change, lanes)

    held = store.lease("a")
    assert held.claim(1) == [asker]
    held.end(asker, not_submitted=True, history=frozenset())

    doubts = {job.id: job.profile for job in store.rows(schema.jobs) if job.state == "in_doubt"}
    left = dict.fromkeys([submitting, older, odd, lost, priced, elsewhere, child.id], "a")
    assert doubts == left | {asker: "b", like: "b"}


def test_no_job_starts_on_the_word_of_another(pool):
    first, second = (pool.enqueue("flow", tag="pool") for _ in "12")
    pool.client.mark_restored(settle=0)
    for name in "ab":
        held = pool.lease(name)
        assert held.claim(1) == [first]
        held.end(first, not_submitted=True, history=frozenset())
    assert [pool.state(job) for job in (first, second)] == ["queued", "in_doubt"]


def test_the_cost_is_told_before_and_after_the_marking(cli, folder):
    cli("profile add a --tag pool"), cli("profile add b --tag pool")
    cli("enqueue unheard_of --tag pool")
    cli("enqueue unheard_of --tag pool --in 1h")
    (folder / "home" / "leasewright.db").rename(old := folder / "old.db")
    (folder / "home" / "leasewright.db").write_bytes(old.read_bytes())
    cost = "up to 4 calls of recover, on 2 profiles"
    assert cost in cli("worker tasks.py --drain").err
    assert cost in cli("restore --in-place").out
