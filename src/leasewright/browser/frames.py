"""Asks a page's frames something, so that one which does not answer costs only its own part.

Playwright waits without limit for a frame that is frozen, or whose document has yet to come.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from leasewright.browser.bounded import in_background

if TYPE_CHECKING:
    from playwright.async_api import Frame

T = TypeVar("T")

ANSWER_SECONDS = 1.0
"""A frame that takes longer over a trifle counts as frozen."""


async def ask_frames(
    frames: Iterable[Frame], ask: Callable[[Frame], Awaitable[T]], timeout: float
) -> dict[Frame, T]:
    """All at once. A frame that fails, is gone or takes too long is left out."""
    frames = list(frames)
    answers = await asyncio.gather(*(_ask(frame, ask, timeout) for frame in frames))
    return {frame: each[0] for frame, each in zip(frames, answers, strict=True) if each}


async def first_answer(
    frames: Iterable[Frame], ask: Callable[[Frame], Awaitable[T | None]], timeout: float
) -> T | None:
    """The first that is not None, without a wait for the others."""
    asking = [in_background(_ask(frame, ask, timeout)) for frame in frames]
    try:
        for next_one in asyncio.as_completed(asking):
            if (answer := await next_one) and answer[0] is not None:
                return answer[0]
        return None
    finally:
        for task in asking:
            task.cancel()


async def is_frozen(frame: Frame, timeout: float = ANSWER_SECONDS) -> bool:
    """A frame that answers with an error, as when it has just moved on, is not."""

    async def ping(frame: Frame) -> None:
        with contextlib.suppress(Exception):
            await frame.evaluate("0")

    return not await _ask(frame, ping, timeout)


async def _ask(
    frame: Frame, ask: Callable[[Frame], Awaitable[T]], timeout: float
) -> tuple[T] | None:
    with contextlib.suppress(Exception):
        async with asyncio.timeout(timeout):
            if frame.parent_frame and not frame.url:
                await _wake(frame)
            return (await ask(frame),)
    return None


async def _wake(frame: Frame) -> None:
    """Until its document comes a frame has an empty one, which answers once its window is touched.

    That loads nothing, not even a lazy frame.
    """
    element = await frame.frame_element()
    await element.evaluate("element => void element.contentWindow?.length")
    await element.dispose()
