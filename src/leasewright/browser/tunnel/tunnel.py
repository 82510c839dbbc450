"""The worker's side of a browser's tunnel.

The tunnel is a process of its own that carries the browser's guard, so the watchdog kills it with
the browser. Inside a frozen worker, it would wake and pass a request on after the lease was lost.
"""

import asyncio
import contextlib
import itertools
import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from leasewright.browser.bounded import in_background
from leasewright.browser.tunnel import failures
from leasewright.browser.tunnel.routes import HOST_RULES, Routes, flag_value
from leasewright.errors import BrowserError
from leasewright.system import processes


class Tunnel:
    def __init__(self, process: asyncio.subprocess.Process, ports: list[int]) -> None:
        self.passed_by = True
        """No connection of the browser has come through it yet."""
        self._process = process
        self._ports = ports
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[None]] = {}
        self.exited = in_background(self._listen())

    @classmethod
    async def start(cls, guard_flag: str, browser_flag: str) -> Self:
        """It serves the browser that has `browser_flag`, and is killed by that flag with it."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", Path(__file__).with_name("process.py")),
            *(guard_flag, browser_flag),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            **processes.APART,
        )
        assert process.stdout
        if not (ports := await process.stdout.readline()):
            raise BrowserError("its tunnel could not listen on 127.0.0.1")
        return cls(process, [int(port) for port in ports.split()])

    def browser_flags(self, others: Sequence[str]) -> list[str]:
        """The other flags, and those that lead every connection here. QUIC takes no proxy."""
        plain, rest = (f"socks5://127.0.0.1:{port}" for port in self._ports)
        flags = [flag for flag in others if flag != "--no-proxy-server"]
        flags += [f"--proxy-server=http={plain};socks={rest}", "--proxy-bypass-list=<-loopback>"]
        if rules := flag_value(others, HOST_RULES):
            flags.append(f"{HOST_RULES}={rules}, EXCLUDE 127.0.0.1")
        return flags

    def lead(self, routes: Routes) -> None:
        self._order("routes", routes)

    async def guard(self) -> Callable[[], None]:
        """Keep requests from being repeated, from now until the returned function is called."""
        number = next(self._numbers)
        answer = self._asked[number] = asyncio.get_running_loop().create_future()
        release = partial(self._order, "release", number)
        self._order("guard", number)
        try:
            await asyncio.wait([answer, self.exited], return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            release()
            raise
        if not answer.done():
            raise BrowserError("The browser's tunnel has died, and the browser with it.")
        return release

    def _order(self, *words: object) -> None:
        assert self._process.stdin
        if not (self.exited.done() or self._process.stdin.is_closing()):
            self._process.stdin.write(json.dumps(words).encode() + b"\n")

    async def _listen(self) -> None:
        assert self._process.stdout and self._process.stdin
        with contextlib.closing(self._process.stdin):
            async for line in self._process.stdout:
                kind, *words = json.loads(line)
                if kind == "guarding":
                    self._asked.pop(words[0]).set_result(None)
                elif kind == "used":
                    self.passed_by = False
                else:
                    failures.note(*words)
        await self._process.wait()
