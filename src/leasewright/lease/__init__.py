"""Holding a profile: the only way to a browser.

The holder trusts a lease for less time than the database grants it, and its watchdog kills the
browser when that trust ends. This does not stop a request that is already on the wire, a whole
machine that is suspended and resumed, or a browser that we attached to and do not own.
"""
