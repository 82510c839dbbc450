"""Reaches the Chrome or Edge that a person uses every day, by the name of its channel."""
