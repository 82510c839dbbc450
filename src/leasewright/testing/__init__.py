"""Test your own tasks on a temporary store with a real browser, and probe a site from Python.

pytest finds the fixtures `leasewright_sandbox` and `leasewright_demo_url` by itself.
"""

import lazy_loader

# The names are in __init__.pyi. Each is loaded on first use, since every pytest run on this machine
# imports this package for the plugin.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
