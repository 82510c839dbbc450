"""Gives jobs back: as a table of jobs, as the sheet that was sent, and as files."""

DEFAULT_PATTERN = "{row}/{name}"
