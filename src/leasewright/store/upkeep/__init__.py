"""Work on the store as a whole: pruning, copying, and marking it after a restore."""
