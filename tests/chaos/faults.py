"""The faults, and the ambush that aims them at a worker in the middle of its work."""

import contextlib
import os
import queue
import signal
import threading
import time
from fnmatch import fnmatchcase

from tests.support.faulty_site import FaultySite
from tests.support.processes import send, worker_of
from tests.support.tcp_relay import TcpRelay

# The request that sets a fault off, and how often. The submission is where most can go wrong.
MOMENTS = {
    "GET /compose": 1,
    "POST /compose": 2,
    "GET /submit": 1,
    "POST /submit": 5,
    "GET /renders/*/status": 1,
    "GET /renders/*/download": 2,
}


class AmbushSite(FaultySite):
    """Can stop at a request that it has acted on and not yet answered."""

    _ambush = None

    def ambush(self, moment, workers, timeout):
        """Wait for such a request from one of `workers()`. Returns it, and how to answer it."""
        caught, answer = queue.Queue(), threading.Event()
        self._ambush = moment, workers, caught, answer
        try:
            return caught.get(timeout=timeout), answer.set
        except queue.Empty:
            self._ambush = None
            answer.set()
            return None, answer.set

    def respond(self, request, account):
        response = super().respond(request, account)
        with self._lock:
            moment, workers, caught, answer = self._ambush or ("", None, None, None)
            sprung = fnmatchcase(f"{request.method} {request.path}", moment)
            if sprung := sprung and worker_of(request) in workers():
                self._ambush = None
        if sprung:
            caught.put(request)
            answer.wait()
        return response


class Machine:
    """A home, a network path to the database, and a supervisor that restarts its worker."""

    def __init__(self, fleet, postgres, options):
        self.relay = TcpRelay(fleet.db)
        self.postgres = postgres
        self.ttl = options["lease_ttl"]
        self.worker = None
        self.complaints = []
        self._fleet = fleet
        self._options = options
        self._expected_exit = None
        self._repair = None

    @property
    def healthy(self):
        return self._repair is None and self._expected_exit is None

    def start(self, keep_home=True):
        home = self.worker.home if self.worker and keep_home else None
        env = {"LEASEWRIGHT_DB": self.relay.url}
        self.worker = self._fleet.start(home=home, env=env, **self._options)
        self._expected_exit = None

    def repair_after(self, seconds, repair):
        self._repair = time.monotonic() + seconds, repair

    def ask_to_stop(self):
        self._expected_exit = 0
        self.worker.signal(signal.SIGTERM)

    def supervise(self, restart=True):
        if self._repair and time.monotonic() >= self._repair[0]:
            self._repair[1]()
            self._repair = None
        worker = self.worker
        if (code := worker.exit_code) is not None:
            # One that starts while the database is away says so, and exits.
            refused = not worker.is_ready and "cannot be used" in worker.log
            if code != self._expected_exit and not refused:
                self.complaints.append(f"worker {worker.label} exited with {code}")
            if restart:
                self.start()


def kill_worker(machine, browser, chance):
    machine.worker.kill()
    machine.start(keep_home=chance.random() < 0.5)


def stop_worker(machine, browser, chance):
    machine.ask_to_stop()


def freeze_past_the_lease(machine, browser, chance):
    machine.worker.freeze()
    machine.repair_after(machine.ttl * chance.uniform(1.2, 2.5), machine.worker.thaw)


def freeze_briefly(machine, browser, chance):
    """Some of these end just as the lease is given up."""
    machine.worker.freeze()
    machine.repair_after(machine.ttl * chance.uniform(0.3, 1), machine.worker.thaw)


def kill_browser(machine, browser, chance):
    for process in machine.worker.browsers():
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(process.pid) == browser:
                send(process, signal.SIGKILL)


def kill_tabs(machine, browser, chance):
    _kill(machine.worker.renderers())


def kill_driver(machine, browser, chance):
    _kill(machine.worker.drivers())


def kill_watchdog(machine, browser, chance):
    _kill(machine.worker.watchdogs())


def cut_connections(machine, browser, chance):
    machine.relay.cut()


def lose_a_commits_answer(machine, browser, chance):
    machine.relay.drop_after(b"COMMIT", skip=chance.randrange(3))


def partition(machine, browser, chance):
    machine.relay.blackhole()
    machine.repair_after(machine.ttl * chance.uniform(0.5, 2.5), machine.relay.restore)


def restart_database(machine, browser, chance):
    # SIGQUIT is an immediate shutdown, which the next start recovers from as from a crash.
    machine.postgres.stop_signal = chance.choice([signal.SIGINT, signal.SIGQUIT])
    machine.postgres.restart()


def _kill(processes):
    for process in processes:
        send(process, signal.SIGKILL)


# Each round has these once, in a seeded order, so that a short run meets every kind it can.
ROUND = [
    kill_worker,
    freeze_past_the_lease,
    kill_browser,
    kill_driver,
    cut_connections,
    restart_database,
    partition,
    kill_tabs,
    kill_worker,
    freeze_past_the_lease,
    freeze_briefly,
    lose_a_commits_answer,
    kill_watchdog,
    stop_worker,
]


def plan(chance, count):
    """The faults of a run, each with the moment at which it strikes."""
    faults = []
    while left := count - len(faults):
        faults += chance.sample(ROUND[:left], len(ROUND[:left]))
    moments = chance.choices(list(MOMENTS), list(MOMENTS.values()), k=count)
    return list(zip(faults, moments, strict=True))
