"""Five agents on one login, beside five `playwright mcp` servers."""

import asyncio
import contextlib
import json
import os
import sys
import time
from statistics import median

import psutil
from mcp import Client, StdioServerParameters, stdio_client

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.plan import LOOPBACK_ONLY
from benchmarks.store import Store
from leasewright.demo.site import DemoSite

SECONDS = 60
FIRST_PAGE = Target("1.2 or less", "ratio", at_most=1.2)
PEER = "`playwright mcp` for each"


def measure(bench):
    agents, pages = bench.size((5, 10), (2, 2))
    runs = bench.paired(
        running=lambda: _ours(bench, agents, pages, worker=True),
        alone=lambda: _ours(bench, agents, pages, worker=False),
        theirs=lambda: _theirs(bench, agents, pages),
    )
    figures = [("memory", "MB"), ("from start to a first page each", "s"), ("a further page", "s")]
    for case, words in [("running", "a worker is running"), ("alone", "they start their worker")]:
        for place, (what, unit) in enumerate(figures):
            ours, theirs = ([run[place] for run in runs[side]] for side in (case, "theirs"))
            target = FIRST_PAGE if (case, place) == ("running", 1) else None
            work = f"{agents} agents on one login when {words}, {what}"
            yield Figure(work, unit, ours, PEER, theirs, target)


def _ours(bench, agents, pages, worker):
    """A worker that is running has no browser yet, and its memory counts too."""
    tabs = {}

    async def read(client, url):
        if id(client) in tabs:
            return await client.call_tool("navigate", {"tab": tabs[id(client)], "url": url})
        opened = await client.call_tool("open_tab", {"url": url})
        tabs[id(client)] = opened.structured_content["tab"]
        return opened

    with DemoSite() as site, Store(bench) as store, contextlib.ExitStack() as stack:
        (profile,) = store.add_profiles(1, site=site, tabs=agents)
        words, others = ["leasewright", "mcp", "--profile", profile], []
        if worker:
            program = stack.enter_context(store.worker())
            program.until(store.client.workers)
            others.append(program.process)
        found = asyncio.run(
            _run(store.folder, site, words, store.variables(), read, agents, pages, others)
        )
        # The worker that they started must not slow the next run.
        check(not psutil.wait_procs(_working_in(store.folder), 60)[1], "A process was left.")
        return found


def _theirs(bench, agents, pages):
    """A profile folder can serve only one, so each has a browser with a copy of the cookies."""

    async def read(client, url):
        await client.call_tool("browser_navigate", {"url": url})
        return await client.call_tool("browser_snapshot", {})

    with DemoSite() as site:
        state, config = (folder := bench.folder()) / "state.json", folder / "config.json"
        state.write_text(json.dumps(site.storage_state("p0")))
        config.write_text(json.dumps({"browser": {"launchOptions": {"args": [LOOPBACK_ONLY]}}}))
        words = ["playwright", "mcp", "--headless", "--isolated", "--no-sandbox"]
        words += [f"--storage-state={state}", f"--config={config}"]
        words += [f"--executable-path={bench.browser}"]
        return asyncio.run(_run(folder, site, words, {}, read, agents, pages))


async def _run(folder, site, words, variables, read, agents, pages, others=()):
    server = StdioServerParameters(
        command=sys.executable, args=["-m", *words], env=os.environ | variables, cwd=folder
    )
    step, took = asyncio.Barrier(agents + 1), []

    async def agent(number, log):
        async with Client(stdio_client(server, errlog=log)) as client:
            for page in range(pages + 1):
                began, mark = time.monotonic(), f"a{number}p{page}"
                answer = await read(client, f"{site.url}/billing?currency={mark}")
                check(f"10000.00 {mark}" in str(answer.content), f"A wrong page: {answer}")
                if page:
                    took.append(time.monotonic() - began)
                else:
                    await step.wait()
            await step.wait()
            await step.wait()

    with (folder / "log").open("w") as log:
        async with asyncio.TaskGroup() as group:
            started = time.monotonic()
            for number in range(agents):
                group.create_task(agent(number, log))
            await step.wait()
            first = time.monotonic() - started
            await step.wait()
            memory = _memory([*_working_in(folder), *others])
            await step.wait()
    return memory, first, median(took)


def _working_in(folder):
    found = psutil.process_iter(["cwd"])
    return [each for each in found if each.info["cwd"] == str(folder)]


def _memory(processes):
    """Of these and all that they started. Shared pages count once."""
    family, total = set(processes), 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            family.update(process.children(recursive=True))
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20
