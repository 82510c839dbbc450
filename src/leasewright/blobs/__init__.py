"""Immutable files named by their content, and the encryption of those that hold logins."""
