"""Tells whether `submit` did nothing but wait for a button that never came.

The network cannot show that nothing was submitted, since a site may take a GET or a changed field,
and `submit` may use any client. So it is certain only if that wait is all that `submit` awaited.
"""

import asyncio
import math
import re
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

_current: ContextVar["ButtonWatch | None"] = ContextVar("button_watch", default=None)
longest_wait: ContextVar[float] = ContextVar("longest_wait", default=math.inf)
"""Seconds. It is lowered for someone who is trying a flow out."""
_STARTS_SOMETHING = {"fork_exec", "posix_spawn", "system", "CreateProcess", "start_new_thread"}
_SELECTOR = re.compile(r""" selector=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


class _Step:
    """The present step of the running task, which lasts until it next yields to the event loop."""

    def __init__(self) -> None:
        self._tasks = asyncio.tasks.all_tasks()
        self._over = False
        asyncio.get_running_loop().call_soon(setattr, self, "_over", True)

    def did_nothing(self) -> bool:
        return not self._over and asyncio.tasks.all_tasks() <= self._tasks


class ButtonWatch:
    def __init__(self) -> None:
        self.missed: str | None = None
        """The button, if the wait for it is what ended `submit`."""
        self.did_nothing_else = False
        self._idle: _Step | None = None
        self._blocked = False
        self._failure: tuple[BaseException, str] | None = None

    async def around(self, submit: Callable[[], Awaitable[Any]]) -> Any:
        self._idle = _Step()
        token = _current.set(self)
        try:
            return await submit()
        except BaseException as error:
            if self._failure and self._failure[0] is error:
                self.missed, self.did_nothing_else = self._failure[1], self._is_idle()
            raise
        finally:
            _current.reset(token)

    def note_blocking_call(self, frame: FrameType, event: str, function: Any) -> None:
        """A profile function for a plain `def`, which can reach the site without any `await`."""
        if event == "c_call" and frame.f_code.co_name != "_write_to_self":
            owner = getattr(function, "__self__", None)
            if isinstance(owner, socket.socket) or type(owner).__module__ == "_ssl":
                self._blocked = True
            self._blocked |= function.__name__ in _STARTS_SOMETHING

    def _is_idle(self) -> bool:
        return not self._blocked and self._idle is not None and self._idle.did_nothing()


def current() -> ButtonWatch | None:
    return _current.get()


@contextmanager
def doing_nothing() -> Iterator[None]:
    """Around a wait for a plain `def` to make its next call."""
    watch = _current.get()
    idle = watch is not None and watch._is_idle()
    try:
        yield
    finally:
        if watch and idle:
            watch._idle = _Step()


@contextmanager
def waiting_for(button: str) -> Iterator[None]:
    """Around a wait that only looks at the page."""
    watch = _current.get() or ButtonWatch()
    idle, watch._idle = watch._is_idle(), None
    try:
        yield
    except BaseException as error:
        watch._failure = error, button
        # Code that catches this may go on to click something else.
        watch._idle = _Step() if idle else None
        raise


def selector_of(locator: object) -> str:
    """In quotes. The locator's repr also has the frame's URL, which may hold a token."""
    found = _SELECTOR.findall(repr(locator))
    return str(found[-1]) if found else "'...'"
