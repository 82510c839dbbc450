"""Adds jobs, and keeps what holds them back: batches, dependencies and pauses."""
