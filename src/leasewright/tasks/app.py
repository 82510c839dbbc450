"""`App`: the tasks and hooks that a worker knows."""

import contextlib
import copy
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar, Unpack, overload

from leasewright.errors import InvalidInput
from leasewright.model.values import check_name, quoted
from leasewright.tasks import origin, supply
from leasewright.tasks.options import Options, TaskOptions
from leasewright.tasks.spec import TaskSpec, read_task
from leasewright.tasks.supply import Step

log = logging.getLogger("leasewright.worker")

T = TypeVar("T", bound=Callable[..., Any])


class Hooks:
    """The hooks of one kind, each for a tag or for every other profile."""

    def __init__(self, by_tag: Mapping[str | None, Step] | None = None) -> None:
        self._by_tag = by_tag or {}

    def having(self, tag: str | None, hook: Step) -> "Hooks":
        return Hooks({**self._by_tag, tag: hook})

    def __bool__(self) -> bool:
        return bool(self._by_tag)

    def find(self, tags: Iterable[str]) -> Step | None:
        """The first hook that is for one of these tags, or else the one for all profiles."""
        has = set(tags)
        return next((h for tag, h in self._by_tag.items() if tag in has), self._by_tag.get(None))


class Registry:
    """An app's contents, as the rest of Leasewright reads them.

    A registration replaces an attribute and never changes one, so a shallow copy stays as it is.
    """

    def __init__(self) -> None:
        self.tasks: dict[str, TaskSpec] = {}
        self.checks = Hooks()
        self.logins = Hooks()
        self.balances = Hooks()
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
    """Holds the tasks that a worker runs, and the hooks that keep its profiles signed in.

    A name is registered once, but a notebook's cell or a module that runs again replaces its own.
    """

    def __init__(self) -> None:
        self._registry = Registry()
        self._origins: dict[str, origin.Origin] = {}
        self._workers: list[str] = []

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
            advice = " Give one of them another name with @app.task(name=...)."
            with self._defining(f"task named {chosen}", advice):
                spec = read_task(chosen, target, checked.for_target(target))
                tasks = self._registry.tasks = self._registry.tasks | {chosen: spec}
                self._registry.units = {
                    each.flags.unit for each in tasks.values() if each.flags.unit
                }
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
        return self._hook("check", hook, tag)

    @overload
    def login(self, hook: T, /) -> T: ...

    @overload
    def login(self, /, *, tag: str | None = None) -> Callable[[T], T]: ...

    def login(self, hook: Any = None, /, *, tag: str | None = None) -> Any:
        """Register the hook that signs a profile in when the check says no."""
        return self._hook("login", hook, tag)

    @overload
    def balance(self, hook: T, /) -> T: ...

    @overload
    def balance(self, /, *, tag: str | None = None) -> Callable[[T], T]: ...

    def balance(self, hook: Any = None, /, *, tag: str | None = None) -> Any:
        """Register the hook that returns an account's credit, as a number or a dict by unit.

        No job then starts on an account that cannot pay for it.
        """
        return self._hook("balance", hook, tag)

    def _hook(self, kind: str, function: Any, tag: str | None) -> Any:
        if function is None:
            return lambda function: self._hook(kind, function, tag)
        if isinstance(function, str):
            raise InvalidInput(f"Name the tag: @app.{kind}(tag={function!r}).")
        scope = "all profiles" if tag is None else f"the tag {check_name('tag', tag)}"
        with self._defining(f"{kind} hook for {scope}"):
            owner = f"The {kind} hook {getattr(function, '__name__', '')}"
            step = supply.read_closed_step(owner, function, ("page", "request", "profile"))
            hooks: Hooks = getattr(self._registry, f"{kind}s")
            setattr(self._registry, f"{kind}s", hooks.having(tag, step))
        return function

    @contextlib.contextmanager
    def _defining(self, what: str, advice: str = "") -> Iterator[None]:
        here, earlier = origin.of_caller(), self._origins.get(what)
        if earlier and not here.replaces(earlier):
            raise InvalidInput(f"This app already has a {what}.{advice}")
        yield
        self._origins[what] = here
        for name in self._workers:
            log.warning("Worker %s gets the new %s only when it is started again.", name, what)


def registry_of(app: App) -> Registry:
    if not isinstance(app, App):
        raise InvalidInput(f"Expected a leasewright.App, not {quoted(app)}.")
    return app._registry


@contextlib.contextmanager
def in_use(app: App, worker: str) -> Iterator[None]:
    """Whoever changes the app meanwhile is told that this worker keeps the code that it has."""
    app._workers.append(worker)
    try:
        yield
    finally:
        app._workers.remove(worker)
