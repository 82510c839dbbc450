"""What a confirmation predicts is what then happens, in seeded random stores.

The judge never asks the gate. It reads the states that jobs show, and has each profile claim.
"""

import contextlib
import json
import random
import re
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from leasewright.model import funds
from leasewright.model.money import Price
from leasewright.store.db.schema import accounts, logins, profiles, purses, tasks
from leasewright.store.profiles import health, identity
from leasewright.store.runs.claims import claim
from leasewright.store.views import job_views
from tests.store.harness import SETTLE, Store, store
from tests.web.serving import body, serving

__all__ = ["store"]

pytestmark = pytest.mark.quick

SEEDS = range(14)
STEPS = 6
LATER = 9e9
REGIONS = [None, "US", "US", "de"]
PROXY = "http://127.0.0.1:9"
CONDITIONS = [
    (profiles, {"paused": True}),
    (profiles, {"review": "it asks for a code"}),
    (profiles, {"review": f"{identity.WRONG_USER}'ann'", "review_by_check": True}),
    (profiles, {"review": f"{identity.TWIN}other"}),
    (profiles, {"proxy": PROXY, "route_error": "No proxy"}),
    (profiles, {"region_url": PROXY}),
    (profiles, {"region_url": PROXY, "seen_region": "DE"}),
    (profiles, {"trouble": "No browser."}),
    (accounts, {"paused": True}),
    (accounts, {"cooldown_until": LATER}),
    (accounts, {"cooldown_until": LATER, "silent_until": LATER}),
    (accounts, {"dry": json.dumps({"credits": [LATER, 5, ["flow"], None]})}),
    (purses, {"budget": 0}),
    (purses, {"balance": 0, "read_at": LATER, "check_at": LATER}),
]
SENTENCES = {
    "blocked": r"(\d+) jobs? will be blocked",
    "unrecovered": r"(\d+) jobs? in doubt will be blocked",
    "elsewhere": r"(\d+) jobs? will be left to other profiles",
    "unsure": r"(\d+) jobs? will be left with no profile that is known to work",
    "stranded": r"(\d+) already blocked jobs? will be left with no profile",
    "freed": r"(\d+) jobs? will no longer be blocked",
    "kept": r"(\d+) jobs? will stay blocked",
    "at risk": r"(\d+) jobs? would then be blocked",
}


class Undone(Exception):
    pass


class Sight(NamedTuple):
    jobs: dict
    profiles: dict
    claimants: dict
    """By job, the profiles whose claims got it."""

    def blocked(self):
        return {id for id, job in self.jobs.items() if job.state == "blocked"}


class World:
    """A few profiles and their jobs, under names that no other seed has."""

    def __init__(self, store, api, seed):
        self.store, self.api, self.random = store, api, random.Random(seed)
        self.worker, self.prefix = store.worker(), f"s{seed}"
        self.names = [f"s{seed}p{number}" for number in range(self.random.randint(3, 4))]
        self.accounts = [f"s{seed}a{number}" for number in range(4)]
        self.tags = [f"s{seed}t{number}" for number in range(2)]
        self.sent = {}
        store.profiles.add_many(
            {
                "name": name,
                "account": self.pick(self.accounts[:3]),
                "tags": self.some_tags(),
                "region": self.pick(REGIONS),
            }
            for name in self.names
        )
        for profile in self.random.choices([*self.profiles().values()], k=2):
            self.begin_a_job(profile)
        store.after(SETTLE + 1)
        self.enqueue()
        store.db.write(self.set_conditions, self.profiles().values())

    def pick(self, choices):
        return self.random.choice(choices)

    def some_tags(self):
        return [tag for tag in self.tags if self.random.random() < 0.75]

    def profiles(self):
        return {name: self.store.profiles.get(name) for name in self.names}

    def begin_a_job(self, profile):
        place = {"tag": profile.tags[0]} if profile.tags else {"account": profile.account}
        place["region"] = self.pick([None, profile.region])
        id = self.store.enqueue("flow", priority=len(self.sent), **place)
        self.sent[id] = place
        held = self.store.lease(profile.name, self.worker)
        assert held.claim(1) == [id]
        self.pick([held.submit, held.intent, lambda _: None, lambda _: None])(id)
        held.end(id, begun=True)
        held.release()

    def enqueue(self):
        places = [{"tag": tag} for tag in self.tags * 4]
        for profile in self.profiles().values():
            places += [{"profile": profile.name}, {"account": profile.account}]
        cancelled = self.store.enqueue(profile=self.names[0])
        ways = [{}] * 6 + [{"batch": self.prefix}, {"after": [cancelled]}]
        for task in ("plain", "flow"):
            rows = [self.pick(places) | {"region": self.pick([None, *REGIONS])} for _ in range(9)]
            more = [row | self.pick(ways) | {"args": {"n": n}} for n, row in enumerate(rows)]
            self.sent |= zip(self.store.client.enqueue_many(task, more), rows, strict=True)
        self.store.jobs.cancel(cancelled)
        if self.random.random() < 0.5:
            self.api.post(f"/batches/{self.prefix}/pause")

    def set_conditions(self, tx, found):
        tx.put(tasks, name="flow", flow=True, description="", arguments="", unit="credits", price=1)
        for profile in found:
            own = profiles.update().where(profiles.c.name == profile.name)
            tx.run(own.values(signed_in=self.pick([True, True, None, None, False])))
            if self.pick([True, False]):
                tx.put(logins, profile=profile.name, token=0, sequence=0, saved_at=1)
            table, values = self.pick([*CONDITIONS, *[(None, None)] * 10])
            if table is purses:
                tx.put(purses, owner=funds.of_account(profile.account), unit="credits", **values)
            elif table is accounts:
                tx.run(table.update().where(table.c.name == profile.account).values(values))
            elif table is profiles:
                tx.run(own.values(values))

    def look(self):
        claimants = {id: set() for id in self.sent}
        for name in self.names:
            with contextlib.suppress(Undone):
                self.store.db.write(self.claim_and_undo, name, claimants)
        jobs = {job.id: job for job in self.store.db.read(job_views.get, [*self.sent])}
        for id, job in jobs.items():
            held_up = job.state == "blocked" or "recovery is blocked" in job.detail
            assert held_up == (not claimants[id]), job.detail
        counted = self.store.jobs.counts(final=False)
        shown = Counter((job.state, job.reason) for job in jobs.values())
        assert {(each.state, each.reason): each.count for each in counted} == shown
        return Sight(jobs, self.profiles(), claimants)

    def claim_and_undo(self, tx, name, claimants):
        db = SimpleNamespace(write=lambda work, *args: work(tx, *args))
        held = Store.lease(SimpleNamespace(db=db, clock=self.store.clock), name, self.worker)
        # A holder first checks the proxy and the region, and here finds them as they were.
        was = held.grant.profile
        held.write(health.record_egress, was.revision, was.route_error, was.seen_region)
        prices = {"flow": Price("credits", 1)}
        for job in held.write(claim, held.want()._replace(prices=prices)).jobs:
            claimants[job.id].add(name)
        raise Undone

    def could_ever_take(self, profile, job):
        place = self.sent[job.id]
        if job.intent_at:
            on_route = job.profile == profile.name
        else:
            own = {"profile": [profile.name], "account": [profile.account], "tag": profile.tags}
            on_route = any(place.get(kind) in names for kind, names in own.items())
        region = profile.region or profile.seen_region
        fits = region.lower() == (job.region or "").lower() if region else profile.region_url
        return bool(on_route and (not job.region or fits))

    def takers(self, sight, id):
        return {n for n, p in sight.profiles.items() if self.could_ever_take(p, sight.jobs[id])}

    def outcome(self, before, after, acted_on):
        found = Counter()
        for id, job in after.jobs.items():
            were, are = before.claimants[id], after.claimants[id]
            if job.state == "in_doubt":
                found["unrecovered"] += bool(were and not are)
            elif id in after.blocked() - before.blocked():
                found["blocked"] += 1
            elif id in before.blocked() - after.blocked():
                found["freed"] += 1
            elif id in after.blocked() and self.takers(before, id) & acted_on:
                found["kept"] += 1
                found["stranded"] += not self.takers(after, id)
            elif were & acted_on and not are & acted_on:
                sure = any(is_known_to_work(after.profiles[name], job) for name in are)
                found["elsewhere" if sure else "unsure"] += 1
        return found

    def some_settings(self):
        changes = {
            "tags": self.some_tags(),
            "account": self.pick([None, self.accounts[0].upper(), *self.accounts]),
            "region": self.pick(REGIONS),
            "identity": self.pick([None, "ann", "bob"]),
            "proxy": self.pick([None, PROXY]),
            "region_url": self.pick([None, PROXY]),
        }
        return dict(self.random.sample([*changes.items()], self.pick([1, 2, 2, 3])))

    def step(self, before):
        """Ask, act and compare. Returns the store as it then is, and what was predicted."""
        profile, ask = before.profiles[self.pick(self.names)], f"{self.api.server.url}/ask"
        here, acted_on = f"/profiles/{profile.name}", {profile.name}
        verb = self.pick(["pause", "review", "remove", "account", "account", *["change"] * 5])
        if verb == "change":
            settings = self.some_settings()
            asked = self.api.post(f"{ask}{here}/change", json=settings)
            done = self.api.patch(here, json=settings)
        elif verb == "remove":
            asked, done = self.api.get(f"{ask}{here}/remove"), self.api.delete(here)
            if asked.status_code == done.status_code == 409:
                return before, Counter(["refused"])
            self.names.remove(profile.name)
        else:
            if verb == "account":
                account = self.store.accounts.get(profile.account)
                here, acted_on = f"/accounts/{account.name}", {*account.profiles}
                verb = "resume" if account.paused or account.cooldown_until else "pause"
            asked, done = self.api.get(f"{ask}{here}/{verb}"), self.api.post(f"{here}/{verb}")
        assert done.is_success, done.text
        words, after = body(asked)["words"] or "", self.look()
        happened = self.outcome(before, after, acted_on)
        if verb != "resume":
            del happened["kept"]
        if "next check" in words or "checked again" in words:
            happened["at risk"] = self.blocked_by_a_review(profile.name, after)
        said = {kind: sum(map(int, re.findall(form, words))) for kind, form in SENTENCES.items()}
        assert +Counter(said) == +happened, (self.prefix, verb, words)
        return after, +happened

    def blocked_by_a_review(self, name, sight):
        if sight.profiles[name].review is not None:
            return 0
        body(self.api.post(f"/profiles/{name}/review"))
        blocked = self.look().blocked() - sight.blocked()
        row = profiles.update().where(profiles.c.name == name)
        self.store.db.write(lambda tx: tx.run(row.values(review=None)))
        return len(blocked)

    def check_backlogs(self, sight):
        for name, profile in sight.profiles.items():
            own = {id for id in sight.jobs if name in self.takers(sight, id)}
            listed = self.store.db.read(job_views.ids, {"backlog_of": name})
            assert (profile.backlog, {*listed}) == (len(own), own)
            assert {id for id, names in sight.claimants.items() if name in names} <= own


def is_known_to_work(profile, job):
    has_login = profile.signed_in or (profile.signed_in is None and profile.saved_at)
    placed = not job.region or profile.region or profile.seen_region
    return has_login and placed and profile.ready


def test_what_a_confirmation_predicts_is_what_then_happens(store):
    seen = Counter()
    with serving(store.client) as api:
        for seed in SEEDS:
            world = World(store, api, seed)
            sight = world.look()
            for _ in range(STEPS):
                if world.names:
                    sight, predicted = world.step(sight)
                    seen += predicted
            world.check_backlogs(sight)
            body(api.post("/jobs/cancel", params={"id": [*world.sent]}))
    assert set(seen) == {*SENTENCES, "refused"}
