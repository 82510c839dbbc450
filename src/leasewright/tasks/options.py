"""The options of `@app.task`. Each is declared here, with its default and its check."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, Literal, NamedTuple, Self, TypedDict, get_args

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.money import CREDITS, Amount, check_amount, check_unit
from leasewright.model.records import Phase
from leasewright.model.values import check_integer, check_name, check_seconds, quoted
from leasewright.tasks.schedule import Schedule

Seconds = float | timedelta | str

_FLOWS_HALT_AFTER = 5


class _Rule(NamedTuple):
    default: Any
    check: Callable[[str, Any], Any] = lambda _, value: value
    """Takes the option's name and its value, and returns the form that workers use."""
    for_flows: bool = False


_count = partial(check_integer, low=1, high=limits.COUNT)
_time = partial(check_seconds, low=0.001)


def _or_none(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else check(name, value)


def _send_once(_: str, pattern: object) -> object:
    if pattern is not False and not isinstance(pattern, str | re.Pattern | None):
        raise InvalidInput(
            'send_once takes the URL pattern of the request, such as "**/submit", or False. '
            "Without it, the browser is already kept from repeating a submission."
        )
    return pattern


def _schedules(_: str, given: object) -> tuple[Any, ...]:
    schedules = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(each, Schedule) for each in schedules):
        raise InvalidInput('Write it as schedule=Schedule("30 9 * * *", profile="shop").')
    return schedules


def _halt_after(name: str, failures: object) -> object:
    if failures is None or failures is False:
        return None
    return failures if failures == "auto" else check_integer(name, failures, 1, limits.HALT_AFTER)


def _trace(_: str, when: object) -> object:
    if when not in ("on-retry", None):
        raise InvalidInput(f'trace is "on-retry" or None, not {quoted(when)}.')
    return when


def _cost(_: str, cost: object) -> object:
    return cost if cost is None or callable(cost) else check_amount("cost", cost)


class TaskOptions(TypedDict, total=False):
    """The options of `@app.task`. Tasks can share a set of them, as in `@app.task(**slow)`.

    A time is a number of seconds, a `timedelta`, or text such as `"10m"`.
    """

    name: Annotated[str | None, _Rule(None)]
    """Jobs are sent to this name. By default it is that of the function or the class."""
    max_attempts: Annotated[int, _Rule(3, _count)]
    """A job fails once this many attempts have failed. The default is 3."""
    timeout: Annotated[Seconds, _Rule(300, _time)]
    """One run of a function, or one phase of a flow, may take this long. The default is 5 min."""
    lock: Annotated[str | None, _Rule("create", _or_none(check_name))]
    """A flow holds this lock over `enter` and `submit`, or none. The default is "create"."""
    lock_timeout: Annotated[Seconds, _Rule(60, _time)]
    """A job may hold a lock for this long. The default is 60 s."""
    poll_every: Annotated[Seconds | None, _Rule(None, _or_none(_time), for_flows=True)]
    """A flow is polled at this interval. By default it is polled when a result is likely."""
    poll_timeout: Annotated[Seconds, _Rule(6 * 3600, _time)]
    """A flow fails, and keeps its receipt, if its result takes longer. The default is 6 h."""
    keep_page: Annotated[bool, _Rule(False, for_flows=True)]
    """If true, a flow keeps one tab from `configure` to `collect`."""
    settle: Annotated[Seconds, _Rule(10, check_seconds)]
    """A request that was cut off gets this long to reach the site. The default is 10 s."""
    send_once: Annotated[
        str | re.Pattern[str] | Literal[False] | None, _Rule(None, _send_once, for_flows=True)
    ]
    """A `submit` may send only one request with this URL. False lets Chromium repeat requests."""
    paced: Annotated[bool, _Rule(True)]
    """If false, the account's rate and gap neither count its jobs nor hold them back."""
    schedule: Annotated[Schedule | Sequence[Schedule], _Rule((), _schedules)]
    """Workers add a job at each tick of these schedules."""
    halt_after: Annotated[int | Literal["auto"] | None, _Rule("auto", _halt_after)]
    """The task is paused once this many jobs in a row have failed in one phase.

    With None it is never paused. The default is 5 for a flow, and None for a function.
    """
    trace: Annotated[Literal["on-retry"] | None, _Rule(None, _trace)]
    """With "on-retry", the attempt after a failure keeps a Playwright trace."""
    reuse_tab: Annotated[bool, _Rule(False)]
    """If true, a job may get the tab of the job before it, which is quicker."""
    cost: Annotated[Amount | Callable[[Any], Amount] | None, _Rule(None, _cost, for_flows=True)]
    """The site takes this for one submission. It is a number, or a function of the flow."""
    unit: Annotated[str, _Rule(CREDITS, lambda _, unit: check_unit(unit))]
    """The cost is in this unit. The default is "credits"."""


RULES: Mapping[str, _Rule] = {
    name: get_args(annotation)[1] for name, annotation in TaskOptions.__annotations__.items()
}


class Options(SimpleNamespace):
    """Has each of `TaskOptions` as an attribute, in the form that its check returned."""

    action_timeout: float | None = None
    """In place of Playwright's 30 s. This and the next are for someone who is trying a task out."""
    fails_at_once: Callable[[Phase, BaseException], bool] | None = None

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        for name in given:
            if name not in RULES:
                raise TypeError(f"@app.task has no option {name!r}. It has: {', '.join(RULES)}.")
        return cls(
            **{
                name: rule.check(name, given.get(name, rule.default))
                for name, rule in RULES.items()
            }
        )

    def for_target(self, target: object) -> Self:
        """Settle the default that depends on whether the task is a flow."""
        if self.halt_after != "auto":
            return self
        return self.changed({"halt_after": _FLOWS_HALT_AFTER if isinstance(target, type) else None})

    def changed(self, changes: Mapping[str, Any]) -> Self:
        # A misspelt name would be kept beside the option that it was meant to change.
        assert all(hasattr(self, name) for name in changes), changes
        return type(self)(**{**vars(self), **changes})
