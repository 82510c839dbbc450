"""Limits on what may be stored. `docs/settings.md` lists them for users."""

KB = 1024
MB = 1024 * KB
GB = 1024 * MB

NAME_LENGTH = 100
KEY_LENGTH = 250
FILE_NAME_BYTES = 200
TAGS = 50
TABS = 100
PRIORITY = 1_000_000
COUNT = 1_000_000
SECONDS = 366 * 24 * 3600
JOB_ID = 2**63 - 1

JSON_BYTES = 1 * MB
JSON_DEPTH = 50
RECEIPT_BYTES = 64 * KB
LOGIN_BYTES = 32 * MB
INPUT_FILE_BYTES = 5 * GB
FILES_PER_JOB = 1_000
BATCH_JOBS = 250_000
PAGE_SIZE = 1_000_000

MESSAGE_LENGTH = 4_000
TRACEBACK_LENGTH = 20_000
LOG_LINES_PER_RUN = 1_000

# A job that takes its worker or browser down this often in a row is the cause, not the victim.
INTERRUPTIONS = 10
SNAPSHOTS_KEPT = 5
