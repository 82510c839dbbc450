"""Helps to write tasks: the starter project, the recorder and `task check`."""
