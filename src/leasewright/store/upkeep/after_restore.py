"""Makes a store safe to work from after it has lost its latest commits."""

from dataclasses import dataclass

from sqlalchemy import Double, and_, func, insert, literal, select, update

from leasewright.model.record_marks import shows
from leasewright.model.records import State
from leasewright.store import access_tokens
from leasewright.store.db import counters, turns
from leasewright.store.db.schema import accounts, events, jobs, questions, schedules, starts
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.jobs import restored
from leasewright.store.leases import continuity, leases
from leasewright.store.money import balances

# Other programs may hold ids and tokens that were given out in the lost time, so none is given out
# again. The step grows with that time, which also parts two restores of one backup.
_STEP = 1_000_000
_STEP_PER_SECOND = 1_000
_EVENTS_PER_JOB = 100


@shows("leases", "in_doubt", "undecided", "repeated")
@dataclass(frozen=True, slots=True, kw_only=True)
class RestoreSummary:
    """This says what became of the leases, jobs and tokens of a store that was restored."""

    leases: int
    """How many were ended."""
    in_doubt: int
    """Flows that wait for `recover` or a person."""
    undecided: int
    """Queued jobs that wait for other jobs or an answer, or whose task or profile is not known.

    Those that are flows will be in doubt.
    """
    repeated: int
    """Jobs of plain tasks, which run again even if they ran after the backup."""
    recover_calls: int
    """The most calls of `recover` that the unfinished flows need, with no retry or follow-up."""
    recover_profiles: int
    """How many profiles those calls are made on."""
    unconfirmed_tokens: list[str]
    """The names of the access tokens, each of which is refused until an admin confirms it."""


def mark(tx: Tx, settle: float) -> RestoreSummary:
    """No account is leased for `settle` seconds, in which a forgotten lease ends by itself."""
    tx.lift_time_limits()
    turns.take(tx)
    until = tx.now + settle
    tx.all(select(accounts.c.name).order_by(accounts.c.name).with_for_update(key_share=True))
    newest = tx.scalar(select(events.c.at).order_by(events.c.id.desc()).limit(1)) or tx.now
    step = _STEP + int(max(tx.now - newest, 0) * _STEP_PER_SECOND)
    for table in (jobs, questions):
        counters.skip_to(tx, table, counters.last_id(tx, table) + step)
    counters.skip_to(tx, events, counters.last_id(tx, events) + step * _EVENTS_PER_JOB)

    ended = leases.end_all(tx)
    hold = {"wanted_by": restored.EVENT, "wanted_until": until}
    tx.run(update(accounts).values(token=accounts.c.token + step, **hold))
    spaced = select(accounts.c.name, literal(tx.now, Double)).where(accounts.c.gap.is_not(None))
    tx.run(insert(starts).from_select(["account", "at"], spaced))
    # A tick of the lost time may have run, under a workspace that nobody knows any more.
    tx.run(update(schedules).where(schedules.c.last_tick < tx.now).values(last_tick=tx.now))
    tx.flush()

    _flag_jobs(tx)
    _doubt_flows(tx, until)
    balances.forget(tx)
    continuity.start_anew(tx)
    access_tokens.distrust(tx)
    tx.emit("store_restored")
    tx.notify()
    return _count(tx, ended)


def _flag_jobs(tx: Tx) -> None:
    # Failed and cancelled jobs too: they may have been retried since.
    unfinished = and_(jobs.c.state != State.SUCCEEDED.value, ~jobs.c.pruned)
    unfinished &= jobs.c.replaced_by.is_(None)
    could_run = restored.could_have_run(tx)
    tx.run(update(jobs).where(unfinished, could_run).values(restored=True, uncounted=True))
    noted = select(literal(tx.now, Double), literal(restored.EVENT), jobs.c.id)
    noted = noted.where(unfinished, could_run).order_by(jobs.c.id)
    tx.run(insert(events).from_select(["at", "kind", "job"], noted))
    # The time that the backup lay on a shelf must not use up `poll_timeout`.
    tx.run(update(jobs).where(jobs.c.state == State.WAITING.value).values(polling_since=tx.now))


def _doubt_flows(tx: Tx, until: float) -> None:
    flows = restored.QUEUED.where(restored.IS_UNREPEATABLE)
    after = 0
    while page := tx.all(flows.where(jobs.c.id > after).order_by(jobs.c.id).limit(CHUNK)):
        restored.put_in_doubt(tx, page, until)
        after = page[-1].id


def _count(tx: Tx, ended: int) -> RestoreSummary:
    queued = jobs.c.restored & (jobs.c.state == State.QUEUED.value)
    plain = restored.IS_REPEATABLE
    kinds = jobs.c.state == State.IN_DOUBT.value, queued & ~plain, queued & plain
    in_doubt, undecided, repeated = (tx.scalar(select(func.count()).where(k)) for k in kinds)
    search = restored.search_ahead(tx)
    return RestoreSummary(
        leases=ended,
        in_doubt=in_doubt,
        undecided=undecided,
        repeated=repeated,
        recover_calls=search.calls,
        recover_profiles=search.profiles,
        unconfirmed_tokens=[token.name for token in access_tokens.listed(tx)],
    )
