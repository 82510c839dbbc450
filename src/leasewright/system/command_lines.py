"""Finds processes by their arguments or their connections."""

from collections.abc import Collection, Iterator

import psutil


def command_lines() -> Iterator[tuple[psutil.Process, str]]:
    """Each process with its arguments as one string, since Chromium rewrites its own that way."""
    for pid in psutil.pids():
        try:
            process = psutil.Process(pid)
            line = " ".join(process.cmdline())
        except Exception:
            # Besides its own errors, psutil raises SystemError on macOS, and others elsewhere.
            # A stranger's process must not end the search for ours.
            continue
        yield process, line


def marked(flags: Collection[str]) -> Iterator[psutil.Process]:
    wanted = set(flags)
    for process, line in command_lines() if wanted else ():
        if not wanted.isdisjoint(line.split()):
            yield process


def has_connection(pid: int, source: tuple[str, int], target: tuple[str, int]) -> bool:
    try:
        connections = psutil.Process(pid).net_connections("tcp4")
    except psutil.Error:
        return False
    return any((each.laddr, each.raddr) == (source, target) for each in connections)
