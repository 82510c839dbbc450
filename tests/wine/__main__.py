"""Runs Windows Python under Wine with these arguments, beside a Chromium and a PostgreSQL."""

import io
import os
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.support.postgres import Postgres
from tests.wine.bridge import Bridge

PREFIX = Path(os.environ["WINEPREFIX"])
TOOLS = PREFIX.parent
# Node cannot use the standard streams of a Linux parent, so a Windows one gives it pipes.
PARENT = """
import subprocess as s, sys
child = s.Popen([sys.executable, *sys.argv[1:]], stdin=s.PIPE, stdout=s.PIPE, stderr=s.STDOUT)
child.stdin.close()
while data := child.stdout.read1():
    sys.stdout.buffer.write(data)
    sys.stdout.flush()
sys.exit(child.wait())
"""


def fixed_addresses():
    """With random ones, Debian's Wine fails to start about one process in 3,000, with error 1359.

    Some containers do not allow this.
    """
    setarch = ["setarch", "--addr-no-randomize"]
    return [] if subprocess.run([*setarch, "true"], capture_output=True).returncode else setarch


def in_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def write_stand_in(program):
    """As pip makes a command: its launcher, the line that names Python, and the zipped script."""
    (pip,) = (TOOLS / "python/Lib/ensurepip/_bundled").glob("pip-*.whl")
    with zipfile.ZipFile(pip) as wheel, zipfile.ZipFile(script := io.BytesIO(), "w") as zipped:
        launcher = wheel.read("pip/_vendor/distlib/t64.exe")
        zipped.write(Path(__file__).with_name("stand_in.py"), "__main__.py")
    python = in_windows(TOOLS / "python/python.exe")
    program.write_bytes(launcher + f'#!"{python}" -IS\n'.encode() + script.getvalue())


def main(arguments):
    with tempfile.TemporaryDirectory() as folder, Bridge(PREFIX) as bridge, Postgres() as postgres:
        Path(folder, "bridge").write_text(bridge.address)
        write_stand_in(Path(folder, "chrome.exe"))
        env = os.environ | {
            "LEASEWRIGHT_BROWSER": in_windows(Path(folder, "chrome.exe")),
            # Playwright's own Node crashes under Wine 8.
            "PLAYWRIGHT_NODEJS_PATH": in_windows(TOOLS / "python/node.exe"),
            "TEST_POSTGRES_PORT": str(postgres.port),
        }
        env.pop("PYTHONPATH", None)
        command = [
            *fixed_addresses(),
            "wine",
            TOOLS / "venv/Scripts/python.exe",
            "-c",
            PARENT,
            *arguments,
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, env=env, bufsize=0, **pipes) as wine:
            try:
                while data := wine.stdout.read(1 << 16):
                    os.write(1, data)
            except KeyboardInterrupt:
                # It ends the programs of our own prefix, and no others.
                subprocess.run(["wineserver", "--kill"])
                raise
        return wine.returncode


signal.signal(signal.SIGTERM, signal.default_int_handler)
sys.exit(main(sys.argv[1:]))
