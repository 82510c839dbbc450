"""The real store on SQLite in memory, with the world's clock and a wire that can fail."""

import functools
import json
import sqlite3

from sqlalchemy import StaticPool, create_engine

from tests.simulation import source
from tests.simulation.world import current_thread

_EPOCH = 1_800_000_000.0
_JULIAN_1970 = 2440587.5
_LATENCY = (0.01, 0.08)
_UNTRACED = ("lock_queued", "login_saved", "snapshot_saved", "artifact")


@functools.cache
def _shared():
    """One engine for all workers and seeds, since each engine compiles every statement anew."""
    connection = sqlite3.connect(":memory:", isolation_level=None, cached_statements=1_000)
    connection.execute("PRAGMA foreign_keys = ON")
    engine = create_engine(
        "sqlite://", creator=lambda: connection, poolclass=StaticPool, enable_from_linting=False
    )
    engine.dispose = lambda: None
    source.create_schema(engine)
    empty = sqlite3.connect(":memory:")
    connection.backup(empty)
    return engine, connection, empty


class Database:
    def __init__(self, world):
        self.engine, self._connection, empty = _shared()
        self.fault = lambda process: None
        """Chooses what befalls a write: "lost answer", "failed commit", a delay, or None."""
        self.on_event = lambda kind, job, profile, facts: None
        self._world = world
        self._listeners = {}
        self._traced = 0
        empty.backup(self._connection)
        self._connection.create_function("julianday", 1, self._julian_day)

    def now(self):
        return _EPOCH + self._world.now

    def jobs(self, columns, where="true", *values):
        """A look at the jobs that costs far less than the client's."""
        query = f"SELECT {columns} FROM {source.JOBS} WHERE {where} ORDER BY id"
        return self._connection.execute(query, values).fetchall()

    def reviews(self):
        query = f"SELECT name, review FROM {source.PROFILES} WHERE review IS NOT NULL ORDER BY name"
        return self._connection.execute(query).fetchall()

    def listen(self, hear):
        """News only hurries a worker, so it hears only `announce`. Returns how to stop."""
        process = self._world.process
        self._listeners[process] = hear
        return lambda: self._listeners.pop(process)

    def announce(self, route=""):
        for process, hear in self._listeners.items():
            if process.alive:
                hear(route)

    def over_the_wire(self, transact, writes):
        """A transaction takes time to get there, runs whole, and takes time to be answered."""
        latency = functools.partial(self._world.random.uniform, *_LATENCY)

        def method(db, work, *args, **kwargs):
            thread = current_thread()
            fault = self.fault(thread.process) if thread and writes else None
            if thread:
                thread.sleep(fault if isinstance(fault, float) else latency())
            if fault == "failed commit":
                work = _rolled_back(work)
            result = transact(db, work, *args, **kwargs)
            if writes:
                self._trace_events()
            if thread:
                thread.sleep(latency())
            if fault == "lost answer":
                raise _cut_off()
            return result

        return method

    def _julian_day(self, _):
        return self.now() / 86400 + _JULIAN_1970

    def _trace_events(self):
        query = (
            f"SELECT id, kind, job, profile, holder_name, data FROM {source.EVENTS} WHERE id > ?"
        )
        rows = self._connection.execute(query, [self._traced]).fetchall()
        for id, kind, job, profile, worker, data in rows:
            self._traced = id
            if kind not in _UNTRACED:
                facts = json.loads(data or "{}")
                words = [job and f"job {job}", profile and f"on {profile}", kind]
                words += [f"{name}={value!r}" for name, value in facts.items()]
                self._world.note(worker or "store", " ".join(filter(None, words)))
                self.on_event(kind, job, profile, facts)


def _cut_off():
    return source.DatabaseUnavailable("The database cannot be used: the connection was cut.")


def _rolled_back(work):
    def failing(tx, *args, **kwargs):
        work(tx, *args, **kwargs)
        raise _cut_off()

    return failing
