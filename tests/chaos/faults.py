"""The faults, and the ambush that aims them at a worker in the middle of its work."""

import contextlib
import itertools
import os
import queue
import signal
import threading
import time
from fnmatch import fnmatchcase

from leasewright.demo.site.routes import login_of
from tests.support.faulty_site import FaultySite
from tests.support.processes import browser_of, send, worker_of

# The request that sets a fault off, and how often. The submission is where most can go wrong.
MOMENTS = {
    "GET /compose": 1,
    "POST /compose": 2,
    "GET /submit": 1,
    "POST /submit": 5,
    "GET /renders/*[0-9]": 1,
    "GET /renders/*/status": 1,
    "GET /renders/*/download": 2,
}


class AmbushSite(FaultySite):
    """Can stop at a request that it has acted on and not yet answered."""

    _ambush = None
    dropped = None
    """The caught request whose connection is to be dropped, with no answer."""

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

    def sign_out_sender(self, request):
        if account := self._logins.get(login_of(request)):
            self.sign_out(account.name)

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
            if request is self.dropped:
                raise ConnectionAbortedError
        return response


class Machine:
    """A disk, a network path to the database, and a supervisor that restarts its worker."""

    def __init__(self, fleet, site, cluster, folder, disks, options):
        """`disks` are its own and the blob store's. Each is None if it cannot be filled."""
        self.relay = cluster.relay()
        self.site = site
        self.cluster = cluster
        self.disk, self.blob_disk = disks
        self._homes = (folder / f"home-{number}" for number in itertools.count())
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
        home = self.worker.home if self.worker and keep_home else next(self._homes)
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


def kill_worker(machine, request, chance):
    machine.worker.kill()
    machine.start(keep_home=chance.random() < 0.5)


def stop_worker(machine, request, chance):
    machine.ask_to_stop()


def freeze_past_the_lease(machine, request, chance):
    machine.worker.freeze()
    machine.repair_after(machine.ttl * chance.uniform(1.2, 2.5), machine.worker.thaw)


def freeze_briefly(machine, request, chance):
    """Some of these end just as the lease is given up."""
    machine.worker.freeze()
    machine.repair_after(machine.ttl * chance.uniform(0.3, 1), machine.worker.thaw)


def kill_browser(machine, request, chance):
    browser = int(browser_of(request).partition("/")[2])
    for process in machine.worker.browsers():
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(process.pid) == browser:
                send(process, signal.SIGKILL)


def kill_tabs(machine, request, chance):
    _kill(machine.worker.renderers())


def kill_driver(machine, request, chance):
    _kill(machine.worker.drivers())


def kill_tunnels(machine, request, chance):
    _kill(machine.worker.tunnels())


def kill_watchdog(machine, request, chance):
    _kill(machine.worker.watchdogs())


def cut_connections(machine, request, chance):
    machine.relay.cut()


def lose_a_commits_answer(machine, request, chance):
    machine.relay.drop_after(b"COMMIT", skip=chance.randrange(3))


def partition(machine, request, chance):
    machine.relay.blackhole()
    machine.repair_after(machine.ttl * chance.uniform(0.5, 2.5), machine.relay.restore)


def restart_database(machine, request, chance):
    # SIGQUIT is an immediate shutdown, which the next start recovers from as from a crash.
    machine.cluster.primary.stop_signal = chance.choice([signal.SIGINT, signal.SIGQUIT])
    machine.cluster.primary.restart()


def crash_database(machine, request, chance):
    machine.cluster.primary.crash()
    machine.cluster.primary.start()


def fail_over(machine, request, chance):
    machine.cluster.fail_over()


def fill_database_disk(machine, request, chance):
    primary = machine.cluster.primary
    primary.disk.fill()

    def mend():
        time.sleep(chance.uniform(2, 6))
        primary.disk.free()
        # With no room for its log it panics, and may not get up by itself.
        primary.stop_signal = signal.SIGQUIT
        primary.restart()

    return mend


def fill_workers_disk(machine, request, chance):
    machine.disk.fill()
    machine.repair_after(chance.uniform(3, 10), machine.disk.free)


def fill_blob_disk(machine, request, chance):
    machine.blob_disk.fill()

    def mend():
        time.sleep(chance.uniform(3, 10))
        machine.blob_disk.free()

    return mend


def sign_out(machine, request, chance):
    machine.site.sign_out_sender(request)


def sign_out_in_recover(machine, request, chance):
    machine.site.sign_out_at("/history")
    kill_browser(machine, request, chance)


def take_site_down(machine, request, chance):
    machine.site.go_down(chance.choice([429, 502, 503, 504, "refused"]))

    def mend():
        time.sleep(chance.uniform(1, 8))
        machine.site.come_up()

    return mend


def slow_history(machine, request, chance):
    hold = machine.site.hold("/history")
    kill_browser(machine, request, chance)
    machine.repair_after(chance.uniform(6, 12), hold.release)


def drop_submission(machine, request, chance):
    machine.site.dropped = request


def cut_download(machine, request, chance):
    machine.site.cut("/renders/*/download")


def _kill(processes):
    for process in processes:
        send(process, signal.SIGKILL)


# Each round has these once, in a seeded order, so that a short run meets every kind it can.
# A fault may return what mends it, which runs once the caught request has been answered.
ROUND = [
    kill_worker,
    sign_out,
    freeze_past_the_lease,
    take_site_down,
    kill_browser,
    fail_over,
    cut_download,
    drop_submission,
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
    kill_tunnels,
    stop_worker,
    sign_out,
    sign_out_in_recover,
    take_site_down,
    slow_history,
    crash_database,
    fill_database_disk,
    fill_workers_disk,
    fill_blob_disk,
]
# Only a submission that is cut short leads to `recover`.
_AT_THE_SUBMISSION = (sign_out_in_recover, slow_history, drop_submission)


def impossible_on(machine):
    disks = {
        fill_database_disk: machine.cluster.primary.disk,
        fill_workers_disk: machine.disk,
        fill_blob_disk: machine.blob_disk,
    }
    return [fault for fault, disk in disks.items() if disk is None]


def plan(chance, count, left_out):
    """The faults of a run, each with the moment at which it strikes."""
    kinds, faults = [fault for fault in ROUND if fault not in left_out], []
    while left := count - len(faults):
        faults += chance.sample(kinds[:left], len(kinds[:left]))
    moments = chance.choices(list(MOMENTS), list(MOMENTS.values()), k=count)
    return [
        (fault, "POST /submit" if fault in _AT_THE_SUBMISSION else moment)
        for fault, moment in zip(faults, moments, strict=True)
    ]
