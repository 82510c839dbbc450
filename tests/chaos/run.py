"""One chaos run: generations go in, faults strike, and the site's log is judged."""

import contextlib
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from leasewright.demo.site import reference_image
from tests.chaos import faults, judge
from tests.chaos.cluster import Cluster
from tests.chaos.treasurer import BATCH, METERED, Treasurer
from tests.support.disk import small_disk
from tests.support.processes import Fleet, browser_of, worker_of
from tests.support.s3 import S3Server
from tests.support.stores import add_signed_in
from tests.support.waiting import until

ACCOUNT_OF = {"ada": "ada", "ben": "ben", "cy": "cy", "team-1": "team", "team-2": "team"}
ROUTES = [
    *(({"profile": profile}, {account}) for profile, account in ACCOUNT_OF.items()),
    ({"account": "team"}, {"team"}),
    ({"tag": "chatty"}, set(ACCOUNT_OF.values())),
    ({"tag": "chatty"}, set(ACCOUNT_OF.values())),
]
# With nothing submitted or finished for this long, the run is stuck.
STALL = 150


@dataclass
class Options:
    seed: int = 1
    generations: int = 500
    faults: int = 100
    workers: int = 3
    lease_ttl: float = 4
    blobs: str = "s3"
    without: str = ""


class CutShort(Exception):
    pass


def run(options, say=print):
    """Return the breaches that were found."""
    with contextlib.ExitStack() as stack:
        site = stack.enter_context(faults.AmbushSite(render_seconds=1))
        cluster = stack.enter_context(Cluster())
        env = {"SITE": site.url, "TAMPER": options.without and f"no_{options.without}"}
        blobs, blob_disk = stack.enter_context(_s3() if options.blobs == "s3" else _folder())
        fleet = stack.enter_context(Fleet("tests.chaos.app", cluster.relay().url, blobs, env))
        settings = {"lease_ttl": options.lease_ttl, "browsers": 2, "turn": 5}
        machines = []
        for number in range(options.workers):
            folder = fleet.folder / f"disk-{number}"
            disks = stack.enter_context(small_disk(folder, 400)), blob_disk
            machines.append(faults.Machine(fleet, site, cluster, folder, disks, settings))
        found = Chaos(options, site, fleet, machines, say).run()
        if found:
            say(fleet.logs(lines=30))
        return found


@contextlib.contextmanager
def _s3():
    with S3Server() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        yield server.new_location(), None


@contextlib.contextmanager
def _folder():
    with tempfile.TemporaryDirectory() as folder, small_disk(Path(folder), 400) as disk:
        yield Path(folder, "blobs"), disk


class Chaos:
    def __init__(self, options, site, fleet, machines, say):
        self.options, self.site, self.fleet = options, site, fleet
        self.client, self.machines, self.say = fleet.client, machines, say
        self.routes = random.Random(f"routes {options.seed}")
        self.chance = random.Random(f"faults {options.seed}")
        self.orders = {}
        self.treasurer = Treasurer(self.client, site)
        self.struck = Counter()
        self.started = time.monotonic()

    def run(self):
        for profile, account in ACCOUNT_OF.items():
            tags = ["chatty", METERED] if account == "ada" else ["chatty"]
            add_signed_in(
                self.client, self.site, profile, account, account=account, tags=tags, tabs=3
            )
        self._enqueue_up_to(1)
        self.treasurer.set_up()
        for machine in self.machines:
            machine.start()
        found = []
        try:
            self._strike_all()
            self._enqueue_up_to(self.options.generations)
            self._wait(self._all_settled, "every job to finish")
            # A folder that was kept through an outage is stored once its account is free.
            self._wait(lambda: not self._kept_folders(), "the kept folders to be stored")
            found += self._shut_down()
        except CutShort as why:
            found.append(str(why))
            for worker in (machine.worker for machine in self.machines):
                worker.signal(signal.SIGUSR1)
                with contextlib.suppress(AssertionError):
                    worker.until_logged("end of tasks")
        return found + self._verdict()

    def _strike_all(self):
        share = self.options.generations / max(self.options.faults, 1)
        if left_out := faults.impossible_on(self.machines[0]):
            names = ", ".join(fault.__name__ for fault in left_out)
            self.say(f"Left out, for want of a disk to fill: {names}.")
        plan = faults.plan(self.chance, self.options.faults, left_out)
        for number, (fault, moment) in enumerate(plan):
            # Work is fed in step with the faults, so that neither runs out before the other.
            self._wait(lambda: self._unsettled() <= 4 * share, "the backlog to shrink")
            self._enqueue_up_to(round((number + 1) * share))
            request, answer = self._catch(moment)
            label = worker_of(request)
            (machine,) = (each for each in self.machines if each.worker.label == label)
            try:
                mend = fault(machine, request, self.chance)
            finally:
                answer()
            if mend:
                mend()
            self.struck[fault.__name__] += 1
            self.say(
                f"{time.monotonic() - self.started:4.0f} s  {len(self.site.submissions):4} "
                f"submitted  fault {number + 1}: {fault.__name__}, {label} at {moment}"
            )

    def _catch(self, moment):
        def healthy():
            return {machine.worker.label for machine in self.machines if machine.healthy}

        def caught():
            request, answer = self.site.ambush(moment, healthy, timeout=0.5)
            if request is None and not self._unsettled():
                self._enqueue_up_to(len(self.orders) + 1)
            return request and (request, answer)

        return self._wait(caught, f"a worker to send {moment}", pause=0)

    def _wait(self, condition, what, pause=0.2):
        progress, since = None, time.monotonic()
        while True:
            for machine in self.machines:
                machine.supervise()
            if judge.duplicates(list(self.site.submissions)):
                raise CutShort("the run was cut short at the first duplicate")
            self.treasurer.attend({each.reason for each in self.client.jobs.counts(final=False)})
            if value := condition():
                return value
            if progress != (now := (len(self.site.submissions), self._unsettled())):
                progress, since = now, time.monotonic()
            if time.monotonic() - since > STALL:
                details = [job.detail or f"Job {job.id} is in {job.phase}." for job in self._open()]
                raise CutShort(f"stuck while waiting for {what}. {' '.join(details[:5])}")
            time.sleep(pause)

    def _open(self):
        states = ("queued", "blocked", "running", "waiting", "in_doubt")
        return [job for state in states for job in self.client.jobs.list(state=state)]

    def _unsettled(self):
        counts = self.client.jobs.counts(final=False)
        return sum(each.count for each in counts if each.reason != "needs_decision")

    def _all_settled(self):
        healed = all(machine.healthy and machine.worker.is_ready for machine in self.machines)
        return healed and not self._unsettled()

    def _kept_folders(self):
        return [each for each in self.fleet.leftovers() if "/unsaved-" in each]

    def _enqueue_up_to(self, total):
        for number in range(len(self.orders), total):
            route, accounts = self.routes.choice(ROUTES)
            prompt, reference = f"fox {number}", self.fleet.folder / "reference.png"
            reference.write_bytes(reference_image(number))
            self.site.render_times[prompt] = self.routes.uniform(0, 2)
            args = {"site": self.site.url, "prompt": prompt, "reference": reference}
            task = "generate_naively_in_sync" if number % 2 else "generate_naively"
            self.treasurer.order(number, prompt)
            job = self.client.enqueue(task, args, batch=BATCH, **route)
            self.orders[job.id] = prompt, reference_image(number), accounts

    def _shut_down(self):
        for machine in self.machines:
            machine.ask_to_stop()
        for machine in self.machines:
            try:
                machine.worker.wait(timeout=60)
            except subprocess.TimeoutExpired:
                raise CutShort(f"worker {machine.worker.label} does not stop") from None
            machine.supervise(restart=False)
        # The watchdog of a killed worker stays for a moment, to tidy up.
        with contextlib.suppress(AssertionError):
            until(lambda: not self.fleet.leftovers(), timeout=15)
        return [f"left behind: {each}" for each in self.fleet.leftovers()]

    def _verdict(self):
        jobs = [self.client.jobs.get(id) for id in self.orders]
        outcomes = [
            judge.Outcome(*self.orders[job.id], job.state, judge.files_of(self.client, job))
            for job in jobs
        ]
        found = judge.breaches(self.site, outcomes)
        found += self.treasurer.budgets.breaches(self.client, self.site)
        found += [job.detail for job in jobs if job.state == "failed"]
        found += [f"a person was asked: {why}" for why in self._asked_of_a_person(jobs)]
        found += [complaint for machine in self.machines for complaint in machine.complaints]
        found += [f"audit: {breach}" for breach in self.client.audit().breaches]
        self._report(jobs)
        return found

    def _asked_of_a_person(self, jobs):
        """The app has a login hook and a `recover`, so it should need nobody."""
        undecided = [job.detail for job in jobs if job.reason == "needs_decision"]
        return undecided + [each.review for each in self.client.profiles.list() if each.review]

    def _report(self, jobs):
        events = self.client.events(after=0, limit=1_000_000)
        kinds = Counter(event.kind for event in events)
        recovered = sum(bool(event.data.get("recovered")) for event in events)
        browsers = {browser_of(visit) for visit in self.site.requests}
        for line in (
            f"Seed {self.options.seed}, {time.monotonic() - self.started:.0f} s.",
            f"{len(jobs)} generations: {_listed(Counter(job.state for job in jobs))}.",
            f"{self.struck.total()} faults: {_listed(self.struck)}.",
            f"The site saw {len(self.site.submissions)} submissions from {len(browsers)} browsers.",
            f"It refused {len(self.site.refusals)}, and {kinds['resubmitted']} were made again. "
            f"Budgets were raised {self.treasurer.raises} times, and accounts topped up "
            f"{self.treasurer.top_ups} times.",
            f"{kinds['lease_lost']} leases were lost, and {kinds['write_refused']} writes refused.",
            f"Workers signed in {len(self.site.sign_ins)} times, and backed off "
            f"{kinds['setback']} times.",
            f"Of the doubts, {recovered} ended with a receipt and {kinds['intent_cleared']} as not "
            "submitted.",
        ):
            self.say(line)


def _listed(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())
