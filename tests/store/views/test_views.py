"""Lists, counts and odd text."""

import itertools
from collections import Counter

import pytest

from leasewright.errors import InvalidInput, NotFound
from leasewright.model.records import State
from leasewright.store.views import queue_scan

pytestmark = pytest.mark.quick

ODD = "a\x00b 🦊 100% _x_ 'single' \"double\" \\ %s %(x)s :name ? \n\u2028é"


def test_every_mix_of_filters_lists_what_the_jobs_show(store):
    store.profiles.add("sibling", account="studio")
    store.profiles.add("paused")
    ids = [store.enqueue("flow") for _ in range(7)]
    store.put_in_every_state(ids)
    for task, name in itertools.product(("plain", "flow"), ("studio", "sibling", "paused")):
        store.enqueue(task, profile=name)
    store.enqueue(tag="nobody")
    store.enqueue(account="studio", run_at=store.from_now(100))
    store.profiles.pause("paused")

    everything = [store.jobs.get(id) for id in range(15, 0, -1)]
    assert {job.state for job in everything} == set(State)
    routes = [{}, {"profile": "studio"}, {"account": "studio"}]
    for state, task, route in itertools.product([None, *State], [None, "flow"], routes):
        wanted = {k: v for k, v in {"state": state, "task": task, **route}.items() if v}
        fitting = [job for job in everything if wanted.items() <= fields(job, wanted).items()]
        assert store.jobs.list(**wanted) == fitting, wanted
        if fitting:
            assert store.jobs.list(**wanted, before=fitting[0].id, limit=2) == fitting[1:3], wanted
    for reason in ("needs_decision", "paused", "no_profile"):
        fitting = [job for job in everything if job.reason == reason]
        assert store.jobs.list(reason=reason) == fitting != []
    counted = {(each.state, each.reason): each.count for each in store.jobs.counts()}
    assert counted == Counter((job.state, job.reason) for job in everything)
    lanes = store.db.read(queue_scan.open_work).lanes
    assert [lane.route for lane in lanes if lane.postponed] == ["account:studio"]


def fields(job, names):
    return {name: getattr(job, name) for name in names}


def test_odd_text_comes_back_as_it_went_in(store):
    key = "🦊 100% 'a' \"b\" \\ [1]"
    job, held = store.enqueue("flow", {"text": ODD, "null": None}, key=key), store.lease()
    held.claim()
    held.intent(job)
    held.receipt(job, ODD)
    held.note("log", job, text=ODD)
    held.succeed(job, [ODD, 2**70, 0.1])

    shown = store.jobs.get(job)
    assert (shown.args, shown.key) == ({"text": ODD, "null": None}, key)
    assert (shown.receipt, shown.result) == (ODD, [ODD, 2**70, 0.1])
    assert store.jobs.events(job)[-2].data == {"text": ODD}
    assert store.profiles.review("studio", ODD).review == ODD.replace("\x00", "\ufffd")
    for key in ("007", "7", "null", "true", "[7]"):
        assert store.jobs.get(store.enqueue(key=key)).key == key


def test_a_search_takes_its_text_literally(store):
    odd, other = store.enqueue(args={"text": ODD}), store.enqueue(args={"text": "100 axb"})

    def found(text):
        return [job.id for job in store.jobs.list(search=text)]

    for text in ("🦊", "100%", "_X_", '"double"', "'single'", "\\ %s", "é"):
        assert found(text) == [odd], text
    assert found("AXB") == [other]
    assert found("\x00\ud800") == store.jobs.list(task=ODD, profile=ODD, reason=ODD) == []
    assert store.client.events(account=ODD) == []
    with pytest.raises(InvalidInput):
        store.enqueue(key="a\x00b")
    with pytest.raises(NotFound):
        store.jobs.get(2**63 - 1)
