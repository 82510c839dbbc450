"""Runs under Wine as `chrome.exe`, and passes Playwright's pipe to a Chromium on Linux.

So all of a launch is Windows code, but for the browser itself.
"""

import json
import os
import re
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

ORDERS, ANSWERS = 3, 4


def forward(bridge):
    while data := os.read(ORDERS, 1 << 20):
        bridge.sendall(data)
    os._exit(0)


def relay(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def in_front_of(tunnel):
    """The tunnel serves only the browser's own processes, and to Wine that is this one."""
    listener = socket.create_server(("127.0.0.1", 0))

    def accept():
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", int(tunnel[0])))
            for way in (ends, ends[::-1]):
                threading.Thread(target=relay, args=way, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return str(listener.getsockname()[1])


for place, word in enumerate(sys.argv):
    if word.startswith("--proxy-server=http=socks5"):
        sys.argv[place] = re.sub(r"(?<=:)\d+(?=;|$)", in_front_of, word)
host, port, token = Path(sys.argv[0]).with_name("bridge").read_text().split()
with socket.create_connection((host, int(port))) as bridge, suppress(ConnectionError):
    bridge.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    bridge.sendall(json.dumps([token, *sys.argv[1:]]).encode() + b"\0")
    if any(word.startswith("--remote-debugging-pipe") for word in sys.argv):
        threading.Thread(target=forward, args=[bridge], daemon=True).start()
    while data := bridge.recv(1 << 20):
        while data:
            data = data[os.write(ANSWERS, data) :]
os._exit(0)
