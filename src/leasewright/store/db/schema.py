"""The tables. Times are seconds since the epoch on the database's clock; JSON is stored as text."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    func,
    literal_column,
    text,
)

from leasewright.model import routes

VERSION_TABLE = "leasewright_version"

metadata = MetaData()
# Each adds an index to its table. Only the check of the migrations needs that, and it would make
# every command load the dialects of both databases.
INDEXES: list[Callable[[], Index]] = []

# SQLite counts up by itself only in a column that is declared INTEGER.
Id = BigInteger().with_variant(Integer(), "sqlite")
# Byte order on both databases, so that they sort and lock rows alike.
Name = Text().with_variant(Text(collation="C"), "postgresql")


def _flag(name: str) -> Column[Any]:
    return Column(name, Boolean, nullable=False, server_default=false())


def _zero(name: str, kind: Any = Integer) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default="0")


def _index(table: Table, name: str, *columns: Any, where: Any = None, **options: Any) -> None:
    options |= {"sqlite_where": where, "postgresql_where": where}
    INDEXES.append(partial(Index, f"{table.name}_{name}", *columns, **options))


meta = Table(
    "leasewright_meta",
    metadata,
    Column("name", Name, primary_key=True),
    Column("value", Text, nullable=False),
)

# An account's row is its lease. It is never deleted, so its token never resets.
accounts = Table(
    "leasewright_accounts",
    metadata,
    Column("name", Name, primary_key=True),
    _flag("paused"),
    _zero("cooldown_until", Double),
    Column("max_pending", Integer),
    Column("rate_count", Integer),
    Column("rate_period", Double),
    Column("gap", Double),
    _zero("settle_until", Double),
    _zero("token", BigInteger),
    Column("holder", Name),
    Column("holder_name", Text),
    Column("leased_profile", Name),
    _zero("expires_at", Double),
    Column("wanted_by", Name),
    _zero("wanted_until", Double),
    # Until then, its rest holds back submitted jobs too.
    _zero("silent_until", Double),
    # A JSON object.
    Column("max_pending_by_task", Text),
    _zero("busy_until", Double),
    _zero("busy_pause", Double),
    # JSON: by unit, what the site has said of running out.
    Column("dry", Text),
)
_index(accounts, "held", accounts.c.holder, where=accounts.c.holder.is_not(None))

profiles = Table(
    "leasewright_profiles",
    metadata,
    Column("name", Name, primary_key=True),
    Column("folded_name", Name, nullable=False),
    Column("account", Name, ForeignKey(accounts.c.name), nullable=False),
    # Separated by spaces.
    Column("tags", Text, nullable=False),
    Column("tabs", Integer, nullable=False),
    Column("region", Text),
    Column("locale", Text),
    Column("timezone", Text),
    Column("on_lost", Text, nullable=False),
    # These three may hold credentials: the plain column is for display, the sealed one is whole.
    Column("proxy", Text),
    Column("proxy_sealed", LargeBinary),
    Column("region_url", Text),
    Column("region_url_sealed", LargeBinary),
    Column("cdp_url", Text),
    Column("cdp_url_sealed", LargeBinary),
    # Counts changes to the settings that a browser is launched with.
    _zero("revision"),
    _flag("paused"),
    Column("review", Text),
    Column("seen_region", Text),
    Column("route_error", Text),
    _zero("route_checked_at", Double),
    _zero("route_changed_at", Double),
    # Why the browser last failed to become ready, how often in a row, and when to try again.
    Column("trouble", Text),
    _zero("setbacks"),
    _zero("retry_at", Double),
    # Runs of the login hook since a job last got anywhere.
    _zero("logins"),
    _zero("served_at", Double),
    Column("created_at", Double, nullable=False),
    # Whether its login is carried to new tabs' session storage.
    _flag("session_storage"),
    # Who the check must find signed in.
    Column("identity", Text),
    # Counts the changes to its secrets.
    _zero("secrets_revision"),
    # Whether only the check or the login asked for its review, so that a passing check may end it.
    _flag("review_by_check"),
    Column("viewport", Text),
    Column("user_agent", Text),
    # The own one of the browser that it last ran in.
    Column("seen_user_agent", Text),
    _flag("ignore_https_errors"),
    # Each text below is a JSON list. Where there is a sealed column, the list is for display.
    Column("permissions", Text),
    Column("extensions", Text),
    Column("http_credentials", Text),
    Column("http_credentials_sealed", LargeBinary),
    Column("client_certificates", Text),
    Column("client_certificates_sealed", LargeBinary),
    Column("trusted_certificates", Text),
    Column("trusted_certificates_sealed", LargeBinary),
    Column("extra_headers", Text),
    Column("extra_headers_sealed", LargeBinary),
    # What the check last said. Null if the login has been changed or approved since.
    Column("signed_in", Boolean),
    # Its identity is the first name that the check returned, and no person's choice.
    _flag("identity_learned"),
    # Where the check found that name.
    Column("site", Text),
    # It has been to review for having the user of another account, which happens once.
    _flag("twin_reviewed"),
    Column("review_hint", Text, nullable=False, server_default=text("''")),
    # One of its hooks waits for the answer to this.
    Column("question", Id),
    # While `signed_in` is false: the `LoginState` if the check found someone who will not do.
    Column("objection", Text),
    # Nobody had signed in to the login that was saved at this time.
    Column("blank_at", Double),
)
_index(profiles, "folded_name", profiles.c.folded_name, unique=True)
_index(profiles, "account", profiles.c.account)

# A profile as it was until its tags or its account changed, or it was removed.
tenures = Table(
    "leasewright_tenures",
    metadata,
    Column("name", Name, primary_key=True),
    Column("until", Double, primary_key=True),
    Column("since", Double, nullable=False),
    Column("account", Name, nullable=False),
    Column("tags", Text, nullable=False),
)

# Apart from the profile's row, which SQLite rewrites whole at each release of the lease.
extensions = Table(
    "leasewright_extensions",
    metadata,
    Column("profile", Name, ForeignKey(profiles.c.name), primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
)

secrets = Table(
    "leasewright_secrets",
    metadata,
    Column("profile", Name, ForeignKey(profiles.c.name), primary_key=True),
    Column("name", Name, primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
    Column("updated_at", Double, nullable=False),
    # When the last one-time code that was given out expires.
    _zero("used_until", Double),
)

blobs = Table(
    "leasewright_blobs",
    metadata,
    Column("key", Name, primary_key=True),
    # Null once pruning has condemned the blob: the same bytes then get a new key.
    Column("digest", Name),
    Column("touched_at", Double, nullable=False),
)
_index(blobs, "digest", blobs.c.digest, unique=True)

snapshots = Table(
    "leasewright_snapshots",
    metadata,
    Column("id", Id, primary_key=True),
    Column("profile", Name, ForeignKey(profiles.c.name), nullable=False),
    Column("blob", Name, ForeignKey(blobs.c.key), nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("cookies", LargeBinary),
    Column("storage", LargeBinary),
    Column("origins", LargeBinary),
    Column("token", BigInteger, nullable=False),
    Column("signed_in", Boolean),
    Column("created_at", Double, nullable=False),
    Column("session_storage", LargeBinary),
    sqlite_autoincrement=True,
)
_index(snapshots, "profile", snapshots.c.profile)
_index(snapshots, "blob", snapshots.c.blob)

# A login is a snapshot, with the cookies and local storage saved since laid over it.
logins = Table(
    "leasewright_logins",
    metadata,
    Column("profile", Name, ForeignKey(profiles.c.name), primary_key=True),
    Column("snapshot", Id, ForeignKey(snapshots.c.id)),
    Column("cookies", LargeBinary),
    Column("storage", LargeBinary),
    # Every origin known to have local storage, since a folder cannot be asked.
    Column("origins", LargeBinary),
    Column("token", BigInteger, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("saved_at", Double, nullable=False),
    Column("session_storage", LargeBinary),
)

jobs = Table(
    "leasewright_jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("task", Name, nullable=False),
    Column("args", Text, nullable=False),
    Column("files", Text),
    _flag("from_table"),
    # The route that the sender chose, and the one in force.
    Column("target", Name, nullable=False),
    Column("route", Name, nullable=False),
    Column("lane", Name, nullable=False),
    Column("region", Text),
    Column("key", Name),
    Column("fingerprint", Text),
    Column("priority", Integer, nullable=False),
    Column("workspace", Text, nullable=False),
    Column("parent", Id),
    Column("state", Name, nullable=False),
    Column("reason", Text),
    Column("phase", Text),
    Column("profile", Name),
    Column("account", Name),
    Column("token", BigInteger),
    Column("worker", Text),
    # A job can be claimed while it has a due_at. It sleeps while it has a wake_at.
    Column("due_at", Double),
    Column("wake_at", Double),
    _zero("attempts"),
    # Attempts spent, and runs cut short, since it was enqueued or retried.
    _zero("failures"),
    _zero("interruptions"),
    # Whether it counts against its account's max_pending, and holds a place in its pace.
    _flag("pending"),
    _flag("paced"),
    _flag("cancel_requested"),
    _flag("pruned"),
    Column("intent_at", Double),
    Column("settle", Double),
    Column("settle_until", Double),
    Column("receipt", Text),
    Column("submitted_at", Double),
    Column("polling_since", Double),
    Column("progress", Double),
    Column("progress_text", Text),
    Column("result", Text),
    Column("error", Text),
    Column("created_at", Double, nullable=False),
    Column("run_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    # A JSON list of sentences.
    Column("warnings", Text),
    # It was unfinished when the store was restored, so the site may have seen more than we know.
    _flag("restored"),
    Column("batch", Name),
    Column("row", Integer),
    Column("after_batch", Name),
    # How many of its upstream jobs have yet to succeed. Null if it has none.
    Column(
        "unmet",
        Integer,
        # No statement can make such a job claimable by mistake.
        CheckConstraint(
            "unmet = 0 OR (due_at IS NULL AND wake_at IS NULL)", name="leasewright_jobs_in_order"
        ),
    ),
    # Whether a dependency on it is not met yet.
    _flag("awaited"),
    # Shortcuts to jobs that it waits for, which `store/jobs/chains.py` explains.
    Column("root", Id),
    Column("chain", Id),
    Column("notation", Text),
    # The arguments that come from other jobs, until its first start resolves them.
    Column("refs", Text),
    # Its next attempt runs alone in its browser, and is traced.
    _flag("trace_next"),
    # It was started for `leasewright run`, so it is cancelled where another would be queued again.
    _flag("foreground"),
    # A JSON list of the arguments that `job edit` has changed. Such a job has two fingerprints,
    # with a space between: as it was sent, and as it is now.
    Column("edited", Text),
    # The tags of each profile that ran it, as they were then: `( a b )( c )`. Null before that.
    Column("ran_tags", Text),
    # The whole result, where `result` has masks for secrets.
    Column("result_sealed", LargeBinary),
    # After a restore, `recover` found it under the workspace that an edit gives.
    _flag("edit_lost"),
    # Its code has begun, and only a person may start it again.
    _flag("last_try"),
    # A person has resolved it while it runs, so nothing more of that run counts.
    _flag("overruled"),
    # The job that a person sent in its place.
    Column("replaced_by", Id),
    # The price of its latest submission or, while it runs before its intent, of its next.
    Column("price", BigInteger),
    Column("unit", Name),
    # How many submissions it has left behind.
    _zero("resubmits"),
    # It has yet to show what it spent between the backup and the restore.
    _flag("uncounted"),
    # The seconds from its receipt to the last poll that found no result. Null if nothing is to be
    # learned from this render, as when `recover` found its receipt.
    Column("not_ready_for", Double),
    # From then on its result is near, so the job that will take its place may configure.
    Column("due_soon_at", Double),
    # If its lane is shared, the line that it stands in. If it is parked, the batch that holds it.
    Column("line", Name),
    # A person has seen to its latest failure. It means nothing unless the job is failed.
    _flag("dismissed"),
    # Under an agent's budget: the job of the call that it comes from, and the price at that call.
    Column("agent_call", Id),
    Column("agent_quote", BigInteger),
    sqlite_autoincrement=True,
)
# With no parameter, or neither database could tell that an index below serves it.
HAS_UNMET = jobs.c.unmet > literal_column("0")
_index(
    jobs,
    "due",
    jobs.c.route,
    jobs.c.lane,
    jobs.c.priority.desc(),
    jobs.c.due_at,
    jobs.c.id,
    where=jobs.c.due_at.is_not(None),
)


def has_mark(lane: Any, mark: str) -> Any:
    """Spelled so that only the index of that mark serves it. The marks are in `model/routes.py`."""
    one: Any = literal_column("1")
    return func.substr(lane, one, one) == literal_column(f"'{mark}'")


_index(
    jobs,
    "shared",
    jobs.c.route,
    jobs.c.line,
    jobs.c.priority.desc(),
    jobs.c.due_at,
    jobs.c.id,
    where=jobs.c.due_at.is_not(None) & has_mark(jobs.c.lane, routes.SHARED),
)
_index(jobs, "parked", jobs.c.line, where=has_mark(jobs.c.lane, routes.PARKED))
_index(jobs, "sleeping", jobs.c.wake_at, where=jobs.c.wake_at.is_not(None))
_index(jobs, "state", jobs.c.state, jobs.c.id)
_index(jobs, "key", jobs.c.key, where=jobs.c.key.is_not(None), unique=True)
_index(jobs, "pending", jobs.c.account, where=jobs.c.pending.is_(True))
# A hash, since a receipt may be longer than an entry of PostgreSQL's B-tree.
_index(jobs, "receipt", jobs.c.receipt, where=jobs.c.receipt.is_not(None), postgresql_using="hash")
# For lists. No query of a worker names this condition, so none can be planned on these indexes.
_index(jobs, "by_profile", jobs.c.profile, jobs.c.id, where=jobs.c.pruned.is_(False))
_index(jobs, "by_account", jobs.c.account, jobs.c.id, where=jobs.c.pruned.is_(False))
_index(jobs, "by_task", jobs.c.task, jobs.c.id, where=jobs.c.pruned.is_(False))
_batched = jobs.c.batch.is_not(None)
_index(jobs, "by_batch", jobs.c.batch, jobs.c.id, where=_batched)
_index(jobs, "by_row", jobs.c.batch, jobs.c.row, where=_batched)
IS_REPLACED = jobs.c.replaced_by.is_not(None)
_index(jobs, "replaced", jobs.c.batch, jobs.c.row, where=IS_REPLACED)
_index(jobs, "batch_end", jobs.c.batch, jobs.c.finished_at, where=_batched)
# A batch's other finished jobs have succeeded, and none of those costs a write here.
ENDED_OTHERWISE = jobs.c.finished_at.is_not(None) & (jobs.c.state != literal_column("'succeeded'"))
_index(jobs, "ended_otherwise", *jobs.c["batch", "state", "id"], where=_batched & ENDED_OTHERWISE)
_index(jobs, "unmet", jobs.c.state, jobs.c.route, jobs.c.lane, where=HAS_UNMET)
# By what only a failed job has, and not by its state, so that no query by state is planned on it.
UNDISMISSED_FAILURE = (
    jobs.c.finished_at.is_not(None)
    & jobs.c.reason.is_not(None)
    & jobs.c.replaced_by.is_(None)
    & jobs.c.dismissed.is_(False)
)
_index(jobs, "failed", jobs.c.finished_at, where=UNDISMISSED_FAILURE)
IS_DISMISSED = jobs.c.dismissed.is_(True)
_index(jobs, "dismissed", *jobs.c["batch", "state", "id"], where=IS_DISMISSED)
_awaited = jobs.c.awaited.is_(True)
_awaited_final = _awaited & jobs.c.finished_at.is_not(None)
_index(jobs, "awaited_by_root", jobs.c.root, jobs.c.id, where=_awaited_final)
_index(jobs, "awaited_by_chain", jobs.c.chain, jobs.c.id, where=_awaited_final)
_index(jobs, "awaited_succeeded", jobs.c.awaited, where=_awaited & jobs.c.result.is_not(None))

# With no parameter, for the same reason as `HAS_UNMET`.
NEEDS_ANSWER = jobs.c.reason == literal_column("'needs_answer'")
_index(jobs, "asking", jobs.c.state, jobs.c.route, jobs.c.lane, where=NEEDS_ANSWER)

IS_RESERVED = jobs.c.price.is_not(None) & jobs.c.intent_at.is_(None) & jobs.c.token.is_not(None)
_index(jobs, "reserved", jobs.c.unit, where=IS_RESERVED)
# One that has ended or waits for a person will show nothing more.
IS_UNCOUNTED = (
    jobs.c.uncounted.is_(True)
    & jobs.c.intent_at.is_not(None)
    & jobs.c.finished_at.is_(None)
    & jobs.c.reason.is_(None)
)
_index(jobs, "uncounted", jobs.c.uncounted, where=IS_UNCOUNTED)
IS_OPEN_CALL = jobs.c.agent_call.is_not(None) & jobs.c.finished_at.is_(None)
_index(jobs, "open_calls", jobs.c.agent_call, where=IS_OPEN_CALL)

# Those that have a cost, and those that the site has ended with no result. A row outlives its
# pruned job, without the receipt, since budgets count it. Amounts are in millionths.
submissions = Table(
    "leasewright_submissions",
    metadata,
    Column("job", Id, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("account", Name, nullable=False),
    Column("batch", Name),
    Column("unit", Name),
    _zero("cost", BigInteger),
    Column("intent_at", Double, nullable=False),
    Column("taken_at", Double),
    # The rest is in the job's row until the submission has ended.
    Column("ending", Text),
    Column("why", Text),
    Column("profile", Name),
    Column("workspace", Text),
    Column("receipt", Text),
    _flag("refunded"),
    # A person asked for the next one.
    _flag("by_hand"),
    # The profile under which agents' budgets count it.
    Column("agent", Name),
)
_by_agent = submissions.c.agent.is_not(None)
_index(submissions, "agent", *submissions.c["agent", "unit", "taken_at", "cost"], where=_by_agent)
_index(submissions, "period", *submissions.c["account", "unit", "taken_at", "cost"])
_ended = submissions.c.receipt.is_not(None)
_index(submissions, "receipt", submissions.c.receipt, where=_ended, postgresql_using="hash")

# What a batch, an agent or an account has in one unit. `funds.Purse` explains the columns.
purses = Table(
    "leasewright_purses",
    metadata,
    Column("owner", Name, primary_key=True),
    Column("unit", Name, primary_key=True),
    Column("budget", BigInteger),
    Column("period", Double),
    # The budget named no unit, and no task has yet shown which it means.
    _flag("unnamed"),
    # It is a batch's budget, and no task has a cost in its unit.
    _flag("unmatched"),
    _zero("spent", BigInteger),
    Column("balance", BigInteger),
    _zero("read_at", Double),
    _zero("check_at", Double),
    _zero("pause", Double),
    Column("trouble", Text),
    _zero("short_of", BigInteger),
    Column("profiles", Text),
    # When a server with this agent's budget last started, or sent a job.
    Column("used_at", Double),
)

# How many unpruned jobs are final: the sum of the rows with one state and reason. Only triggers on
# `jobs` write here. Revision 0006 made them, and one that rebuilds that table must make them again.
final_counts = Table(
    "leasewright_final_counts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("state", Name, nullable=False),
    Column("reason", Text),
    Column("jobs", BigInteger, nullable=False),
)

dependencies = Table(
    "leasewright_dependencies",
    metadata,
    Column("job", Id, ForeignKey(jobs.c.id), primary_key=True),
    # It may be pruned once the job has succeeded.
    Column("upstream", Id, primary_key=True),
    _flag("met"),
)
_index(dependencies, "upstream", dependencies.c.upstream)

batches = Table(
    "leasewright_batches",
    metadata,
    Column("name", Name, primary_key=True),
    Column("folded_name", Name, nullable=False),
    # open, trial or paused
    Column("mode", Text, nullable=False),
    # A JSON list with the headers and options of each kind of file that was sent.
    Column("layouts", Text, nullable=False),
    # Sealed JSON: by task, what its files' rows get where they say nothing.
    Column("defaults", LargeBinary),
    Column("created_at", Double, nullable=False),
    # When it was last resumed or retried. Its rate is measured from there.
    Column("resumed_at", Double, nullable=False),
)
_index(batches, "folded_name", batches.c.folded_name, unique=True)

# A row outlives its pruned job, without its cells, so that it is never sent a second time.
batch_rows = Table(
    "leasewright_batch_rows",
    metadata,
    Column("batch", Name, ForeignKey(batches.c.name), primary_key=True),
    Column("row", Integer, primary_key=True),
    # Its place in an export.
    Column("position", Integer, nullable=False),
    Column("job", Id, nullable=False),
    Column("key", Text),
    # Its identity when it was last sent.
    Column("fingerprint", Text),
    # The rest is null unless it came from a file.
    Column("content", Text),
    Column("layout", Integer),
    Column("cells_digest", Text),
    Column("cells", Text),
    # The job from elsewhere that it had until it was made again.
    Column("shared_job", Id),
)
_index(batch_rows, "position", batch_rows.c.batch, batch_rows.c.position)
_index(batch_rows, "fingerprint", batch_rows.c.fingerprint, batch_rows.c.batch)
_index(batch_rows, "key", batch_rows.c.key, batch_rows.c.batch, where=batch_rows.c.key.is_not(None))

# The other digests that a row answers to, such as what it asked for before or after an edit.
row_aliases = Table(
    "leasewright_row_aliases",
    metadata,
    Column("digest", Name, primary_key=True),
    Column("batch", Name, primary_key=True),
    Column("row", Integer, primary_key=True),
)
_index(row_aliases, "batch", row_aliases.c.batch)

# The latest workbook that was sent to a batch, encrypted. It goes with the batch's last job.
workbooks = Table(
    "leasewright_workbooks",
    metadata,
    Column("batch", Name, ForeignKey(batches.c.name), primary_key=True),
    Column("blob", Name, ForeignKey(blobs.c.key), nullable=False),
)
_index(workbooks, "blob", workbooks.c.blob)

files = Table(
    "leasewright_files",
    metadata,
    Column("job", Id, ForeignKey(jobs.c.id), primary_key=True),
    # input, artifact, screenshot, evidence or trace
    Column("role", Name, primary_key=True),
    Column("name", Name, primary_key=True),
    Column("blob", Name, ForeignKey(blobs.c.key), nullable=False),
    Column("size", BigInteger, nullable=False),
)
_index(files, "blob", files.c.blob)

# `store/jobs/questions.py` says when one is open.
questions = Table(
    "leasewright_questions",
    metadata,
    Column("id", Id, primary_key=True),
    Column("job", Id, ForeignKey(jobs.c.id)),
    Column("profile", Name, nullable=False),
    Column("account", Name, nullable=False),
    # Only while code waits in place, which it does until the given time.
    Column("token", BigInteger),
    Column("until", Double),
    _flag("secret"),
    # Keyed digests with spaces between. Null if its answer is not to be used again.
    Column("marks", Text),
    Column("text", Text, nullable=False),
    # Two JSON lists.
    Column("choices", Text, nullable=False),
    Column("shown", Text, nullable=False),
    Column("asked_at", Double, nullable=False),
    Column("ending", Text),
    Column("answer", Text),
    Column("choice", Integer),
    Column("answered_by", Text),
    # The code that asked has had the answer.
    _flag("used"),
    # Both are sealed, and wiped as soon as they have served.
    Column("answer_sealed", LargeBinary),
    Column("picture", LargeBinary),
    sqlite_autoincrement=True,
)
_index(questions, "open", questions.c.id, where=questions.c.ending.is_(None))
_index(questions, "job", questions.c.job)
_index(questions, "held", questions.c.account, where=questions.c.token.is_not(None))

question_files = Table(
    "leasewright_question_files",
    metadata,
    Column("question", Id, ForeignKey(questions.c.id), primary_key=True),
    Column("blob", Name, ForeignKey(blobs.c.key), primary_key=True),
)
_index(question_files, "blob", question_files.c.blob)

# Each of a task's latest renders ended between these two numbers of seconds after its receipt.
renders = Table(
    "leasewright_renders",
    metadata,
    Column("task", Name, primary_key=True),
    Column("ended_at", Double, primary_key=True),
    Column("job", Id, primary_key=True),
    Column("not_before", Double, nullable=False),
    Column("not_after", Double, nullable=False),
)

# When an account with a pace last started things.
starts = Table(
    "leasewright_starts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account", Name, nullable=False),
    Column("at", Double, nullable=False),
)
_index(starts, "account", starts.c.account, starts.c.at)

events = Table(
    "leasewright_events",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", Double, nullable=False),
    Column("kind", Name, nullable=False),
    Column("job", Id),
    Column("account", Name),
    Column("profile", Name),
    Column("token", BigInteger),
    Column("holder_name", Text),
    Column("data", Text),
    # The name of the access token that it was done with.
    Column("actor", Text),
    sqlite_autoincrement=True,
)
_index(events, "job", events.c.job, where=events.c.job.is_not(None))
_index(events, "account", events.c.account, events.c.id, where=events.c.account.is_not(None))
# For the timeline. A job that runs straight through adds to neither.
IS_GATE_CHANGE = text(
    "job IS NULL AND kind IN ("
    "'profile_added', 'profile_changed', 'profile_moved', 'profile_removed', 'account_changed', "
    "'paused', 'resumed', 'needs_review', 'approved', 'route_checked', 'cooldown', "
    "'setback', 'setback_ended', 'busy', 'busy_ended', "
    "'question_asked', 'question_answered', 'question_withdrawn', 'question_timed_out', "
    "'batch_paused', 'batch_resumed', 'task_paused', 'task_resumed')"
)
_index(events, "gate", events.c.at, where=IS_GATE_CHANGE)
IS_PUT_BACK = text("kind IN ('requeued', 'in_doubt', 'retried')")
_index(events, "put_back", events.c.at, where=IS_PUT_BACK)

# Every process that takes leases. Only a queue worker has tasks.
workers = Table(
    "leasewright_workers",
    metadata,
    Column("id", Name, primary_key=True),
    Column("name", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("task_flags", Text),
    Column("browsers", Integer, nullable=False),
    Column("concurrency", Integer, nullable=False),
    _flag("stopping"),
    # Tells the process whether a commit went through when its answer was lost.
    _zero("last_commit", BigInteger),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    # `store/leases/deaths.py` explains these two.
    Column("dismissed_at", Double),
    Column("lost", Text),
)

tasks = Table(
    "leasewright_tasks",
    metadata,
    Column("name", Name, primary_key=True),
    Column("flow", Boolean, nullable=False),
    Column("description", Text, nullable=False),
    Column("arguments", Text, nullable=False),
    _flag("recovers"),
    # It is a plain task with one attempt.
    _flag("once"),
    # That of its cost, and the cost itself if every job has the same.
    Column("unit", Name),
    Column("price", BigInteger),
)

# Once an argument has been declared a secret it stays one. The name is as `header_key` gives it.
secret_arguments = Table(
    "leasewright_secret_arguments",
    metadata,
    Column("task", Name, primary_key=True),
    Column("name", Name, primary_key=True),
    # It has been encrypted in the jobs that were stored before, too.
    _flag("swept"),
)

# A task has a row once it has been paused, or has had a failure that counts for `halt_after`.
task_pauses = Table(
    "leasewright_task_pauses",
    metadata,
    Column("task", Name, primary_key=True),
    # open, trial or paused
    Column("mode", Text, nullable=False),
    Column("cause", Text),
    # The phase that failed, unless a person paused it.
    Column("phase", Text),
    Column("since", Double),
    # A JSON list of the jobs whose failures paused it.
    Column("jobs", Text, nullable=False),
    # In a trial, the job that was last let through.
    Column("trial_job", Id),
    # A JSON object with the phase of each job that failed lately.
    Column("failures", Text, nullable=False),
)

schedules = Table(
    "leasewright_schedules",
    metadata,
    Column("name", Name, primary_key=True),
    Column("last_tick", Double, nullable=False),
    # JSON: the schedule as a worker described it, and by profile the job of its last tick.
    Column("definition", Text),
    Column("last_jobs", Text),
)

access_tokens = Table(
    "leasewright_access_tokens",
    metadata,
    Column("folded_name", Name, primary_key=True),
    Column("name", Text, nullable=False),
    Column("digest", Name, nullable=False),
    Column("role", Text, nullable=False),
    # Separated by spaces. With none, it has no limit.
    Column("tags", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    # It came back with a restore, and may have been removed since the backup.
    _flag("unconfirmed"),
)
_index(access_tokens, "digest", access_tokens.c.digest, unique=True)

# A browser that has traded a token for a cookie.
sign_ins = Table(
    "leasewright_sign_ins",
    metadata,
    Column("digest", Name, primary_key=True),
    # The token's digest, or an empty text for the server's own token.
    Column("token", Name, nullable=False),
    Column("expires_at", Double, nullable=False),
)
