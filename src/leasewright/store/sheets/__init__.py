"""Adds rows, however they arrive, and decides in that transaction which were sent before."""
