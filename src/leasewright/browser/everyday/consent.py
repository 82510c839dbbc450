"""Asks a person for their browser once in a process's life, and keeps to their answer.

The browser shows a dialog for each connection. A dialog stays when its connection is given up, and
the next one stacks on it. So a relay holds one connection for all leases, and waits for as long as
the person takes.
"""

import asyncio
import atexit
import contextlib
import logging
import subprocess
import sys
import threading
import time
from pathlib import Path

from leasewright.browser.everyday import discovery
from leasewright.model.channels import CHANNELS
from leasewright.system import processes

log = logging.getLogger("leasewright.lease")

_PATIENCE = 60.0
_LOOK_EVERY = 0.2
_PRESS_ALLOW = 'Press Allow in its dialog "Allow remote debugging?"'


class _Relay:
    def __init__(self, endpoint: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("relay.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            **processes.APART,
        )
        self.endpoint = endpoint
        self.served = False

    def ask(self) -> str:
        """One of the answers that `relay.py` lists, or "" if it has ended."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(OSError):
            self._process.stdin.write(f"{self.endpoint}\n".encode())
            answer: str = self._process.stdout.readline().decode().strip()
            self.served |= answer.startswith("ws://")
            return answer
        return ""

    def end(self) -> None:
        with self._process:
            self._process.kill()


# By data folder. Leases of one process may be on several threads and event loops.
_relays: dict[Path, _Relay] = {}
_lock = threading.Lock()


async def address_of(name: str) -> str:
    """Where Playwright can attach to that browser, once. Raises `BrowserError` with what to do."""
    give_up, told = time.monotonic() + _PATIENCE, False
    while (answer := await asyncio.to_thread(_ask, name)) == "asking":
        if time.monotonic() > give_up:
            break
        if not told:
            log.warning("Waiting for %s. %s.", discovery.describe(name), _PRESS_ALLOW)
            told = True
        await asyncio.sleep(_LOOK_EVERY)
    if answer.startswith("ws://"):
        return answer
    why = {
        "asking": f"nobody has allowed it yet. {_PRESS_ALLOW}",
        "refused": "the connection was refused in its dialog. To be asked again, start this "
        f"program anew, or turn {discovery.SWITCH} off and on at {CHANNELS[name].switch_page}",
        "elsewhere": "another of its profiles is in front. Click in a window of the one in which "
        "you pressed Allow, or close all of those to be asked again",
    }.get(answer, "it ended the connection. Make sure that it has a window open")
    raise discovery.cannot_attach(name, why)


def _ask(name: str) -> str:
    folder = discovery.data_folder(name)
    with _lock:
        relay = _relays.get(folder)
        answer = relay.ask() if relay else ""
        if relay and answer not in ("", "refused"):
            return answer
        # The address is new whenever the browser or its remote debugging is started.
        endpoint = discovery.endpoint(name)
        if relay:
            if answer == "refused" and endpoint == relay.endpoint:
                return answer
            _relays.pop(folder).end()
            if not answer and endpoint == relay.endpoint and not relay.served:
                return answer  # Or a browser that takes no connection would be tried without pause.
        try:
            relay = _relays[folder] = _Relay(endpoint)
        except OSError as error:
            raise discovery.cannot_attach(name, f"the relay did not start: {error}") from None
        return relay.ask()


@atexit.register
def disconnect() -> None:
    while _relays:
        _relays.popitem()[1].end()
