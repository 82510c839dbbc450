"""Limits on what may be stored. `docs/settings.md` lists them for users."""

KB = 1024
MB = 1024 * KB
GB = 1024 * MB

NAME_LENGTH = 100
KEY_LENGTH = 250
FILE_NAME_BYTES = 200
TAGS = 50
TABS = 100
SECRETS = 100
SECRET_LENGTH = 8_000
IDENTITY_LENGTH = 250
USER_AGENT_LENGTH = 500
BROWSER_ENTRIES = 50
CERTIFICATE_BYTES = 1 * MB
EXTENSION_BYTES = 20 * MB
PRIORITY = 1_000_000
COUNT = 1_000_000
AMOUNT = 1_000_000_000_000
UNITS = 50
SECONDS = 366 * 24 * 3600
JOB_ID = 2**63 - 1

JSON_BYTES = 1 * MB
JSON_DEPTH = 50
RECEIPT_BYTES = 64 * KB
LOGIN_BYTES = 32 * MB
INPUT_FILE_BYTES = 5 * GB
TRACE_BYTES = 1 * GB
FILES_PER_JOB = 1_000
# Of one call. A batch may be sent in several.
BATCH_JOBS = 300_000
BATCH_BYTES = 300 * MB
BATCH_CELL_BYTES = 1 * GB
BATCH_DEPENDENCIES = 1_000_000
# An export must fit in one Excel sheet.
BATCH_ROWS = 1_000_000
UPSTREAM_JOBS = 20_000
FOLLOWUPS = 20_000
RESOLVED_BYTES = 32 * MB
# What each input file adds to its batch's size: about what a job stores of it.
FILE_ENTRY_BYTES = 200
PAGE_SIZE = 1_000_000

MESSAGE_LENGTH = 4_000
TRACEBACK_LENGTH = 20_000
LOG_LINES_PER_RUN = 1_000
WARNINGS_PER_JOB = 20
PROBLEMS_SHOWN = 200
TREE_LENGTH = 500_000
EVIDENCE_LINES = 50
HALT_AFTER = 100
CHOICES = 100
ANSWER_LENGTH = 8_000

# A job that takes its worker or browser down this often in a row is the cause, not the victim.
INTERRUPTIONS = 10
# After this many it runs alone on its worker, so that the rest are not charged to its neighbours.
INTERRUPTIONS_IN_COMPANY = 3
SNAPSHOTS_KEPT = 5

# The job that is next for a full account is claimed this long before a result is likely there.
TIME_TO_CONFIGURE = 15.0
# From then on, the result counts as due soon for this long.
DUE_SOON_FOR = 45.0
