"""Inside a measured program: what it was told to do, and a ledger of the jobs that it starts."""

import json
import os
import time
from pathlib import Path

# Chromium's own background requests would add noise, and go nowhere near the site.
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def read():
    return json.loads(os.environ["BENCH_PLAN"]) or {}


def launch_options(plan):
    return {"executable_path": plan["browser"], "headless": True, "args": [LOOPBACK_ONLY]}


class Ledger:
    """Every queue's jobs are timed by this one clock. It is written once, after the last start."""

    def __init__(self, plan):
        self._plan = plan
        self._starts = []

    def note(self, number):
        self._starts.append((number, time.time()))
        if len(self._starts) == self._plan["jobs"]:
            draft = Path(f"{self._plan['ledger']}.draft")
            draft.write_text(json.dumps(self._starts))
            draft.replace(self._plan["ledger"])
