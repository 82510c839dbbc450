"""The one Playwright driver that a worker's browsers share."""

import asyncio
import contextlib
import contextvars
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.async_api import Playwright, async_playwright

from leasewright.browser._bounded import first_line, in_background, succeeds, to_the_end
from leasewright.errors import BrowserError

_START_TIMEOUT = 60.0
_STOP_TIMEOUT = 10.0


@dataclass
class _Spawn:
    temp: Path
    process: asyncio.subprocess.Process | None = None

    async def end(self) -> None:
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                self.process.kill()
            await succeeds(self.process.wait(), _STOP_TIMEOUT)
        await asyncio.to_thread(shutil.rmtree, self.temp, ignore_errors=True)


_spawning: contextvars.ContextVar[_Spawn | None] = contextvars.ContextVar("spawn", default=None)


class _DriverSpawner:
    """Stands in for a loop's `subprocess_exec`, and changes only the call that starts our driver.

    Playwright has no option for its driver's session or environment, and its private classes
    change from release to release. In its own session the driver misses a terminal's Ctrl-C, so a
    started submit can finish; it still exits with the worker, whose pipe it reads.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._original = loop.subprocess_exec

    async def __call__(self, *args: Any, **options: Any) -> Any:
        spawn = _spawning.get()
        if spawn is None or spawn.process is not None:
            return await self._original(*args, **options)
        env = {**(options.get("env") or os.environ), "TMPDIR": str(spawn.temp)}
        # `Browser.bind` would leave the launch options, secrets included, in the user's cache.
        env["PWTEST_SERVER_REGISTRY"] = str(spawn.temp / "bound")
        env["PWTEST_SOCKETS_DIR"] = str(spawn.temp)
        # With this set, requests to loopback would go around a profile's proxy.
        env.pop("PLAYWRIGHT_DISABLE_FORCED_CHROMIUM_PROXIED_LOOPBACK", None)
        options.update(env=env, start_new_session=True)
        transport, protocol = await self._original(*args, **options)
        spawn.process = asyncio.subprocess.Process(transport, protocol, self._loop)
        return transport, protocol


@dataclass(frozen=True)
class RunningDriver:
    playwright: Playwright
    spawn: _Spawn
    exited: asyncio.Task[int]


class Driver:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._lock = asyncio.Lock()
        self._running: RunningDriver | None = None

    @property
    def pid(self) -> int | None:
        process = self._running.spawn.process if self._running else None
        return process.pid if process and process.returncode is None else None

    async def get(self) -> Playwright:
        """Start the driver if there is none, or if it has died."""
        return (await self.running()).playwright

    async def running(self) -> RunningDriver:
        # Shielded: the caller may be cancelled, but others share what it began to start.
        return await asyncio.shield(in_background(self._ensure_running()))

    async def close(self) -> None:
        """Stop the driver and any browser it still has. `get` starts another."""
        await to_the_end(self._close())

    async def _close(self) -> None:
        async with self._lock:
            await self._stop()

    async def _ensure_running(self) -> RunningDriver:
        async with self._lock:
            if self._running is None or self.pid is None:
                await self._stop()
                try:
                    self._running = await self._start()
                except Exception as error:
                    raise BrowserError(
                        f"Playwright's driver did not start: {first_line(error)}. "
                        "Check the free disk space, or reinstall the playwright package."
                    ) from None
            return self._running

    async def _start(self) -> RunningDriver:
        loop = asyncio.get_running_loop()
        if not isinstance(loop.subprocess_exec, _DriverSpawner):
            loop.subprocess_exec = _DriverSpawner(loop)  # type: ignore[method-assign]
        spawn = _Spawn(Path(tempfile.mkdtemp(prefix="driver-", dir=self._scratch)))
        _spawning.set(spawn)
        try:
            async with asyncio.timeout(_START_TIMEOUT):
                playwright = await async_playwright().start()
            if spawn.process is None:
                await playwright.stop()
                raise BrowserError("this release starts its process in a way we cannot watch")
        except BaseException:
            await spawn.end()
            raise
        return RunningDriver(playwright, spawn, in_background(spawn.process.wait()))

    async def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            await succeeds(running.playwright.stop(), _STOP_TIMEOUT)
            await running.spawn.end()
