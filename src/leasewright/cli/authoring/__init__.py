"""The commands for writing and trying tasks."""
