"""Sees that a flow's submitting request is sent once, with the tunnel or without."""
