"""Every private name of Leasewright that the simulation touches, and what stands in for it.

The rest of the simulation uses only the public API. When the source moves, change this file.
"""

import asyncio
import contextlib
import dataclasses
import functools
import importlib
import os
import pkgutil
import random
import secrets
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from sqlalchemy import select

from leasewright.browser.chromium.archive import pack
from leasewright.browser.chromium.driver import Driver
from leasewright.browser.chromium.finder import find_browser
from leasewright.browser.chromium.folder import ProfileFolder, is_whole
from leasewright.browser.chromium.launch import Browser
from leasewright.browser.chromium.watchdog import Watchdog, kill_browser
from leasewright.browser.refusals import _hold_writes as hold_writes
from leasewright.browser.request_context import RequestContext
from leasewright.client.client import backend_of
from leasewright.lease.heartbeat import LeaseValidity, Timing
from leasewright.model import gate, limits, routes
from leasewright.model.references import job_of
from leasewright.store import fence
from leasewright.store.changes import decisions
from leasewright.store.db.database import Database, DatabaseUnavailable
from leasewright.store.db.database import _sqlite as sqlite_engine
from leasewright.store.db.migrate import _prepare_file as prepare_file
from leasewright.store.db.migrate import migrate
from leasewright.store.db.notifications import Listener
from leasewright.store.db.schema import events, jobs, profiles
from leasewright.store.jobs import dependencies, enqueue, workspaces
from leasewright.store.money import charges
from leasewright.store.runs import payments, transitions
from leasewright.worker.containment import shared_browser
from leasewright.worker.containment.preemption import Preemption
from leasewright.worker.execution import diagnosis, phases
from leasewright.worker.execution.locks import Locks
from leasewright.worker.execution.run import JobRun
from leasewright.worker.tracing import Tracing
from tests.simulation import browser as model
from tests.simulation.world import Event, Thread

__all__ = ["DatabaseUnavailable", "job_of"]

JOBS = jobs.name
PROFILES = profiles.name
EVENTS = events.name
_PACKAGES = ("blobs", "browser", "lease", "store", "worker")
_TRANSACTIONS = {"write": True, "read": False, "read_indexed": False}

# What the source imports late must be there to have its clock replaced.
for _package in _PACKAGES:
    _path = importlib.import_module(f"leasewright.{_package}").__path__
    for _module in pkgutil.walk_packages(_path, f"leasewright.{_package}."):
        importlib.import_module(_module.name)


def create_schema(engine):
    with _replaced(_in_memory(engine)):
        migrate(Database("sqlite:///simulated"))


def retry(client, job, resubmit):
    backend_of(client).db.write(decisions.retry, [job], resubmit=resubmit)


@contextlib.contextmanager
def simulated(world, database, machine):
    """Give the source the world's clock, chance and threads, its database, and its browsers."""
    chance = random.Random(world.random.random())
    stand_ins = [
        _module_with(time, monotonic=lambda: world.now, time=database.now),
        _module_with(
            secrets, token_bytes=chance.randbytes, token_hex=lambda n: chance.randbytes(n).hex()
        ),
        (random, chance),
        _module_with(threading, Event=Event, Thread=lambda **kw: Thread(world.process, **kw)),
        _module_with(os, fsync=lambda descriptor: None),
        *_in_memory(database.engine),
        (Listener, lambda db, hear: SimpleNamespace(stop=database.listen(hear))),
        (Browser, SimpleNamespace(start=functools.partial(_Browser.start, machine))),
        (RequestContext, SimpleNamespace(start=functools.partial(_RequestContext.start, machine))),
        (Watchdog, lambda *_: _Watchdog(machine)),
        (kill_browser, machine.kill_browsers),
        (find_browser, lambda *_, **__: Path("model")),
        (ProfileFolder, _ProfileFolder),
        (is_whole, lambda folder: True),
        (pack, lambda folder, archive, *_: archive.write_text(folder.name)),
        (hold_writes, lambda pages: asyncio.sleep(0.1)),  # No page here tries again by itself.
        (Tracing, _NoTracing),
        (Preemption, _NoPreemption),
        (shared_browser, SimpleNamespace(guard=lambda _: None, guard_requests=lambda _: None)),
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(_replaced(stand_ins))
        for name, writes in _TRANSACTIONS.items():
            method = database.over_the_wire(getattr(Database, name), writes)
            stack.enter_context(mock.patch.object(Database, name, method))
        stack.enter_context(mock.patch.object(Driver, "running", _at_once))
        # The heartbeat keeps these in a set, whose order must not depend on their addresses.
        stack.enter_context(
            mock.patch.object(LeaseValidity, "__hash__", lambda t: int(t.guard, 16))
        )
        yield


def _forgetting_the_intent(end):
    return lambda fenced, job, ending: end(
        fenced, job, dataclasses.replace(ending, not_submitted=True)
    )


def _never_mind_the_state(release):
    awaited = select(jobs.c.id).where(jobs.c.awaited)
    return lambda tx, _: release(tx, tx.run(awaited).scalars().all())


def _keeping_refunds(correct):
    return lambda *facts: None if facts[-1] == "refunded" else correct(*facts)


def _without_overruling(resolved):
    return lambda *facts: resolved(*facts) | {"overruled": False}


async def _blaming(run, error):
    return await diagnosis._blame(run, error, spends_attempt=True, not_submitted=True)


async def _at_once(*_, **__):
    pass


# For each guard, the changes that take it out of the source: where, which name, and the new value.
GUARDS = {
    "fence": [
        (fence, "_hold", lambda tx, _, writes: {w.lease.account: w.lease.token for w in writes})
    ],
    "commit-number": [(fence, "advance", lambda *_: True)],
    "watchdog": [(Timing, "kill", 3600.0)],
    "lock": [(Locks, "_acquire", _at_once), (Locks, "_release", lambda *_: None)],
    "intent": [(transitions, "_end", _forgetting_the_intent(transitions._end))],
    "settle": [(Locks, "shut_for", lambda *_: None), (transitions, "_settle", lambda *_: 0.0)],
    "check-after-recover": [(phases, "_confirm_verdict", _at_once)],
    "check-before-blame": [(JobRun, "confirm_signed_in", _at_once)],
    "follow-up-warning": [(enqueue, "taken_keys", lambda *_: {})],
    "dependency": [(dependencies, "release", _never_mind_the_state(dependencies.release))],
    "release": [(dependencies, "release", lambda *_: True)],
    "after-batch": [(gate, "awaited_batch", lambda *_: None)],
    "isolation": [(limits, "INTERRUPTIONS_IN_COMPANY", 10**9)],
    "interruption-limit": [(limits, "INTERRUPTIONS", 10**9)],
    "budget-at-intent": [(payments, "refusal", lambda *_: None)],
    "refund": [(charges, "correct", _keeping_refunds(charges.correct))],
    "new-workspace": [(workspaces, "after_resubmit", lambda workspace: workspace)],
    "free-refusal": [(diagnosis, "_turned_away", _blaming)],
    "overrule": [(transitions, "resolved", _without_overruling(transitions.resolved))],
    "price-lane": [(routes, "priced", lambda lane, _: lane)],
}


@contextlib.contextmanager
def without(guard):
    with contextlib.ExitStack() as stack:
        for change in GUARDS[guard] if guard else ():
            stack.enter_context(mock.patch.object(*change))
        yield


def _in_memory(engine):
    return [(sqlite_engine, lambda *_, **__: engine), (prepare_file, lambda *_: None)]


def _module_with(module, **changes):
    return module, SimpleNamespace(**vars(module) | changes)


@contextlib.contextmanager
def _replaced(pairs):
    """Replace each object in every module of Leasewright that has a name for it."""
    stand_ins = {id(real): stand_in for real, stand_in in pairs}
    found = [
        (vars(module), name, value)
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("leasewright.")
        for name, value in vars(module).items()
        if id(value) in stand_ins
    ]
    for names, name, real in found:
        names[name] = stand_ins[id(real)]
    try:
        yield
    finally:
        for names, name, real in found:
            names[name] = real


class _Tunnel:
    """The model browser never sends a request twice, so there is nothing to stop."""

    passed_by = False

    async def guard(self):
        return lambda: None


class _NoLingering:
    """A model page sends nothing by itself, so none has a request in flight when its job ends."""

    async def take(self, *_):
        return False

    wait = finish_all = take

    def stop(self):
        pass


class _Browser:
    attached = False
    tunnel = _Tunnel()
    why_no_sandbox = None

    def __init__(self, browser):
        self.context = browser.context
        self.dead = browser.ended
        self.lingering = _NoLingering()
        self._model = browser

    @classmethod
    async def start(cls, machine, driver, folder, options, guard, scratch):
        return cls(await machine.start_browser(folder.name, guard))

    async def responsive(self):
        await asyncio.sleep(0)
        return self._model.running

    async def new_page(self, **_):
        return await self._model.open_tab()

    def open_ahead(self):
        pass

    def crashed(self, page):
        return False

    async def close_page(self, page):
        if not page.is_closed():
            await self._model.shut(page)

    async def close_pages(self):
        for page in list(self.context.pages):
            await self.close_page(page)

    async def close(self):
        clean = self._model.running
        await self.kill()
        return clean

    async def kill(self):
        self.dead.set()
        if self._model.running:
            await self._model.shut(self._model)

    async def cookies(self):
        await self._model.ask("give its cookies")
        session = self._model.session
        return [{"name": "session", "value": session}] if session else []

    async def user_agent(self):
        return "model"

    async def restore(self, cookies, storage):
        await self._model.ask("take the saved cookies")
        self._model.session = cookies[0]["value"] if cookies else None

    async def local_storage(self, page=None):
        return {}

    async def session_storage(self, pages, **_):
        return {}

    async def carry_session_storage(self, saved, **_):
        pass


class _RequestContext:
    """To the site and the watchdog it is one more browser, which has the drivers' guard."""

    def __init__(self, browser, around):
        get = browser.context.request.get
        self.request = browser.context.request
        self.request.get = lambda url: around(lambda: get(url))
        self.cookies = _Browser(browser).cookies
        self.close = _Browser(browser).kill
        self._model = browser

    @classmethod
    async def start(cls, machine, driver, cookies, user_agent, proxy, access, around):
        browser = await machine.start_browser(around.__self__._login._profile, driver._guard)
        browser.session = cookies[0]["value"] if cookies else None
        return cls(browser, around)

    @property
    def dead(self):
        return self._model.ended.is_set()


class _Watchdog:
    alive = True

    def __init__(self, machine):
        watchdog = model.Watchdog(machine)
        self.scratch = machine.scratch
        self.arm = watchdog.set_deadline
        self.disarm = lambda guard: watchdog.deadlines.pop(guard, None)
        self.close = watchdog.kill_all
        self.start = self.pulse = lambda *_: None


class _ProfileFolder:
    """The login is in the cookies, which the store has, so the folder holds nothing."""

    def __init__(self, root, owner):
        self.check_out = lambda *_: root
        self.keep = lambda live, marks, signed_in, **_: SimpleNamespace(
            path=live, digest="", signed_in=signed_in
        )
        self.check_in = self.discard = self.claim_unsaved = self.missing = lambda *_, **__: None


class _NoTracing:
    def span(self, *_):
        return contextlib.nullcontext()

    def close(self):
        pass


class _NoPreemption:
    """No code can block on a virtual clock."""

    watching = contextlib.nullcontext

    def hurry(self, **_):
        pass
