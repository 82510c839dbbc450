"""A measured program, ours or a peer's, in a process of its own."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.bench import WrongWork, check

ROOT = Path(__file__).parents[1]
PATIENCE = 900


class Program:
    """Runs `python -m MODULE` for the length of a `with` block. `plan` is for `plan.read`."""

    def __init__(self, folder, module, *args, plan=None, variables=None):
        self._name = " ".join([module, *map(str, args[:1])])
        self._log, self._output = folder / "stderr", folder / "stdout"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("LEASEWRIGHT_")}
        self.started = time.time()
        with self._log.open("wb") as log, self._output.open("wb") as output:
            self.process = psutil.Popen(
                [sys.executable, "-m", module, *map(str, args)],
                cwd=ROOT,
                env=inherited | {"BENCH_PLAN": json.dumps(plan, default=str)} | (variables or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # A worker's second signal ends the jobs that it would otherwise wait for.
        for stop, patience in [("terminate", 1), ("terminate", 30), ("kill", None)]:
            with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                getattr(self.process, stop)()
                self.process.wait(patience)

    def finish(self):
        """Wait for a good exit, and return what it printed."""
        try:
            status = self.process.wait(PATIENCE)
        except psutil.TimeoutExpired:
            raise self._failure(f"did not finish in {PATIENCE} s") from None
        if status:
            raise self._failure(f"ended with status {status}")
        return self._output.read_text()

    def until(self, reached, every=0.1):
        """Return the first truthy answer. The program has to live until then."""
        deadline = time.monotonic() + PATIENCE
        while not (answer := reached()):
            if self.process.poll() is not None:
                raise self._failure("ended early")
            check(time.monotonic() < deadline, f"{self._name} did not get there in {PATIENCE} s")
            time.sleep(every)
        return answer

    def family(self, read):
        """A reading of this process and of each of its descendants."""
        readings = []
        for process in [self.process, *self.process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                readings.append(read(process))
        return readings

    def _failure(self, what):
        return WrongWork(f"{self._name} {what}:\n{self._log.read_text(errors='replace')[-3000:]}")
