"""Looks after a store: backup, restore, prune, doctor and audit."""
