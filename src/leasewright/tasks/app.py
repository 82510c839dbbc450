"""`App`: the tasks and hooks that a worker knows."""

import copy
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal, TypeVar, overload

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.values import check_integer, check_name, check_seconds, quoted
from leasewright.tasks import supply
from leasewright.tasks.schedule import Schedule
from leasewright.tasks.spec import Options, TaskSpec, read_task
from leasewright.tasks.supply import Step

T = TypeVar("T", bound=Callable[..., Any])
Seconds = float | timedelta | str

_SHORTEST = 0.001
_FLOWS_HALT_AFTER = 5


class Hooks:
    """The hooks of one kind, each for a tag or for every other profile."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._by_tag: dict[str | None, Step] = {}

    def add(self, function: Any, tag: str | None) -> Any:
        if function is None:
            return lambda function: self.add(function, tag)
        if isinstance(function, str):
            raise InvalidInput(f"Name the tag: @app.{self._kind}(tag={function!r}).")
        if tag is not None:
            check_name("tag", tag)
        if tag in self._by_tag:
            scope = "all profiles" if tag is None else f"the tag {tag}"
            raise InvalidInput(f"This app already has a {self._kind} hook for {scope}.")
        owner = f"The {self._kind} hook {getattr(function, '__name__', '')}"
        self._by_tag[tag] = supply.read_closed_step(owner, function, ("page", "request", "profile"))
        return function

    def find(self, tags: Iterable[str]) -> Step | None:
        """The first hook that is for one of these tags, or else the one for all profiles."""
        has = set(tags)
        return next((h for tag, h in self._by_tag.items() if tag in has), self._by_tag.get(None))


class Registry:
    """An app's contents, as the rest of Leasewright reads them."""

    def __init__(self) -> None:
        self.tasks: dict[str, TaskSpec] = {}
        self.checks = Hooks("check")
        self.logins = Hooks("login")

    def find(self, name: str) -> TaskSpec:
        if name not in self.tasks:
            known = ", ".join(sorted(self.tasks)) or "none"
            raise InvalidInput(f"The app has no task {quoted(name)}. Its tasks are: {known}.")
        return self.tasks[name]

    def with_options(
        self, specs: Iterable[TaskSpec], changes: Callable[[Options], Mapping[str, Any]]
    ) -> "Registry":
        """A copy that has the same hooks, and only these tasks, with some options changed."""
        other = copy.copy(self)
        other.tasks = {
            spec.name: replace(spec, options=replace(spec.options, **changes(spec.options)))
            for spec in specs
        }
        return other


class App:
    def __init__(self) -> None:
        self._registry = Registry()

    @overload
    def task(self, target: T, /) -> T: ...

    @overload
    def task(
        self,
        /,
        *,
        name: str | None = None,
        max_attempts: int = 3,
        timeout: Seconds = 300,
        lock: str | None = "create",
        lock_timeout: Seconds = 60,
        poll_every: Seconds | None = None,
        poll_timeout: Seconds = 6 * 3600,
        keep_page: bool = False,
        settle: Seconds = 10,
        send_once: str | re.Pattern[str] | Literal[False] | None = None,
        paced: bool = True,
        schedule: Schedule | Sequence[Schedule] = (),
        halt_after: int | Literal["auto"] | None = "auto",
        trace: Literal["on-retry"] | None = None,
        reuse_tab: bool = False,
    ) -> Callable[[T], T]: ...

    def task(
        self,
        target: Any = None,
        /,
        *,
        name: str | None = None,
        max_attempts: int = 3,
        timeout: Seconds = 300,
        lock: str | None = "create",
        lock_timeout: Seconds = 60,
        poll_every: Seconds | None = None,
        poll_timeout: Seconds = 6 * 3600,
        keep_page: bool = False,
        settle: Seconds = 10,
        send_once: str | re.Pattern[str] | Literal[False] | None = None,
        paced: bool = True,
        schedule: Schedule | Sequence[Schedule] = (),
        halt_after: int | Literal["auto"] | None = "auto",
        trace: Literal["on-retry"] | None = None,
        reuse_tab: bool = False,
    ) -> Any:
        """Register a function, which runs at least once, or a `Flow`."""
        if isinstance(target, str):
            raise InvalidInput(f"Name the option: @app.task(name={target!r}).")
        if send_once is not False and not isinstance(send_once, str | re.Pattern | None):
            raise InvalidInput(
                'send_once takes the URL pattern of the request, such as "**/submit", or False. '
                "Without it, the browser is already kept from repeating a submission."
            )
        if poll_every is not None:
            poll_every = check_seconds("poll_every", poll_every, _SHORTEST)
        if halt_after is False:
            halt_after = None
        elif halt_after is not None and halt_after != "auto":
            check_integer("halt_after", halt_after, 1, limits.HALT_AFTER)
        if trace not in ("on-retry", None):
            raise InvalidInput(f'trace is "on-retry" or None, not {quoted(trace)}.')
        schedules = tuple(schedule) if isinstance(schedule, list | tuple) else (schedule,)
        if not all(isinstance(each, Schedule) for each in schedules):
            raise InvalidInput('Write it as schedule=Schedule("30 9 * * *", profile="shop").')
        options = Options(
            max_attempts=check_integer("max_attempts", max_attempts, 1, limits.COUNT),
            timeout=check_seconds("timeout", timeout, _SHORTEST),
            lock=None if lock is None else check_name("lock", lock),
            lock_timeout=check_seconds("lock_timeout", lock_timeout, _SHORTEST),
            poll_every=poll_every,
            poll_timeout=check_seconds("poll_timeout", poll_timeout, _SHORTEST),
            keep_page=keep_page,
            settle=check_seconds("settle", settle),
            send_once=send_once,
            paced=paced,
            schedules=schedules,
            halt_after=None if halt_after == "auto" else halt_after,
            trace_retries=trace is not None,
            reuse_tab=reuse_tab,
        )

        def register(target: T) -> T:
            chosen = check_name("task", getattr(target, "__name__", "") if name is None else name)
            if chosen in self._registry.tasks:
                raise InvalidInput(
                    f"This app already has a task named {chosen}. "
                    "Give one of them another name with @app.task(name=...)."
                )
            halts = halt_after == "auto" and isinstance(target, type)
            own = replace(options, halt_after=_FLOWS_HALT_AFTER) if halts else options
            self._registry.tasks[chosen] = read_task(chosen, target, own)
            return target

        return register if target is None else register(target)

    @overload
    def check(self, hook: T, /) -> T: ...

    @overload
    def check(self, /, *, tag: str | None = None) -> Callable[[T], T]: ...

    def check(self, hook: Any = None, /, *, tag: str | None = None) -> Any:
        """Register the hook that returns whether a profile is signed in.

        It runs after each browser start and each failed attempt.
        """
        return self._registry.checks.add(hook, tag)

    @overload
    def login(self, hook: T, /) -> T: ...

    @overload
    def login(self, /, *, tag: str | None = None) -> Callable[[T], T]: ...

    def login(self, hook: Any = None, /, *, tag: str | None = None) -> Any:
        """Register the hook that signs a profile in when the check says no."""
        return self._registry.logins.add(hook, tag)


def registry_of(app: App) -> Registry:
    if not isinstance(app, App):
        raise InvalidInput(f"Expected a leasewright.App, not {quoted(app)}.")
    return app._registry
