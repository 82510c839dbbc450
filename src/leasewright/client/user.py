"""Whom a decision is put down to when it comes with no token."""

import getpass

from leasewright.model import limits
from leasewright.model.values import clip


def user_name() -> str:
    try:
        return clip(getpass.getuser(), limits.NAME_LENGTH)
    except (KeyError, OSError, ImportError):
        return "a user with no name"  # As in many containers.
