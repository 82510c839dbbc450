"""Adding up the lanes of open profiles changes no answer, and spares reading those profiles."""

import json
from collections import Counter

import pytest

from leasewright.model import funds, gate
from leasewright.model.profile_state import ProfileState
from leasewright.store import scope
from leasewright.store.db.schema import accounts, jobs, profiles, purses, tasks
from leasewright.store.profiles import profile_states
from leasewright.store.views import attention, batch_views, job_views, queue_scan, tally
from tests.store.db.test_plans import BACKLOG, MOST_WORK, Meter, fill

pytestmark = pytest.mark.quick

LATER = 9e9
CONDITIONS = {
    "open": (profiles, {"tabs": 2}),
    "abroad": (profiles, {"region": "US"}),
    "seen": (profiles, {"seen_region": "De"}),
    "misplaced": (profiles, {"region": "DE", "seen_region": "US"}),
    "unasked": (profiles, {"region_url": "https://example.com"}),
    "paused": (profiles, {"paused": True}),
    "review": (profiles, {"review": "Signed out"}),
    "cut-off": (profiles, {"route_error": "No proxy"}),
    "troubled": (profiles, {"trouble": "No browser."}),
    "asking": (profiles, {"question": 1}),
    "closed": (accounts, {"paused": True}),
    "resting": (accounts, {"cooldown_until": LATER}),
    "silent": (accounts, {"silent_until": LATER}),
    "busy": (accounts, {"busy_until": LATER}),
    "leased": (accounts, {"holder": "w", "holder_name": "w", "expires_at": LATER}),
    "dry": (accounts, {"dry": json.dumps({"credits": [LATER, 5, ["flow"], None]})}),
    "spent": (purses, {"budget": 0}),
    "poor": (purses, {"balance": 0, "read_at": LATER}),
    "unknown": (purses, {"trouble": "No balance"}),
}


def in_every_condition(store):
    """Each has two profiles with its name as a tag. The tag `mixed` has all the first ones."""
    names = [f"{name}{number}" for name in CONDITIONS for number in "12"]
    store.profiles.add_many(
        {"name": name, "tags": [name[:-1], *["mixed"] * (name[-1] == "1")]} for name in names
    )
    store.profiles.add("removed")
    places = [{kind: name} for name in names[::2] for kind in ("profile", "account")]
    places += [{"tag": tag} for tag in [*CONDITIONS, "mixed", "nobody"]] + [{"profile": "removed"}]
    rows = [place | region for place in places for region in ({}, {"region": "de"})]
    store.client.enqueue_many("flow", rows, batch="b")
    sent = store.client.enqueue_many("plain", [{"profile": n} for n in names[::2]], batch="b")
    store.profiles.remove("removed")

    def change(tx):
        tx.put(tasks, name="flow", flow=True, description="", arguments="", unit="credits", price=1)
        submitted = {"state": "waiting", "route": "submitted:" + jobs.c.profile}
        tx.run(jobs.update().where(jobs.c.id.in_(sent)).values(submitted))
        for name in names:
            table, values = CONDITIONS[name[:-1]]
            if table is purses:
                tx.put(purses, owner=funds.of_account(name), unit="credits", **values)
            else:
                tx.run(table.update().where(table.c.name == name).values(values))
        asking = accounts.c.name.startswith("asking")
        tx.run(accounts.update().where(asking).values(CONDITIONS["leased"][1]))

    store.db.write(change)


def all_that_is_shown(store):
    found = store.db.read(attention.read)
    blocked = [(each.reason, each.jobs, dict(each.causes)) for each in found.blocked]
    batch = store.client.batches.show("b")
    listed = store.jobs.list(limit=1_000)
    assert batch.counts == Counter(job.state for job in listed)
    return store.counts(), found.open_jobs, blocked, set(found.cannot_pay), batch, listed


def test_it_says_what_the_gate_says_of_every_profile(store, monkeypatch):
    monkeypatch.setattr(attention, "SHOWN", 1_000)
    in_every_condition(store)
    quick = all_that_is_shown(store)
    assert store.counts() == store.counts_of_listed()
    assert {"profile:", "submitted:"} < {each.route for each in store.db.read(tally.of_store).lanes}

    def every_profile(tx, lanes):
        found = profile_states.serving(tx, {route for route, _ in lanes})
        return scope.as_told(tx, sorted(found))

    monkeypatch.setattr(tally, "deciding", every_profile)
    monkeypatch.setattr(tally, "of_store", queue_scan.open_work)
    assert all_that_is_shown(store) == quick


def test_no_column_that_the_gate_reads_is_left_out(store):
    class Watched:
        def __getattr__(self, name):
            read.add(name)
            return getattr(profile, name)

    profile, read = store.db.read(profile_states.one, "studio"), set()
    assert not gate.check(Watched(), "", 0) and not gate.check(Watched(), "", 0, submitted=True)
    assert not funds.NO_FUNDS.on("profile:studio", "flow ", 0)(Watched())
    # These two matter only for a lane with a region, or name the account's column.
    columns = read - {"region_url", "account_paused"}
    assert {name for name in columns if f".{name}" not in str(tally._OPEN)} == set()


@pytest.mark.parametrize("kind", ["profile", "account", "tag"])
def test_open_profiles_are_not_read(store, monkeypatch, kind):
    names = [f"p{number}" for number in range(60)]
    store.profiles.add_many({"name": name, "tags": ["all"]} for name in names)
    rows = [{kind: "all" if kind == "tag" else name, "args": {"n": name}} for name in names]
    store.client.enqueue_many("flow", rows, batch="b")
    store.profiles.pause("p7")
    read, make = set(), ProfileState._make
    monkeypatch.setattr(ProfileState, "_make", lambda row: read.add(row[0]) or make(row))

    counts = {"queued": 60} if kind == "tag" else {"queued": 59, "blocked": 1}
    assert store.db.read(attention.read).open_jobs == counts
    assert store.client.batches.get("b").counts == counts
    store.jobs.list(limit=1)
    assert len(read) == 2


def test_a_large_batch_is_counted_as_a_small_one_is(store, monkeypatch):
    store.profiles.add("paused")
    ids = [store.enqueue("flow", {"n": n}, batch="b") for n in range(7)]
    store.put_in_every_state(ids)
    waits = [{"after": ids[1:2]}, {"after": ids[2:3]}, {"run_at": store.from_now(100)}]
    for options in [*waits, {"profile": "paused"}, {"tag": "nobody"}, {}]:
        store.enqueue(batch="b", **options)
    for options in [{}, {"batch": "bb"}, {"after_batch": "b"}]:
        store.enqueue(**options)
    store.profiles.pause("paused")

    def lanes():
        return store.db.read(lambda tx: {*batch_views._lanes(tx, "b", 13, "[]").lanes})

    small, shown = lanes(), Counter(job.state for job in store.jobs.list(batch="b"))
    assert store.client.batches.get("b").counts == shown and len(shown) == 8
    monkeypatch.setattr(batch_views, "_MANY_ROWS", 0)
    monkeypatch.delattr(batch_views, "_by_job")
    assert lanes() == small
    assert store.client.batches.get("b").counts == shown


def test_a_small_batch_and_a_page_of_jobs_cost_the_same_beside_a_backlog(store, monkeypatch):
    job = store.enqueue(batch="b")
    fill(store, finished=BACKLOG, due=BACKLOG)
    monkeypatch.setattr(batch_views, "_MANY_ROWS", 0)
    meter = Meter(store.db, monkeypatch)
    assert meter("batch", store.client.batches.get, "b").counts == {"queued": 1}
    meter("rows", store.db.read_indexed, batch_views.rows_that_fit, "b", 0, 25)
    for wanted in ({}, {"state": "succeeded"}, {"task": "flow", "before": job + 50}):
        assert len(meter(str(wanted), store.db.read, job_views.page, wanted, 10).items) == 10
    assert {step: work for step, work in meter.most.items() if work > MOST_WORK} == {}
