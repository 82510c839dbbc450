"""The queue worker: which profiles to hold, and how one job is run."""
