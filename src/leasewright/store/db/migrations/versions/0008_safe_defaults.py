"""Learned identities, whose a job is, whole results, new tokens, rows, money and questions."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# Nothing says which tags they had, so their past is no tagged token's.
_REMOVED_PROFILES = """
INSERT INTO leasewright_tenures (name, until, since, account, tags)
SELECT profile, at, 0, min(account), '' FROM leasewright_events
WHERE kind = 'profile_removed' GROUP BY profile, at
"""
# A job that went back to its tag or account has no profile, but its events say where it ran. That
# profile surely had the tag that the job was sent to. For the rest, its present tags must do,
# unless it is younger than the run, and so only has the name of the one that ran it.
_OWNERS = """
UPDATE leasewright_jobs SET ran_tags = '( '
    || CASE WHEN substr(target, 1, 4) = 'tag:' THEN substr(target, 5) || ' ' ELSE '' END
    || coalesce((
        SELECT p.tags || ' ' FROM leasewright_profiles p
        WHERE p.created_at <= coalesce(intent_at, (
            SELECT max(e.at) FROM leasewright_events e
            WHERE e.job = leasewright_jobs.id AND e.kind = 'claimed'
        ), started_at)
        AND p.name = coalesce(leasewright_jobs.profile, (
            SELECT e.profile FROM leasewright_events e
            WHERE e.job = leasewright_jobs.id AND e.kind = 'claimed' ORDER BY e.id DESC LIMIT 1
        ))
    ), '') || ')'
WHERE started_at IS NOT NULL
"""
# Release 1.1 gave some lanes empty terms. Such a job now stands in line with the rest of its task.
_LANES = """
UPDATE leasewright_jobs SET lane = task || substr(lane, length(task) + 4)
WHERE substr(lane, 1, length(task) + 4) = task || '/// '
"""
# Release 1.1 kept only in the review's text that the check had found someone signed in.
_OBJECTIONS = """
UPDATE leasewright_profiles SET objection = CASE
    WHEN replace(review, ', and is signed in as ', '') = review THEN 'unproven_identity'
    ELSE 'wrong_identity' END
WHERE substr(review, 1, 24) = 'it must be signed in as '
"""
_ROWS = "leasewright_batch_rows"
_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _zero(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default="0")


def _partial_index(table: str, name: str, columns: list[Any], where: Any, **options: Any) -> None:
    options |= {"sqlite_where": where, "postgresql_where": where}
    op.create_index(f"{table}_{name}", table, columns, **options)


def _add_money() -> None:
    jobs, submissions = "leasewright_jobs", "leasewright_submissions"
    op.add_column("leasewright_accounts", sa.Column("max_pending_by_task", sa.Text))
    op.add_column("leasewright_accounts", _zero("busy_until", sa.Double))
    op.add_column("leasewright_accounts", _zero("busy_pause", sa.Double))
    op.add_column("leasewright_accounts", sa.Column("dry", sa.Text))

    op.add_column("leasewright_tasks", sa.Column("unit", _NAME))
    op.add_column("leasewright_tasks", sa.Column("price", sa.BigInteger))
    op.add_column(jobs, sa.Column("price", sa.BigInteger))
    op.add_column(jobs, sa.Column("unit", _NAME))
    op.add_column(jobs, _zero("resubmits", sa.Integer))
    op.add_column(jobs, _flag("uncounted"))
    has_intent = sa.column("intent_at").is_not(None)
    reserved = sa.column("price").is_not(None) & ~has_intent & sa.column("token").is_not(None)
    _partial_index(jobs, "reserved", ["unit"], reserved)
    moving = sa.column("finished_at").is_(None) & sa.column("reason").is_(None)
    uncounted = sa.column("uncounted").is_(True) & has_intent & moving
    _partial_index(jobs, "uncounted", ["uncounted"], uncounted)
    op.add_column(jobs, sa.Column("agent_call", _ID))
    op.add_column(jobs, sa.Column("agent_quote", sa.BigInteger))
    open_call = sa.column("agent_call").is_not(None) & sa.column("finished_at").is_(None)
    _partial_index(jobs, "open_calls", ["agent_call"], open_call)
    op.create_table(
        submissions,
        sa.Column("job", _ID, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("account", _NAME, nullable=False),
        sa.Column("batch", _NAME),
        sa.Column("unit", _NAME),
        _zero("cost", sa.BigInteger),
        sa.Column("intent_at", sa.Double, nullable=False),
        sa.Column("taken_at", sa.Double),
        sa.Column("ending", sa.Text),
        sa.Column("why", sa.Text),
        sa.Column("profile", _NAME),
        sa.Column("workspace", sa.Text),
        sa.Column("receipt", sa.Text),
        _flag("refunded"),
        _flag("by_hand"),
        sa.Column("agent", _NAME),
    )
    by_agent = sa.column("agent").is_not(None)
    _partial_index(submissions, "agent", ["agent", "unit", "taken_at", "cost"], by_agent)
    op.create_index(f"{submissions}_period", submissions, ["account", "unit", "taken_at", "cost"])
    ended = sa.column("receipt").is_not(None)
    _partial_index(submissions, "receipt", ["receipt"], ended, postgresql_using="hash")
    op.create_table(
        "leasewright_purses",
        sa.Column("owner", _NAME, primary_key=True),
        sa.Column("unit", _NAME, primary_key=True),
        sa.Column("budget", sa.BigInteger),
        sa.Column("period", sa.Double),
        _flag("unnamed"),
        _flag("unmatched"),
        _zero("spent", sa.BigInteger),
        sa.Column("balance", sa.BigInteger),
        _zero("read_at", sa.Double),
        _zero("check_at", sa.Double),
        _zero("pause", sa.Double),
        sa.Column("trouble", sa.Text),
        _zero("short_of", sa.BigInteger),
        sa.Column("profiles", sa.Text),
        sa.Column("used_at", sa.Double),
    )


def _add_renders() -> None:
    op.add_column("leasewright_jobs", sa.Column("not_ready_for", sa.Double))
    op.add_column("leasewright_jobs", sa.Column("due_soon_at", sa.Double))
    op.create_table(
        "leasewright_renders",
        sa.Column("task", _NAME, primary_key=True),
        sa.Column("ended_at", sa.Double, primary_key=True),
        sa.Column("job", _ID, primary_key=True),
        sa.Column("not_before", sa.Double, nullable=False),
        sa.Column("not_after", sa.Double, nullable=False),
    )


def _add_chains() -> None:
    jobs = "leasewright_jobs"
    final = sa.column("awaited").is_(True) & sa.column("finished_at").is_not(None)
    op.drop_index(f"{jobs}_awaited_final", jobs)
    for shortcut in ("root", "chain"):
        op.add_column(jobs, sa.Column(shortcut, _ID))
        _partial_index(jobs, f"awaited_by_{shortcut}", [shortcut, "id"], final)


def _add_questions() -> None:
    questions, files = "leasewright_questions", "leasewright_question_files"
    op.add_column("leasewright_profiles", sa.Column("question", _ID))
    asking = sa.column("reason") == sa.literal_column("'needs_answer'")
    _partial_index("leasewright_jobs", "asking", ["state", "route", "lane"], asking)
    op.create_table(
        questions,
        sa.Column("id", _ID, primary_key=True),
        sa.Column("job", _ID, sa.ForeignKey("leasewright_jobs.id")),
        sa.Column("profile", _NAME, nullable=False),
        sa.Column("account", _NAME, nullable=False),
        sa.Column("token", sa.BigInteger),
        sa.Column("until", sa.Double),
        _flag("secret"),
        sa.Column("marks", sa.Text),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("choices", sa.Text, nullable=False),
        sa.Column("shown", sa.Text, nullable=False),
        sa.Column("asked_at", sa.Double, nullable=False),
        sa.Column("ending", sa.Text),
        sa.Column("answer", sa.Text),
        sa.Column("choice", sa.Integer),
        sa.Column("answered_by", sa.Text),
        _flag("used"),
        sa.Column("answer_sealed", sa.LargeBinary),
        sa.Column("picture", sa.LargeBinary),
        sqlite_autoincrement=True,
    )
    _partial_index(questions, "open", ["id"], sa.column("ending").is_(None))
    op.create_index(f"{questions}_job", questions, ["job"])
    _partial_index(questions, "held", ["account"], sa.column("token").is_not(None))
    op.create_table(
        files,
        sa.Column("question", _ID, sa.ForeignKey(f"{questions}.id"), primary_key=True),
        sa.Column("blob", _NAME, sa.ForeignKey("leasewright_blobs.key"), primary_key=True),
    )
    op.create_index(f"{files}_blob", files, ["blob"])


def _index_waits() -> None:
    gate = (
        "job IS NULL AND kind IN ("
        "'profile_added', 'profile_changed', 'profile_moved', 'profile_removed', "
        "'account_changed', 'paused', 'resumed', 'needs_review', 'approved', 'route_checked', "
        "'cooldown', 'setback', 'setback_ended', 'busy', 'busy_ended', "
        "'question_asked', 'question_answered', 'question_withdrawn', 'question_timed_out', "
        "'batch_paused', 'batch_resumed', 'task_paused', 'task_resumed')"
    )
    _partial_index("leasewright_events", "gate", ["at"], sa.text(gate))
    put_back = sa.text("kind IN ('requeued', 'in_doubt', 'retried')")
    _partial_index("leasewright_events", "put_back", ["at"], put_back)


def _add_lines() -> None:
    jobs = "leasewright_jobs"
    op.add_column(jobs, sa.Column("line", _NAME))
    in_order = ["route", "line", sa.text("priority DESC"), "due_at", "id"]
    shared = sa.text("due_at IS NOT NULL AND substr(lane, 1, 1) = '!'")
    _partial_index(jobs, "shared", in_order, shared)
    _partial_index(jobs, "parked", ["line"], sa.text("substr(lane, 1, 1) = '#'"))


def _add_dismissals() -> None:
    jobs, dismissed = "leasewright_jobs", sa.column("dismissed", sa.Boolean)
    op.add_column("leasewright_workers", sa.Column("dismissed_at", sa.Double))
    op.add_column("leasewright_workers", sa.Column("lost", sa.Text))
    op.add_column(jobs, _flag("dismissed"))
    op.drop_index(f"{jobs}_failed", jobs)
    failed = sa.column("finished_at").is_not(None) & sa.column("reason").is_not(None)
    unseen = failed & sa.column("replaced_by").is_(None) & dismissed.is_(False)
    _partial_index(jobs, "failed", ["finished_at"], unseen)
    _partial_index(jobs, "dismissed", ["batch", "state", "id"], dismissed.is_(True))


def upgrade() -> None:
    op.add_column("leasewright_profiles", _flag("identity_learned"))
    op.add_column("leasewright_profiles", sa.Column("site", sa.Text))
    op.add_column("leasewright_profiles", _flag("twin_reviewed"))
    hint = sa.Column("review_hint", sa.Text, nullable=False, server_default=sa.text("''"))
    op.add_column("leasewright_profiles", hint)
    op.add_column("leasewright_jobs", sa.Column("ran_tags", sa.Text))
    op.add_column("leasewright_jobs", sa.Column("result_sealed", sa.LargeBinary))
    op.add_column("leasewright_jobs", _flag("edit_lost"))
    op.add_column("leasewright_jobs", _flag("last_try"))
    op.add_column("leasewright_jobs", _flag("overruled"))
    op.add_column("leasewright_tasks", _flag("once"))
    op.add_column("leasewright_accounts", _zero("silent_until", sa.Double))
    op.add_column("leasewright_access_tokens", _flag("unconfirmed"))
    op.create_table(
        "leasewright_tenures",
        sa.Column("name", _NAME, primary_key=True),
        sa.Column("until", sa.Double, primary_key=True),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("account", _NAME, nullable=False),
        sa.Column("tags", sa.Text, nullable=False),
    )
    op.add_column("leasewright_jobs", sa.Column("replaced_by", _ID))
    where = sa.column("replaced_by").is_not(None)
    _partial_index("leasewright_jobs", "replaced", ["batch", "row"], where)
    ended = sa.column("batch").is_not(None) & sa.column("finished_at").is_not(None)
    otherwise = ended & (sa.column("state") != sa.literal_column("'succeeded'"))
    _partial_index("leasewright_jobs", "ended_otherwise", ["batch", "state", "id"], otherwise)
    op.add_column("leasewright_batches", sa.Column("defaults", sa.LargeBinary))
    op.add_column(_ROWS, sa.Column("shared_job", _ID))
    op.create_index(f"{_ROWS}_fingerprint", _ROWS, ["fingerprint", "batch"])
    _partial_index(_ROWS, "key", ["key", "batch"], sa.column("key").is_not(None))
    op.create_table(
        "leasewright_row_aliases",
        sa.Column("digest", _NAME, primary_key=True),
        sa.Column("batch", _NAME, primary_key=True),
        sa.Column("row", sa.Integer, primary_key=True),
    )
    op.create_index("leasewright_row_aliases_batch", "leasewright_row_aliases", ["batch"])
    op.create_table(
        "leasewright_workbooks",
        sa.Column("batch", _NAME, sa.ForeignKey("leasewright_batches.name"), primary_key=True),
        sa.Column("blob", _NAME, sa.ForeignKey("leasewright_blobs.key"), nullable=False),
    )
    op.create_index("leasewright_workbooks_blob", "leasewright_workbooks", ["blob"])
    _add_chains()
    _add_money()
    _add_renders()
    _add_questions()
    _add_lines()
    op.add_column("leasewright_profiles", sa.Column("objection", sa.Text))
    op.add_column("leasewright_profiles", sa.Column("blank_at", sa.Double))
    op.execute(_OBJECTIONS)
    _add_dismissals()
    _index_waits()
    op.execute(_REMOVED_PROFILES)
    op.execute(_OWNERS)
    op.execute(_LANES)
    # An older process may have slept through the upgrade, or have only just connected. Under these
    # names it cannot start as a worker, nor record an event, as each lease and job must.
    op.execute("DELETE FROM leasewright_workers")
    op.execute("ALTER TABLE leasewright_workers RENAME COLUMN tasks TO task_flags")
    op.execute("ALTER TABLE leasewright_events RENAME COLUMN worker TO holder_name")
