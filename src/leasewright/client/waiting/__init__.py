"""Waits for jobs and batches, for the client and the command line alike."""
