"""Speaks to the person at a terminal or a notebook, and puts questions to them."""

import sys

from leasewright.client.notebook import is_kernel
from leasewright.client.terminal import inert

SCREENSHOTS = "screenshots"
"""The folder in the home for copies of what a terminal cannot show."""


def note(text: object = "", *, trouble: bool = False) -> None:
    """A line beside the result, on standard error. A notebook paints that red, as for `trouble`."""
    if sys.stdout:
        sys.stdout.flush()
    print(inert(text), file=sys.stdout if is_kernel() and not trouble else sys.stderr, flush=True)
