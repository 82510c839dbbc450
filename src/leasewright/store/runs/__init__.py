"""A job in a worker's hands: its claim, what is written while it runs, and how it ends."""
