"""Ctrl-C ends a wait for a profile, and nothing is changed afterwards."""

import subprocess
import sys

import pytest

from tests.support.holding import held, is_waited_for
from tests.support.system import INTERRUPTIBLE, ask_to_stop, posix_only
from tests.support.waiting import until

# A test run in the background passes on that SIGINT is ignored.
HEED_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
COMMAND = """
from leasewright.cli import main
raise SystemExit(main(["profile", "remove", "studio"]))
"""
# As in a notebook, where the blocking client is called under a running event loop.
UNDER_A_LOOP = """
import asyncio, leasewright
async def cell():
    leasewright.Client().profiles.remove("studio")
asyncio.new_event_loop().run_until_complete(cell())
"""


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(COMMAND, id="command"),
        pytest.param(UNDER_A_LOOP, id="notebook", marks=posix_only("signal for a join")),
    ],
)
def test_ctrl_c_ends_a_removal(client, studio, program):
    command = [sys.executable, "-c", HEED_CTRL_C + program]
    with (
        held(client),
        subprocess.Popen(command, stdin=subprocess.DEVNULL, **INTERRUPTIBLE) as removing,
    ):
        try:
            until(lambda: is_waited_for(client), what="the wait")
            ask_to_stop(removing)
            assert removing.wait(60) != 0
        finally:
            removing.kill()
        assert not is_waited_for(client)
    assert client.profiles.get("studio").holder is None
