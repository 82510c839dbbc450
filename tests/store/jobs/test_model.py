"""Random histories of workers, operators and time, checked against a plain model of the queue."""

import itertools
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import delete

from leasewright.errors import Conflict
from leasewright.store import fence
from leasewright.store.db import schema
from leasewright.upkeep.audit import audit
from leasewright.upkeep.pruning import prune
from tests.store.harness import SETTLE, TTL

ACCOUNT_OF = {"a1": "a", "a2": "a", "b1": "b"}
SERVED_BY = {
    ("profile", "a1"): {"a1"},
    ("account", "a"): {"a1", "a2"},
    ("tag", "pool"): {"a2", "b1"},
}
MAX_ATTEMPTS = 2
FINAL = ("succeeded", "failed", "cancelled")
profiles, picks = st.sampled_from(sorted(ACCOUNT_OF)), st.integers(0, 100)


@dataclass
class Job:
    id: int
    profiles: set
    priority: int
    state: str = "queued"
    holder: object = None
    intent_on: str | None = None
    receipt: bool = False
    begun_on: str | None = None
    failures: int = 0
    cancelling: bool = False

    def rest(self):
        self.state = "waiting" if self.receipt else "in_doubt" if self.intent_on else "queued"
        if self.cancelling:
            self.state = "cancelled"
        self.holder, self.cancelling = None, False

    def fits(self, profile, paused):
        if not self.intent_on and self.begun_on not in (None, *paused):
            return profile == self.begun_on
        return profile == self.intent_on if self.intent_on else profile in self.profiles


def pick(items, n):
    return items[-1 - n % len(items)]


class Queue(RuleBasedStateMachine):
    def __init__(self, store, holder_id):
        super().__init__()
        self.store, self.holder_id = store, holder_id
        self.jobs, self.paused = [], set()
        self.holders, self.tokens = {}, dict.fromkeys("ab", 0)
        self.runs = []
        """Every job that a holder was ever given. It may act on any of them, however late."""
        kept = (schema.meta, schema.workers, schema.final_counts)
        tables = [table for table in reversed(schema.metadata.sorted_tables) if table not in kept]
        store.db.write(lambda tx: [tx.run(delete(table)) for table in tables])
        store.profiles.add_many(
            {"name": name, "account": account, "tags": [] if name == "a1" else ["pool"]}
            for name, account in ACCOUNT_OF.items()
        )

    @initialize(profile=profiles)
    def start(self, profile):
        for route in SERVED_BY:
            self.enqueue(route, 0)
        self.claim(profile, 2)

    @rule(route=st.sampled_from(sorted(SERVED_BY)), priority=st.integers(0, 1))
    def enqueue(self, route, priority):
        id = self.store.enqueue("flow", priority=priority, **dict([route]))
        self.jobs.append(Job(id, SERVED_BY[route], priority))

    @rule(profile=profiles, most=st.integers(1, 3))
    def claim(self, profile, most):
        account = ACCOUNT_OF[profile]
        taken = self.store.lease(profile, by=self.holder_id)
        assert bool(taken) == (account not in self.holders)
        if taken:
            self.tokens[account] += 1
            assert taken.lease.token == self.tokens[account]
        held = self.holders.setdefault(account, taken)
        profile = held.lease.profile
        self.store.after(SETTLE + 1)
        assert all(each.renew() for each in self.holders.values())

        resting = [job for job in self.jobs if job.state not in (*FINAL, "running")]
        fitting = [job for job in resting if job.fits(profile, self.paused)]
        due = {job.id: job for job in fitting if profile not in self.paused}
        given = [due[id] for id in held.claim(most, alone=True)]
        ranks = sorted(((job.priority, bool(job.intent_on)) for job in due.values()), reverse=True)
        assert [(job.priority, bool(job.intent_on)) for job in given] == ranks[:most]
        for job in given:
            job.state, job.holder, job.begun_on = "running", held, profile
            self.runs.append((held, job))

    def check_fence(self, held, outcome):
        assert (outcome is fence.REFUSED) == (held not in self.holders.values())

    @precondition(lambda self: self.runs)
    @rule(n=picks, confirmed=st.booleans())
    def submit(self, n, confirmed):
        held, job = pick(self.runs, n)
        refusal = held.intent(job.id)
        self.check_fence(held, refusal)
        barred = job.intent_on or job.cancelling or held.lease.profile in self.paused
        assert (refusal is None) == (job.holder is held and not barred)
        if refusal is None:
            job.intent_on = held.lease.profile
        if confirmed:
            self.check_fence(held, held.receipt(job.id))
            job.receipt |= job.holder is held and bool(job.intent_on)

    @precondition(lambda self: self.runs)
    @rule(n=picks, how=st.sampled_from(["spends_attempt", "not_submitted", "excused", "success"]))
    def end(self, n, how):
        held, job = pick(self.runs, n)
        if how == "success":
            self.check_fence(held, held.succeed(job.id))
        else:
            self.check_fence(held, held.end(job.id, max_attempts=MAX_ATTEMPTS, **{how: True}))
        if job.holder is not held:
            return
        if how == "not_submitted" and not job.receipt:
            job.intent_on = None
        job.failures += how == "spends_attempt"
        job.rest()
        exhausted = how != "excused" and job.failures >= MAX_ATTEMPTS
        if how == "success":
            job.state = "succeeded"
        elif exhausted and job.state in ("queued", "waiting"):
            job.state = "failed"

    @precondition(lambda self: self.holders)
    @rule(n=picks, expired=st.booleans())
    def end_leases(self, n, expired):
        ended = list(self.holders) if expired else [pick(sorted(self.holders), n)]
        self.store.after(TTL) if expired else self.holders[ended[0]].release()
        for held, job in itertools.product(list(map(self.holders.pop, ended)), self.jobs):
            if job.holder is held:
                job.rest()

    @rule(profile=profiles)
    def pause_or_resume(self, profile):
        self.paused ^= {profile}
        getattr(self.store.profiles, "pause" if profile in self.paused else "resume")(profile)

    @precondition(lambda self: self.jobs)
    @rule(n=picks, verb=st.sampled_from(["cancel", "retry", "resolve"]), submitted=st.booleans())
    def decide(self, n, verb, submitted):
        job = pick(self.jobs, n)
        allowed = {
            "cancel": job.state not in ("succeeded", "failed"),
            "retry": job.state in ("failed", "cancelled", "in_doubt"),
            "resolve": job.intent_on and not job.receipt and job.state != "running",
        }[verb]
        answer = {"receipt": "found"} if submitted else {"not_submitted": True}
        options = answer if verb == "resolve" else {}
        decide = getattr(self.store.jobs, verb)
        if not allowed:
            with pytest.raises(Conflict):
                decide(job.id, **options)
            return
        decide(job.id, **options)
        if verb == "cancel":
            job.cancelling = True
            if job.state != "running":
                job.rest()
            return
        job.failures = 0
        if verb == "resolve":
            job.receipt, job.intent_on = submitted, job.intent_on if submitted else None
        if verb == "retry" or job.state not in FINAL:
            job.rest()

    @rule()
    def prune(self):
        self.store.clock.advance(1)
        prune(self.store.backend, 0)
        self.jobs = [
            job
            for job in self.jobs
            if job.state not in FINAL or (job.intent_on and not job.receipt)
        ]

    @invariant()
    def the_store_agrees(self):
        def expected(job):
            open_to_it = any(
                job.fits(name, self.paused) for name in ACCOUNT_OF.keys() - self.paused
            )
            blocked = job.state in ("queued", "waiting") and not open_to_it
            return job.id, "blocked" if blocked else job.state, bool(job.intent_on), job.receipt

        assert [
            (job.id, job.state, bool(job.intent_at), bool(job.receipt))
            for job in reversed(self.store.jobs.list())
        ] == list(map(expected, self.jobs))
        assert self.store.counts() == self.store.counts_of_listed()

    def teardown(self):
        assert audit(self.store.db).breaches == []


@pytest.mark.timeout(600)
def test_the_store_behaves_as_the_model(store):
    quick = settings(
        max_examples=10,
        stateful_step_count=40,
        derandomize=True,
        database=None,
        deadline=None,
        phases=["generate"],
        suppress_health_check=list(HealthCheck),
    )
    holder_id = store.worker()
    run_state_machine_as_test(lambda: Queue(store, holder_id), settings=quick)
