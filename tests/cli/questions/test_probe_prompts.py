"""`probe` asks at the terminal too. It needs a browser."""

import subprocess
from pathlib import Path


def test_a_probe_takes_its_answers_from_standard_input(spawn):
    Path("asking.py").open("a").write(
        "\n    def enter(self, job):\n        raise RuntimeError(job.ask('Why not?'))\n"
        "\n    text: str\n"
    )
    words = "probe --app asking.py --flow order --profile studio --first text=a --second text=b"
    probe = spawn(words, "--submit", stdin=subprocess.PIPE)
    out, err = probe.communicate("12\nsold out\n" * 8)
    assert "  | How many?" in err
    assert "sold out" in out
    assert Path("answers").read_text().startswith("12")
