"""Chooses when to poll a job whose task has no `poll_every`. Times are seconds since its receipt.

The *usual* polls are those of `delays.poll_delay`, which knows nothing of the task. A task's
waiting jobs watch the site together, since one that finds a result early wakes the rest.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from leasewright.model.forecast import Forecast
from leasewright.tasks.options import Options
from leasewright.worker import delays

# No two polls of a job are closer, and only the one that is likely to find a result is this close.
_CLOSEST = 1.0
# A poll is worth making to save this part of a render's time, but not to save less than a moment.
_WORTH_OF_A_POLL = 0.008
_MOMENT = 0.25
# From when a result has this chance, none of the usual polls is left out.
_SOME_CHANCE = 0.01
# A poll at this part of that time notices a site that has become a little quicker.
_JUST_BEFORE = 0.95
# Work that is submitted this long after the last result may be of another kind.
_LULL = 5.0


class Turn(NamedTuple):
    """A job's place among the task's waiting jobs, counted from 0."""

    place: int
    of: int


def usual(options: Options, profile: str, since: float) -> Iterator[float]:
    waited = 0.0
    while (delay := delays.poll_delay(options, profile, since + waited, since)) > _CLOSEST:
        waited += delay
        yield waited


def staggered(waited: float, usual: Iterable[float], turn: Turn) -> float | None:
    """For a task with no history, a time between two usual polls. None stands for the usual one."""
    for before, at in pairwise(chain([0.0], usual)) if turn.place else ():
        if (gap := at - before) > delays.LINGER:
            break  # A profile's polls then keep one beat.
        early = at - gap * turn.place / turn.of if gap > 2 * _CLOSEST else at
        if early > waited + gap / 2:
            return early
    return None


def learned(
    waited: float, usual: Iterable[float], turn: Turn, forecast: Forecast, lull: float
) -> float:
    """`lull` is the time from the task's last result to this job's receipt."""
    soonest = max(waited, _CLOSEST) + _CLOSEST
    if forecast.is_overdue(waited):
        likely, ask = waited, waited + max(waited - forecast.time_for(0.99), 2 * _CLOSEST)
    else:
        likely = forecast.time_for(_SOME_CHANCE, waited)
        patience = max(forecast.time_for(0.5, waited) * _WORTH_OF_A_POLL, _MOMENT)
        ask = max(forecast.time_to_ask(waited, patience), soonest)
    # The site may have become quicker, so the jobs take turns at the usual polls before that. While
    # results keep coming, every other one is enough.
    own, every = turn if lull > _LULL else (2 * turn.place + 1, 2 * turn.of)
    if turn.place == 0 and soonest + _CLOSEST < likely * _JUST_BEFORE < ask - _CLOSEST:
        ask = likely * _JUST_BEFORE
    for number, at in enumerate(usual):
        if at >= ask:
            break
        is_own = number % every == own and at < ask - 2 * _CLOSEST
        if at >= soonest and (is_own or at >= likely):
            return at
    return ask
