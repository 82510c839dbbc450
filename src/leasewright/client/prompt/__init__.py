"""Speaks to the person at a terminal or a notebook, and puts questions to them."""

import sys

from leasewright.client.terminal import inert

SCREENSHOTS = "screenshots"
"""The folder in the home for copies of what a terminal cannot show."""


def note(text: object = "") -> None:
    """A line beside the result, on standard error."""
    if sys.stdout:
        sys.stdout.flush()
    print(inert(text), file=sys.stderr, flush=True)
