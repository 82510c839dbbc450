"""When a job is next tried or polled."""

import math
import random
import zlib

from leasewright.tasks.options import Options

# How long a browser with nothing to do stays open.
LINGER = 30.0

_LONGEST_RETRY = 300.0
_FIRST_POLL = 2.0
_SLOWEST_POLL = 60.0


def retry_delay(failures: int) -> float:
    return min(2.0 ** min(failures, 16), _LONGEST_RETRY) * random.uniform(0.8, 1.2)


def recover_delay(doubted_for: float) -> float:
    """Until `recover` is tried again on a site that was down."""
    return min(max(doubted_for / 4, _FIRST_POLL), _SLOWEST_POLL)


def poll_interval(options: Options, waited: float) -> float:
    return options.poll_every or min(max(waited / 4, _FIRST_POLL), _SLOWEST_POLL)


def poll_delay(options: Options, profile: str, now: float, since: float) -> float:
    """Seconds until the next poll of a job that has been polled for since then."""
    delay = interval = poll_interval(options, now - since)
    if interval > LINGER:
        # The lease ends between such polls, so a profile's polls keep one beat and it is taken
        # once for all of them. Profiles are out of step with each other.
        beat = zlib.crc32(profile.encode()) / 2**32 * interval
        delay = math.ceil((now - beat) / interval + 0.5) * interval + beat - now
    return max(min(delay, since + options.poll_timeout - now), 0)
