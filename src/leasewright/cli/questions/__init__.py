"""The questions that jobs and hooks ask a person."""
