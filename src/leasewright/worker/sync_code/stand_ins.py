"""What a `def` is given in place of Playwright's async objects and the job."""

import functools
import inspect
import weakref
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from leasewright.errors import InvalidInput
from leasewright.tasks import blocking
from leasewright.tasks.job import Job
from leasewright.worker.sync_code.thread import Call, SyncThread


class SyncCaller:
    """Calls one job's or one hook's plain functions, and converts what they get and give."""

    def __init__(self) -> None:
        self._thread = SyncThread()
        self._stand_ins: weakref.WeakValueDictionary[int, StandIn] = weakref.WeakValueDictionary()
        self._handlers: dict[tuple[Any, bool], Any] = {}

    async def call(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        for name in keywords.keys() & {"page", "request", "job"}:
            keywords[name] = self.outward(keywords[name])
            if name != "job":
                _teach_expect()
        result = await self._thread.start(functools.partial(self._run, function, *args, **keywords))
        if inspect.iscoroutine(result):
            result.close()
            raise InvalidInput(
                f"{function.__name__} is a plain def, and returned a call of an async function "
                "that nothing would run. Make both of them def, or both async def."
            )
        return result

    def perform(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """From blocking code: make a call on the event loop, and wait for its result."""

        def begin() -> Any:
            given, named = self._arguments(function, args, keywords)
            return function(*given, **named)

        async def work() -> Any:
            result = begin()
            return self.outward(await result if inspect.isawaitable(result) else result)

        if call := Call.current():
            return call.wait(work, clean_up=getattr(function, "__name__", "") == "__aexit__")
        if inspect.iscoroutine(result := begin()):
            result.close()
            raise InvalidInput(
                f"{result.__name__} was called from a thread that the job started, or from a "
                "function that matches URLs. Call it from the task itself."
            )
        return self.outward(result)

    def outward(self, value: Any) -> Any:
        if type(value) is list:
            return [*map(self.outward, value)]
        if type(value) is dict:
            return {key: self.outward(each) for key, each in value.items()}
        if not (_is_playwrights(value) or isinstance(value, Job | AbstractAsyncContextManager)):
            return value
        return self._stand_ins.setdefault(id(value), StandIn(self, value))

    def _run(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        blocking.perform.set(self.perform)
        return function(*args, **keywords)

    def _arguments(
        self, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        # A job takes tasks, which are functions too. Playwright takes only handlers.
        if isinstance(getattr(function, "__self__", None), Job) or function is getattr:
            return _inward(list(args)), _inward(keywords)

        def convert(name: str, value: Any) -> Any:
            return self._handler(value, name == "url") if callable(value) else _inward(value)

        names = list(inspect.signature(function).parameters) if any(map(callable, args)) else []
        names += [""] * len(args)
        return [*map(convert, names, args)], {k: convert(k, v) for k, v in keywords.items()}

    def _handler(self, function: Callable[..., Any], at_once: bool) -> Callable[..., Any]:
        """The same one each time, so that it can be removed again. A URL is matched `at_once`."""

        @functools.wraps(function, updated=())
        def handler(*args: Any) -> Any:
            run = functools.partial(self._run, function, *map(self.outward, args))
            return function(*args) if at_once else self._thread.start(run)

        return self._handlers.setdefault((function, at_once), handler)  # type: ignore[no-any-return]


class StandIn:
    """It has the attributes of an async object, and they need no `await`."""

    def __init__(self, caller: SyncCaller, target: Any) -> None:
        self._caller = caller
        self._target = target
        self._blocks: list[Any] = []

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`."""
        kind = type(self._target)
        if not _is_playwrights(self._target):
            return kind
        from playwright import sync_api

        return getattr(sync_api, kind.__name__, kind)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if inspect.isfunction(getattr(type(self._target), name, None)):
            return functools.partial(self._caller.perform, getattr(self._target, name))
        return self._caller.perform(getattr, self._target, name)

    def __enter__(self) -> Any:
        self._blocks = call.blocks if (call := Call.current()) else []

        async def __aenter__() -> Any:
            value = await self._target.__aenter__()
            self._blocks.append(self._target)
            return value

        return self._caller.perform(__aenter__)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        async def __aexit__() -> Any:
            with suppress(ValueError):
                self._blocks.remove(self._target)
            return await self._target.__aexit__(kind, error, traceback)

        return self._caller.perform(__aexit__)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __repr__(self) -> str:
        return repr(self._target)

    def __str__(self) -> str:
        return str(self._target)


def _is_playwrights(value: Any) -> bool:
    kind = type(value)
    return kind.__module__.startswith("playwright.") and not issubclass(kind, BaseException)


def _inward(value: Any) -> Any:
    if type(value) is StandIn:
        return value._target
    if type(value) in (list, tuple):
        return type(value)(map(_inward, value))
    if type(value) is dict:
        return {key: _inward(each) for key, each in value.items()}
    return value


@functools.cache
def _teach_expect() -> None:
    """The sync `expect` would drive Playwright from the job's thread. Others see no change."""
    from playwright import async_api, sync_api

    kind: Any = type(sync_api.expect)
    original = kind.__call__

    def call(self: Any, actual: Any, message: str | None = None) -> Any:
        if type(actual) is not StandIn:
            return original(self, actual, message)
        twin = type(async_api.expect)()
        vars(twin).update(vars(self))  # What `set_options` was given.
        return actual._caller.perform(twin, actual, message)

    kind.__call__ = call
