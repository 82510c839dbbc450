"""Tells another program of events, by signed POSTs."""
