"""Chooses when to poll a job whose task has no `poll_every`. Times are seconds since its receipt.

The *usual* polls are those of `delays.poll_delay`, which knows nothing of the task. A task's
waiting jobs watch the site together, since one that finds a result early wakes the rest.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from leasewright.model import limits
from leasewright.model.forecast import Forecast
from leasewright.store.runs.renders import RECENT, History
from leasewright.tasks.options import Options
from leasewright.worker import delays

# No two polls of a job are closer, and only the one that is likely to find a result is this close.
_CLOSEST = 1.0
# A poll is worth making to save this part of a render's time, but not to save less than a moment.
_WORTH_OF_A_POLL = 0.01
_MOMENT = 0.25
# From when a result has this chance, none of the usual polls is left out.
_SOME_CHANCE = 0.01
# The exception is one that the next poll would follow almost at once.
_ALMOST = 0.97
# The usual polls begin earlier for renders so long, or of such different lengths, that a result
# which comes before any that is known would otherwise be noticed much later than with no history.
_LONG, _WIDE, _EARLY = 600.0, 1.6, 0.7
# A poll at this part of the first likely time notices a site that has become a little quicker.
_JUST_BEFORE = 0.95
# Work that is submitted this long after the last result may be of another kind.
_LULL = 5.0


class Plan(NamedTuple):
    poll_at: float | None
    """None stands for the usual time."""
    near_from: float | None = None
    """When the job that will take its place may configure, unless that would likely be in vain."""


class _Turn(NamedTuple):
    """A job's place among the task's waiting jobs, counted from 0."""

    place: int
    of: int


def plan(
    options: Options, profile: str, job: int, since: float, waited: float, history: History
) -> Plan:
    usual = _usual(options, profile, since)
    # Nobody can wake a job that waits in its tab, so it leaves no poll to the others.
    waiting = 1 if options.keep_page else history.waiting
    turn = _Turn(job % waiting, waiting)
    if not history.spans:
        return Plan(_staggered(waited, usual, turn))
    forecast = Forecast(history.spans)
    at = _learned(waited, usual, turn, forecast, history, since)
    if at >= options.poll_timeout:
        return Plan(None)
    near = forecast.time_for(0.1, waited) - limits.TIME_TO_CONFIGURE
    vague = forecast.time_for(0.9, waited) - near > limits.DUE_SOON_FOR
    is_first = at <= 2 * _CLOSEST
    return Plan(None if is_first else at, None if vague or forecast.is_overdue(waited) else near)


def _usual(options: Options, profile: str, since: float) -> Iterator[float]:
    waited = 0.0
    while (delay := delays.poll_delay(options, profile, since + waited, since)) > _CLOSEST:
        waited += delay
        yield waited


def _staggered(waited: float, usual: Iterable[float], turn: _Turn) -> float | None:
    """For a task with no history, a time between two usual polls."""
    for before, at in pairwise(chain([0.0], usual)) if turn.place else ():
        if (gap := at - before) > delays.LINGER:
            break  # A profile's polls then keep one beat.
        early = at - gap * turn.place / turn.of if gap > 2 * _CLOSEST else at
        if early > waited + gap / 2:
            return early
    return None


def _learned(
    waited: float,
    usual: Iterable[float],
    turn: _Turn,
    forecast: Forecast,
    history: History,
    since: float,
) -> float:
    soonest = max(waited, _CLOSEST) + _CLOSEST
    if forecast.is_overdue(waited):
        likely, ask = waited, waited + max(waited - forecast.time_for(0.99), 2 * _CLOSEST)
    else:
        likely = forecast.time_for(_SOME_CHANCE, waited)
        patience = max(forecast.time_for(0.5, waited) * _WORTH_OF_A_POLL, _MOMENT)
        surely = forecast.time_for(1 - _SOME_CHANCE, waited) + _MOMENT
        ask = max(min(forecast.time_to_ask(waited, patience), surely), soonest)
    if any(end <= soonest for _, end in history.spans[:RECENT]):
        likely = waited  # The longer times may be a thing of the past.
    # The site may have become quicker, so the jobs take turns at the usual polls before that. While
    # results keep coming, every other one is enough.
    own, every = turn if since - history.last_end > _LULL else (2 * turn.place + 1, 2 * turn.of)
    if turn.place == 0 and soonest + _CLOSEST < likely * _JUST_BEFORE < ask - _CLOSEST:
        ask = likely * _JUST_BEFORE
    if likely > _LONG or forecast.time_for(0.9) > _WIDE * forecast.time_for(0.1):
        likely *= _EARLY
    for number, at in enumerate(usual):
        if at >= max(ask * _ALMOST, ask - 2 * _CLOSEST):
            break
        is_own = number % every == own and at < ask - 2 * _CLOSEST
        if at >= soonest and (is_own or at >= likely):
            return at
    return ask
