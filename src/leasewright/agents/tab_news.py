"""What has happened in a tab that its agent has yet to be told. The next answer takes it along."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from leasewright.agents.in_worker.terms import IN_PROGRESS, NOT_BEGUN
from leasewright.agents.tool import Answer

_MOST_LINES = 20
_MOST_FILES = 50
_UNANSWERED = "The site has yet to answer these. Do not send them again. Call snapshot later."


@dataclass
class Download:
    source: str | None
    """While this is set, a `download` call for the same is given this one."""
    facts: Answer
    told: bool = False

    @property
    def going(self) -> bool:
        return bool(self.facts["state"] == IN_PROGRESS)

    @property
    def over(self) -> bool:
        return self.facts["state"] not in (IN_PROGRESS, NOT_BEGUN)


class News:
    def __init__(self) -> None:
        self.downloads: dict[int, Download] = {}
        self.unanswered: list[str] = []
        self._lines: dict[str, list[Any]] = {}
        self._left_out = 0
        self._changed = asyncio.Event()

    def add(self, kind: str, line: Any) -> None:
        lines = self._lines.setdefault(kind, [])
        if kind == "events" and lines[-1:] == [line]:
            return
        lines.append(line)
        # The first are nearest to the action, and the last say how things stand.
        if len(lines) > _MOST_LINES:
            del lines[_MOST_LINES // 2]
            self._left_out += 1

    def update(self, number: int, source: str | None, facts: Answer) -> None:
        download = self.downloads.setdefault(number, Download(source, facts))
        download.facts, download.told = facts, False
        self.changed()

    def download_of(self, source: str) -> Download | None:
        return next((each for each in self.downloads.values() if each.source == source), None)

    def forget_sources(self) -> None:
        """After another action, the same button may give another file."""
        for each in self.downloads.values():
            if each.told and each.over:
                each.source = None

    def changed(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, reached: Callable[[], object], deadline: float) -> bool:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                while not reached():
                    await self._changed.wait()
        except TimeoutError:
            return bool(reached())
        return True

    def take(self) -> Answer:
        news: Answer = self._lines
        if self._left_out:
            news.setdefault("events", []).append(f"{self._left_out:,} more are left out.")
        self._lines, self._left_out = {}, 0
        if downloads := self.take_downloads():
            news["downloads"] = downloads
        if more := sum(not each.told for each in self.downloads.values()):
            news["more_downloads"] = f"The next answer names more of them: {more:,} are left."
        if self.unanswered:
            news["unanswered"] = {"requests": self.unanswered, "note": _UNANSWERED}
        return news

    def take_downloads(self) -> list[Answer]:
        """One that goes on is named in every answer."""
        due = [each for each in self.downloads.values() if each.going or not each.told]
        due = sorted(due, key=lambda each: each.told)[:_MOST_FILES]
        for each in due:
            each.told = True
        return [each.facts for each in due]
