"""Runs a `leasewright` command, and prints its time, peak memory and output as JSON.

A child's peak starts from its parent's size, so the parent has to be as small as this.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    started = time.monotonic()
    output = subprocess.check_output(
        [sys.executable, "-m", "leasewright", *sys.argv[1:]], text=True
    )
    seconds = time.monotonic() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"seconds": seconds, "megabytes": megabytes, "output": output}))
