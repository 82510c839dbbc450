import contextlib

import pytest

from tests.support.system import WINDOWS
from tests.support.terminal import Terminal

ASKING = """
from pathlib import Path
from leasewright import App, Flow, TimedOut

app = App()

@app.task
def choose(job, text: str = "Which colour?", choices: list[str] | None = None):
    return job.ask(text, choices=choices)

@app.task
async def pick(job):
    Path("a").mkdir(exist_ok=True)
    paths = [Path("same.txt"), Path("a/same.txt")]
    for path, text in zip(paths, ["first", "second"]):
        path.write_text(text)
    best = await job.ask("Which file?", choices=paths, show=[await job.save("brief.txt", "brief")])
    return best.read_text()

@app.task(timeout=1)
def twice(job):
    return [job.ask("First?", choices=["yes", "no"]), job.ask("Second?", choices=["yes", "no"])]

@app.task
def code(job, wait: str = "10m"):
    try:
        return len(job.profile.ask("The code", wait))
    except TimedOut:
        return "too late"

@app.task(name="order", timeout=1)
class Order(Flow):
    def configure(self, job):
        Path("answers").open("a").write(job.ask("How many?"))

    def submit(self):
        return "receipt"
"""


@pytest.fixture(autouse=True)
def asking(folder, studio):
    (folder / "asking.py").write_text(ASKING)


@pytest.fixture
def terminal():
    """Starts a command at a pseudo-terminal. Its first argument is split at spaces."""
    if WINDOWS:
        pytest.skip("Windows has no pseudo-terminal that Python can open.")
    with contextlib.ExitStack() as stack:
        yield lambda words, *more, **options: stack.enter_context(
            Terminal(*words.split(), *more, **options)
        )
