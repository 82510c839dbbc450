"""The order of locks on PostgreSQL. SQLite has one writer at a time, and needs none.

A worker's commit joins the writes of many jobs, and finds out as it goes which other jobs they
touch, so it cannot lock jobs in any order of theirs. The order is therefore:

1. For a sender with `--skip-sent`, a lock on the task. Then the batches that it adds to.
2. The turn, which is one lock for the whole store. Workers share it. An operator's command that
   locks jobs takes it alone, and so waits for the commits under way and goes before all others.
3. The worker's own row, then accounts, then profiles.
4. Jobs, and the rows of their tasks, keys and files.
5. Purses, and the lock on agents' budgets.

A worker that waits for the turn holds nothing, so its heartbeat goes on. What it needs out of this
order, such as the batch of a follow-up, it waits for only briefly: it then rolls back and starts
again. So it is always the worker that gives way, and before PostgreSQL looks for a deadlock.
"""

from sqlalchemy import Executable, func, literal_column, select

from leasewright.store.db.transaction import LOCK_WAIT, Tx

_KEY = 0x7475726E
_IDLE = "idle_in_transaction_session_timeout"


def _set(name: str, value: str) -> str:
    return f"set_config('{name}', {value}, true)"


def _in_order(*calls: str) -> Executable:
    return select(*map(literal_column, calls))


# The time limit is half of PostgreSQL's default `deadlock_timeout`.
_SHARE = _in_order(f"pg_advisory_xact_lock_shared({_KEY})", _set("lock_timeout", "'500ms'"))
_TRY_TO_SHARE = _in_order(f"pg_try_advisory_xact_lock_shared({_KEY})")
_TAKE = _in_order(
    _set("lock_timeout", "'0'"),
    f"pg_advisory_xact_lock({_KEY})",
    _set("lock_timeout", f"'{LOCK_WAIT}s'"),
    # With no limit, a command that is frozen in its turn would hold the workers up for good.
    _set(_IDLE, f"coalesce(nullif(current_setting('{_IDLE}'), '0'), '{LOCK_WAIT}s')"),
)


def take(tx: Tx) -> None:
    """Keep workers and other commands off all jobs until the commit.

    In a worker's commit, which shares the turn, this does nothing.
    """
    if tx.postgresql and tx.turn is None:
        tx.direct(_TAKE)
        tx.begin_turn("alone")


def send_alone(tx: Tx, task: str) -> None:
    """Keep other senders that skip what was sent off this task until the commit."""
    if tx.postgresql:
        tx.run(select(func.pg_advisory_xact_lock(_KEY, func.hashtext(task))))


def share(tx: Tx) -> None:
    """A worker calls this before it locks anything."""
    if tx.postgresql and tx.turn is None:
        tx.direct(_SHARE)
        tx.begin_turn("shared")


def try_to_share(tx: Tx) -> bool:
    """For a worker that already has locks, and so must not wait for the turn."""
    if tx.postgresql and tx.turn is None:
        if not tx.direct(_TRY_TO_SHARE)[0][0]:
            return False
        share(tx)
    return True
