"""Who is at the other end of a connection on loopback, and how to reset one."""

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Callable

_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_INODE_AT = 84


def peer_test(connection: socket.socket) -> Callable[[int], bool]:
    """A function that says whether the process with an id holds the other end."""
    from leasewright.system.command_lines import has_connection

    ours, theirs = connection.getsockname(), connection.getpeername()
    if sys.platform == "linux":
        # psutil would read the table of every connection on the machine, which takes far longer.
        with contextlib.suppress(OSError):
            inode = _inode_of(theirs, ours)
            return lambda pid: _has_socket(pid, inode)
    return lambda pid: has_connection(pid, theirs, ours)


def reset(connection: socket.socket) -> None:
    """Wake the thread that reads it. Its peer gets a reset, at the latest when it is closed."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.shutdown(socket.SHUT_RD)


if sys.platform == "linux":

    def _inode_of(source: tuple[str, int], target: tuple[str, int]) -> int:
        """Ask for one TCP socket, as sock_diag(7) describes."""
        query = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, 0xFFFFFFFF)
        query += struct.pack("!HH", source[1], target[1])
        query += b"".join(socket.inet_aton(end[0]) + bytes(12) for end in (source, target))
        query += bytes(4) + b"\xff" * 8
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
            kernel.send(struct.pack("=IHHII", 16 + len(query), _BY_FAMILY, _REQUEST, 0, 0) + query)
            answer = kernel.recv(4096)
        if struct.unpack_from("=H", answer, 4)[0] != _BY_FAMILY:
            raise OSError("The kernel does not tell of this socket.")
        return int(struct.unpack_from("=I", answer, _INODE_AT)[0])

    def _has_socket(pid: int, inode: int) -> bool:
        folder, wanted = f"/proc/{pid}/fd", f"socket:[{inode}]"
        with contextlib.suppress(OSError):
            for name in reversed(os.listdir(folder)):  # noqa: PTH208
                with contextlib.suppress(OSError):
                    if os.readlink(f"{folder}/{name}") == wanted:  # noqa: PTH115
                        return True
        return False
