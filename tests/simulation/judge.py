"""Compares what became of the jobs with what the site saw.

The site itself reports a second submission, a crossed input, two holders and a budget that is
passed, as they happen.
"""

import hashlib
import re
from collections import defaultdict, deque

from tests.simulation.operators import ACCOUNTS
from tests.simulation.site import rendering_of
from tests.simulation.source import job_of
from tests.simulation.workload import UNITS

_FLOWS = ("render", "unrecoverable", "kept")
_RUN_ENDS = ("requeued", "waiting", "in_doubt", "failed", "cancelled")
_CANNOT_PAY = re.compile(r"(batch|account) \S+ (has|is out of)")
# A job that is put back for money so often, within so many seconds, is in a hot loop.
_HOT_TIMES, _HOT_SECONDS = 12, 8


class Judge:
    def __init__(self, world, client, database, site, workers):
        self._world = world
        self._breach = world.breach
        self._client = client
        self._database = database
        self._site = site
        self._workers = workers
        self._cancelled, self._told_to_stop = set(), set()
        self._after, self._after_batch, self._gathered = {}, {}, {}
        self._failures = {}
        self._put_back = defaultdict(lambda: deque(maxlen=_HOT_TIMES))
        database.on_event = self._on_event

    def note_sent(self, ids, rows):
        """What each job must wait for, by the sender's account and not the store's."""
        for id, row in zip(ids, rows, strict=True):
            self._gathered[id] = [job_of(each) for each in row["args"].get("results", ())]
            self._after[id] = [*(row.get("after") or ()), *self._gathered[id]]
            self._after_batch[id] = row.get("after_batch")

    def note_cancel(self, id):
        self._cancelled.add(id)

    def check_stopped(self, id):
        """Judge how a job came to rest, before the operator moves it on."""
        ((task, state, reason),) = self._database.jobs("task, state, reason", "id = ?", id)
        if state == "cancelled" and id not in self._cancelled:
            self._breach("lost", f"job {id} was cancelled, and nobody asked for that")
        if state != "failed" and (task, reason) != ("render", "needs_decision"):
            return
        job = self._client.jobs.get(id)
        name, error = job.args["name"], job.error
        if error and error.cause == "interrupted":
            killer = self._workers.by_name[job.worker].killer
            if killer not in (None, name):
                self._breach("neighbour failed", f"{name} only shared a worker with {killer}")

    def check_review(self, profile, why):
        if "was down" in why:
            self._breach("blamed", f"profile {profile} went to review because {why}")

    def check_end(self):
        """By now the operator has retried every job that failed or was cancelled."""
        jobs = self._client.jobs.list(limit=100_000)[::-1]
        for job in jobs:
            if not job.final:
                self._breach("never ends", f"{job.args['name']} is {job.state}: {job.detail}")
            elif job.task == "killer":
                self._check_killer(job)
            elif (job.task, job.reason) == ("kept", "page_lost"):
                self._check_receipt_kept(job)
            elif job.state != "succeeded":
                self._breach("lost", f"{job.args['name']} is {job.state}: {job.detail}")
            elif job.task in _FLOWS:
                self._check_result(job)
            elif job.task == "gather":
                self._check_gathered(job)
            elif job.task == "visit" and not self._site.visits[job.args["name"]]:
                self._breach("lost", f"{job.args['name']} succeeded, and the site never saw it")
            if job.args.get("follow_up"):
                self._check_follow_up(job, [each for each in jobs if each.parent == job.id])
        if all(job.final for job in jobs):
            self._check_spent()
        for breach in self._client.audit().breaches:
            self._breach("audit", breach.message)

    def _check_spent(self):
        for owner in [*self._client.accounts.list(), *self._client.batches.list(limit=1_000)]:
            for unit in UNITS:
                spent, taken = owner.spent.get(unit, 0), self._site.books.taken(owner.name, unit)
                if spent != taken:
                    what = f"{owner.name} has spent {spent} {unit}, and the site took {taken}"
                    self._breach("wrong sum", what)

    def _check_refusal(self, kind, job, why):
        """Neither the site's no nor a budget's costs an attempt, or is met again at once."""
        ((failures, worker),) = self._database.jobs("failures, worker", "id = ?", job)
        refused = self._workers.by_name[worker].refused if worker else set()
        if kind != "claimed" and (job in refused or _CANNOT_PAY.match(why)):
            if kind == "failed" or failures > self._failures[job]:
                self._breach("attempt spent", f"job {job} paid with an attempt for: {why}")
            times = self._put_back[job]
            times.append(self._world.now)
            if len(times) == _HOT_TIMES and times[-1] - times[0] < _HOT_SECONDS:
                self._breach("hot loop", f"job {job} is put back again and again: {why}")
                times.clear()
        self._failures[job] = failures
        refused.discard(job)

    def _on_event(self, kind, job, profile, facts):
        if kind == "claimed" or (kind in _RUN_ENDS and profile):
            self._check_refusal(kind, job, facts.get("why", ""))
        self._check_blame(job, profile, facts)
        self._check_late_cancel(kind, job)
        if kind != "claimed":
            return
        for id in self._after.get(job, ()):
            if self._database.jobs("state", "id = ?", id) != [("succeeded",)]:
                self._breach("out of order", f"job {job} started before job {id} had succeeded")
        unfinished = "batch = ? AND finished_at IS NULL"
        if (batch := self._after_batch.get(job)) and self._database.jobs("id", unfinished, batch):
            self._breach("out of order", f"job {job} started before {batch} had finished")

    def _check_late_cancel(self, kind, job):
        """A job that succeeds despite a cancellation passes it on to its follow-ups."""
        if kind == "cancel_requested":
            self._told_to_stop.add(job)
        elif kind == "retried":
            self._told_to_stop.discard(job)
        elif kind == "enqueued" and job:
            ((parent, state),) = self._database.jobs("parent, state", "id = ?", job)
            if parent in self._told_to_stop:
                self.note_cancel(job)
                if state not in ("cancelled", "failed"):
                    self._breach("follow-up", f"job {job} is {state}, after a cancel of {parent}")

    def _check_gathered(self, job):
        if job.result != [self._client.jobs.get(id).result for id in self._gathered[job.id]]:
            self._breach("lost", f"{job.args['name']} was given the results {job.result}")

    def _check_blame(self, job, profile, facts):
        """A job may be blamed for an error page only if the check passed after it."""
        why = facts.get("why", "")
        if "cause" not in facts or "SiteError" not in why:
            return
        down = re.search(r"down at ([\d.]+\d)", why)
        if not down or self._site.checked_at[ACCOUNTS[profile]] < float(down[1]):
            self._breach("blamed", f"job {job} was blamed for {why}")

    def _check_result(self, job):
        name = job.args["name"]
        paid_for = rendering_of(name)
        files = {artifact.name: artifact.sha256 for artifact in job.artifacts}
        if job.receipt not in self._site.receipts[name][-1:]:
            self._breach("lost", f"{name} has the receipt {job.receipt}, which is not its own")
        if job.result != paid_for:
            self._breach("lost", f"{name} has the result {job.result!r}")
        saved = {"result.txt": hashlib.sha256(paid_for.encode()).hexdigest()}
        if files != (saved if job.args.get("follow_up") else {}):
            self._breach("lost", f"{name} has the wrong files: {files}")

    def _check_follow_up(self, job, children):
        name, key = job.args["name"], job.args["follow_up"]
        warned = any(key in warning for warning in getattr(job, "warnings", ()))
        refused = any(child.key is None for child in children)
        if len(children) != (job.state == "succeeded") or warned != refused:
            told = "a warning" if warned else "no warning"
            what = f"{name} is {job.state}, with {len(children)} follow-ups and {told} about {key}"
            self._breach("follow-up", what)

    def _check_killer(self, job):
        name = job.args["name"]
        if job.reason != "interrupted":
            self._breach("killer", f"{name} ended as {job.state} ({job.reason})")
        self._check_receipt_kept(job)

    def _check_receipt_kept(self, job):
        name = job.args["name"]
        if [each.receipt for each in job.submissions] != self._site.receipts[name]:
            self._breach("lost", f"{name} failed without the receipt of what it paid for")
