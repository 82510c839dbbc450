"""The person at the client: sends jobs, interferes with them, and never lies about the site."""

from leasewright import result_of
from tests.simulation import source
from tests.simulation.workload import METERED, TAKEN_KEY

ACCOUNTS = {"a1": "a", "a2": "a", "b1": "b", "c1": "c"}
TAG = "any"
OPEN = "state NOT IN ('succeeded', 'failed', 'cancelled')"
UNDECIDED = "intent_at IS NOT NULL AND receipt IS NULL AND state != 'running'"

_TASKS = {"render": 6, "unrecoverable": 2, "kept": 1, "visit": 1.5, "tally": 0.5}
_ROUTES = [*({"profile": name} for name in ACCOUNTS), {"account": "a"}, {"tag": TAG}, {"tag": TAG}]
_ENDED_BY_THE_SITE = ("no_result", "gave_up")
_NAME = "json_extract(args, '$.name')"


class Operator:
    def __init__(self, world, client, database, site, judge, treasurer):
        self.sent = []
        self.paused = set()
        self.mistypes = False
        self.treasurer = treasurer
        self._world = world
        self._random = world.random
        self._client = client
        self._database = database
        self._site = site
        self._judge = judge

    def set_up(self, max_pending):
        metered = self._random.sample(sorted({*ACCOUNTS.values()}), self._random.randint(1, 2))
        self._client.profiles.add_many(
            {"name": name, "account": account, "tabs": self._random.randint(2, 5)}
            | {"tags": [TAG, METERED] if account in metered else [TAG]}
            for name, account in ACCOUNTS.items()
        )
        for account in metered if max_pending else ():
            self._client.accounts.set(account, max_pending=max_pending)
        self.treasurer.set_up()
        self._send("tally", [{"args": {"name": "owner"}, "key": TAKEN_KEY, "tag": TAG}])

    def send_jobs(self, count):
        rows = {}
        batch = f"batch-{len(self.sent)}" if self._random.random() < 0.5 else None
        for number, task in enumerate(self._random.choices([*_TASKS], _TASKS.values(), k=count)):
            args = {"name": f"{task}-{len(self.sent) + number}"}
            if task in ("render", "unrecoverable") and self._random.random() < 0.3:
                # Its own key, one that is taken, or one that jobs of this batch race for.
                keys = [f"after-{args['name']}", TAKEN_KEY, f"batch-{len(self.sent)}"]
                args["follow_up"] = self._random.choice(keys)
                if args["follow_up"] == keys[0]:
                    args["sequel"] = {"name": keys[0]}
                    self.treasurer.order("render", args["sequel"], batch)
            if task in ("render", "unrecoverable", "kept"):
                self.treasurer.order(task, args, batch)
            after = self._upstream() if self._random.random() < 0.15 else None
            row = {"args": args, "after": after} | self._random.choice(_ROUTES)
            rows.setdefault(task, []).append(row)
        for task, each in rows.items():
            self._send(task, each, batch)
        if batch:
            self.treasurer.open_batch(batch)
            report = {"args": {"name": f"report-on-{batch}"}, "after_batch": batch}
            self._send("tally", [report | self._random.choice(_ROUTES)])
        args = {"name": f"gather-{len(self.sent)}", "results": [*map(result_of, self._upstream())]}
        self._send("gather", [{"args": args} | self._random.choice(_ROUTES)])

    def _upstream(self):
        """Some recent jobs, in any state, of those that a retry can always bring to succeed."""
        sure = self._database.jobs("id", "task NOT IN ('killer', 'kept') AND after_batch IS NULL")
        recent = [id for (id,) in sure[-12:]]
        return self._random.sample(recent, min(len(recent), self._random.randint(1, 3)))

    def send_killer(self):
        phase = self._random.choice(["configure", "submit", "submit", "collect"])
        args = {"name": f"killer-in-{phase}", "kills_in": phase}
        self._send("killer", [{"args": args} | self._random.choice(_ROUTES)])

    def cancel(self, id):
        self._judge.note_cancel(id)
        self._client.jobs.cancel(id)
        self._database.announce()

    def retry(self, id, at_last=False):
        """Until the last, some jobs that only a new submission can help are retried without one."""
        self._judge.check_stopped(id)
        ((name, state, reason, receipt),) = self._database.jobs(
            f"{_NAME}, state, reason, receipt", "id = ?", id
        )
        if reason in _ENDED_BY_THE_SITE:
            resubmit = at_last or self._random.random() < 0.6
        else:
            # It must change nothing for a job that is in doubt, cancelled or not yet submitted.
            resubmit = not (state == "failed" and receipt) and self._random.random() < 0.3
        if resubmit and reason in _ENDED_BY_THE_SITE:
            self._site.asked_again[name] = len(self._site.receipts[name])
        source.retry(self._client, id, resubmit)
        self._database.announce()

    def pause(self, profile):
        self.paused.add(profile)
        self._client.profiles.pause(profile)

    def resume(self, profile):
        self.paused.remove(profile)
        self._client.profiles.resume(profile)

    def pause_task(self, task):
        if self._database.jobs("id", "task = ?", task):
            self._client.pause_task(task)

    def can_resolve(self, id):
        """Nobody can tell the truth about a submission that is still on its way."""
        return not self._site.on_the_wire["/submit/{}/{}".format(*self._marks(id))]

    def resolve(self, id):
        self._judge.check_stopped(id)
        if receipts := self._site.history(*self._marks(id)):
            self._client.jobs.resolve(id, receipt=self._as_typed(id, receipts[0]))
        else:
            self._client.jobs.resolve(id, not_submitted=True)
        self._database.announce()

    def _as_typed(self, id, receipt):
        """A typo names someone else's failed render, and is corrected during its first poll."""
        if not self.mistypes or self._database.jobs("task", "id = ?", id) == [("kept",)]:
            return receipt
        typo = f"not-{receipt}"

        def correct():
            if self._client.jobs.get(id).receipt == typo:
                self._client.jobs.resolve(id, receipt=receipt, replace=True)
                self._database.announce()

        self._site.typos[typo] = correct
        return typo

    def attend(self):
        """Do what the workers have left to a person."""
        self.treasurer.attend()
        for (id,) in self._database.jobs("id", "reason = 'needs_decision'"):
            if self.can_resolve(id):
                self.resolve(id)
        for profile, why in self._database.reviews():
            self._judge.check_review(profile, why)
            self._client.profiles.approve(profile)
        for task in self._client.tasks():
            if task.paused:
                self._client.resume_task(task.name, all=self._random.random() < 0.3)
                self._database.announce()
        if self._random.random() < 0.2:
            for (id,) in self._database.jobs("id", "state IN ('failed', 'cancelled') AND awaited"):
                self.retry(id)

    def retry_the_rest(self):
        """Retry what failed or was cancelled, but for a killer that was found out."""
        stopped = "state IN ('failed', 'cancelled')"
        found_out = "task = 'killer' AND reason IS 'interrupted'"
        for (id,) in self._database.jobs("id", f"{stopped} AND NOT ({found_out})"):
            self.retry(id, at_last=True)

    def _send(self, task, rows, batch=None):
        ids = self._client.enqueue_many(task, rows, batch=batch)
        self._judge.note_sent(ids, rows)
        self.sent += ids
        for id, row in zip(ids, rows, strict=True):
            self._world.note("operator", f"job {id} is {row}")
        self._database.announce(self._database.jobs("route", "id = ?", ids[0])[0][0])

    def _marks(self, id):
        return self._database.jobs(f"{_NAME}, workspace", "id = ?", id)[0]
