"""No frequent query reads a whole table. The database counts its own work: nothing is timed."""

from functools import partial

import pytest
from sqlalchemy import event, text

from leasewright import Failure
from leasewright.model.money import Cost, Price
from leasewright.model.questions import NewQuestion
from leasewright.model.work import NewJobs, new_job
from leasewright.store.changes import calls
from leasewright.store.db import schema
from leasewright.store.jobs import receipts
from leasewright.store.money import balances
from leasewright.store.money.agent_budgets import Limits
from leasewright.store.runs import asking, claims, lines, payments, places, renders, runs
from leasewright.store.views import job_views, queue_scan
from tests.store.harness import SETTLE, TTL

BACKLOG = 5_000
# Rows and index entries on PostgreSQL; tens of virtual machine steps on SQLite.
MOST_WORK = BACKLOG // 5

NO_RESULT = Failure(phase="poll", boundary="after_receipt", cause="no_result", message="failed")

_ROWS_READ = text(
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
    "WHERE relname LIKE 'leasewright%'"
)
_FILL = """
INSERT INTO leasewright_jobs (task, args, target, route, lane, key, priority, workspace, state,
    profile, account, due_at, wake_at, created_at, finished_at)
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
SELECT 'flow', '{{}}', 'profile:studio', 'profile:studio', 'flow ', '{name}' || n, -1, 'w',
    '{state}', 'studio', 'studio', {due}, {wake}, 1, {finished} FROM numbers
"""
_HISTORY = """
INSERT INTO leasewright_events (at, kind, job, account)
SELECT 1, 'enqueued', id, account FROM leasewright_jobs
"""
_ALIASES = """
INSERT INTO leasewright_row_aliases (batch, row, digest)
SELECT batch, row, 'earlier' || job FROM leasewright_batch_rows
"""
_QUESTIONS = """
INSERT INTO leasewright_questions (job, profile, account, text, choices, shown, asked_at, ending)
SELECT id, 'studio', 'studio', '?', '[]', '[]', 1, CASE WHEN reason IS NULL THEN 'answered' END
FROM leasewright_jobs WHERE finished_at = 1 OR reason = 'needs_answer' ORDER BY id
"""
_ARTIFACTS = """
INSERT INTO leasewright_files (job, role, name, blob, size)
SELECT id, 'artifact', 'file', :blob, 1 FROM leasewright_jobs WHERE finished_at = 1
"""


def fill(store, **counts):
    kinds = {
        "finished": {"state": "succeeded", "finished": "1"},
        "due": {"due": "n"},
        "asleep": {"wake": "9e9"},
        "asking": {},
    }
    plain = {"state": "queued", "due": "NULL", "wake": "NULL", "finished": "NULL"}
    blob = store.file("content").blob

    def insert(tx):
        for name, count in counts.items():
            tx.run(text(_FILL.format(name=name, count=count, **plain | kinds[name])))
        tx.run(text("UPDATE leasewright_jobs SET reason = 'needs_answer' WHERE key LIKE 'asking%'"))
        tx.run(text(_QUESTIONS))
        tx.run(text(_HISTORY))
        tx.run(text(_ARTIFACTS), blob=blob)

    store.db.write(insert)


class Meter:
    """The most work that one transaction of each named step took."""

    def __init__(self, db, monkeypatch):
        self.most, self._step = {}, None
        # What a parallel worker reads is not counted, and its share is a matter of chance.
        self.settings = ["max_parallel_workers_per_gather = 0"]
        transact = db._transact

        def metered(begin, indexed, work):
            return transact(begin, indexed, lambda tx: self._measure(tx, work))

        monkeypatch.setattr(db, "_transact", metered)

    def __call__(self, step, call, *args, **options):
        self._step = step
        try:
            return call(*args, **options)
        finally:
            self._step = None

    def _measure(self, tx, work):
        if self._step is None:
            return work(tx)
        if tx.postgresql:
            for setting in self.settings:
                run(tx, f"SET LOCAL {setting}")
            before = tx.scalar(_ROWS_READ)
            result = work(tx)
            spent = tx.scalar(_ROWS_READ) - before
        else:
            ticks, connection = [], tx.connection.connection.driver_connection
            connection.set_progress_handler(lambda: ticks.append(1), 10)
            result = work(tx)
            connection.set_progress_handler(None, 0)
            spent = len(ticks)
        self.most[self._step] = max(self.most.get(self._step, 0), int(spent))
        return result


def paid_work(store, step, key):
    cost, prices = Cost("credits", 1_000_000), {"flow": Price("credits", None)}
    budget = Limits(frozenset(["studio"]), {"credits": (10**8, 86_400)})
    call = calls.Call("flow", "studio", budget, Price(*cost), prices)
    asked = new_job(
        "flow", {}, {"agent": call.agent}, profile="studio", batch=f"{key}3", priority=1
    )
    job, _ = step("an agent's call", store.db.write, calls.send, NewJobs([asked], {}, {}), call)
    step("its repeat", store.db.write, calls.take_over, job, call)
    step("what it has left", store.db.read_indexed, calls.left, budget, prices)
    store.client.batches.set(f"{key}3", budget=5)
    store.accounts.set("studio", budget="100/day")
    held = store.lease()
    step("survey with costs", store.db.read_indexed, queue_scan.scan, ["studio"], [], prices)
    want = held.want(1)._replace(prices=prices)
    for number in "12":
        assert step("claim with costs", held.write, claims.claim, want).jobs[0].id == job
        assert not step("reserve", held.write, payments.reserve, job, cost, False).refusal
        assert not step("charge", held.write, runs.store_intent, job, 0, SETTLE, cost)
        assert step("unheld", held.write, receipts.unheld, ['"free"']) == [True]
        step("confirm", held.write, runs.store_recovered_receipt, job, f'"{key}{number}"', None)
        step("balance", held.write, balances.record, job, balances.Reading(0, {"credits": 10**9}))
        step("resubmit", held.end, job, resubmit=True, refunded=True, failure=NO_RESULT)
    store.jobs.cancel(job)
    step("show a paid job", store.jobs.get, job)
    held.release()


def asked_work(store, step):
    questions, new = store.client.questions, NewQuestion("Which?", marks=["mark"])
    job, held = store.enqueue(priority=1), store.lease()
    for decide in (lambda id: questions.answer(id, "yes"), lambda _: store.jobs.cancel(job)):
        assert held.claim(1) == [job]
        id = step("ask in place", held.write, asking.hold, job, new, 100)
        step("look for an answer", store.db.read, asking.is_over, id)
        step("expiring questions", questions.list, expiring=True)
        step("stop waiting", held.write, asking.take, id)
        step("recall", held.write, asking.recall, job, ["mark"])
        step("ask", held.end, job, excused=True, question=new)
        step("list questions", questions.list, limit=10)
        step("answer or cancel", decide, step("show an asking job", store.jobs.get, job).question)
    held.release()


def a_days_work(store, step, key):
    job = step("enqueue", store.enqueue, "flow", key=key)
    step("enqueue a known key", store.enqueue, "flow", key=key)
    step("survey", store.db.read_indexed, queue_scan.scan, ["studio"], [job])
    held = step("acquire", store.lease)
    assert step("claim", held.claim, 1) == [job]
    step("renew", held.renew)
    assert step("take a place", held.write, places.take, job, 0, {"flow"}) is None
    step("intent and receipt", held.submit, job)
    step("recall renders", store.db.read_indexed, renders.history, "flow")
    step("note a poll", held.write, renders.go_on, job, 1, None)
    step("end", held.end, job, delay=10)
    step("wake", store.after, 10)
    assert held.claim(1) == [job]
    step("end a render", held.write, renders.end, job, 200 - ord(key), True)
    step("succeed", held.succeed, job)
    step("release", held.release)
    step("show", store.jobs.get, job)
    step("timeline", store.jobs.events, job)
    other = store.enqueue()
    step("cancel", store.jobs.cancel, other)
    step("retry", store.jobs.retry, other)
    first = step("enqueue in a batch", store.enqueue, batch=key)
    second = step("enqueue after", store.enqueue, batch=key, after=[first])
    last = step("enqueue after a batch", store.enqueue, batch=f"{key}2", after_batch=key)
    store.jobs.cancel(other)
    held = store.lease()
    for each in (first, second, last):
        step("show a dependent", store.jobs.get, last if each == second else second)
        assert step("claim in a batch", held.claim, 1) == [each]
        step("meet a dependency", held.succeed, each)
    held.release()
    rows = [{"profile": "studio", "args": {"n": f"{key}{n}"}, "key": f"{key}-{n}"} for n in "12"]
    for _ in range(2):
        ids = step("send rows", store.client.enqueue_many, "flow", rows, batch="held")
    store.jobs.cancel_many(ids)
    step("list a batch", store.jobs.list, batch=key)
    step("pause a batch", store.client.batches.pause, "held")
    paid_work(store, step, key)
    asked_work(store, step)
    step("accounts", store.accounts.list)
    store.jobs.cancel(other)
    store.lease().claim(1)
    step("expire", store.after, TTL)
    for filters in (
        {},
        {"state": "succeeded"},
        {"state": "failed"},
        {"profile": "studio"},
        {"profile": "nobody"},
        {"account": "nobody"},
        {"task": "plain"},
        {"task": "flow", "before": 50},
        {"task": "flow", "account": "studio", "state": "cancelled"},
        {"task": "plain", "profile": "studio", "state": "succeeded"},
    ):
        step(f"list {filters}", store.jobs.list, **filters, limit=10)


# PostgreSQL gathers statistics by itself, a little late. SQLite never does.
@pytest.mark.parametrize(
    ("db_url", "analysed"),
    [("sqlite", "never"), *(("postgresql", when) for when in ("never", "when small", "when full"))],
    indirect=["db_url"],
)
def test_work_does_not_grow_with_the_backlog(store, monkeypatch, analysed):
    monkeypatch.setattr(job_views, "_SAMPLE", 50)
    store.jobs.cancel(store.enqueue(batch="held"))
    store.accounts.set("studio", max_pending=100, rate="100/s")
    if not store.db.path:
        store.db.write(run, "ALTER TABLE leasewright_jobs SET (autovacuum_enabled = false)")
    # Plans made now, for nearly empty tables, stay cached in the connection.
    for key in "ab":
        a_days_work(store, lambda _, call, *args, **options: call(*args, **options), key)
        if analysed == "when small" and key == "a":
            store.db.write(run, "ANALYZE")
    fill(store, finished=BACKLOG, due=BACKLOG, asleep=BACKLOG, asking=BACKLOG)
    send = partial(store.client.enqueue_many, "flow", batch="held")
    awaited = send([{"profile": "studio"}] * BACKLOG)
    send([{"profile": "studio", "after": id} for id in awaited])
    store.db.write(run, _ALIASES)
    if analysed == "when full":
        store.db.write(run, "ANALYZE")

    meter = Meter(store.db, monkeypatch)
    a_days_work(store, meter, "c")
    assert {step: work for step, work in meter.most.items() if work > MOST_WORK} == {}
    # Or PostgreSQL may change its plan between the two.
    meter.settings.append("plan_cache_mode = force_generic_plan")
    without, whole = (meter(final, store.jobs.counts, final=final) for final in (False, True))
    assert len(whole) > len(without)
    assert meter.most[True] - meter.most[False] < MOST_WORK
    (alone,) = send([{"profile": "studio", "args": {"text": "first"}}])
    meter("edit", store.jobs.edit, alone, {"text": "second"})
    assert meter.most["edit"] < MOST_WORK
    meter("a scan", store.jobs.list, search="absent")
    assert meter.most["a scan"] > BACKLOG


def run(tx, statement):
    tx.run(text(statement))


def test_work_on_a_whole_batch_grows_only_as_the_batch_does(store, monkeypatch, tmp_path):
    step, most = Meter(store.db, monkeypatch), {}

    def send(batch, rows, text):
        sheet = tmp_path / "sheet.csv"
        sheet.write_text("k,text\n" + "".join(f"k{row},{text}\n" for row in rows))
        store.client.enqueue_file("flow", sheet, profile="studio", batch=batch, key_column="k")

    for size in (100, 400):
        batch, step.most = f"of{size}", most.setdefault(size, {})
        step("send", send, batch, range(size), "first")
        step("correct and reorder", send, batch, range(size)[::-1], "second")
        step("edit", store.jobs.edit_all, {"text": "third"}, batch=batch)
        step("cancel", store.client.batches.cancel, batch)
        step("retry", store.client.batches.retry, batch, cancelled=True)
    assert [name for name, work in most[400].items() if work > 8 * most[100][name]] == []


@pytest.mark.parametrize(
    ("db_url", "analysed"),
    [("sqlite", False), ("postgresql", False), ("postgresql", True)],
    indirect=["db_url"],
)
def test_a_claim_and_a_scan_do_not_grow_with_the_batches(store, monkeypatch, analysed):
    step, most, held = Meter(store.db, monkeypatch), [], store.lease()
    for size in (20, 200):
        step.most = {}
        for kind in ("paused", "waiting", "live"):
            rows = [
                {"profile": "studio", "batch": f"{kind}{size}-{n}", "args": {"n": n}}
                | ({"after_batch": f"paused{size}-{n}"} if kind == "waiting" else {})
                for n in range(size)
            ]
            store.client.enqueue_many("plain", rows)
        store.db.write(run, "UPDATE leasewright_batches SET mode = 'paused' WHERE name LIKE 'p%'")
        if analysed and size == 20:
            store.db.write(run, "ANALYZE")
        step("arrange", store.db.write, lambda tx: lines.carry_out(tx, lines.plan(tx)[1]))
        # PostgreSQL's first read of an index clears it of the rows that have moved.
        store.db.read_indexed(queue_scan.scan, [], [])
        step("scan", store.db.read_indexed, queue_scan.scan, [], [])
        for job in step("claim", held.claim, 2):
            step("succeed", held.succeed, job)
        step("resume", store.client.batches.resume, f"paused{size}-0")
        most.append(step.most)
    small, large = most
    assert large.pop("arrange") < 15 * small["arrange"]
    assert {name: work for name, work in large.items() if work > 2 * small[name]} == {}


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_a_claim_leaves_the_indexes_of_a_job_that_has_its_profile_alone(store):
    store.profiles.set("studio", tags=["pool"])
    noted = "INSERT INTO leasewright_meta VALUES ('rewritten ' || new.id, '')"
    trigger = f"AFTER UPDATE OF profile, account ON leasewright_jobs BEGIN {noted}; END"
    own, tagged, held = store.enqueue(), store.enqueue(tag="pool"), store.lease()
    store.db.write(run, f"CREATE TRIGGER note {trigger}")
    assert held.claim(1) + held.claim(1) == [own, tagged]
    names = [row.name for row in store.rows(schema.meta)]
    assert [name for name in names if "rewritten" in name] == [f"rewritten {tagged}"]
    assert {store.jobs.get(id).account for id in (own, tagged)} == {"studio"}


def test_a_job_runs_no_statement_through_sqlalchemy_and_flags_stay_flags(store):
    job, held, slow = store.enqueue(), store.lease(), []
    event.listen(store.db.engine, "before_cursor_execute", lambda *args: slow.append(args[2]))
    (claimed,) = held.write(claims.claim, held.want(1)).jobs
    held.succeed(job)
    assert slow == []
    assert claimed.from_table is claimed.trace_next is False
