"""Enqueueing, looking, and an operator's actions."""
