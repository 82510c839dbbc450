"""The one Playwright driver that a worker's browsers share."""

import asyncio
import contextlib
import contextvars
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.async_api import Playwright, async_playwright

from leasewright.browser import elements, playwright_internals
from leasewright.browser.bounded import first_line, in_background, succeeds, to_the_end
from leasewright.browser.chromium.environment import for_driver, temp_in
from leasewright.browser.chromium.watchdog_process import DRIVER_PREFIX, guard_flag
from leasewright.errors import BrowserError
from leasewright.system import console, files, processes

_START_TIMEOUT = 60.0
_STOP_TIMEOUT = 10.0
_ASK_EVERY = 1.0
_PRELOAD = Path(__file__).with_name("driver_preload.cjs")


@dataclass
class _Spawn:
    temp: Path
    trusted: str = ""
    guard: str = ""
    extended: bool = True
    """It is taken for Node, and is given our code and the watchdog's mark."""
    process: asyncio.subprocess.Process | None = None
    family: processes.Family | None = None

    async def end(self) -> None:
        if self.family:
            self.family.end()
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                self.process.kill()
            await succeeds(self.process.wait(), _STOP_TIMEOUT)
        await asyncio.to_thread(files.remove_tree, self.temp)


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
        env = for_driver(options.get("env") or os.environ) | temp_in(spawn.temp)
        env |= playwright_internals.driver_variables(spawn.temp)
        if spawn.extended:
            args = (*args[:2], f"--require={_PRELOAD}", *args[2:])
        if spawn.extended and spawn.guard:
            # For the watchdog to find. Node refuses an option that it does not know, so the mark
            # is a word inside the value of one that changes nothing.
            args = (*args[:2], f"--conditions=leasewright {guard_flag(spawn.guard)}", *args[2:])
        if spawn.trusted:
            env["NODE_EXTRA_CA_CERTS"] = _write_trusted(spawn, env.get("NODE_EXTRA_CA_CERTS"))
        # With this set, requests to loopback would go around a profile's proxy.
        env.pop("PLAYWRIGHT_DISABLE_FORCED_CHROMIUM_PROXIED_LOOPBACK", None)
        options.update(env=env, **processes.APART)
        transport, protocol = await self._original(*args, **options)
        spawn.process = asyncio.subprocess.Process(transport, protocol, self._loop)
        # Before its first order, so before it can have started a browser.
        spawn.family = processes.Family(spawn.process.pid, spawn.temp)
        return transport, protocol


def _write_trusted(spawn: _Spawn, users_file: str | None) -> str:
    trusted = spawn.trusted.encode()
    with contextlib.suppress(OSError):
        trusted += Path(users_file).read_bytes() if users_file else b""
    (file := spawn.temp / "trusted.pem").write_bytes(trusted)
    return str(file)


@dataclass(frozen=True)
class RunningDriver:
    playwright: Playwright
    spawn: _Spawn
    exited: asyncio.Task[int]

    @property
    def alive(self) -> bool:
        process = self.spawn.process
        return process.returncode is None if process else not self.exited.done()


async def _until_silent(playwright: Playwright) -> int:
    """Stands in for waiting on a process that we do not have."""
    with contextlib.suppress(Exception):
        while True:
            await (await playwright.request.new_context()).dispose()
            await asyncio.sleep(_ASK_EVERY)
    return 1


class Driver:
    def __init__(self, scratch: Path, trusted: str = "", guard: str = "") -> None:
        self._guard = guard
        self.trusted = trusted
        """Authorities beyond Node's own, as PEM. Node takes them only as it starts."""
        self._scratch = scratch
        self._lock = asyncio.Lock()
        self._running: RunningDriver | None = None

    @property
    def pid(self) -> int | None:
        process = self._running.spawn.process if self._running else None
        return process.pid if process and process.returncode is None else None

    async def running(self) -> RunningDriver:
        """Start the driver if there is none, or if it has died."""
        # Shielded: the caller may be cancelled, but others share what it began to start.
        return await asyncio.shield(in_background(self._ensure_running()))

    async def close(self) -> None:
        """Stop the driver and any browser it still has. `running` starts another."""
        await to_the_end(self._close())

    async def _close(self) -> None:
        async with self._lock:
            await self._stop()

    async def _ensure_running(self) -> RunningDriver:
        async with self._lock:
            if self._running is None or not self._running.alive:
                await self._stop()
                try:
                    self._running = await self._start()
                except BrowserError:
                    raise
                except Exception as error:
                    raise BrowserError(
                        f"Playwright's driver did not start: {first_line(error)}. "
                        "Check the free disk space, or reinstall the playwright package."
                    ) from None
            return self._running

    async def _start(self) -> RunningDriver:
        loop = asyncio.get_running_loop()
        if not console.can_start_processes(loop):
            raise BrowserError(
                "This event loop cannot start a browser. On Windows, run Leasewright on "
                "asyncio's ProactorEventLoop, and do not set WindowsSelectorEventLoopPolicy."
            )
        if not isinstance(loop.subprocess_exec, _DriverSpawner):
            loop.subprocess_exec = _DriverSpawner(loop)  # type: ignore[method-assign]
        try:
            return await self._spawn(extended=True)
        except (TimeoutError, BrowserError):
            raise
        except Exception:
            if playwright_internals.installed() == playwright_internals.TESTED:
                raise
            # A release may start another program than Node, which refuses Node's options.
            return await self._spawn(extended=False)

    async def _spawn(self, *, extended: bool) -> RunningDriver:
        spawn = _Spawn(
            Path(tempfile.mkdtemp(prefix=DRIVER_PREFIX, dir=self._scratch)),
            self.trusted,
            self._guard,
            extended,
        )
        _spawning.set(spawn)
        try:
            async with asyncio.timeout(_START_TIMEOUT):
                playwright = await async_playwright().start()
            await elements.register_engine(playwright)
            if spawn.process is None and spawn.trusted:
                await playwright.stop()
                raise playwright_internals.OWN_DRIVER.error()
        except BaseException:
            await spawn.end()
            raise
        finally:
            _spawning.set(None)
        if spawn.process is None:
            playwright_internals.OWN_DRIVER.warn()
            return RunningDriver(playwright, spawn, in_background(_until_silent(playwright)))
        playwright_internals.own_drivers.add(playwright)
        return RunningDriver(playwright, spawn, in_background(spawn.process.wait()))

    async def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            await succeeds(running.playwright.stop(), _STOP_TIMEOUT)
            await running.spawn.end()
