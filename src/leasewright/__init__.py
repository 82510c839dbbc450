"""A job queue for Playwright work on logged-in browser profiles.

The names here, in `leasewright.receipts` and in `leasewright.testing` are public. Every other
module is private.
"""

import lazy_loader

# The names are in __init__.pyi. Each is loaded on first use, so that a task file does not load
# SQLAlchemy, nor `--help` anything.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
