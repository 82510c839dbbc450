"""The tunnel's process. It is run by file path, with the browser's guard and launch flag.

It says its two ports at once, so that the browser can start while it imports the rest.
"""

import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    listeners = [socket.create_server(("127.0.0.1", 0), backlog=512) for _ in range(2)]
    print(*(each.getsockname()[1] for each in listeners), flush=True)

    # The worker's own copy of the package, whatever this process's path would find.
    sys.path.insert(0, str(Path(__file__).parents[3]))
    import leasewright.errors  # noqa: F401

    del sys.path[0]
    from leasewright.browser.tunnel.server import Server

    Server(browser_flag=sys.argv[-1]).run(*listeners)
