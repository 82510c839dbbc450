"""`probe` asks at the terminal too. It needs a browser."""

import subprocess
from pathlib import Path

TASKS = """
from leasewright import App, Flow

app = App()

@app.task(name="order")
class Order(Flow):
    text: str

    def configure(self, page, job):
        raise RuntimeError(job.ask("Why not?"))

    def submit(self, page): ...
"""


def test_a_probe_takes_its_answers_from_standard_input(spawn):
    Path("probed.py").write_text(TASKS)
    words = "probe --app probed.py --flow order --profile studio --first text=a --second text=b"
    out, err = spawn(words, "--submit", stdin=subprocess.PIPE).communicate("sold out\n" * 4)
    assert "  | Why not?" in err
    assert "sold out" in out
