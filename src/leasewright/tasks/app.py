"""`App`: the tasks and hooks that a worker knows."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, Unpack, overload

from leasewright.errors import InvalidInput
from leasewright.model.values import check_name, quoted
from leasewright.tasks import supply
from leasewright.tasks.options import Options, TaskOptions
from leasewright.tasks.spec import TaskSpec, read_task
from leasewright.tasks.supply import Step

T = TypeVar("T", bound=Callable[..., Any])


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

    def __bool__(self) -> bool:
        return bool(self._by_tag)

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
        self.balances = Hooks("balance")
        self.units: set[str] = set()
        """Those that the app's tasks have their costs in."""

    def find(self, name: str) -> TaskSpec:
        if not isinstance(name, str) or name not in self.tasks:
            known = ", ".join(sorted(self.tasks)) or "none"
            raise InvalidInput(f"The app has no task {quoted(name)}. Its tasks are: {known}.")
        return self.tasks[name]

    def with_options(
        self, specs: Iterable[TaskSpec], changes: Callable[[Options], Mapping[str, Any]]
    ) -> "Registry":
        """A copy that has the same hooks, and only these tasks, with some options changed."""
        other = copy.copy(self)
        other.tasks = {
            spec.name: replace(spec, options=spec.options.changed(changes(spec.options)))
            for spec in specs
        }
        return other


class App:
    """Holds the tasks that a worker runs, and the hooks that keep its profiles signed in."""

    def __init__(self) -> None:
        self._registry = Registry()

    @overload
    def task(self, target: T, /) -> T: ...

    @overload
    def task(self, /, **options: Unpack[TaskOptions]) -> Callable[[T], T]: ...

    def task(self, target: Any = None, /, **options: Unpack[TaskOptions]) -> Any:
        """Register a function, which runs at least once, or a `Flow`, which submits once.

        Write `@app.task`, or `@app.task(...)` with any of `TaskOptions`.
        """
        if isinstance(target, str):
            raise InvalidInput(f"Name the option: @app.task(name={target!r}).")
        checked = Options.read(options)

        def register(target: T) -> T:
            name = getattr(target, "__name__", "") if checked.name is None else checked.name
            chosen = check_name("task", name)
            if chosen in self._registry.tasks:
                raise InvalidInput(
                    f"This app already has a task named {chosen}. "
                    "Give one of them another name with @app.task(name=...)."
                )
            spec = read_task(chosen, target, checked.for_target(target))
            self._registry.tasks[chosen] = spec
            self._registry.units.update(filter(None, [spec.flags.unit]))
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

    @overload
    def balance(self, hook: T, /) -> T: ...

    @overload
    def balance(self, /, *, tag: str | None = None) -> Callable[[T], T]: ...

    def balance(self, hook: Any = None, /, *, tag: str | None = None) -> Any:
        """Register the hook that returns an account's credit, as a number or a dict by unit.

        No job then starts on an account that cannot pay for it.
        """
        return self._registry.balances.add(hook, tag)


def registry_of(app: App) -> Registry:
    if not isinstance(app, App):
        raise InvalidInput(f"Expected a leasewright.App, not {quoted(app)}.")
    return app._registry
