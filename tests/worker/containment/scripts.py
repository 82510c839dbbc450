"""Tasks with the habits of scripts. Each could stop a worker that did nothing about it."""

# ruff: noqa: ASYNC110, ASYNC221, ASYNC222, ASYNC251

import asyncio
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

from leasewright import App, LeaseLost
from leasewright.worker.containment import scope

if os.getenv("SHORT_GRACE"):
    scope.GRACE = 0.3
signal.signal(signal.SIGPIPE, signal.SIG_DFL)

app = App()
HOME = Path.cwd()


def script(function=None, **options):
    register = app.task(**{"max_attempts": 1} | options)
    return register(function) if function else register


def started(job):
    (HOME / f"started-{job.id}").touch()


@script
async def neighbour(job):
    """Runs until it is told to finish, and says what it sees of the process."""
    started(job)
    while not (HOME / f"finish-{job.id}").exists():
        await asyncio.to_thread(time.sleep, 0.02)
    return {
        "folder": Path.cwd() == HOME,
        "exit code": subprocess.run(["false"], check=False).returncode,
        "broken pipe ignored": signal.getsignal(signal.SIGPIPE) == signal.SIG_IGN,
    }


async def leave():
    await asyncio.sleep(0)
    sys.exit("no table")


@script
async def exits():
    await leave()


@script
async def exits_in_gather():
    await asyncio.gather(leave(), asyncio.sleep(60), return_exceptions=True)


@script
async def exits_in_task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(leave())


@script
async def exits_in_thread():
    await asyncio.to_thread(sys.exit, "no table")


@script
async def raises_ctrl_c():
    raise KeyboardInterrupt


@script
async def loses_another_lease():
    raise LeaseLost("a lease of its own")


@script
async def cancels_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(60)


@script(timeout=0.2)
async def retries_for_ever():
    while True:
        try:
            await asyncio.sleep(60)
        except:  # noqa: E722
            continue


@script(timeout=0.2)
async def retries_for_ever_in_gather():
    await asyncio.gather(retries_for_ever(), retries_for_ever())


@script(timeout=0.2)
async def answers_too_late():
    try:
        await asyncio.sleep(60)
    except:  # noqa: E722
        return "half done"


@script(timeout=0.2)
async def sleeps():
    time.sleep(600)


@script(timeout=0.2)
async def waits_for_a_process():
    subprocess.run(["sleep", "600"], check=False)


@script(timeout=0.2)
async def spins_and_catches_all():
    while True:
        try:
            time.sleep(0.2)
        except:  # noqa: E722
            continue


@script(timeout=0.5)
async def fills_the_threads():
    await asyncio.gather(*(asyncio.to_thread(time.sleep, 600) for _ in range(100)))


@script
async def cancels_all_tasks():
    helper = asyncio.create_task(asyncio.sleep(60))
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    return others == {helper}


@script
async def stops_the_loop():
    asyncio.get_running_loop().stop()
    asyncio.get_running_loop().call_soon(sys.exit)
    await asyncio.sleep(0.01)
    return True


@script
async def moves(job):
    (HOME / "out").mkdir()
    os.chdir("out")
    await asyncio.sleep(0.05)
    Path("note.txt").write_text("here")
    await job.save("note.txt", Path("note.txt"))
    return (HOME / "out/note.txt").exists()


@script
async def takes_signals():
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, lambda: None)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    await asyncio.sleep(0.2)
    return True


@script
async def terminates_a_child():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    child.start()
    await asyncio.sleep(0.2)
    child.terminate()
    await asyncio.to_thread(child.join)
    return child.exitcode == -signal.SIGTERM


@script
async def forks():
    if (child := os.fork()) == 0:
        sys.exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


@script
async def leaves_a_thread():
    threading.Thread(target=time.sleep, args=(600,)).start()
    return True


@script(max_attempts=2)
async def ignores_cancellation(job):
    started(job)
    await retries_for_ever()


@script
async def blocks(job):
    started(job)
    time.sleep(600)


@script(timeout=1)
async def waits_beside_a_block():
    while not (HOME / "blocked").exists():
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.01)
    return True


@script
async def blocks_for_a_while():
    time.sleep(1.5)
    (HOME / "blocked").touch()


@script
async def leaves_old_garbage():
    """Says whether it is collected while the worker makes as many objects as 2,000 jobs do."""

    cycle = threading.Event()
    cycle.itself, kept = cycle, weakref.ref(cycle)
    gc.collect()
    del cycle
    _made = [[] for _ in range(200_000)]
    return kept() is None
