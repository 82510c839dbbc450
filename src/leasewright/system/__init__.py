"""All that differs between operating systems, and between the files that their tools write.

`posix` serves Linux and macOS, and says what each name means. `windows` has the same names.
"""

import sys

if sys.platform == "win32":
    from leasewright.system.windows import console, files, processes, proxies, sockets
else:
    from leasewright.system.posix import console, files, processes, proxies, sockets

__all__ = ["console", "files", "processes", "proxies", "sockets"]
