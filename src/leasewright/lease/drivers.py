"""Lends out the shared Playwright driver, and replaces it as it ages."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leasewright.browser.driver import Driver

# The driver's memory grows with use. Once worn, it gets no new browser and ends with its last.
TABS_PER_DRIVER = 2_000


class Drivers:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._current: Driver | None = None
        self._tabs = 0
        self._users: Counter[Driver] = Counter()

    def current(self) -> Driver:
        if self._current is None:
            # Imported here, so that work with no browser never loads Playwright.
            from leasewright.browser.driver import Driver

            self._current, self._tabs = Driver(self._scratch), 0
        return self._current

    def borrow(self) -> Driver:
        driver = self.current()
        self._users[driver] += 1
        return driver

    async def give_back(self, driver: Driver, tabs: int) -> None:
        self._users[driver] -= 1
        if driver is self._current:
            self._tabs += tabs
            if self._tabs >= TABS_PER_DRIVER:
                self._current = None
        if driver is not self._current and self._users[driver] <= 0:
            del self._users[driver]
            await driver.close()

    async def close(self) -> None:
        for driver in {*self._users, self._current}:
            if driver is not None:
                await driver.close()
        self._users.clear()
        self._current = None
