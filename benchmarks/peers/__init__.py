"""The peers, each a program of its own that imports nothing of Leasewright."""
